"""What all arithmetic shares: one device, a promoted dtype, and a node in the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnimpl.numbers import dtypes
from nnimpl.numbers.dtypes import DType, as_dtype
from nnimpl.tensors import autograd, conversion, core, literals
from nnimpl.tensors.devices import Array, Backend, Shape

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor

Partial = Callable[[Array], Array]
"""From the gradient of the result to that of one operand, before broadcasting is undone.

It gives its argument, a view of that, or a new array; never an array that it keeps.
"""

Computed = tuple[Array, Sequence[Partial]]
Kernel = Callable[..., Computed]
"""`kernel(backend, *arrays)` gives the result, and a partial for each operand."""

RESULT = -1
"""In `reads`, the result of the operation."""

BOOLEAN, INTEGER, FLOATING, COMPLEX = range(4)


def category(dtype: DType) -> int:
    if dtype.is_floating_point:
        return FLOATING
    return COMPLEX if dtype.is_complex else BOOLEAN if dtype is dtypes.bool_ else INTEGER


@functools.cache
def promote(first: DType, second: DType) -> DType:
    """The dtype that holds both. Unlike numpy's rule, an integer never widens a float."""
    low, high = sorted((first, second), key=category)
    if low is high or category(low) < min(category(high), FLOATING):
        return high
    common = as_dtype(np.promote_types(working(low).numpy, working(high).numpy))
    if category(common) != category(high):
        raise RuntimeError(f"no integer dtype holds both {first} and {second}")
    return common


@functools.cache
def working(dtype: DType) -> DType:
    """Narrow floats are computed in float32, and the result is rounded once."""
    return dtypes.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def result_dtype(operands: Iterable[Any]) -> DType:
    """As in PyTorch: numbers, then 0-d tensors, count only if they are of a higher category."""
    ranked = []
    for operand in operands:
        if isinstance(operand, core.Tensor):
            ranked.append((0 if operand._layout.ndim else 1, operand._dtype))
        elif operand is not None:
            ranked.append((2, literals.default_dtype({type(literals.as_number(operand))})))
    return _strongest(*ranked)


@functools.lru_cache(maxsize=1024)
def _strongest(*ranked: tuple[int, DType]) -> DType:
    by_rank: dict[int, DType] = {}
    for rank, dtype in ranked:
        by_rank[rank] = promote(by_rank.get(rank, dtype), dtype)
    result, *weaker = (by_rank[rank] for rank in sorted(by_rank))
    for dtype in weaker:
        if category(dtype) > category(result):
            result = promote(result, dtypes.complex64 if category(result) == FLOATING else dtype)
    return result


def fractional(*operands: Any) -> DType:
    """The result's dtype for an operation that takes integers to floats."""
    dtype = result_dtype(operands)
    return dtype if category(dtype) >= FLOATING else dtypes.float32


def require_tensors(name: str, *tensors: Tensor | None) -> None:
    """A layer takes tensors on one device, and None for those it can do without."""
    for tensor in tensors:
        if tensor is not None and not isinstance(tensor, core.Tensor):
            raise TypeError(f"{name} takes tensors, not {type(tensor).__name__}")
    common_backend(tensors)


def same_dtype(name: str, first: Tensor, *others: Tensor | None) -> DType:
    """The one dtype of a layer's operands: a mixture there is a mistake, not a request."""
    require_tensors(name, first, *others)
    for other in others:
        if other is not None and other._dtype is not first._dtype:
            raise RuntimeError(f"{name} needs one dtype, but got {first._dtype} and {other._dtype}")
    return first._dtype


def require_floating(name: str, dtype: DType) -> None:
    if not dtype.is_floating_point:
        raise RuntimeError(f"{name} needs real floating values, not {dtype}")


@functools.lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise RuntimeError(f"the shapes {' and '.join(map(str, shapes))} do not match") from None


def common_backend(operands: Iterable[Any]) -> Backend:
    backend = None
    for operand in operands:
        if isinstance(operand, core.Tensor):
            other = operand._storage.backend
            if backend is not None and other is not backend:
                raise RuntimeError(
                    f"one operation got tensors on two devices, {backend.device} and {other.device}"
                )
            backend = other
    if backend is None:
        raise TypeError("expected a tensor")
    return backend


def apply(
    kernel: Kernel,
    operands: Sequence[Any],
    dtype: DType,
    reads: Sequence[Sequence[int]] = (),
    gives: DType | None = None,
) -> Tensor:
    """Run a kernel on tensors, numbers and Nones, computing in `dtype`.

    `reads` lists for each partial the operands whose values it will use, so that backward can
    refuse if one has been overwritten. `gives` is the result's dtype where that is not `dtype`.
    """
    backend, wide, gives = common_backend(operands), working(dtype), gives or dtype
    backend.require(wide)
    inputs: list[Tensor | None] = []
    arrays, needs_gradient = [], False
    for operand in operands:
        if isinstance(operand, core.Tensor):
            arrays.append(conversion.values_as(operand, backend, wide))
            inputs.append(operand)
            needs_gradient |= operand._requires_grad
        else:
            arrays.append(
                None if operand is None else backend.upload(literals.as_array(operand, wide))
            )
            inputs.append(None)
    with backend.computing():
        values, partials = kernel(backend, *arrays)
    if working(gives) is not gives:
        values = backend.cast(values, working(gives), gives)
    result = core.wrap(backend, values, gives)
    if not (needs_gradient and autograd.mode.recording and autograd.differentiable(gives)):
        return result

    needed: list[Partial | None] = [None] * len(inputs)
    saved = []
    for place, tensor in enumerate(inputs):
        if tensor is not None and tensor._requires_grad:
            needed[place] = partials[place]
            for read in reads[place] if place < len(reads) else ():
                if (source := result if read == RESULT else inputs[read]) is not None:
                    saved.append(source)
    pullback = functools.partial(_pull, backend, wide, needed)
    return autograd.Node(inputs, pullback, saved).produces(result)


def _pull(
    backend: Backend, dtype: DType, partials: Sequence[Partial | None], gradient: Tensor
) -> list[Tensor | None]:
    incoming = conversion.values_as(gradient, backend, dtype)
    results: list[Tensor | None] = []
    with backend.computing():
        for partial in partials:
            if partial is None:
                results.append(None)
                continue
            if dtype.is_complex:
                # Partials are plain derivatives; a complex gradient is the conjugate of one.
                values = backend.xp.conjugate(partial(backend.xp.conjugate(incoming)))
            else:
                values = partial(incoming)
            results.append(result := core.wrap(backend, values, dtype))
            result._storage.is_spare = values is not incoming
    return results
