"""Reading and writing parts of a tensor, and joining tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnimpl.tensors import autograd, conversion, core, literals, writing
from nnimpl.tensors.devices import Array, Backend, Layout, Shape
from nnimpl.tensors.operations import dispatch, views

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor


def _parts(tensor: Tensor, index: Any) -> tuple[tuple[Any, ...], bool]:
    """An index for numpy, and whether it selects a view."""
    parts, is_view = [], True
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, core.Tensor):
            if part.device != "cpu":
                dispatch.common_backend([tensor, part])
            part = part._host_values()
            # As in PyTorch, bytes are a mask, and one integer selects a view.
            if part.dtype == np.uint8:
                part = part != 0
            elif not part.ndim and part.dtype.kind in "iu":
                part = part.item()
        if isinstance(part, slice) and part.step is not None and part.step <= 0:
            raise ValueError("the step of a slice must be positive")
        is_view &= _is_integer(part) or type(part) in (slice, type(None), type(...))
        # A copy, since backward may use the index after its owner has changed it.
        parts.append(part.copy() if isinstance(part, np.ndarray | list) else part)
    # The ellipsis makes numpy answer with a 0-d view where it would have read a scalar.
    return (*parts, *([] if any(part is ... for part in parts) else [...])), is_view


def _is_integer(part: object) -> bool:
    return type(part) is int or isinstance(part, np.integer)


def _select(array: Layout, parts: tuple[Any, ...]) -> Layout:
    """As in PyTorch, integers select first. numpy would count them as arrays, and move axes."""
    integers: list[Any] = []
    for part in parts:
        if _is_integer(part) or part is ...:
            integers.append(part)
        elif part is not None:
            index = np.asarray(part)
            integers += [slice(None)] * (index.ndim if index.dtype == bool else 1)
    selected: Layout = array[tuple(integers)][tuple(p for p in parts if not _is_integer(p))]
    return selected


def _positions(shape: Shape, parts: tuple[Any, ...]) -> Layout:
    """The row-major position of each selected value. numpy checks the bounds; a GPU would not."""
    grid = np.indices(shape, sparse=True)
    positions = np.zeros(_select(np.broadcast_to(False, shape), parts).shape, np.int64)
    for size, coordinate in zip(shape, grid, strict=True):
        positions *= size
        positions += _select(np.broadcast_to(coordinate, shape), parts)
    return positions


def whole_numbers(subject: str, indices: Tensor) -> Layout:
    """Indices on the host, where their bounds can be checked."""
    if dispatch.category(indices.dtype) != dispatch.INTEGER:
        raise RuntimeError(f"{subject} must be integers, not {indices.dtype}")
    return indices._host_values().astype(np.int64)


def require_within(subject: str, indices: Layout, count: int) -> None:
    outside = indices[(indices < 0) | (indices >= count)]
    if outside.size:
        raise IndexError(f"{subject} {outside[0]} is outside the range from 0 to {count - 1}")


def take_rows(table: Tensor, positions: Layout, frozen_row: int | None = None) -> Tensor:
    """`table[positions]` for positions known to be in range. `frozen_row` gets no gradient."""
    backend, (count, *row) = table._storage.backend, table.shape
    flat = backend.upload(positions.reshape(-1).astype(np.int64))
    with backend.computing():
        values = table._values()
        rows = values[flat] if positions.size else values[:0]
        result = core.wrap(backend, rows.reshape((*positions.shape, *row)), table._dtype)

    def scatter(backend: Backend, gradient: Array) -> dispatch.Computed:
        total = backend.add_at(count, flat, gradient.reshape((flat.size, *row)))
        if frozen_row is not None:
            total[frozen_row] = 0
        return total, ()

    if autograd.wanted(table):
        node = autograd.Node([table], lambda g: [dispatch.apply(scatter, [g], g._dtype)])
        node.produces(result)
    return result


def _zeros(shape: Shape, like: Tensor) -> Tensor:
    backend = like._storage.backend
    return core.wrap(backend, backend.upload(np.zeros(shape, like._dtype.numpy)), like._dtype)


def get(self: Tensor, index: Any) -> Tensor:
    parts, is_view = _parts(self, index)
    if not is_view:
        return take_rows(self.reshape(-1), _positions(self.shape, parts))

    def embed(gradient: Tensor, shape: Shape) -> Tensor:
        whole = _zeros(shape, gradient)
        put(whole, parts, gradient)
        return whole

    return views.alias(self, self._layout[parts], embed)


def put(self: Tensor, index: Any, value: Tensor | complex) -> None:
    parts, is_view = _parts(self, index)
    if not isinstance(value, core.Tensor):
        value = literals.host_tensor(literals.as_array(value, self._dtype))
    conversion.warn_if_imaginary_lost(value._dtype, self._dtype)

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
        _scatter(self, _positions(self.shape, parts), value)
    if node is not None:
        node.rewrites(self)


def _scatter(target: Tensor, positions: Layout, source: Tensor) -> None:
    writing.require_broadcast(source.shape, positions.shape)
    backend = target._storage.backend
    values = conversion.values_as(source, backend, target._dtype)
    with backend.computing():
        spread = backend.xp.broadcast_to(values, positions.shape).reshape(-1)
        flat = backend.put_at(target._values().reshape(-1), positions.reshape(-1), spread)
        writing.write(target, flat.reshape(target.shape))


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
