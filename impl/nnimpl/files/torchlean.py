"""TorchLean's checkpoints: JSON of bit patterns, and the `TLSF32B` stream. Neither has names."""

import json
import math
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from nnimpl.files.checkpoint import (
    Array,
    Checkpoint,
    CheckpointError,
    Scalar,
    Shape,
    Stored,
    checked_shape,
    coordinate_of,
    name_of,
    quote,
    scalar_of,
    storage_of,
)
from nnimpl.files.reading import MAX_JSON, Source, parse_json
from nnimpl.files.torchlean_fields import Cursor, Read, count_field, shape_fields
from nnimpl.numbers import encodings
from nnimpl.numbers.dtypes import DType, complex64, complex128, float32, float64
from nnimpl.numbers.encodings import Encoding
from nnimpl.numbers.formats import FloatFormat, word_dtype

MAGIC = b"TLSF32B"
STREAM_VERSION = 1
EARLIER_TAG = "torchlean_paramlist_bits_v1"
# The note in which a checkpoint remembers its tag, so that it can be written back under it.
TAG_NOTE = "torchlean_format"
# Far more than any word has, and few enough that `1e999999` costs nothing.
_MAX_DIGITS = 100
_COMPLEX: dict[Scalar, DType] = {float32: complex64, float64: complex128}

Words = list[tuple[Shape, Array]]


def natural(text: str) -> object:
    """A number with a point or an exponent, as Lean reads it: `1e2` is a natural, `1.0` is not."""
    parts = re.fullmatch(r"(-?\d+)(?:\.(\d+))?[eE]([+-]?\d{1,9})", text)
    if parts and len(text) <= _MAX_DIGITS:
        fraction = parts[2] or ""
        digits, shift = int(parts[1] + fraction), int(parts[3]) - len(fraction)
        if shift >= 0 and not digits:
            return 0
        if 0 <= shift <= _MAX_DIGITS - len(text):
            return digits * 10**shift
    return float(text)


def read_torchlean_json(
    data: bytes, tag: str | None = None, shapes: Sequence[Shape] | None = None
) -> Words:
    """Each tensor's shape and words. A complex value is a trailing axis of 2 in the words."""
    encoding, tensors = _decode(parse_json(data, "the file", natural))
    if tag is not None and encoding != _encoding(tag):
        raise CheckpointError(f"the tag is {encoding.tag}, not {tag}")
    return of_shapes(tensors, shapes)


def read_torchlean_stream(data: bytes, shapes: Sequence[Shape] | None = None) -> Words:
    """Each tensor's shape and float32 words."""
    tensors = [
        (shape, np.frombuffer(data, "<u4", math.prod(shape), offset).reshape(shape).copy())
        for shape, offset in _scan(lambda start, size: data[start : start + size], len(data))
    ]
    return of_shapes(tensors, shapes)


def checkpoint_from_json(document: Any) -> Checkpoint:
    encoding, tensors = _decode(document)
    # TorchLean reads this as no tensors, then refuses it for not matching its model.
    if _state_key(document) not in document:
        raise CheckpointError(f"the JSON has no {quote(_state_key(document))} list")
    scalar = scalar_for(encoding)
    entries: dict[str, object] = {}
    for index, (_, words) in enumerate(tensors):
        values = words if words.dtype == storage_of(scalar) else words.view(storage_of(scalar))
        if coordinate_of(scalar) is not scalar:
            values = values[..., 0]
        entries[str(index)] = Stored.of(scalar, values)
    return Checkpoint(entries, notes={TAG_NOTE: encoding.tag}, named=False)


def checkpoint_from_stream(source: Source) -> Checkpoint:
    def stored(shape: Shape, offset: int) -> Stored:
        def pieces(size: int) -> Iterator[Array]:
            for data in source.pieces(offset, 4 * math.prod(shape), 4 * size):
                yield data.view(np.float32)

        return Stored(float32, shape, pieces)

    found = _scan(lambda start, size: source.read(start, size).tobytes(), source.size)
    return Checkpoint({str(n): stored(*place) for n, place in enumerate(found)}, named=False)


def scalar_for(encoding: Encoding) -> Scalar:
    """Pairs that no complex dtype holds stay trailing axes of 2."""
    scalar = scalar_of(encoding.format)
    return _COMPLEX.get(scalar, scalar) if encoding.nesting else scalar


def write_json(checkpoint: Checkpoint, file: BinaryIO) -> None:
    tensors = uniform(checkpoint)
    encoding = encoding_to_write(checkpoint, tensors)
    # The text before each tensor's values. Every tensor but the first ends the one before it.
    openings: list[bytes] = []
    for key, stored in tensors.items():
        shape = _items(shape_in(encoding, key, stored))
        openings.append(b"]}," * bool(openings) + b'{"shape":[%b],"values":[' % shape)
    start, end = f'{{"format":"{encoding.tag}","state":['.encode(), b"]}" * (1 + bool(tensors))
    _require_room(encoding, list(tensors.values()), sum(map(len, (start, *openings, end))))
    file.write(start)
    for opening, (key, stored) in zip(openings, tensors.items(), strict=True):
        file.write(opening)
        for position, block in enumerate(stored.blocks()):
            values = encoding.encode(words_to_write(encoding, key, block))
            file.write(b"," * bool(position) + _items(values))
    file.write(end)


def _require_room(encoding: Encoding, tensors: list[Stored], size: int) -> None:
    """Refuse JSON that would be too long to read, before minutes are spent on writing it."""
    format = encoding.format
    counts = [t.count << (coordinate_of(t.scalar) is not t.scalar) for t in tensors if t.count]
    words = sum(counts)
    # A comma between words, and two brackets around each pair.
    size += words - len(counts) + 2 * (words - (words >> encoding.nesting))
    if size + words * len(str(2**format.width - 1)) <= MAX_JSON:
        return
    size += words
    powers = [10**n for n in range(1, 20) if 10**n < 2**format.width]
    for block in (block for stored in tensors for block in stored.blocks()):
        values = block.view(word_dtype(format.width))
        size += sum(int(np.count_nonzero(values >= power)) for power in powers)
        if size > MAX_JSON:
            break
    if size > MAX_JSON:
        raise CheckpointError(
            f"as JSON these {words:,} values take more than {MAX_JSON:,} bytes, which is the most "
            "that can be read; TLSTATE and safetensors have no such limit"
        )


def write_stream(checkpoint: Checkpoint, file: BinaryIO) -> None:
    tensors = uniform(checkpoint)
    file.write(MAGIC + struct.pack("<Q", STREAM_VERSION) + count_field(tensors))
    for key, stored in tensors.items():
        if stored.scalar is not float32:
            raise CheckpointError(
                f"the stream holds only float32, and {quote(key)} is {name_of(stored.scalar)}"
            )
        file.write(shape_fields(checked_shape(stored.shape, quote(key))))
        for block in stored.blocks():
            file.write(block.data)


def _encoding(tag: object) -> Encoding:
    try:
        return encodings.native("float64") if tag == EARLIER_TAG else encodings.from_tag(tag)
    except ValueError as error:
        raise CheckpointError(str(error)) from None


def _state_key(document: dict[str, Any]) -> str:
    return "params" if document["format"] == EARLIER_TAG else "state"


def _decode(document: Any) -> tuple[Encoding, Words]:
    if not isinstance(document, dict) or "format" not in document:
        raise CheckpointError("JSON, but no checkpoint: it has no format tag and no weight_map")
    encoding = _encoding(document["format"])
    state = document.get(_state_key(document), [])
    if not isinstance(state, list) or not all(isinstance(entry, dict) for entry in state):
        raise CheckpointError("the state is not a list of tensors")
    tensors = []
    for index, entry in enumerate(state):
        shape = checked_shape(entry.get("shape"), f"tensor {index}")
        try:
            words = encoding.decode(entry.get("values"))
            if len(words) != math.prod(shape):
                raise ValueError(f"the shape is {list(shape)}, but there are {len(words)} values")
            tensors.append((shape, words.reshape(shape + words.shape[1:])))
        except ValueError as error:
            raise CheckpointError(f"tensor {index}: {error}") from None
    return encoding, tensors


def of_shapes(tensors: Words, shapes: Sequence[Shape] | None) -> Words:
    if shapes is None:
        return tensors
    if len(tensors) != len(shapes):
        raise CheckpointError(f"the file has {len(tensors)} tensors, not {len(shapes)}")
    for index, ((found, _), wanted) in enumerate(zip(tensors, shapes, strict=True)):
        if found != tuple(wanted):
            raise CheckpointError(f"tensor {index} has shape {list(found)}, not {list(wanted)}")
    return tensors


def _scan(read: Read, size: int) -> list[tuple[Shape, int]]:
    if read(0, min(size, len(MAGIC))) != MAGIC:
        raise CheckpointError("the stream does not begin with TLSF32B")
    cursor = Cursor(read, size, len(MAGIC))
    (version,) = cursor.numbers(1)
    if version != STREAM_VERSION:
        raise CheckpointError(f"the stream has version {version}, not {STREAM_VERSION}")
    found = cursor.tensors(4)
    position = cursor.position
    if position < size:
        raise CheckpointError(f"{size - position:,} trailing bytes follow the last tensor")
    return found


def shape_in(encoding: Encoding, key: str, stored: Stored) -> Shape:
    """The shape that the file gives a tensor: without the axes that hold its pairs."""
    axes = encoding.nesting - (coordinate_of(stored.scalar) is not stored.scalar)
    rank = len(stored.shape) - axes
    if stored.shape[max(rank, 0) :] != (2,) * axes:
        raise CheckpointError(f"{quote(key)} does not hold pairs, as {encoding.tag} does")
    return checked_shape(stored.shape[:rank], quote(key))


def uniform(checkpoint: Checkpoint) -> dict[str, Stored]:
    """Every entry by position, so a tied tensor comes once for each of its keys."""
    tensors: dict[str, Stored] = {}
    for key, entry in checkpoint.entries.items():
        if not isinstance(entry, Stored):
            raise CheckpointError(f"TorchLean holds only tensors, and {quote(key)} is extra state")
        first = next(iter(tensors), key)
        tensors[key] = entry
        if entry.scalar != tensors[first].scalar:
            raise CheckpointError(
                f"TorchLean cannot hold mixed dtypes: {quote(first)} is "
                f"{name_of(tensors[first].scalar)} and {quote(key)} is {name_of(entry.scalar)}"
            )
    if not checkpoint.has_order:
        raise CheckpointError(
            "TorchLean has no names, and the order of these tensors is unknown, since the "
            "safetensors library and shard indexes sort their keys. Give the model's order with "
            "--order, or in Python save a dict that has it"
        )
    return tensors


def encoding_to_write(checkpoint: Checkpoint, tensors: dict[str, Stored]) -> Encoding:
    """The tag that the checkpoint came with, while it fits. Otherwise the usual one."""
    scalar = next((stored.scalar for stored in tensors.values()), None)
    if TAG_NOTE in checkpoint.notes:
        remembered = _encoding(checkpoint.notes[TAG_NOTE])
        if scalar in (None, scalar_for(remembered), scalar_of(remembered.format)):
            return remembered
    scalar = scalar or float64
    part = coordinate_of(scalar)
    try:
        real = encodings.native(name_of(part)) if part in _COMPLEX else encodings.configured(part)
    except ValueError:
        raise CheckpointError(f"TorchLean holds only floats, not {name_of(scalar)}") from None
    return real if part is scalar else encodings.complex_of(real)


def words_to_write(encoding: Encoding, key: str, block: Array) -> Array:
    format = encoding.format
    words = block.view(word_dtype(format.width))
    if encoding.is_native and (nan := other_nan(words, format)) is not None:
        raise CheckpointError(
            f"{quote(key)} holds the NaN {nan:#x}, whose sign or payload a native "
            f"tag would lose; {encodings.configured(format).tag} keeps it"
        )
    return words.reshape(-1, *(2,) * encoding.nesting)


def other_nan(words: Array, format: FloatFormat) -> int | None:
    """The first NaN that is not the one that Lean's native floats have."""
    nans = words[words & format.sign_bit - 1 > format.beyond]
    return next(map(int, nans[nans != format.nan]), None)


def _items(values: Sequence[Any]) -> bytes:
    return json.dumps(values, separators=(",", ":"))[1:-1].encode()
