"""The block kernel printed as Metal Shading Language, for the MX formats and NVFP4.

Launch one thread for each block. Values are float32 words, scales are bytes, `data` is the packed
elements, and `tensor_scale` holds one float32 word. Nothing here needs MLX.
"""

from textwrap import indent

from nnimpl.numbers.block_formats import BlockFormat
from nnimpl.numbers.block_kernel import (
    FLOAT32,
    Quantization,
    decoding_program,
    packing_program,
    unpacking_program,
)
from nnimpl.numbers.words import Program
from nnmetal.shaders import Shader, printed

_START = ["uint block = thread_position_in_grid.x;", "uint factor = tensor_scale[0];"]


def _scope(heading: str, *lines: str) -> str:
    return f"{heading} {{\n".lstrip() + indent("\n".join(lines), "    ") + "\n}"


def _loop(index: str, count: int, *lines: str) -> str:
    return _scope(f"for (uint {index} = 0; {index} < {count}u; ++{index})", *lines)


def _assign(target: str, program: Program, *inputs: str) -> str:
    """In a scope of its own, since every program numbers its words from one."""
    statements, result = printed(program, *inputs)
    return _scope("", *statements, f"{target} = {result};")


def _places(format: BlockFormat) -> tuple[int, str, str]:
    """A block's size; and for four elements at a time, where a value and a packed byte lie."""
    if format.size is None:
        raise ValueError(f"{format.name} has no shader; the MX formats and nvfp4 do")
    each = format.element.width // 2
    value = f"ulong(block) * {format.size}u + part * 4u + at"
    return format.size, value, f"(ulong(block) * {format.size // 4}u + part) * {each}u + at"


def quantize_shader(how: Quantization) -> Shader:
    if how.source != FLOAT32:
        raise ValueError("a block shader takes float32 values")
    (size, value, byte), width = _places(how.format), how.format.element.width
    lines = [
        *_START,
        "uint maximum = 0, scale;",
        _loop(
            "at",
            size,
            f"uint magnitude = words[ulong(block) * {size}u + at] & 0x7fffffffu;",
            "maximum = maximum < magnitude ? magnitude : maximum;",
        ),
        _assign("scale", how.scale_program, "maximum", "factor"),
        "scales[block] = uchar(scale);",
        _loop(
            "part",
            size // 4,
            "uint four = 0;",
            _loop(
                "at",
                4,
                f"uint word = words[{value}], element;",
                _assign("element", how.element_program, "word", "scale", "factor"),
                "four |= element << (8u * at);",
            ),
            *[_assign("four", packing_program(width), "four")] * (width < 8),
            _loop("at", width // 2, f"data[{byte}] = uchar(four >> (8u * at));"),
        ),
    ]
    name = f"quantize_{how.format.name}_{how.scale_rule}".replace("-", "_")
    return Shader(name, ("words", "tensor_scale"), ("scales", "data"), "\n".join(lines) + "\n")


def dequantize_shader(format: BlockFormat) -> Shader:
    (size, value, byte), width = _places(format), format.element.width
    lines = [
        *_START,
        "uint scale = scales[block];",
        _loop(
            "part",
            size // 4,
            "uint four = 0;",
            _loop("at", width // 2, f"four |= uint(data[{byte}]) << (8u * at);"),
            *[_assign("four", unpacking_program(width), "four")] * (width < 8),
            _loop(
                "at",
                4,
                "uint element = (four >> (8u * at)) & 255u;",
                _assign(f"words[{value}]", decoding_program(format), "element", "scale", "factor"),
            ),
        ),
    ]
    inputs = ("scales", "data", "tensor_scale")
    return Shader(f"dequantize_{format.name}", inputs, ("words",), "\n".join(lines) + "\n")
