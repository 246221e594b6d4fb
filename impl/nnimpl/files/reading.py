"""Bytes and JSON from a file that nobody vouches for."""

import json
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nnimpl.files.checkpoint import Array, CheckpointError, quote
from nnimpl.numbers.threads import in_parts

_WORTH_THREADS = 2**23


class Source:
    """An open file. It is never mapped, so no later change to it can reach what was read."""

    def __init__(self, path: Path) -> None:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise CheckpointError("not a regular file")
        self.path = path
        self.file: BinaryIO = path.open("rb", buffering=0)
        self.size = os.fstat(self.file.fileno()).st_size

    def close(self) -> None:
        self.file.close()

    def head(self, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, 0)

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)

        def fill(words: slice) -> None:
            self._fill(data[4 * words.start : 4 * words.stop], offset + 4 * words.start)

        if size < _WORTH_THREADS:
            self._fill(data, offset)
        else:
            in_parts(-(-size // 4), fill)
        return data

    def _fill(self, data: Array, offset: int) -> None:
        while data.size:
            got = os.preadv(self.file.fileno(), [data.data], offset)
            if not got:
                raise CheckpointError(f"{self.path}: truncated while it was being read")
            data, offset = data[got:], offset + got

    def pieces(self, offset: int, size: int, step: int) -> Iterator[Array]:
        for start in range(0, size, step):
            yield self.read(offset + start, min(step, size - start))

    def whole(self, limit: int, what: str) -> bytes:
        if self.size > limit:
            raise CheckpointError(f"{what} has {self.size:,} bytes; the limit is {limit:,}")
        return self.head(self.size)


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
