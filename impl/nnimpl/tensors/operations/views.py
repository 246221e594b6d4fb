"""Other ways to look at the same storage. Only the layout changes, on every device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from nnimpl.numbers.dtypes import DType
from nnimpl.tensors import autograd, core
from nnimpl.tensors.cpu import CPU
from nnimpl.tensors.devices import Layout, Shape

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor

Sizes: TypeAlias = int | Sequence[int]


def as_shape(arguments: tuple[Any, ...], least: int | None = None) -> Shape:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    if len(arguments) == 1 and isinstance(arguments[0], tuple | list):
        arguments = tuple(arguments[0])
    shape = tuple(map(operator.index, arguments))
    if least is not None and min(shape, default=least) < least:
        raise RuntimeError(f"the sizes in {shape} must be at least {least}")
    return shape


def axis(dim: int, ndim: int) -> int:
    """A dimension's place from the front. A 0-d tensor answers to 0 and -1."""
    count = max(ndim, 1)
    if not -count <= dim < count:
        raise IndexError(f"a tensor of {ndim} dimensions has no dimension {dim}")
    return dim % count


def alias(source: Tensor, layout: Layout, undo: Callable[[Tensor, Shape], Tensor]) -> Tensor:
    """A view of `source`. `undo(gradient, source's shape)` carries a gradient back."""
    storage = source._storage
    storage.has_views = True
    result = core.over(storage, layout, source._dtype)
    if source._requires_grad and autograd.mode.recording:
        shape = source.shape
        autograd.Node([source], lambda gradient: [undo(gradient, shape)]).views(source, result)
    return result


def reshape(self: Tensor, *shape: Sizes) -> Tensor:
    if not self._layout.flags.c_contiguous:
        try:
            return view(self, *shape)
        except RuntimeError:
            self = self.clone()
    return view(self, *shape)


def view(self: Tensor, *shape: Any) -> Tensor:
    """The same memory in another shape, or its bits as another dtype."""
    if len(shape) == 1 and type(shape[0]) is DType:
        return _reinterpret(self, shape[0])
    sizes = shape if shape == (-1,) else as_shape(shape, least=-1)
    try:
        layout = self._layout.reshape(sizes, copy=False)
    except ValueError as error:
        raise RuntimeError(f"cannot view shape {self.shape} as {sizes}: {error}") from None
    return alias(self, layout, reshape)


def _reinterpret(source: Tensor, dtype: DType) -> Tensor:
    storage = source._storage
    if storage.is_fake:
        source._values()
    storage.backend.require(dtype)
    try:
        layout = source._layout.view(dtype.numpy)
    except ValueError as error:
        raise RuntimeError(f"cannot view {source._dtype} as {dtype}: {error}") from None
    if storage.backend is not CPU and not layout.flags.aligned:
        raise RuntimeError(f"these bytes are not aligned for {dtype}; clone them first")
    storage.has_views = True
    return core.over(storage, layout, dtype)


def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, stop = axis(start_dim, self.ndim), axis(end_dim, self.ndim) + 1
    if start >= stop:
        raise RuntimeError(f"flatten cannot start at {start_dim} and end at {end_dim}")
    shape = self.shape
    return reshape(self, *shape[:start], math.prod(shape[start:stop]), *shape[stop:])


def unsqueeze(self: Tensor, dim: int) -> Tensor:
    return alias(self, np.expand_dims(self._layout, axis(dim, self.ndim + 1)), reshape)


def squeeze(self: Tensor, dim: int | None = None) -> Tensor:
    chosen = range(self.ndim) if dim is None else [axis(dim, self.ndim)]
    return view(self, [n for i, n in enumerate(self.shape) if n != 1 or i not in chosen])


def permute(self: Tensor, *dims: Sizes) -> Tensor:
    order = [axis(dim, self.ndim) for dim in as_shape(dims)]
    if sorted(order) != list(range(self.ndim)):
        raise RuntimeError(f"{dims} is not an order of {self.ndim} dimensions")
    back = [order.index(dim) for dim in range(self.ndim)]
    return alias(self, self._layout.transpose(order), lambda gradient, _: permute(gradient, back))


def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = axis(dim0, self.ndim), axis(dim1, self.ndim)
    return permute(self, [{first: second, second: first}.get(i, i) for i in range(self.ndim)])


def t(self: Tensor) -> Tensor:
    if self.ndim > 2:
        raise RuntimeError(f"t() takes at most 2 dimensions, not {self.ndim}")
    return self.T


def expand(self: Tensor, *size: Sizes) -> Tensor:
    sizes = as_shape(size, least=-1)
    try:
        shape = [self.shape[i - len(sizes)] if n == -1 else n for i, n in enumerate(sizes)]
        layout = np.broadcast_to(self._layout, shape)
    except (IndexError, ValueError):
        raise RuntimeError(f"cannot expand shape {self.shape} to {sizes}") from None
    if layout.size == self._layout.size:
        return view(self, shape)
    return alias(self, layout, lambda gradient, _: gradient)
