"""The proved cast kernel on MLX arrays: as a shader on the GPU, else as MLX operations."""

import functools
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from nnimpl.numbers import dtypes
from nnimpl.numbers.dtypes import DType, as_format
from nnimpl.numbers.kernel import Conversion
from nnimpl.numbers.words import Primitive
from nnimpl.tensors.devices import Array
from nnmetal.shaders import shader_for
from nnmetal.words import UNSIGNED, aligned, from_words, to_words

Runner = Callable[[Conversion, Array], Array]
"""Converts flat words, of which there is at least one."""

_THREADS_IN_A_GROUP = 256
# MLX puts a shorter input in the `constant` address space, where even bytes must be aligned.
_FEWEST_IN_DEVICE_SPACE = 8


@functools.cache
def _compiled(conversion: Conversion) -> Any:
    return mx.fast.metal_kernel(**shader_for(conversion)._asdict())


def run_shader(conversion: Conversion, words: Array) -> Array:
    """Launch the printed shader. This is the only code here that needs an Apple GPU."""
    (results,) = _compiled(conversion)(
        inputs=[aligned(words) if words.size < _FEWEST_IN_DEVICE_SPACE else words],
        grid=(words.size, 1, 1),
        threadgroup=(min(words.size, _THREADS_IN_A_GROUP), 1, 1),
        output_shapes=[words.shape],
        output_dtypes=[UNSIGNED[conversion.target_bits // 8]],
    )
    return results


def _leading_zeros(words: Array) -> Array:
    """A binary search for the highest bit, which MLX has no operation for."""
    count, step = mx.array(8 * words.itemsize, words.dtype), 4 * words.itemsize
    while step:
        shift = ((words >> step) != 0).astype(words.dtype) * step
        words, count, step = words >> shift, count - shift, step // 2
    return count - words


_OPERATIONS: dict[Primitive, Callable[..., Array]] = {
    "add": mx.add,
    "sub": mx.subtract,
    "mul": mx.multiply,
    "and": mx.bitwise_and,
    "or": mx.bitwise_or,
    "xor": mx.bitwise_xor,
    "shl": mx.left_shift,
    "shr": mx.right_shift,
    "min": mx.minimum,
    "max": mx.maximum,
    "clz": _leading_zeros,
    "if_less": lambda a, b, below, otherwise: mx.where(a < b, below, otherwise),
}


class _Operations:
    """The kernel's machine whose words are MLX arrays."""

    def __init__(self, size: int) -> None:
        self.size = size

    def constant(self, value: int) -> Array:
        # MLX reads a Python integer as signed, so the upper half of uint64 goes in as bytes.
        data = mx.array(list(value.to_bytes(self.size, "little")), mx.uint8)
        return data.view(UNSIGNED[self.size])

    def apply(self, primitive: Primitive, *operands: Array) -> Array:
        return _OPERATIONS[primitive](*operands)


def run_operations(conversion: Conversion, words: Array) -> Array:
    size = conversion.program.width // 8
    results = conversion.program.run(_Operations(size), words.astype(UNSIGNED[size]))
    return mx.broadcast_to(results, words.shape).astype(UNSIGNED[conversion.target_bits // 8])


@functools.cache
def _conversion(source: DType, target: DType) -> Conversion:
    """Between the real parts. complex64 is the one complex dtype on this device."""
    names = ("float32" if dtype.is_complex else dtype.name for dtype in (source, target))
    first, second = map(as_format, names)
    return Conversion(first, second)


def cast(run: Runner, values: Array, source: DType, target: DType) -> Array:
    conversion = _conversion(source, target)
    words = to_words(values, conversion.source_bits // 8)
    if not values.size:
        results = mx.zeros((0,), UNSIGNED[target.itemsize])
    elif source.is_complex and target is dtypes.bool_:
        results = run(conversion, words).reshape(-1, 2).max(axis=1)
    elif source.is_complex and not target.is_complex:
        results = run(conversion, words[::2])
    else:
        results = run(conversion, words)
        if target.is_complex and not source.is_complex:
            results = mx.stack([results, mx.zeros_like(results)], axis=1)
    return from_words(results, target, values.shape)
