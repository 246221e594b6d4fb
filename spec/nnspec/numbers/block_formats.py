"""Block-scaled formats, as data. A stored value is an element times the scale of its block."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Literal

from nnspec.numbers.formats import FLOAT32, NAMED, E8M0Format, FloatFormat, IntFormat
from nnspec.numbers.words import steps

Shape = tuple[int, ...]
# A block's lengths along the last axes; or the whole tensor; or one index of the first axis.
Extent = Shape | Literal["tensor", "channel"]


@dataclass(frozen=True)
class BlockFormat:
    element: FloatFormat | IntFormat
    scale: E8M0Format | FloatFormat
    extent: Extent
    unit: Fraction = Fraction(1)  # what the element 1 stands for
    is_symmetric: bool = False  # whether integer elements leave their lowest word unused

    @property
    def largest(self) -> Fraction:
        """The value of the largest element."""
        if isinstance(self.element, IntFormat):
            return self.element.highest * self.unit
        return Fraction(steps(self.element.largest, self.element), 1 << self.element.places)

    @property
    def precision(self) -> int:
        """The significant bits of the largest element."""
        if isinstance(self.element, IntFormat):
            return self.element.highest.bit_length()
        return self.element.fraction_bits + 1


def _float(name: str) -> FloatFormat:
    format = NAMED[name]
    assert isinstance(format, FloatFormat)
    return format


_INT8 = IntFormat(8, signed=True)

BLOCK_FORMATS = {
    "mxfp8_e4m3": BlockFormat(_float("float8_e4m3fn"), E8M0Format(), (32,)),
    "mxfp8_e5m2": BlockFormat(_float("float8_e5m2"), E8M0Format(), (32,)),
    "mxfp6_e2m3": BlockFormat(_float("float6_e2m3fn"), E8M0Format(), (32,)),
    "mxfp6_e3m2": BlockFormat(_float("float6_e3m2fn"), E8M0Format(), (32,)),
    "mxfp4_e2m1": BlockFormat(_float("float4_e2m1fn"), E8M0Format(), (32,)),
    "mxint8": BlockFormat(_INT8, E8M0Format(), (32,), unit=Fraction(1, 64)),
    "nvfp4": BlockFormat(_float("float4_e2m1fn"), _float("float8_e4m3fn"), (16,)),
    # Plain scaling. `dataclasses.replace` gives these another extent.
    "scaled_e4m3": BlockFormat(_float("float8_e4m3fn"), FLOAT32, "tensor"),
    "scaled_e5m2": BlockFormat(_float("float8_e5m2"), FLOAT32, "tensor"),
    "scaled_int8": BlockFormat(_INT8, FLOAT32, "tensor"),
}
SHORT_NAMES = {"mxfp8": "mxfp8_e4m3", "mxfp4": "mxfp4_e2m1"}


def blocks_of(shape: Shape, extent: Extent) -> list[list[int]]:
    """The row-major positions in each block. The last block along an axis may be short."""
    if extent == "tensor":
        lengths = shape
    elif extent == "channel":
        lengths = (1, *shape[1:])
    else:
        lengths = (1,) * (len(shape) - len(extent)) + extent
    blocks: dict[Shape, list[int]] = {}
    for position, index in enumerate(product(*map(range, shape))):
        block = tuple(at // length for at, length in zip(index, lengths, strict=True))
        blocks.setdefault(block, []).append(position)
    return list(blocks.values())


def pack(row: Sequence[int], width: int) -> bytes:
    """Elements fill bytes from the lowest bit upward, and zeros fill the row's last byte."""
    bits = sum(word << width * at for at, word in enumerate(row))
    return bits.to_bytes(-(-len(row) * width // 8), "little")


def unpack(row: bytes, width: int, count: int) -> tuple[int, ...]:
    bits = int.from_bytes(row, "little")
    return tuple((bits >> width * at) % (1 << width) for at in range(count))
