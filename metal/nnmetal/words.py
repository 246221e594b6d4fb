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


def aligned(words: Array) -> Array:
    """Flat words at the start of a new buffer.

    MLX binds a slice at its offset, which Metal needs aligned. `mx.contiguous` and arithmetic may
    both reuse the slice's memory; a concatenation never does.
    """
    return mx.concatenate([words, words[:1]])[: words.size]


def _regrouped(words: Array, size: int) -> Array:
    return (aligned(words) if size > words.itemsize else words).view(UNSIGNED[size])


def to_words(values: Array, size: int) -> Array:
    """The values' bytes in row-major order, as flat words of `size` bytes."""
    return _regrouped(values.view(UNSIGNED[values.itemsize]).reshape(-1), size)


def from_words(words: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The reverse of `to_words`."""
    return _regrouped(words.reshape(-1), dtype.itemsize).reshape(shape).view(native(dtype))
