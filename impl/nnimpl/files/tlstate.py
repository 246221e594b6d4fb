"""TorchLean's `TLSTATE`: a tag as in its JSON, then tensors without names, as packed words."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from nnimpl.files import torchlean
from nnimpl.files.checkpoint import (
    Array,
    Checkpoint,
    CheckpointError,
    Shape,
    Stored,
    checked_shape,
    coordinate_of,
    storage_of,
)
from nnimpl.files.reading import Source
from nnimpl.files.torchlean_fields import Cursor, Read, count_field, shape_fields
from nnimpl.numbers import encodings
from nnimpl.numbers.encodings import Encoding
from nnimpl.numbers.formats import word_dtype

MAGIC = b"TLSTATE"
VERSION = 1
MAX_TAG = 4096


def read_torchlean_state(
    data: bytes, tag: str | None = None, shapes: Sequence[Shape] | None = None
) -> torchlean.Words:
    """Each tensor's shape and words. A complex value is a trailing axis of 2 in the words."""
    encoding, places = _scan(lambda start, size: data[start : start + size], len(data))
    if tag not in (None, encoding.tag):
        raise CheckpointError(f"the tag is {encoding.tag}, not {tag}")
    tensors = []
    for index, (shape, offset) in enumerate(places):
        packed = np.frombuffer(data, np.uint8, math.prod(shape) * _word_size(encoding), offset)
        words = _unpacked(encoding, packed.copy(), index)
        tensors.append((shape, words.reshape(_with_pairs(shape, encoding.nesting, index))))
    return torchlean.of_shapes(tensors, shapes)


def read(source: Source) -> Checkpoint:
    encoding, places = _scan(lambda start, size: source.read(start, size).tobytes(), source.size)
    scalar, word_size = torchlean.scalar_for(encoding), _word_size(encoding)
    axes = encoding.nesting - (coordinate_of(scalar) is not scalar)

    def stored(index: int, shape: Shape, offset: int) -> Stored:
        def pieces(size: int) -> Iterator[Array]:
            step = word_size * max(size >> axes, 1)
            for packed in source.pieces(offset, word_size * math.prod(shape), step):
                yield _unpacked(encoding, packed, index).view(storage_of(scalar))

        return Stored(scalar, _with_pairs(shape, axes, index), pieces)

    entries: dict[str, object] = {str(n): stored(n, *place) for n, place in enumerate(places)}
    return Checkpoint(entries, notes={torchlean.TAG_NOTE: encoding.tag}, named=False)


def write(checkpoint: Checkpoint, file: BinaryIO) -> None:
    tensors = torchlean.uniform(checkpoint)
    encoding = torchlean.encoding_to_write(checkpoint, tensors)
    tag = encoding.tag.encode()
    file.write(MAGIC + struct.pack("<2Q", VERSION, len(tag)) + tag + count_field(tensors))
    for key, stored in tensors.items():
        file.write(shape_fields(torchlean.shape_in(encoding, key, stored)))
        for block in stored.blocks():
            file.write(_packed(encoding, torchlean.words_to_write(encoding, key, block)).data)


def _scan(read: Read, size: int) -> tuple[Encoding, list[tuple[Shape, int]]]:
    if read(0, min(size, len(MAGIC))) != MAGIC:
        raise CheckpointError("the file does not begin with TLSTATE")
    cursor = Cursor(read, size, len(MAGIC))
    (version,) = cursor.numbers(1)
    if version != VERSION:
        raise CheckpointError(f"the TLSTATE file has version {version}, not {VERSION}")
    (length,) = cursor.numbers(1)
    if length > MAX_TAG:
        raise CheckpointError(f"the tag claims {length:,} bytes; the limit is {MAX_TAG:,}")
    text = read(cursor.take(length), length).decode(errors="replace")
    try:
        encoding = encodings.from_tag(text)
    except ValueError as error:
        raise CheckpointError(str(error)) from None
    places = cursor.tensors(_word_size(encoding))
    if trailing := size - cursor.position:
        raise CheckpointError(f"{trailing:,} trailing bytes follow the last tensor")
    return encoding, places


def _with_pairs(shape: Shape, axes: int, index: int) -> Shape:
    return checked_shape((*shape, *(2,) * axes), f"tensor {index}")


def _word_size(encoding: Encoding) -> int:
    return -(-(encoding.format.width << encoding.nesting) // 8)


def _is_as_in_memory(encoding: Encoding) -> bool:
    """Whether the file lays out each coordinate as an array of its words does."""
    width = encoding.format.width
    return (width if encoding.nesting else 8 * _word_size(encoding)) == 8 * _itemsize(width)


def _itemsize(width: int) -> int:
    return word_dtype(width).itemsize


def _packed(encoding: Encoding, words: Array) -> Array:
    width, data = encoding.format.width, words.ravel().view(np.uint8)
    if _is_as_in_memory(encoding):
        # A byte that holds a float4 or float6 may have other bits set, which mean nothing.
        return data & 2**width - 1 if width < 8 else data
    bits = np.unpackbits(data, bitorder="little").reshape(-1, 8 * _itemsize(width))[:, :width]
    return np.packbits(bits.reshape(-1, width << encoding.nesting), 1, bitorder="little").ravel()


def _unpacked(encoding: Encoding, packed: Array, index: int) -> Array:
    """The words of the coordinates, in a flat array."""
    format, size = encoding.format, _word_size(encoding)
    width, used = format.width, format.width << encoding.nesting
    if used % 8 and (packed[size - 1 :: size] >> used % 8).any():
        raise CheckpointError(f"tensor {index} has a word that does not fit in {used} bits")
    if not _is_as_in_memory(encoding):
        bits = np.unpackbits(packed.reshape(-1, size), 1, used, "little").reshape(-1, width)
        packed = np.zeros((len(bits), _itemsize(width)), np.uint8)
        packed[:, : -(-width // 8)] = np.packbits(bits, 1, bitorder="little")
    words: Array = packed.ravel().view(word_dtype(width))
    if encoding.is_native and (nan := torchlean.other_nan(words, format)) is not None:
        raise CheckpointError(
            f"tensor {index}: {nan:#x} is not the canonical NaN, the only one in {encoding.tag}"
        )
    return words
