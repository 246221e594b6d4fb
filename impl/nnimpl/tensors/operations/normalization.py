"""Batch and layer normalization."""

import math

from nnimpl.tensors import autograd
from nnimpl.tensors.core import Tensor
from nnimpl.tensors.devices import Array, Backend, Shape
from nnimpl.tensors.operations import dispatch
from nnimpl.tensors.operations.views import Sizes, as_shape


def _widened(name: str, input: Tensor, shape: Shape, *others: Tensor | None) -> Tensor:
    """The input in its working dtype, once the layer's tensors are known to suit it."""
    dispatch.require_tensors(name, input, *others)
    dispatch.require_floating(name, input.dtype)
    wide = dispatch.working(input.dtype)
    for other in others:
        if other is not None and other.dtype not in (input.dtype, wide):
            raise RuntimeError(f"{name} needs one dtype, but got {input.dtype} and {other.dtype}")
        if other is not None and other.shape != shape:
            raise RuntimeError(f"{name} of {input.shape} needs the shape {shape}: {other.shape}")
    return input.to(wide)


def _affine(x: Tensor, scale: Tensor, shift: Tensor | None) -> Tensor:
    """`x * scale + shift`, without a second array of that size."""

    def kernel(_: Backend, values: Array, factor: Array, term: Array) -> dispatch.Computed:
        result = values * factor
        if term is not None:
            result += term
        return result, [lambda g: g * factor, lambda g: g * values, lambda g: g]

    return dispatch.apply(kernel, [x, scale, shift], x.dtype, reads=[[1], [0]])


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel. Training uses the batch's statistics and updates the running ones."""
    if input.ndim < 2:
        raise ValueError(f"batch_norm needs a batch of channels, not the shape {input.shape}")
    x = _widened("batch_norm", input, input.shape[1:2], running_mean, running_var, weight, bias)
    for slot in (running_mean, running_var, weight, bias):
        if slot is not None and slot.is_fake:
            slot._values()  # raises now, before one statistic has been updated

    def per_channel(values: Tensor) -> Tensor:
        return values.to(x.dtype).reshape(input.shape[1], *[1] * (input.ndim - 2))

    shift = None if bias is None else per_channel(bias)
    gain = 1 if weight is None else per_channel(weight)
    if training:
        axes = (0, *range(2, input.ndim))
        count = math.prod(input.shape[axis] for axis in axes)
        if count == 1:
            raise ValueError(f"training needs several values for each channel: {input.shape}")
        mean = x.mean(axes, keepdim=True)
        x = x - mean
        variance = (x * x).mean(axes, keepdim=True)
        if count:
            _update(running_mean, mean, momentum)
            _update(running_var, variance.detach() * (count / (count - 1)), momentum)
        scale = gain / (variance + eps).sqrt()
    elif running_mean is None or running_var is None:
        raise RuntimeError("outside training, batch_norm needs running statistics")
    else:
        scale = gain / (per_channel(running_var) + eps).sqrt()
        offset = -per_channel(running_mean) * scale
        shift = offset if shift is None else shift + offset
    return _affine(x, scale, shift).to(input.dtype)


@autograd.no_grad()
def _update(running: Tensor | None, seen: Tensor, momentum: float) -> None:
    if running is not None:
        running.copy_(running.to(seen.dtype) * (1 - momentum) + seen.reshape(-1) * momentum)


def _standardized(input: Tensor, dimensions: int, eps: float) -> Tensor:
    shape = input.shape
    matrix = math.prod(shape[:-dimensions]), math.prod(shape[-dimensions:])

    def kernel(backend: Backend, x: Array) -> dispatch.Computed:
        y, spread = backend.standardize(x.reshape(matrix), eps)

        def partial(gradient: Array) -> Array:
            g = gradient.reshape(matrix)
            centred = g - backend.row_means(g) - y * backend.row_means(g * y)
            return (centred / spread).reshape(shape)

        # The partial keeps `y`, and the caller may overwrite the result.
        return backend.copy(y).reshape(shape), [partial]

    return dispatch.apply(kernel, [input], input.dtype)


def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize over the last dimensions, which must be `normalized_shape`."""
    shape = as_shape((normalized_shape,))
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(f"an input of shape {input.shape} does not end in {shape}")
    x = _widened("layer_norm", input, shape, weight, bias)
    y = _standardized(x, len(shape), eps)
    if weight is not None:
        y = _affine(y, weight, bias)
    elif bias is not None:
        y = y + bias
    return y.to(input.dtype)
