"""A second device in the host's memory, for trying code that moves tensors where there is no GPU.

Like a real device, it shares no memory with the CPU, and takes an array to be what it is told.
"""

import numpy as np

from nnimpl.numbers.dtypes import DType
from nnimpl.tensors.cpu import CpuBackend
from nnimpl.tensors.devices import Array, Backend, Layout, Storage, device


class SimulatedBackend(CpuBackend):
    device = device("simulated")

    def store(self, values: Array, dtype: DType) -> Storage:
        storage = super().store(values, dtype)
        storage.backend = self
        return storage

    def upload(self, values: Layout) -> Array:
        return values.copy()

    def download(self, values: Array, dtype: DType) -> Layout:
        return np.asarray(values).view(dtype.numpy).copy()

    def cast(self, values: Array, source: DType, target: DType) -> Array:
        return super().cast(np.asarray(values).view(source.numpy), source, target)


def open_backend() -> Backend:
    return SimulatedBackend()
