"""Casts as Z3's floating-point theory computes them: a second opinion on the spec."""

import z3

from nncheck.proofs.kernel.statements import MODES
from nnspec.numbers.formats import FloatFormat, IntFormat
from nnspec.numbers.rounding import Rounding
from nnspec.numbers.words import Loose, Word


def theory_cast(
    word: int, source: FloatFormat | IntFormat, target: FloatFormat, rounding: Rounding
) -> Word:
    """Z3 has the IEEE formats with the usual bias."""
    bits, mode = z3.BitVecVal(word, source.width), MODES[rounding]()
    if isinstance(source, FloatFormat):
        result = z3.fpFPToFP(mode, z3.fpBVToFP(bits, _sort(source)), _sort(target))
    else:
        convert = z3.fpSignedToFP if source.signed else z3.fpUnsignedToFP
        result = convert(mode, bits, _sort(target))
    result = z3.simplify(result)
    return Loose.ANY_NAN if result.isNaN() else int(z3.simplify(z3.fpToIEEEBV(result)).as_long())


def _sort(format: FloatFormat) -> object:
    return z3.FPSort(format.exponent_bits, format.fraction_bits + 1)
