"""Integers of the form `mantissa << shift`, with both parts as bit-vectors.

The spec casts by exact arithmetic on integers of up to 2,200 bits. In this form no circuit is much
wider than a word. Each part carries its least and greatest value, and is wide enough for both, so
nothing wraps. A test forks without asking the solver: an impossible path only adds a false case.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import z3

from nncheck.proofs.symbolic.integers import Term
from nncheck.proofs.symbolic.paths import Undecided, flag

MOST_BITS = 66  # of a number that is added to or returned


@dataclass(frozen=True, eq=False)
class Bits:
    term: Term  # in two's complement
    low: int
    high: int
    width: int


@dataclass(frozen=True, eq=False)
class Test:
    term: Term

    def __bool__(self) -> bool:
        return flag(self)


# Every path of a cast repeats the same steps, so each term is built once.
_CACHES: list[Any] = []


def _once(function: Callable[..., Any]) -> Any:
    _CACHES.append(cache(function))
    return _CACHES[-1]


def forget_terms() -> None:
    for cached in _CACHES:
        cached.cache_clear()


def _resized(term: Term, width: int, wanted: int) -> Term:
    if wanted == width:
        return term
    return z3.SignExt(wanted - width, term) if wanted > width else z3.Extract(wanted - 1, 0, term)


def _bits(low: int, high: int, operation: Callable[..., Term], *operands: Bits) -> Any:
    if low == high:
        return _constant(low)
    width = max(low.bit_length(), high.bit_length()) + 1
    wide = max(width, *(each.width for each in operands))
    term = operation(*(_resized(each.term, each.width, wide) for each in operands))
    return Bits(_resized(term, wide, width), low, high, width)


@cache
def _constant(value: int) -> Bits:
    width = value.bit_length() + 1
    return Bits(z3.BitVecVal(value, width), value, value, width)


ZERO, ONE = _constant(0), _constant(1)


@_once
def _monotonic(operation: Callable[[Any, Any], Any], a: Bits, b: Bits) -> Any:
    """An operation that takes its extremes at the corners: `+`, `-`, `*`, `<<` or `>>`."""
    if b is ZERO and operation is not operator.mul:
        return a
    corners = [operation(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return _bits(min(corners), max(corners), operation, a, b)


@_once
def _clamped(a: Bits, least: int, most: int) -> Any:
    if least <= a.low and a.high <= most:
        return a
    low, high = (min(max(end, least), most) for end in (a.low, a.high))
    ends = _constant(low), _constant(high)
    return _bits(low, high, lambda x, lo, hi: z3.If(x < lo, lo, z3.If(x > hi, hi, x)), a, *ends)


@_once
def _excess(a: Bits, b: Bits, most: int = 1 << 32) -> Any:
    """By how much `a` is above `b`, or zero."""
    return _clamped(_monotonic(operator.sub, a, b), 0, most)


@_once
def _test(operation: Callable[[Any, Any], Any], a: Bits, b: Bits) -> Test | bool:
    gaps = (a.low - b.high, a.high - b.low)
    answers = {operation(gap, 0) for gap in (*gaps, min(max(0, gaps[0]), gaps[1]))}
    if len(answers) == 1:
        return bool(answers.pop())
    width = max(a.width, b.width)
    return Test(operation(*(_resized(each.term, each.width, width) for each in (a, b))))


Pair = tuple[Bits, Bits]  # a mantissa, and a shift that is never negative


@_once
def _compared(operation: Callable[[Any, Any], Any], a: Pair, b: Pair) -> Any:
    """A mantissa that is shifted past the other's width decides by its sign alone."""
    if b[0] is ZERO:
        return _test(operation, a[0], ZERO)
    left = _monotonic(operator.lshift, a[0], _excess(a[1], b[1], b[0].width))
    right = _monotonic(operator.lshift, b[0], _excess(b[1], a[1], a[0].width))
    return _test(operation, left, right)


@_once
def _quotient(a: Pair, power: Bits) -> Pair:
    return _monotonic(operator.rshift, a[0], _excess(power, a[1], a[0].width)), _excess(a[1], power)


@_once
def _remainder(a: Pair, power: Bits) -> Pair:
    kept = _excess(power, a[1])
    high = (1 << kept.high) - 1 if a[0].low < 0 else min(a[0].high, (1 << kept.high) - 1)
    return _bits(0, high, lambda x, bits: x & ~(-1 << bits), a[0], kept), a[1]


@_once
def _length(a: Pair) -> Any:
    mantissa, shift = a
    if mantissa.low < 0:
        raise Undecided("the length of a negative number")
    least, most = mantissa.low.bit_length(), mantissa.high.bit_length()

    def counted(x: Term) -> Term:
        count = z3.BitVecVal(least, x.size())
        for bit in range(least, most):
            count = z3.If(z3.Extract(bit, bit, x) == 1, bit + 1, count)
        return count

    length = _monotonic(operator.add, _bits(least, most, counted, mantissa), shift)
    if least:
        return length
    return _bits(0, length.high, lambda x, n: z3.If(x == 0, 0, n), mantissa, length)


@_once
def _spelt_out(a: Pair) -> tuple[Any, Bits]:
    """Whether the number has at most `MOST_BITS` bits, and the number if so."""
    limit = 1 << MOST_BITS
    whole = _monotonic(operator.lshift, a[0], _clamped(a[1], 0, MOST_BITS))
    if -limit < whole.low and whole.high < limit:
        return True, whole
    narrow = _bits(max(whole.low, -limit), min(whole.high, limit - 1), lambda x: x, whole)
    same = _resized(narrow.term, narrow.width, whole.width) == whole.term
    inside = z3.And(same, whole.term > -limit, whole.term < limit)
    return Test(inside), narrow


def flat(number: Any) -> Bits:
    if type(number) is not Scaled:
        return _constant(int(number))
    if number.pair[1] is ZERO:
        return number.pair[0]
    fits, whole = _spelt_out(number.pair)
    if not fits:
        raise Undecided("a number that is too wide")
    result: Bits = whole
    return result


def _pair(number: Any) -> Pair:
    if type(number) is Scaled:
        return number.pair
    zeros = max((number & -number).bit_length() - 1, 0)
    return _constant(number >> zeros), _constant(zeros)


def _power(divisor: Any) -> Bits:
    mantissa, shift = _pair(divisor)
    if mantissa is not ONE:
        raise Undecided("a divisor that is no power of two")
    return shift


def _places(count: Any) -> Any:
    if count < 0:
        raise ValueError("negative shift count")
    return _excess(flat(count), ZERO)


def _comparison(operation: Callable[[Any, Any], Any], swap: bool, negate: bool) -> Any:
    def method(self: "Scaled", other: object) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        a, b = (_pair(other), self.pair) if swap else (self.pair, _pair(other))
        return bool(_compared(operation, a, b)) != negate

    return method


class Scaled:
    __slots__ = ("pair",)

    def __init__(self, mantissa: Bits, shift: Bits = ZERO) -> None:
        self.pair = mantissa, shift

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance(word, int)` holds
        return int

    __eq__, __ne__ = (_comparison(operator.eq, False, negate) for negate in (False, True))
    __lt__, __ge__ = (_comparison(operator.lt, False, negate) for negate in (False, True))
    __gt__, __le__ = (_comparison(operator.lt, True, negate) for negate in (False, True))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __add__(self, other: Any) -> "Scaled":
        return Scaled(_monotonic(operator.add, flat(self), flat(other)))

    def __sub__(self, other: Any) -> "Scaled":
        return Scaled(_monotonic(operator.sub, flat(self), flat(other)))

    def __rsub__(self, other: Any) -> "Scaled":
        return Scaled(_monotonic(operator.sub, flat(other), flat(self)))

    def __neg__(self) -> "Scaled":
        return Scaled(_monotonic(operator.sub, ZERO, self.pair[0]), self.pair[1])

    def __mul__(self, other: Any) -> "Scaled":
        (a, shift), (b, more) = self.pair, _pair(other)
        product = a if b is ONE else _monotonic(operator.mul, a, b)
        return Scaled(product, _monotonic(operator.add, shift, more))

    __radd__, __rmul__ = __add__, __mul__

    def __lshift__(self, count: Any) -> "Scaled":
        return Scaled(self.pair[0], _monotonic(operator.add, self.pair[1], _places(count)))

    def __rlshift__(self, other: int) -> "Scaled":
        return Scaled(*_pair(other)) << self

    def __rshift__(self, count: Any) -> "Scaled":
        return Scaled(*_quotient(self.pair, _places(count)))

    def __floordiv__(self, divisor: Any) -> "Scaled":
        return Scaled(*_quotient(self.pair, _power(divisor)))

    def __mod__(self, divisor: Any) -> "Scaled":
        return Scaled(*_remainder(self.pair, _power(divisor)))

    def __divmod__(self, divisor: Any) -> tuple["Scaled", "Scaled"]:
        return self // divisor, self % divisor

    def __rdivmod__(self, other: int) -> tuple["Scaled", "Scaled"]:
        return divmod(Scaled(*_pair(other)), self)

    def bit_length(self) -> "Scaled":
        return Scaled(_length(self.pair))


def unsigned(word: Term) -> Any:
    return Scaled(Bits(z3.ZeroExt(1, word), 0, (1 << word.size()) - 1, word.size() + 1))
