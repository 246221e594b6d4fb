"""Replacing a file all at once."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{os.urandom(6).hex()}.partial")


@contextmanager
def drafting(draft: Path, path: Path) -> Iterator[BinaryIO]:
    """Write `draft`, fit to take the place of `path`, whose permissions it gets."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    try:
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with open(handle, "wb") as file:
        yield file
        if old:
            file.flush()
            _copy_access(old, handle)
            # Without this a power cut could lose both versions. A new file risks nothing old.
            os.fsync(handle)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that becomes `path` when the block ends well, and otherwise vanishes."""
    if path.is_symlink():
        path = Path(os.path.realpath(path))
    draft = draft_beside(path)
    try:
        with drafting(draft, path) as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _copy_access(old: os.stat_result, handle: int) -> None:
    with suppress(OSError):  # Not our group, or a file system without owners.
        os.fchown(handle, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    if stat.S_IMODE(os.fstat(handle).st_mode) != stat.S_IMODE(old.st_mode):
        os.fchmod(handle, stat.S_IMODE(old.st_mode))
