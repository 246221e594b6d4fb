"""When MLX's lazy arrays are computed."""

import threading
import weakref
from typing import Protocol

import mlx.core as mx

from nnimpl.tensors.devices import Array

# An array that is not yet computed keeps its inputs alive, and theirs, so a program that never
# reads a value would grow without end. Past either limit the host waits.
MOST_RESULTS = 2048
MOST_BYTES = 256 << 20


class Holder(Protocol):
    values: Array


class Pending:
    """The results since the last wait. Those that nothing holds any more are never computed."""

    def __init__(self) -> None:
        # Threads share one stream, and MLX leaves it to us that they evaluate one at a time.
        self.lock = threading.RLock()
        self._holders: list[weakref.ref[Holder]] = []
        self._bytes = 0

    def add(self, holder: Holder, size: int) -> None:
        self._holders.append(weakref.ref(holder))
        self._bytes += size
        if self._bytes > MOST_BYTES or len(self._holders) > MOST_RESULTS:
            self.evaluate_all()

    def evaluate_all(self) -> None:
        with self.lock:
            # Forgotten first, so that a result that cannot be computed does not fail every wait.
            references, self._holders, self._bytes = self._holders, [], 0
            arrays = [holder.values for each in references if (holder := each()) is not None]
            if arrays:
                mx.eval(arrays)

    def evaluate(self, values: Array) -> None:
        """Compute one array, and no more than it needs."""
        with self.lock:
            mx.eval(values)
