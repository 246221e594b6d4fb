"""`nnspec diff`: how two checkpoints differ."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck.output.files import require_replaceable, write_report


def diff(
    a: Annotated[str, typer.Argument(help="A file, a folder or hf://owner/model.")],
    b: Annotated[str, typer.Argument(help="Another, perhaps cast from A.")],
    allow_cast: Annotated[
        bool, typer.Option("--allow-cast", help="Exit 0 if B is A correctly rounded, and no more.")
    ] = False,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report.")] = None,
    order: Annotated[
        str | None,
        typer.Option(
            metavar="KEYS",
            help="Beside a file without names: the other's keys in order, as a,b or in a file.",
        ),
    ] = None,
) -> None:
    """Compare all that two checkpoints hold, and say how B was rounded. Exit 1 if they differ."""
    from nncheck.checkpoints.comparing import compare
    from nncheck.checkpoints.locations import opened
    from nncheck.checkpoints.ordering import in_order, read_order

    require_replaceable(diff=json, inputs=[Path(a), Path(b)])
    keys = None if order is None else read_order(order)
    with opened(a, whole=True) as first, opened(b, whole=True) as second:
        if keys is not None:
            first, second = (in_order(c, keys) if c.named else c for c in (first, second))
        comparison = compare(first, second)
    if json:
        write_report(json, "diff", comparison.document())
    print("\n".join(comparison.lines()))
    if any(not (allow_cast and found.only_rounded) for found in comparison.differences):
        raise typer.Exit(1)
