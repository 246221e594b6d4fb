"""`nnspec diff`: how two checkpoints differ."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck.reports.files import require_replaceable, write_report


def diff(
    a: Annotated[str, typer.Argument(help="A file, a folder or hf://owner/model.")],
    b: Annotated[str, typer.Argument(help="Another, perhaps cast from A.")],
    allow_cast: Annotated[
        bool, typer.Option("--allow-cast", help="Exit 0 if B is the correctly rounded A.")
    ] = False,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report.")] = None,
) -> None:
    """Compare keys, shapes, dtypes and bits, and say how B was rounded. Exit 1 if they differ."""
    from nncheck.checkpoints.comparing import compare
    from nncheck.checkpoints.locations import opened

    require_replaceable(diff=json, inputs=[Path(a), Path(b)])
    with opened(a) as first, opened(b) as second:
        comparison = compare(first, second)
    if json:
        write_report(json, "diff", comparison.document())
    print("\n".join(comparison.lines()))
    if any(not (allow_cast and found.correctly_rounded) for found in comparison.differences):
        raise typer.Exit(1)
