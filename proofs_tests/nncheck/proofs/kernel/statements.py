"""What it means for a result word to be right. Nothing here shifts, carries or rounds a word."""

from fractions import Fraction
from functools import cache
from itertools import pairwise

import z3

from nncheck.proofs.kernel.bitvectors import Term
from nncheck.proofs.kernel.values import (
    exactly,
    finite_count,
    integer_of,
    look_up,
    magnitude,
    sign_of,
    theory_sort,
    value_of,
)
from nnimpl.numbers.formats import BoolFormat, FloatFormat, IntegerFormat, ScaleFormat
from nnimpl.numbers.kernel import Conversion

MODES = {
    "nearest-even": z3.RNE,
    "nearest-away": z3.RNA,
    "toward-zero": z3.RTZ,
    "up": z3.RTP,
    "down": z3.RTN,
}


def is_right(how: Conversion, word: Term, result: Term) -> Term:
    """True when `result` is what the stored `word` must become."""
    source, target = how.source, how.target
    if source == target:
        return result == word
    if isinstance(target, FloatFormat):
        meets = _by_neighbours if theory_sort(target) is None else _by_theory
        fits = result == z3.ZeroExt(result.size() - target.width, _low(result, target.width))
        return z3.And(fits, meets(how, target, word, _low(result, target.width)))
    if isinstance(target, ScaleFormat):
        return _is_the_power(how, target, value_of(source, word), result)
    if isinstance(source, IntegerFormat | BoolFormat):
        integer = integer_of(source, word)
        if isinstance(target, BoolFormat):
            return result == z3.If(integer == 0, z3.BitVecVal(0, 8), 1)
        return result == _low(z3.SignExt(64, integer), target.width)
    if isinstance(target, IntegerFormat):
        return _truncates(value_of(source, word), target, result)
    return result == z3.If(z3.fpIsZero(value_of(source, word)), z3.BitVecVal(0, 8), 1)


def _low(word: Term, bits: int) -> Term:
    return z3.Extract(bits - 1, 0, word)


def _truncates(value: Term, target: IntegerFormat, result: Term) -> Term:
    end = 2 ** (target.width - target.signed)
    lowest = -end if target.signed else 0
    whole = _low(z3.fpToSBV(z3.RTZ(), value, z3.BitVecSort(target.width + 1)), target.width)
    whole = z3.If(value >= exactly(end, value.sort()), end - 1, whole)
    whole = z3.If(value <= exactly(lowest, value.sort()), lowest, whole)
    return result == z3.If(z3.fpIsNaN(value), 0, whole)


def _is_the_power(how: Conversion, target: ScaleFormat, value: Term, result: Term) -> Term:
    """The value lies in the result's interval. The first and the last have no outer end."""
    sort, nan = z3.FPSort(11, value.sort().sbits()), 2**target.width - 1
    size = z3.fpFPToFP(z3.RTZ(), value, sort)
    is_inward = how.rounding in ("toward-zero", "down")
    start = 1 if is_inward else Fraction(1, 2) if how.rounding == "up" else Fraction(3, 4)
    ends = [exactly(start * Fraction(2) ** (word - target.bias), sort) for word in range(nan + 2)]
    low, high = look_up(ends[:-1], result), look_up(ends[1:], result)
    above, below = (
        (low < size, size <= high) if how.rounding == "up" else (low <= size, size < high)
    )
    last = nan - (how.saturate or is_inward)
    within = z3.And(z3.ULE(result, last), z3.Or(result == 0, above), z3.Or(result == last, below))
    right = z3.If(z3.fpIsInf(size), result == nan - how.saturate, within)
    return z3.If(size > exactly(0, sort), right, result == nan)


def _by_theory(how: Conversion, target: FloatFormat, word: Term, result: Term) -> Term:
    """The result is Z3's own conversion, and has the source's sign even when it is NaN."""
    source, sort, mode = how.source, theory_sort(target), MODES[how.rounding]()
    if isinstance(source, IntegerFormat | BoolFormat):
        expected = z3.fpSignedToFP(mode, integer_of(source, word), sort)
    else:
        expected = z3.fpFPToFP(mode, value_of(source, word), sort)
    right = z3.fpBVToFP(result, sort) == expected
    if how.saturate:
        largest = _low(result, target.width - 1) == finite_count(target) - 1
        right = z3.If(z3.fpIsInf(expected), largest, right)
    return z3.And(right, sign_of(target, result) == sign_of(source, word))


@cache
def _ladder(target: FloatFormat, sort: Term) -> tuple[Term, list[Term], list[Term]]:
    """A rung, with the values from one below it to one above it, and the midpoints between them.

    The ladder is the target's magnitudes. It goes on past the largest, since overflow is judged
    after rounding, and has a negative value below zero, which no magnitude comes near.
    """
    values = [magnitude(target, rung) for rung in range(finite_count(target) + 2)]
    values.insert(0, -values[1])
    midpoints = [(low + high) / 2 for low, high in pairwise(values)]
    rung = z3.BitVec("rung", target.width)
    tables = [values, values[1:], values[2:], midpoints, midpoints[1:]]
    found = [look_up([exactly(entry, sort) for entry in table], rung) for table in tables]
    return rung, found[:3], found[3:]


def rounds_to(size: Term, target: FloatFormat, rung: Term, way: str) -> Term:
    """Whether `size` belongs on this rung. The top rung, overflow, takes all that is above it."""
    variable, (below, here, above), (low_tie, high_tie) = _ladder(target, size.sort())
    if way == "inward":
        high_enough, low_enough = here <= size, size < above
    elif way == "outward":
        high_enough, low_enough = below < size, size <= here
    elif way == "nearest-away":
        high_enough, low_enough = low_tie <= size, size < high_tie
    else:
        even = _low(variable, 1) == 0
        high_enough = z3.If(even, low_tie <= size, low_tie < size)
        low_enough = z3.If(even, size <= high_tie, size < high_tie)
    belongs = z3.And(high_enough, z3.Or(low_enough, variable == finite_count(target)))
    return z3.substitute(belongs, (variable, rung))


def _by_neighbours(how: Conversion, target: FloatFormat, word: Term, result: Term) -> Term:
    """The result is the representable value that the mode picks, in a format that Z3 lacks."""
    value, negative = value_of(how.source, word), sign_of(how.source, word)
    count, sign_bit = finite_count(target), 2 ** (target.width - 1)
    rung = result & sign_bit - 1
    signed = sign_of(target, result) == negative
    largest = z3.And(signed, rung == count - 1)

    if target.encoding == "finite":
        nan, infinite = result == 0, largest
    elif target.encoding == "finite-unsigned-zero":
        nan = infinite = result == sign_bit
        signed = sign_of(target, result) == z3.And(negative, rung != 0)
    else:
        infinite = z3.And(signed, rung == count)
        nan = z3.And(signed, z3.UGT(rung, count)) if target.encoding == "ieee" else infinite
    if how.saturate:
        infinite = largest

    def finite(way: str) -> Term:
        size = z3.fpAbs(value)
        overflows = rounds_to(size, target, z3.BitVecVal(count, target.width), way)
        nearest = z3.And(signed, z3.ULT(rung, count), rounds_to(size, target, rung, way))
        return z3.If(overflows, largest if way == "inward" else infinite, nearest)

    if how.rounding in ("up", "down"):
        inward = negative if how.rounding == "up" else z3.Not(negative)
        number = z3.If(inward, finite("inward"), finite("outward"))
    else:
        number = finite("inward" if how.rounding == "toward-zero" else how.rounding)
    return z3.If(z3.fpIsNaN(value), nan, z3.If(z3.fpIsInf(value), infinite, number))
