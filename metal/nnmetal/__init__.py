"""nnimpl's Metal device, on MLX. Importing this package does not import MLX."""

import importlib.util
import os

from nnimpl.tensors.devices import Backend, find_backend

__all__ = ["DEVICE_VARIABLE", "describe", "has_gpu", "open_backend", "start_anywhere"]

DEVICE_VARIABLE = "NNIMPL_METAL_DEVICE"
_default_choice = "gpu"


def has_gpu() -> bool:
    """Whether MLX is installed and sees an Apple GPU."""
    if importlib.util.find_spec("mlx") is None:
        return False
    import mlx.core as mx

    return bool(mx.metal.is_available())


def open_backend() -> Backend:
    """Start the device. nnimpl calls this until it has succeeded once."""
    choice = os.environ.get(DEVICE_VARIABLE) or _default_choice
    if choice not in ("gpu", "cpu"):
        raise RuntimeError(f"{DEVICE_VARIABLE} must be 'gpu' or 'cpu', not {choice!r}")
    if importlib.util.find_spec("mlx") is None:
        raise RuntimeError("the metal device needs MLX: pip install 'nnspec[metal]'")
    # Recent Apple GPUs otherwise keep only ten fraction bits in a float32 matrix product.
    allows_tf32 = os.environ.setdefault("MLX_ENABLE_TF32", "0") != "0"
    if choice == "gpu" and not has_gpu():
        raise RuntimeError(
            "the metal device needs an Apple GPU, and this machine has none; "
            f"set {DEVICE_VARIABLE}=cpu to run the same device code on MLX's CPU back end"
        )
    from nnmetal.backend import MetalBackend

    backend = MetalBackend(on_gpu=choice == "gpu")
    if not (allows_tf32 or backend.keeps_float32()):
        raise RuntimeError(
            "MLX was used before the metal device, and rounds float32 products to TF32; "
            "start the program with MLX_ENABLE_TF32=0, or with 1 to accept that"
        )
    return backend


def describe() -> str:
    """One line that says which MLX device runs. Starts it, so it can raise as `.metal()` does."""
    return str(find_backend("metal"))


def start_anywhere() -> str:
    """For tests and benchmarks: start on the Apple GPU if there is one, else on MLX's CPU."""
    global _default_choice
    _default_choice = "gpu" if has_gpu() else "cpu"
    return describe()
