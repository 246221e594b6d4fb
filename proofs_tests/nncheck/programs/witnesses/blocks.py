"""The witnesses for block-scaled formats."""

import struct
from collections.abc import Callable
from math import inf, nan
from typing import Any

from nncheck.programs.format import Program
from nncheck.programs.witnesses.scalars import INFINITY, LARGEST, ONE, narrow
from nnspec.machine.operations import Dequantize, Op, Quantize
from nnspec.numbers.block_formats import BLOCK_FORMATS
from nnspec.numbers.e8m0 import TWO, floor_log2
from nnspec.numbers.formats import FloatFormat

E8M0, MXFP4 = "float8_e8m0fnu", "mxfp4_e2m1"


def block(*values: float, format: str = MXFP4, **options: Any) -> Program:
    """A row of 32 float32 values, of which the last are zeros."""
    words = struct.unpack("32I", struct.pack("32f", *values, *[0] * (32 - len(values))))
    return (Quantize(format, (1, 32), words, **options),)


WITNESSES: dict[str, Program] = {
    "block.e8m0-rounds": narrow(E8M0, ONE, ONE + 0x3FFFFF, ONE + 0x400000, ONE + 0xC00000),
    "block.e8m0-underflow": narrow(E8M0, 1, 0x3FFFFF),
    "block.e8m0-overflow": narrow(E8M0, LARGEST, INFINITY),
    "block.e8m0-nan": narrow(E8M0, INFINITY + 1),
    "block.stays-finite": block(2**-126, 2**-127, 2**-128),
    "block.nan-stays-nan": block(nan, 1),
    "block.infinity": block(-inf, 1),
    "block.zeros": block(),
    "block.scale-rule": block(6.5, 1),
    "block.scale-clamped": block(2**-140),
    "block.tensor-scale": block(100, 25, format="nvfp4", tensor_scale="auto"),
    "block.zero-scale": block(2**-12, format="nvfp4"),
    "block.exact": block(4, -3, 2, 1),
    "block.rounds-once": block(4, 2.5 + 2**-22, 3.5 - 2**-22, -1.25 - 2**-23),
    "block.ties-to-even": block(6, 0.75, 1.75, 3.5, 2.5),
    "block.saturates": block(4000, -3500, format="nvfp4"),
    "block.signed-zero": block(4, -0.0, -0.125),
    "block.decodes": (Dequantize(MXFP4, (1, 32), (126,), (*range(8), *range(9, 16), *[0] * 17)),),
}


def telling_rules_apart(kind: str, can: Callable[[Op], bool]) -> Program:
    """Blocks whose scales differ under each rule for that kind of scale, and that have no tie.

    They are in the first format that the backend has.
    """
    programs = []
    for name, format in BLOCK_FORMATS.items():
        top, largest = float(TWO ** floor_log2(format.largest)), float(format.largest)
        quarter = top / 2 ** (format.precision + 1)  # of the step between the largest elements
        if isinstance(format.scale, FloatFormat):
            maxima = [largest * 2.0 ** -(format.scale.bias + 1)] * (kind == "float")
        else:
            maxima = [top + quarter, largest + quarter, 2 * top - quarter] * (kind == "mx")
        if maxima:
            programs.append(tuple(block(maximum, format=name)[0] for maximum in maxima))
    return next((program for program in programs if all(map(can, program))), programs[0])
