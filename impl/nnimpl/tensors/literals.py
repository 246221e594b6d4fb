"""Python numbers and numpy arrays as tensor values, each number rounded once."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nnimpl.numbers import dtypes
from nnimpl.numbers.dtypes import DType, as_dtype
from nnimpl.tensors import core
from nnimpl.tensors.cpu import CPU, CpuStorage
from nnimpl.tensors.devices import Layout

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor

# From the widest kind of number to the narrowest; the first one present decides.
_DEFAULTS = {complex: dtypes.complex64, float: dtypes.float32, int: dtypes.int64}
_DOUBLE_PRECISION = 53


def host_tensor(array: Layout) -> Tensor:
    return core.over(CpuStorage(array), array, as_dtype(array.dtype))


def default_dtype(kinds: set[type]) -> DType:
    """The dtype for Python numbers of these types."""
    for kind, dtype in _DEFAULTS.items():
        if kind in kinds:
            return dtype
    return dtypes.bool_ if kinds else dtypes.float32


def as_number(value: Any) -> complex:
    """A plain Python number, from one of those or from a numpy scalar or a 0-d tensor."""
    if isinstance(value, np.generic | np.ndarray | core.Tensor) and not value.ndim:
        value = value.item()
    for kind in (bool, int, float, complex):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    raise TypeError(f"expected a number or a tensor, not {type(value).__name__}")


def as_array(data: Any, dtype: DType | None) -> Layout:
    """A new array from a number or from nested sequences of them."""
    nested = np.array(data, dtype=object)
    numbers = nested.reshape(-1).tolist()
    kinds = set(map(type, numbers))
    if kinds & {list, tuple}:
        raise ValueError("the rows of a tensor must all have the same length")
    if not kinds <= {bool, int, float, complex}:
        numbers = [as_number(number) for number in numbers]
        kinds = set(map(type, numbers))
    dtype = dtype or default_dtype(kinds)
    if complex in kinds and not dtype.is_complex and dtype is not dtypes.bool_:
        raise TypeError(f"a complex number does not fit into {dtype}")
    if dtype.is_floating_point or dtype.is_complex:
        return _floating(numbers, int in kinds, dtype).reshape(nested.shape)
    try:
        return np.array(numbers, dtype.numpy).reshape(nested.shape)
    except (OverflowError, ValueError) as error:
        raise RuntimeError(f"a value does not fit into {dtype}: {error}") from None


def _floating(numbers: list[Any], has_integers: bool, dtype: DType) -> Layout:
    wide = dtypes.complex128 if dtype.is_complex else dtypes.float64
    if has_integers:
        final = dtype is wide
        numbers = [_as_double(x, final) if type(x) is int else x for x in numbers]
    array = np.array(numbers, wide.numpy)
    return array if dtype is wide else np.asarray(CPU.cast(array, wide, dtype))


def _as_double(integer: int, final: bool) -> float:
    """An integer as a float64. If another rounding follows, round to odd, which cannot sway it."""
    size = abs(integer)
    excess = size.bit_length() - _DOUBLE_PRECISION
    if excess > 0 and not final:
        size = (size >> excess | (size % (1 << excess) != 0)) << excess
    try:
        magnitude = float(size)
    except OverflowError:
        magnitude = math.inf
    return -magnitude if integer < 0 else magnitude
