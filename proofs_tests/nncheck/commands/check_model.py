"""`nnspec check-model`: the Module laws, on somebody's own model."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck.output.files import require_replaceable, write_report


def check_model(
    factory: Annotated[
        str,
        typer.Argument(metavar="MODULE:FACTORY", help="A class or function that builds the model."),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="Takes the model and returns an output of it."
        ),
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report.")] = None,
) -> None:
    """Check that a PyTorch or nnimpl model survives loads, casts and copies, and hides nothing."""
    from nncheck.models import inspect_model
    from nncheck.models.importing import import_callable

    require_replaceable(check_model=json)
    report = inspect_model(import_callable(factory), import_callable(run) if run else None)
    if json:
        write_report(json, "check_model", report.document())
    print(report)
    if not report.sound:
        raise typer.Exit(1)
