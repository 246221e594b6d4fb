"""The few things that PyTorch and nnimpl do not spell alike."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import nnimpl
from nncheck.errors import CannotRun
from nnimpl.files.checkpoint import Array
from nnimpl.numbers.dtypes import DTYPES
from nnimpl.tensors.kinds import has_values


class Framework:
    """nnimpl, which the subclass departs from."""

    name = "nnimpl"

    def __init__(self, package: ModuleType) -> None:
        self.package: Any = package

    def has_values(self, tensor: Any) -> bool:
        return has_values(tensor)

    def values(self, tensor: Any) -> Array:
        """A copy, bit for bit."""
        return np.array(tensor.detach().numpy(), order="C")

    def address(self, tensor: Any) -> int:
        """Where the values begin; 0 if there is no such place."""
        return int(tensor.data_ptr())

    def unsaved_buffers(self, module: Any) -> set[str]:
        return set(module._non_persistent)

    def through_file(self, state: Any, path: Path) -> Any:
        self.package.save(state, path)
        return self.package.load(path)


class PyTorch(Framework):
    name = "PyTorch"

    def has_values(self, tensor: Any) -> bool:
        return not (self.package.nn.parameter.is_lazy(tensor) or tensor.is_meta)

    def values(self, tensor: Any) -> Array:
        torch = self.package
        plain = tensor.int_repr() if tensor.is_quantized else tensor.detach().to_dense()
        plain = plain.cpu().resolve_conj().resolve_neg().contiguous()
        data: Array = plain.as_strided((plain.numel(),), (1,)).view(torch.uint8).numpy()
        known = DTYPES.get(str(plain.dtype).removeprefix("torch."))
        return data.view(known.numpy if known else f"u{plain.itemsize}").reshape(plain.shape).copy()

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr()) if tensor.layout == self.package.strided else 0

    def unsaved_buffers(self, module: Any) -> set[str]:
        return set(module._non_persistent_buffers_set)

    def through_file(self, state: Any, path: Path) -> Any:
        self.package.save(state, path)
        return self.package.load(path, weights_only=True)


def framework_of(model: object) -> Framework:
    # A PyTorch model has imported PyTorch already, and no other needs it.
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        return PyTorch(torch)
    if isinstance(model, nnimpl.nn.Module):
        return Framework(nnimpl)
    raise CannotRun(f"the factory gave a {type(model).__name__}, not a PyTorch or nnimpl Module")
