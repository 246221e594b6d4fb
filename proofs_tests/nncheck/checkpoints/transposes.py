"""Whether one tensor is another with its axes in another order."""

import math
from itertools import islice, permutations

import numpy as np

from nncheck.checkpoints.changes import Change, measure_change
from nnimpl.files import Stored
from nnimpl.files.checkpoint import Shape

MAX_RANK = 5
_MOST_ORDERS = 24
_SAMPLE = 4096
# Two unrelated tensors of one size differ by 1.4 times the norm of either.
_UNRELATED = math.sqrt(2)
# How much nearer another order must bring A to B, to count as the cause.
_NEARER = 0.25


def transposed(a: Stored, b: Stored, change: Change | None) -> tuple[Shape, Stored] | None:
    """The order of A's axes that gives B or comes near it, and A in that order.

    `change` is from A as it is, if the shapes are equal. This holds A in memory.
    """
    rank = len(a.shape)
    # Training moves values a little and changes the norm; a transpose does neither.
    is_trained = change and change.rel_l2 < 0.5 and abs(change.growth - 1) > 1e-9
    if is_trained or rank != len(b.shape) or rank > MAX_RANK or not a.count:
        return None
    orders = (
        order
        for order in islice(permutations(range(rank)), 1, None)
        if tuple(a.shape[axis] for axis in order) == b.shape
    )
    if not (candidates := list(islice(orders, _MOST_ORDERS))):
        return None
    values, start = a.read(), Stored.of(b.scalar, next(b.blocks())[:_SAMPLE])

    def distance(order: Shape) -> float:
        sample = values.transpose(order).flat[:_SAMPLE]
        return measure_change(Stored.of(a.scalar, sample), start).max_abs

    best = min(candidates, key=distance)
    moved = Stored.of(a.scalar, np.ascontiguousarray(values.transpose(best)))
    baseline = min(change.rel_l2, _UNRELATED) if change else _UNRELATED
    return (best, moved) if measure_change(moved, b).rel_l2 < _NEARER * baseline else None
