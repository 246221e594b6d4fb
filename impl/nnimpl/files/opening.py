"""From a path to a checkpoint. A file's first bytes say what it is, whatever it is called."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from nnimpl.files import pytorch, safetensors, shards, torchlean
from nnimpl.files.checkpoint import Checkpoint, CheckpointError, quote
from nnimpl.files.reading import Source, parse_json

_CUSTOMARY = (shards.SINGLE, shards.INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json")
# Best first. An index comes before the shards that it lists.
_SUFFIXES = (
    ".safetensors.index.json",
    ".safetensors",
    ".bin.index.json",
    (".pt", ".pth", ".bin", ".ckpt", ".npz"),
)
# What a trainer leaves beside the weights.
_NOT_WEIGHTS = (".", "training_args", "optimizer", "scheduler", "rng_state", "scaler", "openvino")
# Pickle's opcode for a protocol, and the magic number that began PyTorch's files before 1.6.
_PICKLE = b"\x80"
_OLD_PYTORCH = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    """Check a file, an index or a folder. Its tensors can be read until the block ends."""
    path = Path(path)
    if path.is_dir():
        with _about(path):
            path /= choose_checkpoint(entry.name for entry in path.iterdir() if not entry.is_dir())
    with ExitStack() as stack:
        opened: list[Path] = []

        def open_file(path: Path) -> Checkpoint:
            with _about(path):
                opened.append(path)
                source = stack.enter_context(closing(Source(path)))
                if binary := _read_binary(source):
                    return binary
                if len(opened) > 1:
                    raise CheckpointError("a shard must be a safetensors or PyTorch file")
                text = source.whole(torchlean.MAX_JSON, "the JSON")
                document = parse_json(text, "the file", torchlean.natural)
                if isinstance(document, dict) and "weight_map" in document:
                    return shards.read(document, path.parent, open_file)
                return torchlean.checkpoint_from_json(document)

        checkpoint = open_file(path)
        checkpoint.files = tuple(opened)
        yield checkpoint


def choose_checkpoint(names: Iterable[str]) -> str:
    """Which of a model folder's files is the checkpoint."""
    candidates = sorted(name for name in names if not name.startswith(_NOT_WEIGHTS))
    for name in _CUSTOMARY:
        if name in candidates:
            return name
    for suffix in _SUFFIXES:
        found = [name for name in candidates if name.endswith(suffix)]
        numbered = [re.search(r"-\d+-of-(\d+)\.", name) for name in found]
        if found and all(number and int(number[1]) > 1 for number in numbered):
            raise CheckpointError(f"the shard {quote(found[0])} has no index beside it")
        if len(found) > 1:
            raise CheckpointError(
                f"several files could be the checkpoint; name one of {quote(found)}"
            )
        if found:
            return found[0]
    raise CheckpointError(
        "no .safetensors, .bin, .pt, .pth, .ckpt or .npz file at the top of the folder"
    )


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except CheckpointError as error:
        raise CheckpointError(f"{path}: {error}") from None


def _read_binary(source: Source) -> Checkpoint | None:
    """None for what may be JSON."""
    head = source.head(64)
    if not head:
        raise CheckpointError("the file is empty")
    if head[4:9] == b"\0\0\0\0{":
        return safetensors.read(source)
    if head.startswith(torchlean.MAGIC):
        return torchlean.checkpoint_from_stream(source)
    if head.startswith(b"PK"):
        return _read_zip(source)
    if head.startswith(_PICKLE) and _OLD_PYTORCH in head:
        return pytorch.read(source, mapped=False)
    if b"git-lfs" in head:
        raise CheckpointError("a Git LFS pointer, not the weights: run `git lfs pull`")
    if head.startswith(b"GGUF"):
        raise CheckpointError("a GGUF file, which is not supported")
    # Past any byte-order mark, and the zero bytes of UTF-16.
    first = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
    if first == b"<":
        raise CheckpointError("a web page, not the weights: the download went wrong")
    if source.path.suffix == ".safetensors":
        return safetensors.read(source)
    if first in b"{[":
        return None
    if head.startswith(_PICKLE):
        raise CheckpointError("a bare pickle, and loading it could run code")
    raise CheckpointError(
        f"not a safetensors, TorchLean, PyTorch or .npz checkpoint: it begins with {head[:12]!r}"
    )


def _read_zip(source: Source) -> Checkpoint:
    import zipfile

    from nnimpl.files import npz

    try:
        archive = zipfile.ZipFile(source.file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise CheckpointError(f"a truncated or damaged zip archive ({error})") from None
    members = archive.infolist()
    if not any(member.filename.endswith("/data.pkl") for member in members):
        return npz.read(archive, source.size)
    # PyTorch maps a member's bytes as they lie, so a recompressed archive cannot be mapped.
    mapped = all(member.compress_type == zipfile.ZIP_STORED for member in members)
    return pytorch.read(source, mapped and source.path.suffix != ".safetensors")
