"""`nnspec audit`: what a cast would do to a checkpoint."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck.output.files import require_replaceable, write_report


def audit(
    file: Annotated[str, typer.Argument(help="A file, a folder or hf://owner/model.")],
    to: Annotated[str, typer.Option(metavar="DTYPE", help="The dtype to try.")],
    top: Annotated[int, typer.Option(min=0, help="How many tensors to list; 0 for all.")] = 20,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw each tensor's exponent range.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The weights in a training checkpoint.")
    ] = None,
) -> None:
    """Count the values that a cast would change, turn to zero or overflow."""
    from nncheck.checkpoints.auditing import audit_checkpoint
    from nncheck.checkpoints.locations import opened
    from nncheck.checkpoints.losses import parse_target, range_of

    target = parse_target(to)
    range_of(target)
    require_replaceable(audit=json, audit_page=html, inputs=[Path(file)])
    with opened(file, key) as checkpoint:
        report = audit_checkpoint(file, checkpoint, target)
    if json:
        write_report(json, "audit", report.document())
    if html:
        from nncheck.checkpoints.page import audit_page

        write_report(html, "audit_page", audit_page(report))
    print("\n".join(report.lines(top)))
