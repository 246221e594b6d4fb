"""JAX's casts, as XLA compiles them for the CPU."""

from typing import Any

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def describe(device: str | None) -> str:
    if device not in (None, "cpu"):
        raise ValueError("the jax backend runs on the CPU only")
    return f"jax {jax.__version__} on cpu"


def cast(words: Any, source: str, target: str) -> Any:
    x = words.view(getattr(jax.numpy, source))
    # XLA compiles once for each length, so short arrays all get the same one.
    padded = jax.numpy.asarray(np.resize(x, max(len(x), 1024)))
    y = np.asarray(padded.astype(getattr(jax.numpy, target)))[: len(x)]
    return y.view(f"u{y.real.itemsize}")
