"""Writes to part of an MLX array. Each gives a new array, and the same bits on every run."""

import mlx.core as mx
import numpy as np

from nnimpl.tensors.devices import Array, Layout, Shape


def with_view(flat: Array, updates: Array, strides: Shape, offset: int) -> Array:
    """`flat` with a strided view of it replaced, by slices alone. The view has `updates`' shape."""
    axes = sorted((a for a, n in enumerate(updates.shape) if n > 1), key=lambda a: -strides[a])
    lone = [axis for axis in range(updates.ndim) if axis not in axes]
    steps: list[tuple[int, int]] = []
    for axis in axes:
        count, stride = updates.shape[axis], strides[axis]
        if steps and steps[-1][1] == count * stride:
            count *= steps.pop()[0]
        steps.append((count, stride))
    steps = steps or [(1, 1)]
    updates = updates.transpose(axes + lone).reshape([count for count, _ in steps])
    return _place(flat, (), updates, steps, offset)


def _place(
    base: Array, index: tuple[slice, ...], updates: Array, steps: list[tuple[int, int]], offset: int
) -> Array:
    """Write along the last dimension of `base[index]`. A step is a count and a stride.

    The widest step is first. A view that can be written never interleaves two dimensions, so that
    step cuts the dimension into rows, and the others lie within a row.
    """
    (count, stride), *inner = steps
    *outer, length = base.shape
    base = base.reshape(base.shape)  # assigning to a slice rebinds the Python object
    if not inner:
        base[*index, offset : offset + (count - 1) * stride + 1 : stride] = updates
        return base
    first, within = divmod(offset, stride)
    if length % stride == 0 and within + sum((n - 1) * step for n, step in inner) < stride:
        # The usual case ends in one update, which MLX makes in place if nothing else holds `base`.
        grid, index = base.reshape(*outer, -1, stride), (*index, slice(first, first + count))
        return _place(grid, index, updates, inner, within).reshape(base.shape)
    part = (*index, slice(offset, offset + count * stride))
    *chosen, size = base[part].shape
    padding = mx.zeros((*chosen, count * stride - size), base.dtype)
    rows = mx.concatenate([base[part], padding], axis=-1).reshape(*chosen, count, stride)
    rows = _place(rows, (slice(None),) * (len(chosen) + 1), updates, inner, 0)
    base[part] = rows.reshape(*chosen, -1)[..., :size]
    return base


def with_rows(table: Array, positions: Layout, rows: Array) -> Array:
    """`table` with the rows at their positions. Both hold words of at most four bytes."""
    # The threads of a GPU race on a repeated position, so only its last row is sent.
    distinct, from_end = np.unique(positions[::-1], return_index=True)
    if distinct.size < positions.size:
        positions, rows = distinct, rows[mx.array(positions.size - 1 - from_end)]
    table = table.reshape(table.shape)  # assigning rebinds the Python object
    table[mx.array(positions)] = rows
    return table


def row_sums(size: int, positions: Layout, rows: Array) -> Array:
    """`size` rows of zeros, with each row added at its position.

    A GPU adds to a repeated position in whatever order its threads arrive. So the rows of one
    position are added in pairs, then the pairs in pairs, and no scatter names a position twice.
    """
    order = np.argsort(positions, kind="stable")
    distinct, firsts, counts = np.unique(positions[order], return_index=True, return_counts=True)
    ranks, gap = np.arange(order.size) - np.repeat(firsts, counts), 1
    while gap < counts.max():
        (later,) = np.nonzero(ranks % (2 * gap) == gap)
        rows = rows.at[mx.array(order[later - gap])].add(rows[mx.array(order[later])])
        gap *= 2
    zeros = mx.zeros((size, *rows.shape[1:]), rows.dtype)
    return zeros.at[mx.array(distinct)].add(rows[mx.array(order[firsts])])
