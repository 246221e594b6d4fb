"""Euclidean norms, added up a block at a time."""

import math
from decimal import Decimal

import numpy as np

from nnimpl.files.checkpoint import Array


def squares(values: Array) -> Decimal:
    """The sum of the squares of finite values. It is a Decimal, since it can leave float64."""
    wide = values.astype(np.float64, copy=False)
    total = float(np.einsum("i,i", wide, wide))
    if values.itemsize < 8 or 1e-250 < total < math.inf:
        return Decimal(total)
    if not (largest := float(np.abs(wide).max(initial=0))):
        return Decimal(0)
    return Decimal(largest) ** 2 * squares(wide / largest)


def relative_norm(part: Decimal, whole: Decimal) -> float:
    """From two sums of squares. Anything but nothing is infinite beside nothing."""
    return float((part / whole).sqrt()) if whole else math.inf if part else 0.0


def finite(number: float | None) -> float | None:
    """JSON has no Inf."""
    return None if number == math.inf else number
