"""Scales: casting into E8M0, and choosing the scale of a block or of a whole tensor."""

from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction

from nnspec.clauses import Aspect, Clause, Source, clause
from nnspec.numbers.block_formats import BlockFormat
from nnspec.numbers.formats import FLOAT32, E8M0Format, FloatFormat
from nnspec.numbers.rounding import Rounding, choose, locate, truncates
from nnspec.numbers.words import Finite, Infinity, Loose, NaN, Value, Word, steps

E8M0 = E8M0Format()
LARGEST_E8M0 = E8M0.nan - 1
TWO = Fraction(2)


def block_clause(slug: str, rule: str) -> Clause:
    return clause(f"block.{slug}", Source.DECISION, rule, Aspect.VALUES)


def floor_log2(size: Fraction) -> int:
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess if TWO**guess <= size else guess - 1


def ceil_log2(size: Fraction) -> int:
    return -floor_log2(1 / size)


E8M0_ROUNDS = block_clause(
    "e8m0-rounds",
    "A positive value cast to E8M0 takes the power of two that the mode picks. No power of two "
    "has an even significand, so a tie goes up. Zero and negative values are unspecified.",
)
E8M0_UNDERFLOW = block_clause(
    "e8m0-underflow", "E8M0 has no zero, so a positive value below 2^-127 becomes 2^-127."
)
E8M0_OVERFLOW = block_clause(
    "e8m0-overflow",
    "Inf, and a value that rounds past 2^127, become E8M0's NaN. Saturation gives 2^127 instead, "
    "and so does rounding a finite value toward zero.",
)
E8M0_NAN = block_clause("e8m0-nan", "NaN cast to E8M0 is the word 0xff.")


def cast_to_e8m0(
    value: Value, rounding: Rounding = Rounding.NEAREST_EVEN, saturate: bool = False
) -> tuple[Word, Clause | None]:
    if isinstance(value, NaN):
        return E8M0.nan, E8M0_NAN
    if value.negative or value == Finite(False, 0):
        return Loose.ANY, None
    if isinstance(value, Infinity):
        return LARGEST_E8M0 if saturate else E8M0.nan, E8M0_OVERFLOW
    exponent = floor_log2(value.fraction)
    if exponent < -E8M0.bias:
        return 0, E8M0_UNDERFLOW
    excess = value.fraction / TWO**exponent - 1
    doubles = choose(1, excess.numerator, excess.denominator, rounding, negative=False) - 1
    word = exponent + doubles + E8M0.bias
    if word > LARGEST_E8M0:
        stops = saturate or truncates(rounding, negative=False)
        return LARGEST_E8M0 if stops else E8M0.nan, E8M0_OVERFLOW
    return word, E8M0_ROUNDS


class ScaleRule(StrEnum):
    """How a scale follows from a block's largest magnitude. Libraries differ, so it is a choice."""

    # For an E8M0 scale.
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND_UP = "round-up"
    EVEN = "even"
    # For a scale that is a float.
    NEAREST = "nearest"
    NEAREST_NORMAL = "nearest-normal"


def rules_for(format: BlockFormat) -> tuple[ScaleRule, ...]:
    """The rules that suit a format. The first is the default."""
    if isinstance(format.scale, FloatFormat):
        return ScaleRule.NEAREST, ScaleRule.NEAREST_NORMAL
    return ScaleRule.FLOOR, ScaleRule.CEIL, ScaleRule.ROUND_UP, ScaleRule.EVEN


NAN_BLOCK = block_clause("nan-stays-nan", "A block that holds a NaN gets a NaN as its scale.")
INFINITE_BLOCK = block_clause(
    "infinity",
    "An infinity saturates, and does not make its block NaN. The block's scale may be any number.",
)
ZERO_BLOCK = block_clause("zeros", "A block of zeros stays zeros. Its scale may be any number.")
# For these the word below is only the reference's pick.
SCALE_IS_FREE = (INFINITE_BLOCK, ZERO_BLOCK)


def choose_scale(
    values: Sequence[Value],
    format: BlockFormat,
    rule: ScaleRule,
    tensor_scale: Fraction = Fraction(1),
) -> tuple[Word, Clause]:
    scale = format.scale
    if NaN() in values:
        return Loose.ANY_NAN, NAN_BLOCK
    if any(isinstance(value, Infinity) for value in values):
        return scale.largest if isinstance(scale, FloatFormat) else LARGEST_E8M0, INFINITE_BLOCK
    maximum = _finite_maximum(values) / tensor_scale
    if maximum == 0:
        return _least(scale, rule), ZERO_BLOCK
    if isinstance(scale, FloatFormat):
        word = _nearest(maximum / format.largest, scale)
        return _within(word, _least(scale, rule), scale.largest)
    return _within(scale_exponent(maximum, format, rule) + E8M0.bias, 0, LARGEST_E8M0)


def scale_exponent(maximum: Fraction, format: BlockFormat, rule: ScaleRule) -> int:
    if rule is ScaleRule.ROUND_UP:
        return ceil_log2(maximum / format.largest)
    if rule is ScaleRule.EVEN:
        step = TWO ** (floor_log2(maximum) + 1 - format.precision)
        maximum = round(maximum / step) * step
    log2 = ceil_log2 if rule is ScaleRule.CEIL else floor_log2
    return log2(maximum) - floor_log2(format.largest)


SCALE_RULE = block_clause(
    "scale-rule", "A block's scale follows from its largest magnitude by the profile's scale rule."
)
SCALE_CLAMPED = block_clause(
    "scale-clamped",
    "A scale past either end of its range stops there. It never wraps, and never becomes NaN.",
)


def _within(word: int, least: int, most: int) -> tuple[int, Clause]:
    clamped = min(max(word, least), most)
    return clamped, SCALE_RULE if clamped == word else SCALE_CLAMPED


TENSOR_SCALE = block_clause(
    "tensor-scale",
    "NVFP4's tensor scale is the positive float32 nearest to the largest finite magnitude over "
    "6 * 448. Values are divided by it exactly.",
)


def choose_tensor_scale(values: Sequence[Value], format: BlockFormat) -> tuple[int, Clause]:
    """The float32 word that gives the tensor's largest value the largest block scale."""
    assert isinstance(format.scale, FloatFormat)
    largest_scale = Fraction(steps(format.scale.largest, format.scale), 1 << format.scale.places)
    word = _nearest(_finite_maximum(values) / (format.largest * largest_scale), FLOAT32)
    return min(max(word, 1), FLOAT32.largest), TENSOR_SCALE


def _finite_maximum(values: Sequence[Value]) -> Fraction:
    return max((abs(x.fraction) for x in values if isinstance(x, Finite)), default=Fraction(0))


def _nearest(size: Fraction, format: FloatFormat) -> int:
    return choose(*locate(Finite.of(size), format), Rounding.NEAREST_EVEN, negative=False)


def _least(scale: E8M0Format | FloatFormat, rule: ScaleRule) -> int:
    if isinstance(scale, FloatFormat) and rule is ScaleRule.NEAREST_NORMAL:
        return scale.smallest_normal
    return 0
