"""`nnspec cast`: one cast, worked out by the spec."""

from typing import Annotated

import typer

from nncheck.options import JsonFile
from nncheck.reports.files import require_replaceable, write_report
from nncheck.reports.terminal import printable
from nnspec.numbers.rounding import Rounding


def cast(
    value: Annotated[
        str, typer.Argument(help="0.1, -1e-8, 1/3, 1+2^-11, 0x1.8p3, inf, nan, or a word: 0x3c01.")
    ],
    target: Annotated[str, typer.Option("--to", help="A dtype, such as bf16 or e5m2b15-ieee.")],
    source: Annotated[str, typer.Option("--from", help="The value's own dtype.")] = "float64",
    rounding: Annotated[Rounding, typer.Option(case_sensitive=False)] = Rounding.NEAREST_EVEN,
    saturate: Annotated[
        bool, typer.Option("--saturate", help="Overflow and Inf give the largest value.")
    ] = False,
    json: JsonFile = None,
) -> None:
    """Work out one cast: its bits, both neighbours, the result and the exact error."""
    from nncheck.numbers import worked
    from nncheck.numbers.conversion import Conversion
    from nncheck.numbers.literals import read_word
    from nncheck.numbers.names import real_format

    require_replaceable(cast=json)
    conversion = Conversion(real_format(source), real_format(target), rounding, saturate)
    report = worked.work_out(conversion, value, *read_word(value, conversion.source))
    for line in worked.lines(conversion, report):
        print(printable(line))
    if json:
        write_report(json, "cast", report)
