"""The counts and shapes that TorchLean's two binary formats share, each a little-endian u64."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

from nnimpl.files.checkpoint import MAX_RANK, CheckpointError, Shape, Stored, checked_shape

MAX_TENSORS = 10**6
# From an offset and a length to bytes.
Read = Callable[[int, int], bytes]


@dataclass
class Cursor:
    """Reads the counts of a binary file, and steps over its words."""

    read: Read
    size: int
    position: int

    def take(self, length: int) -> int:
        if self.position + length > self.size:
            raise CheckpointError(f"truncated: the file claims more than its {self.size:,} bytes")
        self.position += length
        return self.position - length

    def numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}Q", self.read(self.take(8 * count), 8 * count))

    def tensors(self, word_size: int) -> list[tuple[Shape, int]]:
        """Each tensor's shape, and where its words begin."""
        (total,) = self.numbers(1)
        if total > MAX_TENSORS:
            raise CheckpointError(
                f"the file claims {total:,} tensors; the limit is {MAX_TENSORS:,}"
            )
        found = []
        for index in range(total):
            owner, (rank,) = f"tensor {index}", self.numbers(1)
            if rank > MAX_RANK:
                raise CheckpointError(f"{owner} has {rank} dimensions; the limit is {MAX_RANK}")
            *sizes, count = self.numbers(rank + 1)
            shape = checked_shape(sizes, owner)
            if count != math.prod(shape):
                raise CheckpointError(f"{owner} has shape {sizes} but {count} values")
            found.append((shape, self.take(word_size * count)))
        return found


def count_field(tensors: dict[str, Stored]) -> bytes:
    if len(tensors) > MAX_TENSORS:
        raise CheckpointError(f"a binary TorchLean file holds at most {MAX_TENSORS:,} tensors")
    return struct.pack("<Q", len(tensors))


def shape_fields(shape: Shape) -> bytes:
    return struct.pack(f"<{len(shape) + 2}Q", len(shape), *shape, math.prod(shape))
