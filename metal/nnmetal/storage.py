"""Storage whose views see each other's writes, which MLX arrays on their own do not."""

import math

import mlx.core as mx
import numpy as np

from nnimpl.numbers.dtypes import DType, as_dtype
from nnimpl.tensors.devices import Array, Backend, Layout, Shape, Storage
from nnmetal.words import from_words, native, to_words


class MetalStorage(Storage):
    """Holds one evaluated MLX array. A read cuts a view out of it, and a write replaces it."""

    def __init__(self, backend: Backend, values: Array, dtype: DType) -> None:
        self.backend = backend
        self.whole = np.empty(values.shape, dtype.numpy)  # addresses only: no page is touched
        self._dtype = dtype
        self._keep(values)

    def _keep(self, values: Array) -> None:
        # A pending array would grow with every step of training, and belongs to one thread.
        mx.eval(values)
        self._values = values

    def _locate(self, layout: Layout) -> tuple[int, Shape, Shape, int]:
        """A size of word that suits the view, and its shape, strides and offset in such words."""
        offset = layout.ctypes.data - self.whole.ctypes.data
        size = math.gcd(layout.itemsize, self.whole.nbytes, offset, *layout.strides)
        strides = [stride // size for stride in layout.strides]
        return size, (*layout.shape, layout.itemsize // size), (*strides, 1), offset // size

    def read(self, layout: Layout) -> Array:
        if layout is self.whole:
            return self._values
        dtype = as_dtype(layout.dtype)
        with self.backend.computing():
            if not layout.size:
                return mx.zeros(layout.shape, native(dtype))
            size, shape, strides, offset = self._locate(layout)
            words = mx.as_strided(to_words(self._values, size), shape, strides, offset)
            return from_words(words, dtype, layout.shape)

    def write(self, layout: Layout, values: Array) -> None:
        if not layout.size:
            return
        with self.backend.computing():
            size, shape, strides, offset = self._locate(layout)
            words = to_words(mx.broadcast_to(values, layout.shape), size)
            if layout.nbytes < self.whole.nbytes or not layout.flags.c_contiguous:
                steps = zip(np.indices(shape, sparse=True), strides, strict=True)
                positions = np.ravel(sum(index * stride for index, stride in steps)) + offset
                words = self.backend.put_at(to_words(self._values, size), positions, words)
            self._keep(from_words(words, self._dtype, self.whole.shape))
