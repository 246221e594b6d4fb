"""From what a user typed (a file, a folder or `hf://owner/model`) to an open checkpoint."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nncheck.checkpoints import hub
from nncheck.errors import CannotRun
from nncheck.output.terminal import printable
from nnimpl.files import Checkpoint, CheckpointError, open_checkpoint
from nnimpl.files.checkpoint import quote


@contextmanager
def opened(location: str, key: str | None = None, whole: bool = False) -> Iterator[Checkpoint]:
    """A file is read bit by bit, so the block is covered too: its faults can show late."""
    try:
        path = hub.download(location) if location.startswith(hub.SCHEME) else Path(location)
        with open_checkpoint(path, key=key, whole=whole) as checkpoint:
            if checkpoint.others and not whole:
                taken = "the weights are" if key is None else f"{quote(key)} is"
                unread = f"{location}: only {taken} read, not {quote([*checkpoint.others])}"
                print(f"nnspec: {printable(unread)}; --key picks others", file=sys.stderr)
            yield checkpoint
    except CheckpointError as error:
        raise CannotRun(str(error)) from None
    except MemoryError:
        raise CannotRun(f"{location}: not enough memory to read it") from None


def require_apart(read: Iterable[Path], outputs: Iterable[Path]) -> None:
    inputs = {(status.st_dev, status.st_ino) for status in map(Path.stat, read)}
    for output in outputs:
        if output.exists() and (output.stat().st_dev, output.stat().st_ino) in inputs:
            raise CannotRun(f"{output} is part of the input; write somewhere else")
