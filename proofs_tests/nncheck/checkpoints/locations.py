"""From what a user typed (a file, a folder or `hf://owner/model`) to an open checkpoint."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nncheck.errors import CannotRun
from nncheck.reports.terminal import printable
from nnimpl.files import Checkpoint, CheckpointError, open_checkpoint
from nnimpl.files.checkpoint import quote
from nnimpl.files.opening import choose_checkpoint
from nnimpl.files.reading import parse_json
from nnimpl.files.shards import weight_map

HUB = "hf://"
_HUB_LOCATION = re.compile(r"(?P<model>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?(?:/(?P<path>.*))?")


@contextmanager
def opened(location: str) -> Iterator[Checkpoint]:
    """A file is read bit by bit, so the block is covered too: its faults can show late."""
    try:
        path = download(location) if location.startswith(HUB) else Path(location)
        with open_checkpoint(path) as checkpoint:
            if checkpoint.left_out:
                unread = (
                    f"{location}: only the weights are read, not {quote([*checkpoint.left_out])}"
                )
                print(f"nnspec: warning: {printable(unread)}", file=sys.stderr)
            yield checkpoint
    except CheckpointError as error:
        raise CannotRun(str(error)) from None
    except MemoryError:
        raise CannotRun(f"{location}: not enough memory to read it") from None


def require_apart(checkpoint: Checkpoint, *outputs: Path | None) -> None:
    for output in outputs:
        if output and output.exists() and any(map(output.samefile, checkpoint.files)):
            raise CannotRun(f"{output} is part of the input; write somewhere else")


def download(location: str) -> Path:
    """Fetch one checkpoint into the hub's cache, and nothing else that the model has."""
    parts = _HUB_LOCATION.fullmatch(location.removeprefix(HUB))
    if not parts:
        raise CannotRun(f"{location} is not of the form {HUB}owner/model[@revision][/path]")
    try:
        import huggingface_hub as hub
    except ImportError:
        raise CannotRun(f"{HUB} needs the hub extra: pip install 'nnspec[hub]'") from None
    model, revision, path = parts["model"], parts["revision"], (parts["path"] or "").strip("/")
    try:
        if hub.is_offline_mode():
            return Path(hub.snapshot_download(model, revision=revision, allow_patterns=[]), path)
        details = hub.model_info(model, revision=revision)
        name = _choose([file.rfilename for file in details.siblings], path)
        # One commit for every file, in case the model moves on between two shards.
        found = Path(hub.hf_hub_download(model, name, revision=revision))
        if name.endswith(".index.json"):
            commit = found.parents[name.count("/")].name
            for shard in dict.fromkeys(weight_map(parse_json(found.read_bytes(), name)).values()):
                hub.hf_hub_download(
                    model, os.path.join(os.path.dirname(name), shard), revision=commit
                )
    except Exception as error:  # The client's errors, and those of the HTTP library under it.
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise CannotRun(f"cannot fetch {location}: {reason}") from None
    return found


def _choose(names: list[str], path: str) -> str:
    if path in names:
        return path
    inside = [os.path.basename(name) for name in names if os.path.dirname(name) == path]
    if path and not inside:
        raise CheckpointError(f"the model has no {path}")
    return os.path.join(path, choose_checkpoint(inside))
