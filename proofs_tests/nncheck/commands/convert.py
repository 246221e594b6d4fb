"""`nnspec convert`: a checkpoint in another dtype or format."""

import sys
from typing import Annotated

import typer

from nncheck.errors import CannotRun
from nncheck.output.terminal import printable, progress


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
    allow_underflow: Annotated[
        bool,
        typer.Option("--allow-underflow", help="Let 1% or more of a tensor's norm become zero."),
    ] = False,
    allow_loss: Annotated[
        bool,
        typer.Option(
            "--allow-loss", help="Let imaginary parts, Inf and NaN go if DTYPE lacks them."
        ),
    ] = False,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The weights in a training checkpoint.")
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(
            metavar="KEYS", help="The model's keys in order: a,b,c or a file with one on each line."
        ),
    ] = None,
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
    """Write a checkpoint in another dtype or format. Integer, bool and quantized tensors stay."""
    from nncheck.checkpoints.converting import Conversion
    from nncheck.checkpoints.destinations import parse_destination
    from nncheck.checkpoints.locations import opened, require_apart
    from nncheck.checkpoints.losses import parse_target
    from nncheck.checkpoints.ordering import in_order, read_order
    from nncheck.checkpoints.quantized import quantized_tensors
    from nnimpl.files import write_checkpoint
    from nnimpl.files.checkpoint import quote

    if to is not None:
        parse_target(to)  # A typo is refused before any download.
    elif saturate or allow_underflow or allow_loss:
        raise CannotRun("each of --saturate, --allow-underflow and --allow-loss needs --to")
    keys = None if order is None else read_order(order)
    destination = parse_destination(output, format, shard_size)
    replaced = destination.replaced()
    if replaced and not force:
        raise CannotRun(f"{replaced[0]} exists; --force replaces it")
    with opened(source, key) as checkpoint:
        require_apart(checkpoint, *replaced)
        if keys is not None:
            checkpoint = in_order(checkpoint, keys)
        tensors = checkpoint.names()
        with progress("Converting", sum(stored.count for stored in tensors)) as advance:
            conversion = Conversion(to, advance, saturate, allow_underflow, allow_loss)
            converted = conversion.of(checkpoint)
            write_checkpoint(
                converted, destination.path, destination.format, destination.shard_size
            )
    for what, count in conversion.altered.items():
        print(f"nnspec: {what}: {count:,}", file=sys.stderr)
    if to and (kept := quantized_tensors(checkpoint)):
        names = quote([tensors[stored][0] for stored in tensors if stored in kept])
        print(f"Quantized weights and scales kept as they are: {len(kept):,}, {printable(names)}.")
    print(f"Values that became zero: {conversion.zeroed:,}.")
    nameless = ", with its tensors in order and without names" * (
        destination.format != "safetensors"
    )
    print(f"Wrote {printable(output)}{nameless}.")
