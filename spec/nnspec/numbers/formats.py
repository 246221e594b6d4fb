"""Number formats, as data. A word of a format is a natural number below `2**width`."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property


class Encoding(StrEnum):
    """Which words of a float format are not numbers."""

    IEEE = "ieee"  # the top exponent holds the infinities and the NaNs
    FINITE_MAX_NAN = "finite-max-nan"  # the all-ones magnitude is NaN
    FINITE_UNSIGNED_ZERO = "finite-unsigned-zero"  # the word for -0 is NaN
    FINITE = "finite"  # every word is a number


@dataclass(frozen=True)
class FloatFormat:
    """A sign bit, then the exponent, then the fraction. The last two are the word's magnitude."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    encoding: Encoding

    def __post_init__(self) -> None:
        if self.exponent_bits < 2 or self.fraction_bits < 1:
            raise ValueError("a format needs at least 2 exponent bits and 1 fraction bit")
        reserved = 1 if self.encoding is Encoding.IEEE else 0
        if self.bias < 1 or (self.bias + reserved) >> self.exponent_bits:
            raise ValueError(f"the bias must be from 1 to 2^{self.exponent_bits} - {1 + reserved}")

    @cached_property
    def width(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @cached_property
    def smallest_normal(self) -> int:
        """The first magnitude whose exponent field is not zero."""
        return 1 << self.fraction_bits

    @cached_property
    def largest(self) -> int:
        """The magnitude of the largest finite value. In an IEEE format the next one is infinity."""
        if self.encoding is Encoding.IEEE:
            return self.sign_bit - self.smallest_normal - 1
        if self.encoding is Encoding.FINITE_MAX_NAN:
            return self.sign_bit - 2
        return self.sign_bit - 1

    @cached_property
    def places(self) -> int:
        """Binary places after the point: the smallest positive value is `2**-places`."""
        return self.bias + self.fraction_bits - 1


@dataclass(frozen=True)
class IntFormat:
    """Two's complement when signed."""

    width: int
    signed: bool

    @property
    def lowest(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.width) - 1


@dataclass(frozen=True)
class BoolFormat:
    """The words are 0 and 1, however a backend stores them."""

    width = 1


@dataclass(frozen=True)
class E8M0Format:
    """A bare exponent: the word w is 2**(w - 127), and the top word is NaN. No sign, no zero."""

    width = 8
    bias = 127
    nan = 0xFF


@dataclass(frozen=True)
class ComplexFormat:
    """An element is two words of `part`: the real coordinate, then the imaginary one."""

    part: FloatFormat

    @property
    def width(self) -> int:
        return 2 * self.part.width


RealFormat = FloatFormat | IntFormat | BoolFormat | E8M0Format
Format = RealFormat | ComplexFormat

FLOAT64 = FloatFormat(11, 52, 1023, Encoding.IEEE)
FLOAT32 = FloatFormat(8, 23, 127, Encoding.IEEE)

NAMED: dict[str, Format] = {
    "float128": FloatFormat(15, 112, 16383, Encoding.IEEE),
    "float64": FLOAT64,
    "float32": FLOAT32,
    "tf32": FloatFormat(8, 10, 127, Encoding.IEEE),
    "float16": FloatFormat(5, 10, 15, Encoding.IEEE),
    "bfloat16": FloatFormat(8, 7, 127, Encoding.IEEE),
    "float8_e4m3fn": FloatFormat(4, 3, 7, Encoding.FINITE_MAX_NAN),
    "float8_e5m2": FloatFormat(5, 2, 15, Encoding.IEEE),
    "float8_e4m3fnuz": FloatFormat(4, 3, 8, Encoding.FINITE_UNSIGNED_ZERO),
    "float8_e5m2fnuz": FloatFormat(5, 2, 16, Encoding.FINITE_UNSIGNED_ZERO),
    "float8_e8m0fnu": E8M0Format(),
    "float6_e2m3fn": FloatFormat(2, 3, 1, Encoding.FINITE),
    "float6_e3m2fn": FloatFormat(3, 2, 3, Encoding.FINITE),
    "float4_e2m1fn": FloatFormat(2, 1, 1, Encoding.FINITE),
    "complex64": ComplexFormat(FLOAT32),
    "complex128": ComplexFormat(FLOAT64),
    **{f"int{width}": IntFormat(width, signed=True) for width in (8, 16, 32, 64)},
    **{f"uint{width}": IntFormat(width, signed=False) for width in (8, 16, 32, 64)},
    "bool": BoolFormat(),
}
_NAME_OF = {format: name for name, format in NAMED.items()}

# Values are exact, so a wider exponent means integers of megabytes. binary256 has 19 bits.
MOST_EXPONENT_BITS = 20
_CUSTOM = re.compile(rf"e([0-9]{{1,4}})m([0-9]{{1,4}})b([0-9]{{1,9}})-({'|'.join(Encoding)})")


@cache
def parse_format(text: str) -> Format:
    """A name from `NAMED`, or exponent bits, fraction bits, bias and encoding: `e5m2b15-ieee`."""
    if text in NAMED:
        return NAMED[text]
    custom = _CUSTOM.fullmatch(text)
    if custom is None:
        raise ValueError(f"unknown format {text!r}")
    if int(custom[1]) > MOST_EXPONENT_BITS:
        raise ValueError(f"{text} has more than {MOST_EXPONENT_BITS} exponent bits")
    return FloatFormat(int(custom[1]), int(custom[2]), int(custom[3]), Encoding(custom[4]))


def format_name(format: Format) -> str:
    if format in _NAME_OF:
        return _NAME_OF[format]
    if isinstance(format, FloatFormat):
        return f"e{format.exponent_bits}m{format.fraction_bits}b{format.bias}-{format.encoding}"
    raise ValueError(f"{format} has no name")


def coordinate_format(format: Format) -> RealFormat:
    """The format of each word of an element."""
    return format.part if isinstance(format, ComplexFormat) else format
