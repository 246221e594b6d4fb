"""What a word means, in Z3's terms. Only a format's defining fields are read from nnimpl."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import z3

from nncheck.proofs.kernel.bitvectors import Term
from nnimpl.numbers.formats import BoolFormat, FloatFormat, Format, IntegerFormat, ScaleFormat


def theory_sort(format: Format) -> Term | None:
    """The format's sort in Z3's floating-point theory, which has the IEEE layouts only."""
    if not isinstance(format, FloatFormat) or format.encoding != "ieee":
        return None
    usual = format.bias == 2 ** (format.exponent_bits - 1) - 1
    return z3.FPSort(format.exponent_bits, format.fraction_bits + 1) if usual else None


def magnitude(format: FloatFormat, word: int) -> Fraction:
    """The value of a word with no sign, as if the format had no last word and no special ones."""
    field, fraction = divmod(word, 2**format.fraction_bits)
    significand: Fraction = (field > 0) + Fraction(fraction, 2**format.fraction_bits)
    return significand * Fraction(2) ** (max(field, 1) - format.bias)


def finite_count(format: FloatFormat) -> int:
    """How many words with no sign are numbers."""
    special = {"ieee": 2**format.fraction_bits, "finite-max-nan": 1}.get(format.encoding, 0)
    return int(2 ** (format.exponent_bits + format.fraction_bits) - special)


@cache
def exactly(value: Fraction, sort: Term) -> Term:
    """A constant that the sort must hold with no rounding."""
    down, up = (
        z3.simplify(z3.fpRealToFP(mode, z3.RealVal(str(value)), sort))
        for mode in (z3.RTN(), z3.RTP())
    )
    if value and not down.eq(up):
        raise ValueError(f"{sort} does not hold {value}")
    return up


def look_up(table: Sequence[Term], index: Term) -> Term:
    """`table[index]`, where the index is in range."""
    for bit in range((len(table) - 1).bit_length()):
        odd = z3.Extract(bit, bit, index) == 1
        pairs = (table[at : at + 2] for at in range(0, len(table), 2))
        table = [z3.If(odd, pair[-1], pair[0]) for pair in pairs]
    return table[0]


def sign_of(format: Format, word: Term) -> Term:
    """Whether the sign bit is set. Unlike a value in Z3, a NaN word has one."""
    if isinstance(format, FloatFormat) or (isinstance(format, IntegerFormat) and format.signed):
        return z3.Extract(format.width - 1, format.width - 1, word) == 1
    return z3.BoolVal(False)


def integer_of(format: IntegerFormat | BoolFormat, word: Term) -> Term:
    """The value as a signed bit-vector, one bit wider than the word."""
    if isinstance(format, BoolFormat):
        return z3.If(word == 0, z3.BitVecVal(0, 9), z3.BitVecVal(1, 9))
    return (z3.SignExt if format.signed else z3.ZeroExt)(1, word)


@cache
def value_of(format: Format, word: Term) -> Term:
    """The exact value, in a sort that also holds every value and midpoint of the small formats."""
    if isinstance(format, IntegerFormat | BoolFormat):
        sort = z3.FPSort(8, format.width + 2)
        return z3.fpSignedToFP(z3.RTZ(), integer_of(format, word), sort)
    sort = z3.Float64() if format.width > 32 else z3.Float32()
    if isinstance(format, ScaleFormat):
        powers = [exactly(Fraction(2) ** (field - format.bias), sort) for field in range(255)]
        return look_up([*powers, z3.fpNaN(sort)], word)
    word = z3.Extract(format.width - 1, 0, word)
    if (own := theory_sort(format)) is not None:
        value = z3.fpBVToFP(word, own)
        return value if own == sort else z3.fpFPToFP(z3.RTZ(), value, sort)

    table = [exactly(magnitude(format, at), sort) for at in range(finite_count(format))]
    if format.encoding == "ieee":
        table.append(z3.fpPlusInfinity(sort))
    size = look_up(table + [z3.fpNaN(sort)] * (2 ** (format.width - 1) - len(table)), word)
    value = z3.If(sign_of(format, word), z3.fpNeg(size), size)
    if format.encoding == "finite-unsigned-zero":
        return z3.If(word == 2 ** (format.width - 1), z3.fpNaN(sort), value)
    return value
