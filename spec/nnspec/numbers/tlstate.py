"""`TLSTATE`, TorchLean's binary checkpoint for every scalar type.

As in `container`, a reader is told what to expect, and gives every tensor or one refusal.
"""

from math import prod

from nnspec.clauses import Clause, Source, clause
from nnspec.numbers import container
from nnspec.numbers.container import Reading, Shape, Stored
from nnspec.numbers.encodings import Complex, Refusal, Scalar, ScalarType, decode, encode, tag


def _rule(slug: str, rule: str) -> Clause:
    return clause(f"container.{slug}", Source.TORCHLEAN, rule)


LAYOUT = _rule(
    "tlstate",
    "A `TLSTATE` file is that magic, version 1, the tag's length and its UTF-8, the tensor count, "
    "then each tensor's rank, dimensions, size and row-major words; each count is a little-endian "
    "u64, each word takes the fewest little-endian bytes that hold it, and nothing is padded.",
)
COMPLEX_WORD = _rule(
    "tlstate-complex-word",
    "In `TLSTATE` a complex value is one word, re + im * 2^width, so its coordinates can share "
    "a byte.",
)
HEADER = _rule("tlstate-header", "A `TLSTATE` file with another magic or version is refused.")
WIDE_WORD = _rule(
    "tlstate-wide-word", "A `TLSTATE` word with a bit set above its type's width is refused."
)
TRUNCATED = _rule("tlstate-truncated", "A `TLSTATE` file that ends early is refused.")
TRAILING = _rule(
    "tlstate-trailing", "A `TLSTATE` file with bytes after its last tensor is refused."
)

MAGIC = b"TLSTATE"
VERSION = 1


def width(scalar_type: ScalarType) -> int:
    if isinstance(scalar_type, Complex):
        return 2 * width(scalar_type.inner)
    return scalar_type.format.width


def word_size(scalar_type: ScalarType) -> int:
    return (width(scalar_type) + 7) // 8


def write(tensors: tuple[Stored, ...], scalar_type: ScalarType) -> tuple[bytes, tuple[Clause, ...]]:
    data = MAGIC + container.u64s(VERSION) + _tag_field(scalar_type) + container.u64s(len(tensors))
    fired = [LAYOUT]
    for tensor in tensors:
        data += container.u64s(len(tensor.shape), *tensor.shape, len(tensor.values))
        for scalar in tensor.values:
            word, rules = _word_of(scalar, scalar_type)
            data += word.to_bytes(word_size(scalar_type), "little")
            fired += rules
    return data, tuple(dict.fromkeys(fired))


def read(data: bytes, scalar_type: ScalarType, shapes: tuple[Shape, ...]) -> Reading:
    cursor, size = container.Cursor(data, TRUNCATED), word_size(scalar_type)
    if refused := cursor.expect(
        (MAGIC + container.u64s(VERSION), Refusal.OTHER_FORMAT, HEADER),
        (_tag_field(scalar_type), Refusal.OTHER_FORMAT, container.OTHER_TAG),
        (container.u64s(len(shapes)), Refusal.TENSOR_COUNT, container.TENSOR_COUNT),
    ):
        return refused
    tensors, fired = [], [LAYOUT]
    for shape in shapes:
        if refused := cursor.expect_shape(shape):
            return refused
        words = cursor.words(prod(shape), size)
        if words is None:
            return Refusal.TRUNCATED, (TRUNCATED,)
        values = []
        for word in words:
            if word >> width(scalar_type):
                return Refusal.OUT_OF_RANGE, (WIDE_WORD,)
            scalar, rules = _scalar_of(word, scalar_type)
            if isinstance(scalar, Refusal):
                return scalar, rules
            values.append(scalar)
            fired += rules
        tensors.append(Stored(shape, tuple(values)))
    if cursor.at < len(data):
        return Refusal.TRAILING_BYTES, (TRAILING,)
    return tuple(tensors), tuple(dict.fromkeys(fired))


def _tag_field(scalar_type: ScalarType) -> bytes:
    text = tag(scalar_type)[0].encode()
    return container.u64s(len(text)) + text


def _word_of(scalar: Scalar, scalar_type: ScalarType) -> tuple[int, tuple[Clause, ...]]:
    if isinstance(scalar_type, Complex):
        assert isinstance(scalar, tuple), "a complex scalar is a pair"
        (re, first), (im, second) = (_word_of(part, scalar_type.inner) for part in scalar)
        return re + (im << width(scalar_type.inner)), (COMPLEX_WORD, *first, *second)
    word, rule = encode(scalar_type, scalar)
    assert isinstance(word, int), "a real scalar is a word"
    # Keeping a word's bits is the layout's own business; only a change has a clause of its own.
    return word, (rule,) if word != scalar else ()


def _scalar_of(word: int, scalar_type: ScalarType) -> tuple[Scalar | Refusal, tuple[Clause, ...]]:
    if not isinstance(scalar_type, Complex):
        scalar, rule = decode(scalar_type, word)
        return scalar, (rule,) if isinstance(scalar, Refusal) else ()
    high, low = divmod(word, 1 << width(scalar_type.inner))
    (re, first), (im, second) = (_scalar_of(part, scalar_type.inner) for part in (low, high))
    if isinstance(re, Refusal):
        return re, first
    if isinstance(im, Refusal):
        return im, second
    return (re, im), (COMPLEX_WORD,)
