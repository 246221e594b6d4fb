"""`nnspec convert`: a checkpoint in another dtype or format."""

import sys
from typing import Annotated

import typer

from nncheck.errors import CannotRun
from nncheck.reports.terminal import printable, progress


def convert(
    source: Annotated[
        str, typer.Argument(metavar="IN", help="A file, a folder or hf://owner/model.")
    ],
    output: Annotated[str, typer.Argument(metavar="OUT", help="A file, or a folder/.")],
    to: Annotated[
        str | None, typer.Option(metavar="DTYPE", help="A dtype, or a TorchLean tag.")
    ] = None,
    saturate: Annotated[
        bool, typer.Option("--saturate", help="Clamp what would overflow, instead of refusing.")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(
            help="safetensors, torchlean-json or torchlean-stream; by default OUT's suffix."
        ),
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Write shards, such as 2GB, to folder OUT.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a checkpoint in another dtype or format. Integer and bool tensors stay as they are."""
    from nncheck.checkpoints.converting import Conversion
    from nncheck.checkpoints.destinations import parse_destination
    from nncheck.checkpoints.locations import opened, require_apart
    from nncheck.checkpoints.losses import parse_target
    from nnimpl.files import write_checkpoint

    if to is not None:
        parse_target(to)  # A typo is refused before any download.
    elif saturate:
        raise CannotRun("--saturate needs --to, since only a cast can overflow")
    destination = parse_destination(output, format, shard_size)
    replaced = destination.replaced()
    if replaced and not force:
        raise CannotRun(f"{replaced[0]} exists; --force replaces it")
    with opened(source) as checkpoint:
        require_apart(checkpoint, *replaced)
        tensors = checkpoint.names()
        with progress("Converting", sum(stored.count for stored in tensors)) as advance:
            conversion = Conversion(to, saturate, advance)
            converted = conversion.of(checkpoint)
            write_checkpoint(
                converted, destination.path, destination.format, destination.shard_size
            )
    for what, count in (+conversion.altered).items():
        print(f"nnspec: warning: {what}: {count:,}", file=sys.stderr)
    nameless = ", with its tensors in order and without names" * (
        destination.format != "safetensors"
    )
    print(f"Wrote {printable(output)}{nameless}.")
