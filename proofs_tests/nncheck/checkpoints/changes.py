"""How far one tensor's values are from another's."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from nncheck.checkpoints.losses import recast
from nncheck.checkpoints.norms import relative_norm, squares
from nnimpl.files import Stored
from nnimpl.files.checkpoint import Array, Scalar, coordinate_of, slices
from nnimpl.numbers.dtypes import DType, complex128, float64

_STEP = 2**15


@dataclass(frozen=True)
class Tolerance:
    """B is close to A where |B - A| <= atol + rtol * |A|."""

    atol: float
    rtol: float


@dataclass
class Change:
    """Both sizes are infinite if an Inf or a NaN has come or gone."""

    max_abs: float = 0.0
    rel_l2: float = 0.0
    # How many values are not close.
    beyond: int = 0
    # The norm of B over that of A.
    growth: float = 1.0


def measure_change(a: Stored, b: Stored, tolerance: Tolerance | None = None) -> Change:
    change, errors, olds, news = Change(), Decimal(0), Decimal(0), Decimal(0)
    for blocks in zip(a.blocks(), b.blocks(), strict=True):
        for old, new in zip(*(slices(block, _STEP) for block in blocks), strict=True):
            with np.errstate(all="ignore"):
                error, before, after = _distances(old, new, a.scalar, b.scalar)
                if tolerance:
                    limit = tolerance.atol + tolerance.rtol * before
                    change.beyond += int(np.count_nonzero((error > limit) | (error == math.inf)))
            change.max_abs = max(change.max_abs, float(error.max()))
            if change.max_abs < math.inf:
                errors += squares(error)
                olds, news = olds + squares(before), news + squares(after)
    change.rel_l2 = relative_norm(errors, olds) if change.max_abs < math.inf else math.inf
    change.growth = relative_norm(news, olds)
    return change


def _distances(old: Array, new: Array, first: Scalar, second: Scalar) -> tuple[Array, Array, Array]:
    """|B - A|, |A| and |B|. An Inf or a NaN counts as zero where both sides have it."""
    wide = float64 if coordinate_of(first) is first else complex128
    before, after = recast(old, first, wide), recast(new, second, wide)
    if isinstance(first, DType) and first is second and old.dtype.kind in "iu":
        # float64 cannot tell large integers apart.
        steps = (np.maximum(old, new) - np.minimum(old, new)).view(f"u{old.itemsize}")
        return steps.astype(np.float64), np.abs(before), np.abs(after)
    error, sizes = np.abs(after - before), (np.abs(before), np.abs(after))
    if not error.max() < math.inf:
        special = ~np.isfinite(error)
        same = (before == after) | (np.isnan(before) & np.isnan(after))
        error[special] = np.where(same[special], 0, math.inf)
    for size in sizes:
        if not size.max() < math.inf:
            size[~np.isfinite(size)] = 0
    return error, *sizes
