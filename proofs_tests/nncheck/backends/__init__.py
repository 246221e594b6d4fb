"""Finding a backend by the name that a user gives."""

import importlib
import importlib.util
import os
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nncheck.errors import CannotRun

if TYPE_CHECKING:
    from nncheck.backends.base import Backend

SHIPPED = {
    "numpy": "nncheck.backends.shipped:Numpy",
    "metal": "nncheck.backends.shipped:Metal",
    "torch": "nncheck.backends.shipped:Torch",
    "mlx": "nncheck.backends.mlx:Mlx",
    "paddle": "nncheck.backends.paddle:Paddle",
    "lucid": "nncheck.backends.shipped:Lucid",
    "ml_dtypes": "nncheck.backends.shipped:MlDtypes",
}


@dataclass(frozen=True)
class Target:
    """How to start a backend, in whichever process needs it."""

    name: str = "numpy"
    device: str | None = None
    python: str | None = None  # another environment's interpreter
    is_command: bool = False  # then `name` is a command that speaks the protocol

    def load(self) -> "Backend":
        if self.is_command:
            from nncheck.backends.protocol import Process

            return Process(self.name, self.device)
        return load_backend(self.name, self.device, self.python)


def load_backend(name: str, device: str | None = None, python: str | None = None) -> "Backend":
    """A shipped name, an importable package with PyTorch's names, or `module:Class`."""
    from nncheck.backends.adapter import Adapter
    from nncheck.backends.base import Backend

    if name not in SHIPPED and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # where a framework's author keeps their package
    module, _, attribute = SHIPPED.get(name, name).partition(":")
    is_name = all(part.isidentifier() for part in module.split("."))
    is_elsewhere = python and not attribute  # an adapter is imported here, a framework there
    if not (is_name and (is_elsewhere or importlib.util.find_spec(module.partition(".")[0]))):
        raise CannotRun(
            f"there is no backend or importable package {module!r}: give one of "
            f"{', '.join(SHIPPED)}, an installed package with PyTorch's names, or module:Class"
        )
    kind: object
    if attribute:
        try:
            kind = getattr(importlib.import_module(module), attribute, None)
        except Exception as error:
            raise CannotRun(f"cannot import {module}: {type(error).__name__}: {error}") from None
    else:
        kind = type("Package", (Adapter,), {"package": module})
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise CannotRun(f"{name} must name a subclass of nncheck.backends.adapter.Adapter")
    if python and not issubclass(kind, Adapter):
        raise CannotRun(f"--python needs an Adapter, and {name} is none")
    backend: Backend = (type(kind.__name__, (kind,), {"python": python}) if python else kind)(
        device
    )
    return backend
