"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from nnimpl.tensors.devices import Array, Backend
from nnimpl.tensors.operations import dispatch

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor


def matmul(first: Tensor, second: Tensor) -> Tensor:
    dtype = dispatch.same_dtype("matmul", first, second)
    left, right = first.shape, second.shape
    if not left or not right or left[-1] != right[-2:][0]:
        raise RuntimeError(f"cannot multiply the shapes {left} and {right}")
    batch = dispatch.broadcast_shapes(left[:-2], right[:-2])
    rows, columns = left[-2:-1], right[1:][-1:]  # empty for a vector

    def kernel(_: Backend, a: Array, b: Array) -> dispatch.Computed:
        a, b = a if rows else a[None], b if columns else b[:, None]
        product = a @ b
        full = product.shape

        def for_second(g: Array) -> Array:
            gradient = a.swapaxes(-1, -2) @ g.reshape(full)
            return gradient if columns else gradient[..., 0]

        partials = [lambda g: g.reshape(full) @ b.swapaxes(-1, -2), for_second]
        return product.reshape((*batch, *rows, *columns)), partials

    return dispatch.apply(kernel, [first, second], dtype, reads=[[1], [0]])


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, over any leading dimensions."""
    dtype = dispatch.same_dtype("linear", input, weight, bias)
    shape, weights = input._layout.shape, weight._layout.shape
    if len(weights) != 2 or shape[-1:] != weights[1:]:
        raise RuntimeError(f"an input of shape {shape} does not fit weights {weights}")
    if bias is not None and bias._layout.shape not in (weights[:1], (1,), ()):
        raise RuntimeError(f"a bias of shape {bias.shape} does not fit weights {weights}")
    kernel = _linear_of_rows if len(shape) == 2 else _linear_of_any_batch
    return dispatch.apply(kernel, (input, weight, bias), dtype, reads=((1,), (0,)))


def _linear_of_rows(backend: Backend, x: Array, w: Array, b: Array) -> dispatch.Computed:
    partials = [lambda g: g @ w, lambda g: g.T @ x, lambda g: backend.total(g, (0,))]
    return backend.linear(x, w, b), partials


def _linear_of_any_batch(backend: Backend, x: Array, w: Array, b: Array) -> dispatch.Computed:
    shape, (outputs, inputs) = x.shape, w.shape
    count = math.prod(shape[:-1])
    y, (for_x, for_w, for_b) = _linear_of_rows(backend, x.reshape((count, inputs)), w, b)
    return y.reshape((*shape[:-1], outputs)), [
        lambda g: for_x(g.reshape((count, outputs))).reshape(shape),
        lambda g: for_w(g.reshape((count, outputs))),
        lambda g: for_b(g.reshape((count, outputs))),
    ]
