"""The cast kernel printed as Metal Shading Language. Nothing here needs MLX.

A shader uses integers only, because Apple GPUs flush float subnormals to zero.
"""

from typing import NamedTuple

from nnimpl.numbers.dtypes import FORMATS
from nnimpl.numbers.formats import FloatFormat, Format
from nnimpl.numbers.kernel import Conversion
from nnimpl.numbers.words import Primitive, Printer, Program

TYPES = {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}

_EXPRESSIONS: dict[Primitive, str] = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} < {1} ? {1} : {0}",
    "clz": "metal::clz({0})",
    "if_less": "{0} < {1} ? {2} : {3}",
}
# In halves, so that a GPU needs nothing of 64-bit integers but their plain operators.
_WIDE_CLZ = "({0} >> 32) != 0 ? metal::clz(uint({0} >> 32)) : 32u + metal::clz(uint({0}))"


class Shader(NamedTuple):
    """The keyword arguments of `mx.fast.metal_kernel`, which writes the function's signature.

    Every array is flat and unsigned.
    """

    name: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    source: str


def _label(format: Format) -> str:
    names = {known: name for name, known in FORMATS.items()}
    if isinstance(format, FloatFormat) and format not in names:
        return f"e{format.exponent_bits}m{format.fraction_bits}b{format.bias}_{format.encoding}"
    return names[format]


def printed(program: Program, *inputs: str) -> tuple[list[str], str]:
    """Statements, and the result's name. The program has already clamped every shift count."""
    lane, suffix, expressions = TYPES[program.width], "u", _EXPRESSIONS
    if program.width == 64:
        suffix, expressions = "ul", {**_EXPRESSIONS, "clz": _WIDE_CLZ}
    printer = Printer(
        {key: f"{lane} {{name}} = {text};" for key, text in expressions.items()},
        lambda value: (str(value) if value < 256 else hex(value)) + suffix,
    )
    result = program.run(printer, *inputs)
    return printer.statements, result


def shader_for(how: Conversion) -> Shader:
    """Launch one thread for each word. Words have the conversion's source and target bits."""
    statements, result = printed(how.program, "w0")
    lines = [
        "uint at = thread_position_in_grid.x;",
        f"{TYPES[how.program.width]} w0 = words[at];",
        *statements,
        f"results[at] = {TYPES[how.target_bits]}({result});",
    ]
    # MLX caches compiled kernels by name, so each conversion needs its own.
    name = f"cast_{_label(how.source)}_to_{_label(how.target)}_{how.rounding}"
    name = name.replace("-", "_") + "_saturating" * how.saturate
    return Shader(name, ("words",), ("results",), "\n".join(lines) + "\n")
