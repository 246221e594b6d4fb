"""The storage of a tensor that has a shape, a dtype and a device, but no values."""

from typing import NoReturn

import numpy as np

from nnimpl.numbers.dtypes import DType
from nnimpl.tensors.devices import Array, Backend, Layout, Shape, Storage


class FakeStorage(Storage):
    is_fake = True

    def __init__(self, shape: Shape, dtype: DType, backend: Backend, label: str = "") -> None:
        backend.require(dtype)
        self.whole = np.broadcast_to(np.empty((), dtype.numpy), shape)
        self.backend = backend
        self.label = label

    def refuse(self) -> NoReturn:
        subject = f"the slot {self.label!r}" if self.label else "this tensor"
        raise RuntimeError(
            f"{subject} (shape {self.whole.shape}) holds no storage, so it has no values; "
            "fill it with load_state_dict or init_weights first"
        )

    def read(self, layout: Layout) -> Array:
        self.refuse()

    def write(self, layout: Layout, values: Array) -> None:
        self.refuse()
