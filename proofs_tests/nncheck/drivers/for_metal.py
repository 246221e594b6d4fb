"""nnimpl with every tensor made on Metal. `--device` picks MLX's own device."""

import os
from importlib.metadata import version

import mlx.core  # noqa: F401 (so that a missing MLX is named at once)

import nnimpl
import nnmetal

PACKAGE = nnimpl
COMPLETE = True
LEVEL = "should"
DEVICE = "metal"


def start(device: str | None) -> None:
    if device is not None:
        os.environ["NNIMPL_METAL_DEVICE"] = device


def describe(device: str | None) -> str:
    if device not in (None, "cpu", "gpu"):
        raise ValueError(f"the metal backend's device is cpu or gpu, not {device!r}")
    if os.environ.get("NNIMPL_METAL_DEVICE") != "cpu" and not nnmetal.has_gpu():
        raise ValueError(
            "there is no Apple GPU here; --device cpu runs the same device code on MLX's CPU"
        )
    nnimpl.zeros(1).metal()
    return f"nnimpl {version('nnspec')} on metal: {nnmetal.describe()}"
