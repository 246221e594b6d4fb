"""The safetensors container: a header length, a JSON header, then the data.

The library's numpy binding loads no float8, loses key order, scrambles transposed arrays and
writes equal states differently, and it cannot write a tensor at a time. Hence this file.
"""

import json
import math
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from nnimpl.files import record
from nnimpl.files.checkpoint import (
    Array,
    Checkpoint,
    CheckpointError,
    Shape,
    Stored,
    checked_shape,
    name_of,
    quote,
)
from nnimpl.files.packing import pack, unpack
from nnimpl.files.reading import Source, parse_json
from nnimpl.files.record import Record
from nnimpl.files.streaming import write_blocks
from nnimpl.numbers.dtypes import DTYPES, DType

MAX_HEADER = 100_000_000
METADATA = "__metadata__"

# Each code's dtype, and its width in bits.
CODES = {
    "F64": ("float64", 64),
    "F32": ("float32", 32),
    "F16": ("float16", 16),
    "BF16": ("bfloat16", 16),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F6_E2M3": ("float6_e2m3fn", 6),
    "F6_E3M2": ("float6_e3m2fn", 6),
    "F4": ("float4_e2m1fn", 4),
    "C64": ("complex64", 64),
    "BOOL": ("bool", 8),
    **{f"I{width}": (f"int{width}", width) for width in (8, 16, 32, 64)},
    **{f"U{width}": (f"uint{width}", width) for width in (8, 16, 32, 64)},
}
_CODE_OF = {name: code for code, (name, _) in CODES.items()}
_NARROW = {name: width for name, width in CODES.values() if width < 8}


class Layout(NamedTuple):
    """A tensor as the header declares it."""

    code: str
    shape: Shape

    @property
    def width(self) -> int:
        return CODES[self.code][1]

    @property
    def bits(self) -> int:
        return self.width * math.prod(self.shape)


def layout_of(key: str, stored: Stored) -> Layout:
    """A tensor that no code fits takes that of its parts, and the record names its dtype."""
    if not isinstance(stored.scalar, DType):
        raise CheckpointError(
            f"safetensors has no dtype for {name_of(stored.scalar)}, the format of {quote(key)}"
        )
    name, shape = stored.scalar.name, stored.shape
    if name == "complex128":
        return Layout("F64", (*shape, 2))
    # Whole bytes in each row, since PyTorch reads float4 in pairs along the last axis.
    if name in _NARROW and (not shape or shape[-1] * _NARROW[name] % 8):
        return Layout("U8", shape)
    return Layout(_CODE_OF[name], shape)


def write(
    checkpoint: Checkpoint,
    file: BinaryIO,
    save: str | None = None,
    observe: Callable[[memoryview], object] | None = None,
) -> None:
    """`observe` sees every byte that is written."""
    tensors, layouts, order = _plan(checkpoint)
    head = header_of(checkpoint, save)
    file.write(head)
    if observe:
        observe(memoryview(head))
    data = (
        pack(block, layouts[key].width) if layouts[key].width < 8 else block.view(np.uint8)
        for key in order
        for block in tensors[key].blocks()
    )
    write_blocks(data, sum(layout.bits for layout in layouts.values()) // 8, file, observe)


def _plan(checkpoint: Checkpoint) -> tuple[dict[str, Stored], dict[str, Layout], list[str]]:
    tensors = checkpoint.tensors()
    layouts = {key: layout_of(key, stored) for key, stored in tensors.items()}
    # Widest first, so that every tensor is aligned without padding, which the format forbids.
    return tensors, layouts, sorted(layouts, key=lambda key: -layouts[key].width)


def header_of(checkpoint: Checkpoint, save: str | None) -> bytes:
    tensors, layouts, order = _plan(checkpoint)
    if METADATA in tensors:
        raise CheckpointError(f"safetensors reserves the key {METADATA}")
    kept = Record.of(checkpoint)
    kept.save = save
    header: dict[str, object] = dict.fromkeys((METADATA, *tensors))
    offset = 0
    for key in order:
        code, shape = layouts[key]
        end = offset + layouts[key].bits // 8
        header[key] = {
            "dtype": code,
            "shape": checked_shape(shape, key),
            "data_offsets": (offset, end),
        }
        offset = end
        if (name := name_of(tensors[key].scalar)) != CODES[code][0]:
            kept.dtypes[key] = name
    # transformers wants a format, and `save_model` has made dropped-to-kept the custom for ties.
    notes = {**kept.ties, "format": "pt", **checkpoint.notes, record.KEY: kept.text()}
    header[METADATA] = dict(sorted(notes.items()))
    try:
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise CheckpointError("a key is not valid Unicode") from None
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER:
        raise CheckpointError(f"the keys and extra state take more than {MAX_HEADER:,} bytes")
    return len(text).to_bytes(8, "little") + text


def read(source: Source) -> Checkpoint:
    header, start = _read_header(source)
    notes = header.pop(METADATA, None)
    notes = {} if notes is None else notes
    if not isinstance(notes, dict) or not all(isinstance(note, str) for note in notes.values()):
        raise CheckpointError(f"{METADATA} must map strings to strings")
    declared = {key: _declaration(key, entry) for key, entry in header.items()}
    _check_coverage(declared, source.size - start)
    if record.KEY in notes:
        kept = Record.parse(notes.pop(record.KEY))
    else:
        kept = Record(ties=_ties_among(notes, header))
    checkpoint = kept.restore(
        {
            key: _stored(source, start + begin, key, layout, kept.dtypes.get(key))
            for key, (begin, _, layout) in declared.items()
        }
    )
    checkpoint.notes = {key: note for key, note in notes.items() if kept.ties.get(key) != note}
    return checkpoint


def _ties_among(notes: dict[str, str], tensors: dict[str, object]) -> dict[str, str]:
    """The notes that `save_model` left, from a dropped key to the key that it kept.

    Nothing marks them, so a note counts only if both sides read as paths to a module's slots:
    `{"head.weight": "embed.weight"}` does, and `{"type": "embedding"}` does not.
    """
    return {
        key: kept
        for key, kept in sorted(notes.items())
        if kept in tensors
        and key not in tensors
        and "." in key + kept
        and key.rpartition(".")[2] in ("weight", "bias", kept.rpartition(".")[2])
    }


def _read_header(source: Source) -> tuple[dict[str, object], int]:
    if source.size < 8:
        raise CheckpointError(f"truncated: {source.size} bytes cannot hold a safetensors header")
    length = int.from_bytes(source.head(8), "little")
    if length > MAX_HEADER:
        raise CheckpointError(
            f"the header claims {length:,} bytes, and safetensors allows {MAX_HEADER:,}"
        )
    if 8 + length > source.size:
        raise CheckpointError(
            f"truncated: the header claims {length:,} bytes, and the file has {source.size:,}"
        )
    text = source.read(8, length).tobytes()
    source.remember_header(length.to_bytes(8, "little") + text)
    header = parse_json(text, "the header")
    if not isinstance(header, dict):
        raise CheckpointError("the header is not a JSON object")
    return header, 8 + length


def _declaration(key: str, entry: object) -> tuple[int, int, Layout]:
    owner = f"tensor {quote(key)}"
    match entry:
        case {"dtype": code, "shape": shape, "data_offsets": [begin, end]}:
            if not isinstance(code, str) or code not in CODES:
                raise CheckpointError(f"{owner} has the unknown dtype {quote(code)}")
            layout = Layout(code, checked_shape(shape, owner))
            if not (type(begin) is type(end) is int and 0 <= begin <= end < 2**64):
                raise CheckpointError(f"{owner} has the impossible offsets {quote([begin, end])}")
            if layout.bits != 8 * (end - begin):
                raise CheckpointError(
                    f"{owner} is {code} of shape {list(layout.shape)}, which does not fit its "
                    f"offsets {begin:,} to {end:,}"
                )
            return begin, end, layout
    raise CheckpointError(f"{owner} needs a dtype, a shape and two data_offsets")


def _check_coverage(declared: dict[str, tuple[int, int, Layout]], size: int) -> None:
    reached, previous = 0, ""
    for begin, end, key in sorted((begin, end, key) for key, (begin, end, _) in declared.items()):
        if begin < reached:
            raise CheckpointError(f"the offsets of {quote(previous)} and {quote(key)} overlap")
        if begin > reached:
            raise CheckpointError(f"the offsets leave a hole before tensor {quote(key)}")
        reached, previous = end, key
    if reached > size:
        raise CheckpointError(
            f"truncated: the offsets claim {reached:,} bytes of data, and the file has {size:,}"
        )
    if reached < size:
        raise CheckpointError(f"{size - reached:,} trailing bytes follow the last tensor")


def _stored(source: Source, offset: int, key: str, layout: Layout, recorded: str | None) -> Stored:
    name, width = CODES[layout.code]
    shape = layout.shape
    if recorded == "complex128" and layout.code == "F64" and shape[-1:] == (2,):
        name, width, shape = recorded, 128, shape[:-1]
    elif recorded in _NARROW and layout.code == "U8":
        name = recorded
    elif recorded is not None:
        raise CheckpointError(f"{quote(key)} is {layout.code}, but recorded as {quote(recorded)}")
    dtype = DTYPES[name]

    def pieces(size: int) -> Iterator[Array]:
        for data in source.pieces(offset, layout.bits // 8, size * width // 8):
            yield (unpack(data, width) if width < 8 else data).view(dtype.numpy)

    return Stored(dtype, shape, pieces)
