"""What `convert` reads and writes: one checkpoint, or a model's folder with all that it holds."""

import os
import posixpath
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path

from nncheck.checkpoints.configs import CONFIG_DTYPES, adapter_calls, config_with
from nncheck.checkpoints.converting import Conversion
from nncheck.checkpoints.destinations import DEFAULT_SHARD_SIZE, Destination
from nncheck.checkpoints.locations import opened, require_apart
from nncheck.checkpoints.model_folders import CONFIG, ModelFolder, model_folder, names_for
from nncheck.errors import CannotRun
from nncheck.output.terminal import printable
from nnimpl.files import Checkpoint, CheckpointError, shards, write_checkpoint
from nnimpl.files.atomic import copy_from, created, drafted
from nnimpl.files.folders import parts_of

_ADAPTER = "adapter_config.json"


@dataclass
class Job:
    """`checkpoints` are by their paths in `folder`, if there is one."""

    destination: Destination
    checkpoints: dict[str, Checkpoint]
    folder: ModelFolder | None = None
    force: bool = False
    # The name of the dtype to cast to.
    dtype: str | None = None
    notes: list[str] = field(default_factory=list)

    def run(self, conversion: Conversion) -> None:
        """Everything is drafted before anything is replaced, so a refusal changes nothing."""
        if self.folder:
            self._write_folder(self.folder, conversion)
            return
        [checkpoint], destination = self.checkpoints.values(), self.destination
        require_apart(checkpoint.files, destination.replaced())
        size = (destination.shard_size or DEFAULT_SHARD_SIZE) if destination.is_folder else None
        write_checkpoint(conversion.of(checkpoint), destination.path, destination.format, size)

    def _write_folder(self, folder: ModelFolder, conversion: Conversion) -> None:
        top, size = self.destination.path, self.destination.shard_size
        copied, left_out = folder.side_files(self.checkpoints)
        homes = {name: top / posixpath.dirname(name) for name in self.checkpoints}
        names = {
            name: names_for(name, checkpoint, is_cast=bool(self.dtype), same_split=not size)
            for name, checkpoint in self.checkpoints.items()
        }
        replaced = [path for name in names for path in shards.files_in(homes[name], names[name])]
        replaced += [top / name for name in copied if os.path.lexists(top / name)]
        _require_free(replaced, self.force)
        sources = {name: folder.file(name) for name in copied}
        inputs = [path for checkpoint in self.checkpoints.values() for path in checkpoint.files]
        if broken := next((path for path in sources.values() if not path.is_file()), None):
            raise CannotRun(f"cannot copy {broken}: it is a broken link, or not a regular file")
        require_apart([*inputs, *sources.values()], replaced)
        configs, calls = self._configs(sources), []
        is_adapter = any(name.startswith("adapter_model") for name in names)
        if self.dtype in CONFIG_DTYPES and _ADAPTER in sources and is_adapter:
            calls = adapter_calls(sources[_ADAPTER], top, self.dtype)
        with ExitStack() as drafts:
            for parent in sorted({p for name in (*copied, *names) for p in Path(name).parents}):
                drafts.enter_context(created(top / parent))
            for name, source in sources.items():
                text = configs.get(name)
                write = methodcaller("write", text) if text else copy_from(source)
                drafts.enter_context(drafted(top / name, write))
            for name, checkpoint in self.checkpoints.items():
                converted, limit = conversion.of(checkpoint), size or sys.maxsize
                drafts.enter_context(shards.writing(converted, homes[name], limit, names[name]))
        unconverted = [name for name in copied if parts_of(name)]
        for what, files in (
            ("Converted", list(names) * (len(names) > 1)),
            ("Copied", [name for name in copied if name not in (*configs, *unconverted)]),
            ("Copied, with any tensors in them as they were", unconverted),
            (f"Set the dtype to {self.dtype} in", list(configs)),
            ("Left out, as other copies of the weights or a trainer's state", left_out),
        ):
            self.notes += [f"{what}: {listed(files)}."] * bool(files)
        if calls:
            self.notes.append(
                f"An adapter's files cannot set its dtype. To load it in {self.dtype}:"
            )
            self.notes += [f"    {printable(call)}" for call in calls]

    def _configs(self, sources: dict[str, Path]) -> dict[str, bytes]:
        beside = [posixpath.join(posixpath.dirname(name), CONFIG) for name in self.checkpoints]
        if not self.dtype or not (found := [name for name in beside if name in sources]):
            return {}
        if self.dtype not in CONFIG_DTYPES:
            self.notes.append(f"The config keeps its dtype: no model is built in {self.dtype}.")
            return {}
        return {name: text for name in found if (text := config_with(sources[name], self.dtype))}


@contextmanager
def prepared(
    source: str, destination: Destination, key: str | None, force: bool, dtype: str | None
) -> Iterator[Job]:
    may_be_folder = destination.is_folder or destination.is_open
    folder = model_folder(source, destination.path) if may_be_folder else None
    with ExitStack() as stack:
        if folder:
            try:
                weights = folder.weights()
            except CheckpointError as error:
                raise CannotRun(f"{source}: {error}") from None
            places = {name: str(folder.checkpoint(name)) for name in weights}
        else:
            _require_free(destination.replaced(), force)
            places = {"": source}
        found = {name: stack.enter_context(opened(place, key)) for name, place in places.items()}
        yield Job(destination, found, folder, force, dtype)


def _require_free(replaced: list[Path], force: bool) -> None:
    if replaced and not force:
        raise CannotRun(f"{replaced[0]} exists; --force replaces it")


def listed(names: list[str], most: int = 12) -> str:
    more = len(names) - most
    return printable(", ".join(names[:most])) + f" and {more:,} more" * (more > 0)
