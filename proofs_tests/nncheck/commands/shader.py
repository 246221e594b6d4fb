"""`nnspec shader`: the cast kernel for one pair, as Metal Shading Language."""

from textwrap import indent
from typing import Annotated

import typer

from nncheck.errors import CannotRun
from nnspec.numbers.formats import FloatFormat, format_name
from nnspec.numbers.rounding import Rounding


def shader(
    source: Annotated[str, typer.Option("--from", help="The dtype of the input words.")],
    target: Annotated[str, typer.Option("--to", help="The dtype of the results: bf16, e4m3...")],
    rounding: Annotated[Rounding, typer.Option(case_sensitive=False)] = Rounding.NEAREST_EVEN,
    saturate: Annotated[
        bool, typer.Option("--saturate", help="Clamp overflow and Inf to the largest value.")
    ] = False,
) -> None:
    """Print the integer-only Metal shader for one cast, as mx.fast.metal_kernel takes it."""
    from nncheck.numbers.names import real_format
    from nnimpl.numbers import dtypes, formats
    from nnimpl.numbers.kernel import Conversion
    from nnmetal.shaders import TYPES, shader_for

    def implemented(text: str) -> formats.Format:
        found = real_format(text)
        if not isinstance(found, FloatFormat):
            return dtypes.FORMATS[format_name(found)]
        if found.width > formats.MAX_WIDTH:
            raise CannotRun(f"{text} is {found.width} bits wide; shaders stop at 64")
        fields = found.exponent_bits, found.fraction_bits, found.bias
        return formats.FloatFormat(*fields, str(found.encoding))

    try:
        how = Conversion(implemented(source), implemented(target), str(rounding), saturate)
    except ValueError as error:
        raise CannotRun(str(error)) from None
    printed = shader_for(how)
    given, made = TYPES[how.source_bits], TYPES[how.target_bits]
    heading = (
        f"{printed.name}\nOne thread a word. Input: {given} words[]. Output: {made} results[]."
    )
    print(indent(heading, "// "), printed.source, sep="\n", end="")
