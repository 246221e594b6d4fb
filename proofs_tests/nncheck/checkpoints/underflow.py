"""How much of a tensor a cast turns to zero."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from nncheck.checkpoints.losses import range_of, real_values
from nncheck.checkpoints.norms import relative_norm, squares
from nnimpl.files.checkpoint import Array, Scalar, coordinate_of
from nnimpl.numbers.formats import word_dtype

# Of a tensor's Euclidean norm. Below this, values that become zero count as rounding.
MOST_LOST = 0.01
# The norm of so few values of a block nearly always shows that the loss is small.
_SAMPLE = 1024


@dataclass
class Underflow:
    """Shown each block of one tensor, before and after its cast."""

    source: Scalar
    target: Scalar
    count: int = 0
    # Sums of squares, of the values that became zero and of a part of the tensor.
    _lost: Decimal = Decimal(0)
    _seen: Decimal = Decimal(0)

    def add(self, before: Array, after: Array) -> None:
        limits = range_of(self.target)
        if range_of(self.source).smallest >= limits.smallest:
            return
        words, sign = after.view(word_dtype(limits.format.width)), limits.format.sign_bit
        # Most blocks have no zero of either sign, which shows without a temporary array.
        fills_word = limits.format.width == 8 * words.itemsize
        if fills_word and words.min() and words.view(f"i{words.itemsize}").min() != -sign:
            return
        values = self._values(before, words.size)
        lost = values[(words & sign - 1 == 0) & (values != 0)]
        # A zero word may also stand for NaN, which is counted elsewhere.
        lost = lost[np.abs(lost) < limits.smallest]
        if lost.size:
            self.count += lost.size
            self._lost += squares(lost)
            self._seen += self._squares(values[:_SAMPLE])

    def excess(self, blocks: Iterable[Array]) -> float | None:
        """The share of the norm that was lost, if it is too much. `blocks` is read only then."""
        if relative_norm(self._lost, self._seen) < MOST_LOST:
            return None
        parts = 1 + (coordinate_of(self.target) is not self.target)
        whole = sum((self._squares(self._values(b, parts * b.size)) for b in blocks), Decimal(0))
        share = relative_norm(self._lost, whole)
        return share if share >= MOST_LOST else None

    def _values(self, block: Array, count: int) -> Array:
        """The real numbers that the target's `count` words come from."""
        values = real_values(block, self.source)
        if values.size < count:
            return np.column_stack([values, np.zeros_like(values)]).ravel()
        return values[:: values.size // count]

    def _squares(self, values: Array) -> Decimal:
        """A value counts as no more than the target holds, or a clamped one would hide all."""
        sizes = np.abs(values[np.isfinite(values)]).astype(np.float64)
        return squares(np.minimum(sizes, range_of(self.target).largest))
