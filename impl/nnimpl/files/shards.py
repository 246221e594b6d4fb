"""A checkpoint split over several files, with an index that says which holds what."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from nnimpl.files import record, safetensors
from nnimpl.files.atomic import draft_beside, drafting, replacing
from nnimpl.files.checkpoint import Checkpoint, CheckpointError, Stored, quote
from nnimpl.files.record import Record

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
# An old index is no licence to delete any other kind of file.
_OURS = (".safetensors", ".partial")


def weight_map(index: Any) -> dict[str, str]:
    """Key to shard. Only the names are checked: the hub's cache links every shard elsewhere."""
    homes = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(homes, dict) or not all(isinstance(name, str) for name in homes.values()):
        raise CheckpointError("the index needs a weight_map from keys to file names")
    for name in dict.fromkeys(homes.values()):
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or "\\" in name:
            raise CheckpointError(f"the shard {quote(name)} is outside the index's folder")
        if not path.parts or not name.isprintable() or len(name) > 255:
            raise CheckpointError(f"the shard {quote(name)} is not a file name")
    return homes


def read(index: Any, folder: Path, open_shard: Callable[[Path], Checkpoint]) -> Checkpoint:
    homes = weight_map(index)
    shards = {}
    for name in dict.fromkeys(homes.values()):
        if not (folder / name).exists():
            raise CheckpointError(f"the shard {quote(name)} is missing")
        shards[name] = open_shard(folder / name)
    entries: dict[str, Any] = {}
    for key, name in homes.items():
        if key not in shards[name].entries:
            raise CheckpointError(f"the index puts {quote(key)} in {quote(name)}, which lacks it")
        entries[key] = shards[name].entries[key]
    notes: dict[str, str] = {}
    for name, shard in shards.items():
        notes |= shard.notes
        for key, entry in shard.entries.items():
            if entries.setdefault(key, entry) is not entry and key not in homes:
                raise CheckpointError(f"{quote(key)} is in {quote(name)} and another shard")
    match index:
        case {"metadata": {record.KEY: str(text)}}:
            checkpoint = Record.parse(text).restore(entries)
        case _:
            found = (s.module_metadata for s in shards.values() if s.module_metadata is not None)
            checkpoint = Checkpoint(entries, next(found, None))
    checkpoint.notes = notes
    return checkpoint


def files_in(folder: Path) -> list[Path]:
    """The checkpoint that a save into this folder would replace, the file that wins first."""
    names = [SINGLE, INDEX]
    with suppress(OSError, ValueError, RecursionError):  # No index, or one that names nothing.
        shards = weight_map(json.loads((folder / INDEX).read_bytes())).values()
        names += [name for name in shards if name.endswith(_OURS) and "/" not in name]
    names += sorted(path.name for path in folder.glob("model-?????-of-?????.safetensors"))
    return [folder / name for name in dict.fromkeys(names) if os.path.lexists(folder / name)]


def write(checkpoint: Checkpoint, folder: Path, limit: int) -> None:
    """Save under the names that transformers looks for, at most `limit` bytes to a shard."""
    groups = _split(checkpoint.tensors(), limit)
    old = files_in(folder)
    created = not folder.is_dir()
    folder.mkdir(exist_ok=True)
    try:
        if len(groups) > 1:
            new = _write_shards(checkpoint, groups, folder, old)
        else:
            with replacing(folder / SINGLE) as file:
                safetensors.write(checkpoint, file)
            new = [folder / SINGLE]
    except BaseException:
        if created:
            with suppress(OSError):
                folder.rmdir()
        raise
    for path in old:
        if path not in new:
            path.unlink(missing_ok=True)


def _size(key: str, stored: Stored) -> int:
    return safetensors.layout_of(key, stored).bits // 8


def _split(tensors: dict[str, Stored], limit: int) -> list[dict[str, object]]:
    groups: list[dict[str, object]] = []
    room = 0
    for key, stored in tensors.items():
        size = _size(key, stored)
        if not groups or size > room:
            groups.append({})
            room = limit
        groups[-1][key] = stored
        room -= size
    return groups


def _write_shards(
    checkpoint: Checkpoint, groups: list[dict[str, object]], folder: Path, old: list[Path]
) -> list[Path]:
    """At every instant the index names one whole checkpoint, the old or the new.

    The new shards want the old ones' names. So the index first moves to the drafts, then the
    drafts gain their real names as well, then the index moves to those.
    """
    total = len(groups)
    finals = [folder / f"model-{n:05}-of-{total:05}.safetensors" for n in range(1, total + 1)]
    drafts = [draft_beside(path) for path in finals]
    metadata = {
        "total_size": sum(_size(*item) for item in checkpoint.tensors().items()),
        record.KEY: Record.of(checkpoint).text(),
    }

    def publish(paths: list[Path]) -> None:
        homes = {key: path.name for path, group in zip(paths, groups, strict=True) for key in group}
        with replacing(folder / INDEX) as file:
            file.write(json.dumps({"metadata": metadata, "weight_map": homes}, indent=2).encode())

    try:
        for draft, final, group in zip(drafts, finals, groups, strict=True):
            # With another number of shards the name is new, but the old permissions still apply.
            with drafting(draft, old[-1] if old and not final.exists() else final) as file:
                safetensors.write(Checkpoint(group, notes=checkpoint.notes), file)
        publish(drafts)
    except BaseException:
        if not _is_published(drafts[0]):
            for draft in drafts:
                draft.unlink(missing_ok=True)
        raise
    for draft, final in zip(drafts, finals, strict=True):
        final.unlink(missing_ok=True)
        try:
            os.link(draft, final)
        except OSError:  # A file system without hard links.
            shutil.copy(draft, final)
    publish(finals)
    for draft in drafts:
        draft.unlink()
    return [folder / INDEX, *finals]


def _is_published(draft: Path) -> bool:
    """An interrupt can land just after the index has moved, when the drafts must stay."""
    index = draft.with_name(INDEX)
    return index.is_file() and draft.name.encode() in index.read_bytes()
