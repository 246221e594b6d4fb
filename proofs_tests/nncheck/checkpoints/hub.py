"""From `hf://owner/model` to a checkpoint in the Hugging Face hub's cache."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from nncheck.errors import CannotRun
from nncheck.output.terminal import printable
from nnimpl.files import CheckpointError
from nnimpl.files.folders import choose_checkpoint, is_index, is_variant
from nnimpl.files.reading import parse_json
from nnimpl.files.shards import weight_map

SCHEME = "hf://"
# Seconds between attempts, as the hub's library waits for a file that it has not cached.
WAITS = (1, 2, 4, 8, 8)


def download(location: str) -> Path:
    """Fetch one checkpoint into the hub's cache, and nothing else that the model has."""
    try:
        import huggingface_hub as hub
    except ImportError:
        raise CannotRun(f"{SCHEME} needs the hub extra: pip install 'nnspec[hub]'") from None
    try:
        address = hub.parse_hf_uri(location)
    except ValueError as error:
        form = f"{SCHEME}owner/model[@revision][/path]"
        raise CannotRun(f"{location} is not of the form {form}: {_reason(error)}") from None
    if address.is_bucket:
        raise CannotRun(f"{location} is a bucket, and only repositories are read")
    try:
        return _cached(hub, address) if hub.is_offline_mode() else _fetch(hub, address, location)
    except Exception as error:  # The client's errors, and those of the HTTP library under it.
        raise CannotRun(f"cannot fetch {location}: {_reason(error)}") from None


def _fetch(hub: Any, address: Any, location: str) -> Path:
    """While the hub is down, use the cache as its library does, or else try again."""
    api, timeout = hub.HfApi(), hub.constants.HF_HUB_ETAG_TIMEOUT
    where = {"repo_id": address.id, "repo_type": address.type}
    for wait in (*WAITS, None):
        try:
            details = api.repo_info(**where, revision=address.revision, timeout=timeout)
            break
        except Exception as error:
            if not _is_temporary(error):
                raise
            try:
                found = _cached(hub, address)
            except (OSError, CheckpointError):
                if wait is None:
                    raise error from None
                time.sleep(wait)
            else:
                note = f"the hub did not answer for {location}; using the cached {found}"
                print(f"nnspec: {printable(note)}", file=sys.stderr)
                return found
    name = _choose([file.rfilename for file in details.siblings], address.path_in_repo)
    found = Path(api.hf_hub_download(**where, filename=name, revision=address.revision))
    # One commit for every file, in case the model moves on between two shards.
    commit = found.parents[name.count("/")].name
    for shard in _shards(found):
        filename = os.path.join(os.path.dirname(name), shard)
        api.hf_hub_download(**where, filename=filename, revision=commit)
    return found


def _is_temporary(error: Exception) -> bool:
    if (status := getattr(getattr(error, "response", None), "status_code", None)) is not None:
        return bool(status >= 500 or status in (408, 429))
    # By name, since the releases of the hub's library use different HTTP packages.
    return any(kind.__name__ == "TransportError" for kind in type(error).__mro__)


def _cached(hub: Any, address: Any) -> Path:
    snapshot = Path(
        hub.snapshot_download(
            address.id,
            repo_type=address.type,
            revision=address.revision,
            local_files_only=True,
            allow_patterns=[],
        )
    )
    names = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()]
    name = _choose(names, address.path_in_repo)
    # The cache may hold a variant alone, where the hub would have given the plain weights.
    if name != address.path_in_repo and is_variant(name):
        raise CheckpointError(f"the cache holds only the variant {name}; name it to use it")
    found = snapshot / name
    if not all((found.parent / shard).exists() for shard in _shards(found)):
        raise CheckpointError(f"the cache lacks some of the shards of {name}")
    return found


def _shards(path: Path) -> list[str]:
    if not is_index(path.name):
        return []
    return list(dict.fromkeys(weight_map(parse_json(path.read_bytes(), path.name)).values()))


def _choose(names: list[str], path: str) -> str:
    if path in names:
        return path
    inside = [os.path.basename(name) for name in names if os.path.dirname(name) == path]
    if path and not inside:
        raise CheckpointError(f"the model has no {path}")
    return os.path.join(path, choose_checkpoint(inside))


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
