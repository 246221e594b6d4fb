"""torchao's MX formats and NVFP4, which are all that it is asked for."""

from typing import Any

import numpy as np
import torch
import torchao
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import (
    NVFP4Tensor,
    nvfp4_quantize,
    per_tensor_amax_to_scale,
)

from nncheck.drivers.support import packed, unpacked

CHOICES = {"float_scale_rule": "nearest-normal"}
BLOCKS = {
    *("mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4_e2m1", "nvfp4"),
    *("rule-floor", "rule-ceil", "rule-round-up", "rule-even"),
    *("from-bfloat16", "tensor-scale", "auto-tensor-scale"),
}


def describe(device: str | None) -> str:
    if device not in (None, "cpu"):
        raise ValueError("the torchao backend runs on the CPU only")
    return f"torchao {torchao.__version__} on cpu"


def element_of(format: str) -> Any:
    return {
        "mxfp8_e4m3": torch.float8_e4m3fn,
        "mxfp8_e5m2": torch.float8_e5m2,
        "mxfp4_e2m1": torch.float4_e2m1fn_x2,
    }.get(format, format.removeprefix("mx"))


def bytes_of(t: Any) -> Any:
    return t.view(torch.uint8).numpy()


def quantize_mx(x: Any, format: str, scale_rule: str) -> Any:
    mode = ScaleCalculationMode["RCEIL" if scale_rule == "round-up" else scale_rule.upper()]
    scales, data = map(bytes_of, to_mx(x, element_of(format), 32, mode))
    return scales, unpacked(data, 4) if format == "mxfp4_e2m1" else data


def quantize_nvfp4(x: Any, outer: Any) -> Any:
    scales, data = map(bytes_of, nvfp4_quantize(x, 16, outer))
    return scales, unpacked(data, 4)


def quantize_in_two_levels(x: Any) -> Any:
    outer = per_tensor_amax_to_scale(x.abs().max())
    return *quantize_nvfp4(x, outer), outer.numpy()


def tensor_of(values: Any, dtype: str) -> Any:
    return torch.from_numpy(values) if dtype == "float32" else torch.from_numpy(values).bfloat16()


def quantize(
    values: Any,
    format: str,
    dtype: str = "float32",
    scale_rule: str = "floor",
    tensor_scale: Any = None,
) -> Any:
    if format != "nvfp4":
        return quantize_mx(tensor_of(values, dtype), format, scale_rule)
    if tensor_scale == "auto":
        return quantize_in_two_levels(tensor_of(values, dtype))
    return quantize_nvfp4(tensor_of(values, dtype), tensor_scale and torch.tensor(tensor_scale))


def dequantize_mx(scales: Any, elements: Any, format: str) -> Any:
    data = torch.from_numpy(packed(elements, 4) if format == "mxfp4_e2m1" else elements)
    data = data.view(element_of(format)) if "fp8" in format else data
    return to_dtype(data, torch.from_numpy(scales), element_of(format), 32, torch.float32).numpy()


def dequantize_nvfp4(scales: Any, elements: Any, tensor_scale: Any) -> Any:
    data = torch.from_numpy(np.ascontiguousarray(packed(elements, 4)))
    inner = torch.from_numpy(scales).view(torch.float8_e4m3fn)
    outer = tensor_scale and torch.tensor(tensor_scale)
    return NVFP4Tensor(data, inner, 16, torch.float32, outer).dequantize().numpy()


def dequantize(scales: Any, elements: Any, format: str, tensor_scale: Any = None) -> Any:
    if format != "nvfp4":
        return dequantize_mx(scales, elements, format)
    return dequantize_nvfp4(scales, elements, tensor_scale)
