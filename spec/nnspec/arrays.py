"""`cast` on arrays: the same words, however many there are and however they lie in memory."""

from nnspec.clauses import Source, clause
from nnspec.machine.operations import CastMatrix
from nnspec.machine.world import World, require, rule
from nnspec.numbers.formats import NAMED, coordinate_format
from nnspec.tensors import TENSOR_DTYPES, converted, require_words, word_count

ANY_LAYOUT = clause(
    "cast.any-layout",
    Source.DECISION,
    "A cast gives the same values for any length, strides and byte order of its input, and leaves "
    "the input alone.",
)
INTO_GIVEN = clause(
    "cast.into-given-array",
    Source.DECISION,
    "With `out`, a cast fills and returns that array, whatever its layout, and even if it overlaps "
    "the input.",
)

MOST_WORDS = 2**17
# The dtypes whose bytes numpy can hold in either order.
SWAPPABLE = {name for name in TENSOR_DTYPES if "_" not in name} - {"bfloat16"}


def _size(dtype: str) -> int:
    return -(-coordinate_format(NAMED[dtype]).width // 8) * word_count(dtype, ())


@rule
def cast_matrix(world: World, op: CastMatrix) -> object:
    require({op.source, op.target} <= TENSOR_DTYPES, "a format that no array has")
    require_words(op.words, NAMED[op.source])
    require(len(op.words) % word_count(op.source, ()) == 0, "half an element")
    require(op.words and 0 < op.rows * len(op.words) <= MOST_WORDS, "a bad size")
    require(op.layout != "swapped" or op.source in SWAPPABLE, "a dtype with one byte order")
    require(op.out != "swapped" or op.target in SWAPPABLE, "a dtype with one byte order")
    overlaps = op.out == "overlapping"
    if overlaps:
        require(op.layout == "plain" and _size(op.source) == _size(op.target), "no such overlap")
    words = converted(world, op.words, op.source, op.target)
    exact = tuple(hex(word) for word in words if isinstance(word, int))
    require(len(exact) == len(words), "results that may differ between rows")
    world.fire(ANY_LAYOUT)
    world.fire(INTO_GIVEN, op.out)
    return (exact,), op.out is not None, None if overlaps else True
