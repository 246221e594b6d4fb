"""Convolution and pooling."""

from __future__ import annotations

import math
from typing import Any

from nnimpl.nn import functional
from nnimpl.nn.core.module import Module
from nnimpl.nn.layers.declaring import Device, fill_by_fan_in, new_parameter, settings
from nnimpl.numbers.dtypes import DType
from nnimpl.tensors import Parameter, Tensor

Pair = int | tuple[int, ...]


def _pair(size: Pair) -> tuple[int, ...]:
    pair = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(pair) != 2:
        raise ValueError(f"expected one number or two, not {size}")
    return pair


class Conv2d(Module):
    """Convolution over images (batch, channels, height, width), padded with zeros."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels}")
        if padding_mode != "zeros":
            raise ValueError(f"the only padding_mode is 'zeros', not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = map(_pair, (kernel_size, stride, dilation))
        self.padding = padding if isinstance(padding, str) else _pair(padding)
        self.padding_mode = padding_mode
        shape = out_channels, in_channels // groups, *self.kernel_size
        self.register_parameter("weight", new_parameter(shape, device, dtype))
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype, bias))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return functional.conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        defaults = {"padding": (0, 0), "dilation": (1, 1), "groups": 1}
        unusual = [name for name, default in defaults.items() if getattr(self, name) != default]
        shown = settings(self, "kernel_size", "stride", *unusual)
        unbiased = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {shown}{unbiased}"


class MaxPool2d(Module):
    """The largest value of each window. The stride defaults to the window's size."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return functional.max_pool2d(
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class AdaptiveAvgPool2d(Module):
    """Averages an image of any size down to `output_size`."""

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)

    def extra_repr(self) -> str:
        return settings(self, "output_size")
