"""Storage whose views see each other's writes, which MLX arrays on their own do not."""

import math

import mlx.core as mx
import numpy as np

from nnimpl.numbers.dtypes import DType, as_dtype
from nnimpl.tensors.devices import Array, Backend, Layout, Shape, Storage
from nnmetal.evaluation import Pending
from nnmetal.scattering import with_view
from nnmetal.words import from_words, native, to_words


class MetalStorage(Storage):
    """Holds one lazy MLX array. A read cuts a view out of it, and a write replaces it."""

    def __init__(self, backend: Backend, pending: Pending, values: Array, dtype: DType) -> None:
        self.backend = backend
        self.whole = np.empty(values.shape, dtype.numpy)  # addresses only: no page is touched
        self.values = values
        self._dtype = dtype
        self._pending = pending
        pending.add(self, self.whole.nbytes)

    def _locate(self, layout: Layout) -> tuple[int, Shape, Shape, int]:
        """A size of word that suits the view, and its shape, strides and offset in such words."""
        offset = layout.ctypes.data - self.whole.ctypes.data
        size = math.gcd(layout.itemsize, self.whole.itemsize, offset, *layout.strides)
        strides = [stride // size for stride in layout.strides]
        return size, (*layout.shape, layout.itemsize // size), (*strides, 1), offset // size

    def read(self, layout: Layout) -> Array:
        if layout is self.whole:
            return self.values
        dtype = as_dtype(layout.dtype)
        with self.backend.computing():
            if not layout.size:
                return mx.zeros(layout.shape, native(dtype))
            size, shape, strides, offset = self._locate(layout)
            words = mx.as_strided(to_words(self.values, size), shape, strides, offset)
            if size == dtype.itemsize:  # nothing is copied, so a transpose costs nothing
                return words.squeeze(-1).view(native(dtype))
            return from_words(words, dtype, layout.shape)

    def write(self, layout: Layout, values: Array) -> None:
        if layout is self.whole and values.shape == layout.shape:
            self.values = self.backend.copy(values)
        elif layout.size:
            # The lock keeps two threads that write different parts from losing one of them.
            with self._pending.lock, self.backend.computing():
                size, shape, strides, offset = self._locate(layout)
                updates = to_words(mx.broadcast_to(values, layout.shape), size).reshape(shape)
                words = with_view(to_words(self.values, size), updates, strides, offset)
                self.values = from_words(words, self._dtype, self.whole.shape)
        self._pending.add(self, self.whole.nbytes)

    def add(self, layout: Layout, values: Array) -> None:
        if layout is self.whole:
            self.values = self.values + values
            self._pending.add(self, layout.nbytes)
        else:
            super().add(layout, values)
