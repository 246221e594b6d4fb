"""MXFP4 in `gguf`. A block is 17 bytes: the scale, and then elements j and j + 16 in each."""

from importlib.metadata import version
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, quants

BLOCKS = {"mxfp4_e2m1"}


def describe(device: str | None) -> str:
    if device not in (None, "cpu"):
        raise ValueError("the gguf backend runs on the CPU only")
    return f"gguf {version('gguf')} on cpu"


def quantize(values: Any, format: str) -> Any:
    with np.errstate(all="ignore"):
        blocks = quants.quantize(values, GGMLQuantizationType.MXFP4).reshape(-1, 17)
    return blocks[:, 0], np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4])


def dequantize(scales: Any, elements: Any, format: str) -> Any:
    low, high = np.hsplit(elements.reshape(-1, 32), 2)
    blocks = np.hstack([scales.reshape(-1, 1), low | high << 4])
    return quants.dequantize(blocks, GGMLQuantizationType.MXFP4)
