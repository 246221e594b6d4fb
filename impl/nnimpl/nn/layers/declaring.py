"""How layers make their slots: with storage, or inside `storage_free()` without."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from nnimpl.numbers.dtypes import DType, float32
from nnimpl.tensors import FakeTensor, Parameter, Tensor, devices
from nnimpl.tensors.creation import empty
from nnimpl.tensors.kinds import has_values

Device: TypeAlias = str | devices.device | None

_storage_free = ContextVar("storage_free", default=False)


@contextmanager
def storage_free() -> Iterator[None]:
    """Layers built in this block declare their slots, for a load or `init_weights` to fill."""
    token = _storage_free.set(True)
    try:
        yield
    finally:
        _storage_free.reset(token)


def new_tensor(shape: tuple[int, ...], device: Device, dtype: DType | None) -> Tensor:
    if _storage_free.get():
        return FakeTensor(shape, dtype or float32, device)
    return empty(shape, dtype=dtype, device=device)


def new_parameter(
    shape: tuple[int, ...], device: Device, dtype: DType | None, wanted: bool = True
) -> Parameter | None:
    return Parameter(new_tensor(shape, device, dtype)) if wanted else None


def with_storage(*slots: Tensor | None) -> list[Tensor]:
    """Those of the slots that can be filled, detached so that filling records no graph."""
    return [slot.detach() for slot in slots if slot is not None and has_values(slot)]


def fill(value: float, *slots: Tensor | None) -> None:
    for slot in with_storage(*slots):
        slot.fill_(value)


def fill_by_fan_in(fan_in: int, *slots: Tensor | None) -> None:
    """PyTorch's default for linear maps: uniform within one over the root of the inputs."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for slot in with_storage(*slots):
        slot.uniform_(-bound, bound)


def settings(layer: object, *names: str) -> str:
    """Part of a layer's `extra_repr`."""
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)
