"""Operations along whole dimensions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from nnimpl.numbers import dtypes
from nnimpl.tensors.devices import Array, Backend, Shape
from nnimpl.tensors.operations import dispatch, views

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor
    from nnimpl.tensors.operations.views import Sizes


def _axes(dim: Sizes | None, ndim: int) -> Shape:
    dims = () if dim is None else views.as_shape((dim,))
    axes = tuple(views.axis(each, ndim) for each in dims)
    if len(set(axes)) != len(axes):
        raise RuntimeError(f"{dim} names a dimension twice")
    return axes if axes and ndim else tuple(range(ndim))


def _summed(input: Tensor, axes: Shape, result: Shape, divisor: int | None = None) -> Tensor:
    shape = input.shape
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]

    def scaled(values: Array) -> Array:
        return values if divisor is None else values / divisor

    def kernel(backend: Backend, x: Array) -> dispatch.Computed:
        sums = scaled(backend.total(x, axes)).reshape(result)
        return sums, [lambda g: backend.xp.broadcast_to(scaled(g).reshape(kept), shape)]

    is_whole = dispatch.category(input.dtype) <= dispatch.INTEGER
    return dispatch.apply(kernel, [input], dtypes.int64 if is_whole else input.dtype)


def _reduced(shape: Shape, axes: Shape, keepdim: bool) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdim or i not in axes)


def total(input: Tensor, dim: Sizes | None = None, keepdim: bool = False) -> Tensor:
    axes = _axes(dim, input.ndim)
    return _summed(input, axes, _reduced(input.shape, axes, keepdim))


def mean(input: Tensor, dim: Sizes | None = None, keepdim: bool = False) -> Tensor:
    if dispatch.category(input.dtype) <= dispatch.INTEGER:
        raise RuntimeError(f"mean needs floating or complex values, not {input.dtype}")
    axes = _axes(dim, input.ndim)
    count = math.prod(input.shape[axis] for axis in axes)
    return _summed(input, axes, _reduced(input.shape, axes, keepdim), count)


def sum_to(gradient: Tensor, shape: Shape) -> Tensor:
    """Sum over the dimensions along which `shape` was broadcast."""
    if dispatch.broadcast_shapes(shape, gradient.shape) != gradient.shape:
        raise RuntimeError(f"a gradient of shape {gradient.shape} does not fit {shape}")
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return _summed(gradient, tuple(i for i, size in enumerate(padded) if size == 1), shape)


def every(input: Tensor, dim: Sizes | None = None, keepdim: bool = False) -> Tensor:
    result: Tensor = total(input == 0, dim, keepdim) == 0
    return result


def some(input: Tensor, dim: Sizes | None = None, keepdim: bool = False) -> Tensor:
    result: Tensor = total(input != 0, dim, keepdim) != 0
    return result


def equal(first: Tensor, second: Tensor) -> bool:
    """Whether the shapes and all the values are equal."""
    return first.shape == second.shape and bool(every(first == second))


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    along = None if dim is None or not input.ndim else views.axis(dim, input.ndim)

    def kernel(backend: Backend, x: Array) -> dispatch.Computed:
        return x.argmax(axis=along, keepdims=keepdim).astype(backend.xp.int64), ()

    return dispatch.apply(kernel, [input], input.dtype, gives=dtypes.int64)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    dispatch.require_floating("softmax", input.dtype)
    axes = _axes(dim, input.ndim)

    def kernel(backend: Backend, x: Array) -> dispatch.Computed:
        # Subtracting the largest first keeps the digits of a result beside large inputs.
        shifted = x - x.max(axis=axes, keepdims=True) if x.size else x
        y = shifted - backend.log_sum_exp(shifted, axes) if x.size else x
        return y, [lambda g: g - backend.xp.exp(y) * g.sum(axis=axes, keepdims=True)]

    return dispatch.apply(kernel, [input], input.dtype, [[dispatch.RESULT]])


def softmax(input: Tensor, dim: int) -> Tensor:
    dispatch.require_floating("softmax", input.dtype)
    axes, wide = _axes(dim, input.ndim), dispatch.working(input.dtype)

    def kernel(backend: Backend, x: Array) -> dispatch.Computed:
        y = backend.softmax(x, axes) if x.size else x
        return y, [lambda g: y * (g - (g * y).sum(axis=axes, keepdims=True))]

    return dispatch.apply(kernel, [input], wide, [[dispatch.RESULT]]).to(input.dtype)
