"""Where the commands write, in which format, and what they must not write over."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint, shards, write_checkpoint
from nnimpl.files.folders import is_index
from nnimpl.files.writing import FileFormat

DEFAULT_SHARD_SIZE = 5 * 10**9
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}
_BY_SUFFIX: dict[str, FileFormat] = {
    ".safetensors": "safetensors",
    ".tlstate": "torchlean-state",
    ".json": "torchlean-json",
    ".tlsf32b": "torchlean-stream",
}
# A safetensors file under one of these names would mislead the next program to open it.
_READ_ONLY = (".pt", ".pth", ".bin", ".ckpt", ".npz", ".npy", ".h5", ".pkl", ".gguf", ".onnx")


@dataclass(frozen=True)
class Destination:
    path: Path
    format: FileFormat
    shard_size: int | None = None
    is_folder: bool = False
    # Also if nothing says what it is, since it then becomes what the input is.
    may_be_folder: bool = True

    def replaced(self) -> list[Path]:
        if self.is_folder:
            return shards.files_in(self.path)
        return [self.path] if os.path.lexists(self.path) else []

    def write(self, checkpoint: Checkpoint) -> None:
        require_apart(checkpoint.files, self.replaced())
        size = (self.shard_size or DEFAULT_SHARD_SIZE) if self.is_folder else None
        write_checkpoint(checkpoint, self.path, self.format, size)


def parse_destination(text: str, format: str | None, shard_size: str | None) -> Destination:
    path = Path(text)
    suffix = path.suffix.lower()
    if "://" in text or not text:
        raise CannotRun(f"the output must be a local file or folder, not {text!r}")
    if is_index(path.name):
        raise CannotRun(f"to write shards, name their folder instead of {path.name}")
    if format is None and suffix in _READ_ONLY:
        raise CannotRun(f"{suffix} files are not written; name a .safetensors file or a --format")
    chosen = next((known for known in get_args(FileFormat) if known == format), None)
    if format and not chosen:
        raise CannotRun(f"unknown format {format}; use {', '.join(get_args(FileFormat))}")
    chosen = chosen or _BY_SUFFIX.get(suffix, "safetensors")
    if not (shard_size or text.endswith("/") or path.is_dir()):
        is_file = format or suffix in _BY_SUFFIX or os.path.lexists(path)
        return Destination(path, chosen, may_be_folder=not is_file)
    if chosen != "safetensors":
        raise CannotRun(f"{chosen} is one file; it has no folder and no shards")
    if not path.is_dir() and (path.exists() or suffix == ".safetensors"):
        raise CannotRun(f"shards go in a folder, and {path} names a file")
    return Destination(path, chosen, _bytes(shard_size) if shard_size else None, is_folder=True)


def _bytes(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMG]?)B?", text.upper())
    if not parts or not (size := int(float(parts[1]) * _UNITS[parts[2]])):
        raise CannotRun(f"{text} is not a size such as 500MB or 2GB")
    return size


def require_free(replaced: list[Path], force: bool) -> None:
    if replaced and not force:
        raise CannotRun(f"{replaced[0]} exists; --force replaces it")


def require_apart(read: Iterable[Path], outputs: Iterable[Path]) -> None:
    inputs = {(status.st_dev, status.st_ino) for status in map(Path.stat, read)}
    for output in outputs:
        if output.exists() and (output.stat().st_dev, output.stat().st_ino) in inputs:
            raise CannotRun(f"{output} is part of the input; write somewhere else")
