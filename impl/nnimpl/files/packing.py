"""Values narrower than a byte, packed from the low bit of the first byte upward."""

import math

import numpy as np

from nnimpl.files.checkpoint import Array


def pack(values: Array, width: int) -> Array:
    """One value a byte to `width` bits a value. The values must fill whole bytes."""
    group = math.lcm(width, 8)
    columns = (values.view(np.uint8) & (2**width - 1)).reshape(-1, group // width)
    return _regroup(columns, width, 8)


def unpack(data: Array, width: int) -> Array:
    return _regroup(data.reshape(-1, math.lcm(width, 8) // 8), 8, width)


def _regroup(rows: Array, old: int, new: int) -> Array:
    """Cut each row of `old`-bit fields into `new`-bit fields."""
    result = np.zeros((len(rows), rows.shape[1] * old // new), np.uint8)
    for source in range(rows.shape[1]):
        for target in range(result.shape[1]):
            shift = source * old - target * new
            if -old < shift < new:
                column = rows[:, source]
                result[:, target] |= column << shift if shift >= 0 else column >> -shift
    result &= 2**new - 1
    return result.ravel()
