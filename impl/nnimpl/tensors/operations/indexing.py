"""Reading and writing parts of a tensor, and joining tensors."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnimpl.tensors import autograd, conversion, core, literals, writing
from nnimpl.tensors.devices import Array, Backend, Layout, Shape
from nnimpl.tensors.operations import dispatch, selecting, views

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor


def whole_numbers(subject: str, indices: Tensor) -> Layout:
    """Indices on the host, where their bounds can be checked."""
    if dispatch.category(indices.dtype) != dispatch.INTEGER:
        raise RuntimeError(f"{subject} must be integers, not {indices.dtype}")
    return indices._host_values().astype(np.int64)


def require_within(subject: str, indices: Layout, count: int) -> None:
    outside = indices[(indices < 0) | (indices >= count)]
    if outside.size:
        raise IndexError(f"{subject} {outside[0]} is outside the range from 0 to {count - 1}")


def take_rows(table: Tensor, *coordinates: Layout, frozen_row: int | None = None) -> Tensor:
    """`table[coordinates]`, which are in range and of one shape. `frozen_row` gets no gradient."""
    backend, shape = table._storage.backend, table.shape
    indexed, row = shape[: len(coordinates)], shape[len(coordinates) :]
    picked, count = (*coordinates[0].shape, *row), coordinates[0].size
    with backend.computing():
        values = table._values()
        if math.prod(picked):
            rows = values[tuple(backend.upload(each.reshape(-1)) for each in coordinates)]
            result = core.wrap(backend, rows.reshape(picked), table._dtype)
        else:
            result = _zeros(picked, table)

    def scatter(backend: Backend, gradient: Array) -> dispatch.Computed:
        positions = _positions(coordinates, indexed)
        total = backend.add_at(math.prod(indexed), positions, gradient.reshape((count, *row)))
        if frozen_row is not None:
            total[frozen_row] = 0
        return total.reshape(shape), ()

    if autograd.wanted(table):
        node = autograd.Node([table], lambda g: [dispatch.apply(scatter, [g], g._dtype)])
        node.produces(result)
    return result


def _positions(coordinates: tuple[Layout, ...], sizes: Shape) -> Layout:
    """The number of each selected row, in row-major order."""
    flat = [each.reshape(-1) for each in coordinates]
    return np.ravel_multi_index(flat, sizes) if flat[0].size else flat[0]


def _zeros(shape: Shape, like: Tensor) -> Tensor:
    backend = like._storage.backend
    return core.wrap(backend, backend.upload(np.zeros(shape, like._dtype.numpy)), like._dtype)


def get(self: Tensor, index: Any) -> Tensor:
    parts, is_view = selecting.parse(self, index)
    if not is_view:
        view, order, coordinates, result_order = selecting.select(self._layout, parts)
        is_whole = all(part is ... or part == slice(None) for part in view)
        table = (self if is_whole else get(self, view)).permute(order)
        rows = take_rows(table, *coordinates)
        is_ordered = result_order == tuple(range(rows.ndim))
        return rows.contiguous() if is_ordered else rows.permute(result_order).clone()

    def embed(gradient: Tensor, shape: Shape) -> Tensor:
        whole = _zeros(shape, gradient)
        put(whole, parts, gradient)
        return whole

    return views.alias(self, self._layout[parts], embed)


def put(self: Tensor, index: Any, value: Tensor | complex) -> None:
    parts, is_view = selecting.parse(self, index)
    if not isinstance(value, core.Tensor):
        value = literals.host_tensor(literals.as_array(value, self._dtype))
    conversion.require_imaginary_kept(value._dtype, self._dtype)

    def split(gradient: Tensor) -> list[Tensor | None]:
        rest = gradient.clone()
        put(rest, parts, 0)
        return [rest, get(gradient, parts)]

    node = autograd.Node([self, value], split) if writing.recorded(self, value) else None
    if is_view:
        part = core.over(self._storage, self._layout[parts], self._dtype)
        writing.require_broadcast(value.shape, part.shape)
        writing.overwrite(part, value)
    else:
        _scatter(self, selecting.select(self._layout, parts), value)
    if node is not None:
        node.rewrites(self)


def _scatter(target: Tensor, selection: selecting.Selection, source: Tensor) -> None:
    view, order, coordinates, result_order = selection
    backend, dtype = target._storage.backend, target._dtype
    part = core.over(target._storage, target._layout[view].transpose(order), dtype)
    indexed, row = part.shape[: len(coordinates)], part.shape[len(coordinates) :]
    picked = (*coordinates[0].shape, *row)
    shape = tuple(picked[axis] for axis in result_order)
    writing.require_broadcast(source.shape, shape)
    values = conversion.values_as(source, backend, dtype)
    with backend.computing():
        table = part._values()
        if math.prod(shape):
            rows = backend.xp.broadcast_to(values, shape).transpose(_inverse(result_order))
            table, rows = table.reshape((-1, *row)), rows.reshape((-1, *row))
            table = backend.put_at(table, _positions(coordinates, indexed), rows, dtype)
        writing.write(part, table.reshape(part.shape))


def _inverse(order: Shape) -> Shape:
    return tuple(order.index(axis) for axis in range(len(order)))


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if not tensors or min(tensor.ndim for tensor in tensors) == 0:
        raise RuntimeError("cat needs at least one tensor, each of at least one dimension")
    along = views.axis(dim, tensors[0].ndim)
    if len({(x.ndim, x.shape[:along], x.shape[along + 1 :]) for x in tensors}) != 1:
        raise RuntimeError(f"cannot join the shapes {[x.shape for x in tensors]} along {dim}")
    bounds = itertools.pairwise([0, *itertools.accumulate(x.shape[along] for x in tensors)])

    def piece(start: int, stop: int, gradient: Array) -> Array:
        return gradient[(*[slice(None)] * along, slice(start, stop))]

    def kernel(backend: Backend, *arrays: Array) -> dispatch.Computed:
        joined = backend.xp.concatenate(list(arrays), axis=along)
        return joined, [functools.partial(piece, *bound) for bound in bounds]

    return dispatch.apply(kernel, tensors, dispatch.result_dtype(tensors))


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([tensor.unsqueeze(dim) for tensor in tensors], dim)
