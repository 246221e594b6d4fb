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
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise RuntimeError(f"an input of shape {input.shape} does not fit weights {weight.shape}")
    (outputs, inputs), batch = weight.shape, input.shape[:-1]
    if bias is not None and bias.shape not in ((outputs,), (1,), ()):
        raise RuntimeError(f"a bias of shape {bias.shape} does not fit weights {weight.shape}")
    count = math.prod(batch)

    def kernel(_: Backend, x: Array, w: Array, b: Array) -> dispatch.Computed:
        rows = x.reshape((count, inputs))
        y = rows @ w.T
        if b is not None:
            y += b
        return y.reshape((*batch, outputs)), [
            lambda g: (g.reshape((count, outputs)) @ w).reshape((*batch, inputs)),
            lambda g: g.reshape((count, outputs)).T @ rows,
            lambda g: g,
        ]

    return dispatch.apply(kernel, [input, weight, bias], dtype, reads=[[1], [0]])
