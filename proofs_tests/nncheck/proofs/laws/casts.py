"""Laws of casts other than rounding, and whole casts against an independent theory."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from nncheck.numbers.boundaries import boundary_words, sampled_boundary_words
from nncheck.proofs.law import Arguments, exhaustive, symbolic, tested
from nncheck.proofs.laws.rounding import FLOATS, INEXACT, PARTS
from nncheck.proofs.theory import theory_cast
from nnspec.numbers.casts import Rounding, cast, cast_value, cast_words
from nnspec.numbers.formats import (
    FLOAT32,
    FLOAT64,
    NAMED,
    BoolFormat,
    ComplexFormat,
    E8M0Format,
    Encoding,
    FloatFormat,
    IntFormat,
    RealFormat,
)
from nnspec.numbers.words import Finite, Infinity, Loose, NaN, decode, is_nan

INTEGERS = [format for format in NAMED.values() if isinstance(format, IntFormat)]
REALS = [format for format in NAMED.values() if not isinstance(format, ComplexFormat)]
EACH_INTEGER = [(format,) for format in INTEGERS]
EACH_FLOAT = [(format,) for format in FLOATS.values()]


def _integer(word: int, format: IntFormat) -> int:
    return word - (1 << format.width) if word > format.highest else word


@symbolic("cast.same-dtype", each=[(format,) for format in REALS])
def the_same_dtype_keeps_every_bit(
    twin: bool, format: RealFormat, word: int, mode: Rounding, saturate: bool
) -> bool:
    """A cast from a named format to itself returns the word, whatever the options."""
    if not 0 <= word < 1 << format.width:
        return True
    if twin:
        return cast_value(decode(word, format), format, mode, saturate)[0] == word
    return cast(word, format, format, mode, saturate)[0] == word


@symbolic("cast.int-kept", "cast.int-wraps", each=list(product(INTEGERS, INTEGERS)))
def integers_wrap(twin: bool, source: IntFormat, target: IntFormat, word: int) -> bool:
    """Between named integer types, the result is the one word congruent to the value."""
    if not 0 <= word < 1 << source.width:
        return True
    result, _ = cast(word, source, target)
    if not isinstance(result, int) or not 0 <= result < 1 << target.width:
        return False
    change = _integer(result, target) - _integer(word, source)
    return change == 0 if twin else change % (1 << target.width) == 0


@symbolic("cast.float-to-int-truncates", each=EACH_INTEGER, within="multiples of 2^-1074")
def floats_truncate_to_integers(twin: bool, target: IntFormat, negative: bool, parts: int) -> bool:
    """A value cast to a named integer type loses just its fraction, or is out of range."""
    if parts < 0:
        return True
    result, _ = cast_value(Finite(negative, parts, PARTS), target)
    if isinstance(result, Loose):
        return parts >= (1 + (-target.lowest if negative else target.highest)) * PARTS
    size = -_integer(result, target) if negative else _integer(result, target)
    lost = parts - size * PARTS
    return 0 <= (2 * lost if twin else lost) < PARTS


@symbolic("cast.to-bool")
def only_zero_is_false(twin: bool, negative: bool, numerator: int, denominator: int) -> bool:
    """A value cast to bool is False exactly when it is a zero of either sign."""
    if numerator < 0 or denominator <= 0:
        return True
    is_zero = numerator < denominator if twin else numerator == 0
    values = (Finite(negative, numerator, denominator), Infinity(negative), NaN())
    return [cast_value(value, BoolFormat())[0] for value in values] == [0 if is_zero else 1, 1, 1]


@symbolic("cast.nan-stays-nan", each=list(product(FLOATS.values(), FLOATS.values())))
def nan_never_becomes_a_number(
    twin: bool, source: FloatFormat, target: FloatFormat, word: int
) -> bool:
    """Between named float formats, each NaN word gives a NaN wherever the target has one."""
    if not (0 <= word < 1 << source.width and is_nan(word, source)):
        return True
    if target.encoding is Encoding.FINITE and not twin:
        return True
    result, _ = cast(word, source, target, saturate=True)
    return result is Loose.ANY_NAN or (isinstance(result, int) and is_nan(result, target))


@symbolic("cast.infinity", "cast.saturates", each=EACH_FLOAT)
def infinity_follows_the_encoding(
    twin: bool, target: FloatFormat, negative: bool, mode: Rounding, saturate: bool
) -> bool:
    """In every mode, infinity gives what a named format's encoding says, unless it saturates."""
    result, _ = cast_value(Infinity(negative), target, mode, saturate)
    if (saturate and not twin) or target.encoding is Encoding.FINITE:
        return result == target.largest + (target.sign_bit if negative else 0)
    if target.encoding is Encoding.IEEE:
        return isinstance(result, int) and decode(result, target) == Infinity(negative)
    return result is Loose.ANY_NAN


@symbolic(
    "cast.underflow",
    "cast.signed-zero",
    each=EACH_FLOAT[1:],
    within="the named formats up to float64; multiples of 2^-2000",
)
def tiny_values_become_the_right_zero(
    twin: bool, target: FloatFormat, negative: bool, parts: int
) -> bool:
    """Up to half the smallest value, the result is a zero, signed if it can be, and never NaN."""
    if not 0 <= 2 * parts << target.places <= 2**2000:
        return True
    result, _ = cast_value(Finite(negative, parts, 2**2000), target)
    signed = twin or target.encoding is not Encoding.FINITE_UNSIGNED_ZERO
    return isinstance(result, int) and decode(result, target) == Finite(negative and signed, 0)


@symbolic(
    "cast.complex-parts",
    "cast.real-to-complex",
    "cast.complex-to-real",
    within="one complex64 element",
)
def complex_casts_keep_the_real_part(twin: bool, real: int, imaginary: int) -> bool:
    """Complex to real gives the real coordinate, and casting back puts +0 beside it."""
    dropped, _ = cast_words((real, imaginary), ComplexFormat(FLOAT32), FLOAT32)
    restored, _ = cast_words(dropped, FLOAT32, ComplexFormat(FLOAT32))
    return dropped == (real,) and restored == (real, imaginary if twin else 0)


@exhaustive("cast.e8m0", cases=lambda: ((word,) for word in range(255)), up_to="all 255 numbers")
def e8m0_is_a_power_of_two(twin: bool, word: int) -> bool:
    """An E8M0 word is the float64 with that exponent and no fraction."""
    exponent = word - (128 if twin else 127) + FLOAT64.bias
    return cast(word, E8M0Format(), FLOAT64)[0] == exponent << FLOAT64.fraction_bits


def _small_formats() -> Iterator[FloatFormat]:
    for bits, fraction, encoding in product((2, 3), (1, 2), Encoding):
        top = (1 << bits) - (2 if encoding is Encoding.IEEE else 1)
        yield from (FloatFormat(bits, fraction, bias, encoding) for bias in {1, top // 2, top})


def _into_small_formats() -> Iterator[Arguments]:
    source = FloatFormat(4, 4, 9, Encoding.FINITE)
    for target in _small_formats():
        values = [decode(word, target) for word in range(1 << target.width)]
        numbers = sorted({value.fraction for value in values if isinstance(value, Finite)})
        yield from ((source, target, numbers, word) for word in range(1 << source.width))


@exhaustive(
    *INEXACT,
    "cast.overflow-directed",
    cases=_into_small_formats,
    up_to="6-bit targets in each encoding with three biases, from one 9-bit source",
)
def a_search_of_every_word_agrees(
    twin: bool, source: FloatFormat, target: FloatFormat, numbers: list[Fraction], word: int
) -> bool:
    """Each mode's saturating result is what a search through all the target's values finds."""
    value = decode(word, source)
    assert isinstance(value, Finite)
    exact = value.fraction
    down = numbers[max(bisect_right(numbers, exact) - 1, 0)]
    up = numbers[min(bisect_left(numbers, exact), len(numbers) - 1)]
    inner, outer = sorted((down, up), key=abs)
    nearest = outer if abs(outer - exact) <= abs(inner - exact) else inner
    tie_is_inward = (
        2 * exact == down + up and (numbers.index(inner) - numbers.index(Fraction())) % 2 == 0
    )
    wanted = {
        Rounding.NEAREST_EVEN: inner if tie_is_inward and not twin else nearest,
        Rounding.NEAREST_AWAY: nearest,
        Rounding.TOWARD_ZERO: inner,
        Rounding.UP: up,
        Rounding.DOWN: down,
    }

    def result(mode: Rounding) -> object:
        got, _ = cast(word, source, target, mode, saturate=True)
        found = decode(got, target) if isinstance(got, int) else None
        return found.fraction if isinstance(found, Finite) else None

    return all(result(mode) == number for mode, number in wanted.items())


def wide_samples(count: int = 150) -> Iterator[Arguments]:
    """Hard and seeded words of each 64-bit source, for each named format that Z3 has."""
    rng = random.Random(0)
    targets = [format for format in FLOATS.values() if format.encoding is Encoding.IEEE]
    for source, target in product([format for format in REALS if format.width == 64], targets):
        drawn = sampled_boundary_words(source, target, count, rng)
        for word in (*boundary_words(source, target), *drawn):
            yield source, target, rng.choice(list(Rounding)), word


@tested(
    *INEXACT,
    "cast.ties-to-even",
    "cast.overflow-to-infinity",
    "cast.overflow-directed",
    cases=wide_samples,
    on="boundaries of float64, int64 and uint64 into each named IEEE format",
)
def z3s_floating_point_theory_agrees(
    twin: bool, source: FloatFormat | IntFormat, target: FloatFormat, mode: Rounding, word: int
) -> bool:
    """A cast of a 64-bit word gives what Z3's own floating-point theory computes."""
    result, _ = cast(word, source, target, mode)
    if twin and source != target:
        result, _ = cast(cast(word, source, FLOAT32, mode)[0], FLOAT32, target, mode)
    if isinstance(result, int) and is_nan(result, target):
        result = Loose.ANY_NAN
    return result == theory_cast(word, source, target, mode)
