"""ml_dtypes, which has casts only."""

from typing import Any

import ml_dtypes
import numpy as np

np.seterr(all="ignore")


def describe(device: str | None) -> str:
    return f"ml_dtypes {ml_dtypes.__version__} on cpu"


def cast(words: Any, source: str, target: str) -> Any:
    result = words.view(getattr(ml_dtypes, source, source)).astype(target)
    return result.view(f"u{result.real.itemsize}")
