"""Values as unsigned words. An Apple GPU flushes subnormal floats, but leaves integers alone."""

from typing import Any

import mlx.core as mx

from nnimpl.numbers.dtypes import DType
from nnimpl.tensors.devices import Array

UNSIGNED = {1: mx.uint8, 2: mx.uint16, 4: mx.uint32, 8: mx.uint64}
"""By size in bytes."""

_SIGNED_AND_FLOATING = ("int8", "int16", "int32", "int64", "float16", "bfloat16", "float32")
_NATIVE = {name: getattr(mx, name) for name in (*_SIGNED_AND_FLOATING, "complex64")}
_NATIVE["bool"] = mx.bool_


def native(dtype: DType) -> Any:
    """MLX's dtype for one of ours. The floats that MLX lacks stay words."""
    return _NATIVE.get(dtype.name, UNSIGNED[dtype.itemsize])


def to_words(values: Array, size: int) -> Array:
    """The values' bytes in row-major order, as flat words of `size` bytes."""
    return values.view(UNSIGNED[values.itemsize]).reshape(-1).view(UNSIGNED[size])


def from_words(words: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The reverse of `to_words`."""
    return words.reshape(-1).view(UNSIGNED[dtype.itemsize]).reshape(shape).view(native(dtype))
