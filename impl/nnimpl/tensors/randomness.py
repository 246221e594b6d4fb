"""The one source of random numbers."""

from __future__ import annotations

import numpy as np

_generator: np.random.Generator | None = None


def manual_seed(seed: int) -> None:
    """Make the draws that follow repeatable. They do not depend on the device."""
    global _generator
    _generator = np.random.default_rng(seed % 2**64)


def generator() -> np.random.Generator:
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator
