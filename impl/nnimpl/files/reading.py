"""Bytes and JSON from a file that nobody vouches for."""

import io
import json
import os
import stat
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from nnimpl.files.checkpoint import Array, CheckpointError, quote
from nnimpl.numbers.threads import in_parts

MAX_JSON = 2**30
MAX_OPEN_FILES = 16
_WORTH_THREADS = 2**23

# The descriptors of one checkpoint's files, oldest first.
Handles = dict["Source", int]


class Source:
    """One version of a file. It is never mapped, so no later change can reach what was read.

    Past `MAX_OPEN_FILES` it is closed, and must be the same file when it is opened again.
    """

    def __init__(self, path: Path, handles: Handles) -> None:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise CheckpointError("not a regular file")
        self.path, self._handles, self._place = path, handles, path.absolute()
        self._is_closed = False
        self._header = 0, 0
        self._status = os.fstat(self._open())
        self.size = self._status.st_size

    def close(self) -> None:
        self._is_closed = True
        if self in self._handles:
            os.close(self._handles.pop(self))

    def remember_header(self, header: bytes) -> None:
        """Inodes are reused and clocks are coarse, so a file is also known by how it begins."""
        self._header = len(header), zlib.crc32(header)

    def require_in_place(self) -> None:
        """Refuse to go on if the path no longer leads to this file."""
        try:
            self._require_same(self._place.stat())
        except FileNotFoundError:
            raise self._changed() from None

    def _open(self) -> int:
        if len(self._handles) >= MAX_OPEN_FILES:
            os.close(self._handles.pop(next(iter(self._handles))))
        handle = self._handles[self] = os.open(self._place, os.O_RDONLY)
        return handle

    def _handle(self) -> int:
        if self._is_closed:
            raise ValueError(f"{self.path} has been closed")
        if self not in self._handles:
            self.require_in_place()
            length, checksum = self._header
            if zlib.crc32(os.pread(self._open(), length, 0)) != checksum:
                os.close(self._handles.pop(self))
                raise self._changed()
        return self._handles[self]

    def _require_same(self, now: os.stat_result) -> None:
        then = self._status
        is_unwritten = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
        if not (is_unwritten and os.path.samestat(now, then)):
            raise self._changed()

    def _changed(self) -> CheckpointError:
        return CheckpointError(f"{self.path.name} changed while it was being read; try again")

    def head(self, size: int) -> bytes:
        return os.pread(self._handle(), size, 0)

    def stream(self) -> IO[bytes]:
        return _Buffered(_Stream(self))

    def read(self, offset: int, size: int) -> Array:
        data, handle = np.empty(size, np.uint8), self._handle()

        def fill(words: slice) -> None:
            self._fill(handle, data[4 * words.start : 4 * words.stop], offset + 4 * words.start)

        if size < _WORTH_THREADS:
            self._fill(handle, data, offset)
        else:
            in_parts(-(-size // 4), fill)
        # Other programs write in place, which would give part of each version.
        self._require_same(os.fstat(handle))
        return data

    def _fill(self, handle: int, data: Array, offset: int) -> None:
        while data.size:
            got = os.preadv(handle, [data.data], offset)
            if not got:
                raise CheckpointError(f"{self.path}: truncated while it was being read")
            data, offset = data[got:], offset + got

    def pieces(self, offset: int, size: int, step: int) -> Iterator[Array]:
        for start in range(0, size, step):
            yield self.read(offset + start, min(step, size - start))

    def whole(self, limit: int, what: str) -> bytes:
        if self.size > limit:
            raise CheckpointError(f"{what} has {self.size:,} bytes; the limit is {limit:,}")
        return self.read(0, self.size).tobytes()


class _Stream(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self.position, self.source.size)[whence] + offset
        if position < 0:
            raise OSError("a seek to before the start of the file")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self.source.size - self.position))
        buffer[:size] = self.source.read(self.position, size).data
        self.position += size
        return size


class _Buffered(io.BufferedReader):
    def __init__(self, stream: _Stream) -> None:
        super().__init__(stream)
        self.limit = stream.source.size

    def read(self, size: int | None = -1) -> bytes:
        """A damaged length must not decide how much memory is asked for."""
        return super().read(size and min(size, self.limit))


def parse_json(text: bytes | str, what: str, number: Callable[[str], object] = float) -> Any:
    """Strict JSON. `number` reads each number that has a point or an exponent."""
    try:
        return json.loads(
            text, object_pairs_hook=_unambiguous, parse_constant=_no_constant, parse_float=number
        )
    except RecursionError:
        raise CheckpointError(f"{what} is nested too deeply") from None
    except (json.JSONDecodeError, UnicodeDecodeError, CheckpointError) as error:
        raise CheckpointError(f"{what} is damaged or truncated JSON: {error}") from None
    except ValueError:  # Python's own limit on the length of an integer
        raise CheckpointError(f"{what} holds a number with too many digits") from None


def _unambiguous(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise CheckpointError(f"duplicate key {quote(key)}")
    return found


def _no_constant(text: str) -> object:
    raise CheckpointError(f"{text} is not a JSON value")
