"""PyTorch's `.pt`, `.pth` and `.bin`, through its `weights_only` loader and no other way."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nnimpl.files.checkpoint import (
    Array,
    Checkpoint,
    CheckpointError,
    Stored,
    checked_shape,
    quote,
    slices,
)
from nnimpl.files.packing import unpack
from nnimpl.files.reading import Source
from nnimpl.numbers.dtypes import DTYPES

WRAPPERS = ("state_dict", "model", "model_state_dict")
# A stride of zero lets a few bytes claim any shape.
MAX_EXPANSION = 2**28
# Mapped pages count as resident until the mapping goes.
_REMAP_AFTER = 2**25


class _Weights:
    """The unpickled state. Values leave it only as copies, so the mapping stays private."""

    def __init__(self, source: Source, mapped: bool) -> None:
        self.source, self.mapped = source, mapped
        self.touched = 0
        self.left_out: tuple[object, ...] = ()
        self.state = self._load()

    def tensor(self, key: str) -> Any:
        if self.mapped and self.touched > _REMAP_AFTER:
            self.state, self.touched = self._load(), 0
        tensor = self.state[key]
        self.touched += tensor.nbytes
        return tensor

    def _load(self) -> Mapping[Any, Any]:
        try:
            import torch
        except ImportError:
            raise CheckpointError(
                "a PyTorch file needs PyTorch: pip install 'nnspec[torch]'"
            ) from None
        file, path = self.source.file, self.source.path
        file.seek(0)
        try:
            with warnings.catch_warnings(action="ignore"):
                loaded = torch.load(
                    path if self.mapped else file, "cpu", weights_only=True, mmap=self.mapped
                )
        except Exception as error:  # An unpickler fails in too many ways to list.
            raise CheckpointError(_explain(error)) from None
        if not os.path.samestat(path.stat(), os.fstat(file.fileno())):
            raise CheckpointError(f"{path} was replaced while it was being read")
        state, self.left_out = _unwrap(loaded)
        return state


def read(source: Source, mapped: bool) -> Checkpoint:
    weights = _Weights(source, mapped)
    import torch

    # One look at all of it first, so that the limit on its size holds for the whole file.
    nested = _holds_tensors([v for v in weights.state.values() if not isinstance(v, torch.Tensor)])
    views: dict[object, Stored] = {}
    entries: dict[str, object] = {}
    for key, value in weights.state.items():
        if not isinstance(key, str):
            raise CheckpointError(f"not a state_dict: it has the key {quote(key)}")
        if isinstance(value, torch.Tensor):
            stored = _stored(weights, key, value)
            view = (value.data_ptr() or id(value), value.shape, value.stride(), value.dtype)
            value = views.setdefault((*view, value.is_conj(), value.is_neg()), stored)
        elif nested and _holds_tensors(value):
            raise CheckpointError(
                f"not a state_dict: {quote(key)} holds tensors of its own. The weights must be "
                f"at the top, or under one of: {', '.join(WRAPPERS)}"
            )
        entries[key] = value
    metadata = getattr(weights.state, "_metadata", None)
    if _holds_tensors(metadata):
        raise CheckpointError("not a state_dict: its _metadata holds tensors")
    return Checkpoint(entries, metadata, left_out=weights.left_out)


def _explain(error: Exception) -> str:
    """PyTorch's own message runs to paragraphs, and advises turning the protection off."""
    if named := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"the pickle calls for {quote(named[1])}, and loading that could run code; "
            "save only the state_dict"
        )
    if "TorchScript" in str(error):
        return "a TorchScript archive is code; save only the state_dict"
    reason = str(error).rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
    return f"damaged or truncated, by PyTorch's weights_only loader: {quote(reason or error)}"


def _unwrap(loaded: object) -> tuple[Mapping[Any, Any], tuple[object, ...]]:
    """The weights, and the keys beside them."""
    if not isinstance(loaded, Mapping):
        raise CheckpointError(f"not a state_dict: it holds a {type(loaded).__name__}")
    for key in WRAPPERS:
        if isinstance(inner := loaded.get(key), Mapping) and _holds_tensors(inner):
            return inner, tuple(other for other in loaded if other != key)
    return loaded, ()


def _holds_tensors(value: object, limit: int = 10**6) -> bool:
    import torch

    pending = [value]
    # A pickle can refer to one list many times, or to itself.
    for _ in range(limit):
        if not pending:
            return False
        item = pending.pop()
        if isinstance(item, torch.Tensor):
            return True
        if isinstance(item, Mapping | list | tuple | set):
            pending += [*item.keys(), *item.values()] if isinstance(item, Mapping) else item
        if len(pending) > limit:
            break
    raise CheckpointError(f"extra state has more than {limit:,} parts, or contains itself")


def _stored(weights: _Weights, key: str, tensor: Any) -> Stored:
    import torch

    owner = f"tensor {quote(key)}"
    name = str(tensor.dtype).removeprefix("torch.")
    paired = name == "float4_e2m1fn_x2"
    dtype = DTYPES.get(name.removesuffix("_x2"))
    if dtype is None:
        raise CheckpointError(f"{owner} has the dtype {name}, which is not supported")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise CheckpointError(f"{owner} is sparse, nested or without values")
    shape = checked_shape(list(tensor.shape), owner)
    if tensor.nbytes > tensor.untyped_storage().nbytes() + MAX_EXPANSION:
        raise CheckpointError(f"{owner} has the shape {list(shape)}, far more than the file holds")
    if paired:
        shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)

    def pieces(size: int) -> Iterator[Array]:
        plain = weights.tensor(key).detach().resolve_conj().resolve_neg().contiguous()
        data = plain.as_strided((plain.numel(),), (1,)).view(torch.uint8).numpy()
        values = (unpack(data, 4) if paired else data).view(dtype.numpy)
        return (np.array(part) for part in slices(values, size))

    return Stored(dtype, shape, pieces)
