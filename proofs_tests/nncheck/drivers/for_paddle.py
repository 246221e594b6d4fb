"""Paddle, whose `nn.Layer` has most of PyTorch's names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from nncheck.drivers.layers.of_paddle import has_memory, layers, statements  # noqa: F401

if not hasattr(paddle.nn, "Module"):
    from nncheck.drivers.paddle_structures import *  # noqa: F403

PACKAGE = paddle
PROFILE = "paddle"
DTYPES = {
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool"),
    *("uint8", "int8", "int16", "int32", "int64", "float8_e4m3fn", "float8_e5m2"),
}
# Paddle lacks these, or has something else under their names.
WITHOUT = {
    *("metadata_of", "to_like", "convert_like", "legacy_name", "type_name", "new_overriding"),
    *("list_of_children", "register_load_state_dict_pre_hook", "register_backward_hook"),
    *("register_load_state_dict_post_hook", "register_full_backward_hook", "to_empty"),
    *("register_full_backward_pre_hook", "share_memory", "compile_", "new_stateful"),
    *("convert_type", "new_parameterdict", "extend"),
    "bfloat16",  # whether it casts or only warns depends on the processor
}
HOLDS = {"edits", "ties", "lists-once"}  # `tolist` gives the words of a bfloat16 tensor
LEFT_OUT = {"to.apply-override": "PyTorch's `_apply`; its own takes other arguments"}
UNJUDGED = {"state.detaches": "Paddle detaches only on request, which the driver makes"}


def from_bits(words: Sequence[int], dtype: Any, shape: tuple[int, ...]) -> Any:
    if not hasattr(paddle.nn, "Module"):  # there `view` crashes. It takes uint16 for bfloat16.
        name = np.dtype(paddle.empty([1], dtype).numpy().dtype)
        data = np.asarray(words, f"u{np.zeros(0, name).real.itemsize}")
        return paddle.to_tensor(data.view(name).reshape(shape))
    t = paddle.empty(shape, dtype)
    data = np.asarray(words, f"u{t.element_size() // (1 + t.is_complex())}").view(np.uint8)
    return paddle.to_tensor(data).view(dtype).reshape(shape).clone() if len(words) else t


def to_bits(t: Any) -> Any:
    return np.frombuffer(t.numpy().tobytes(), f"u{t.element_size() // (1 + t.is_complex())}")


def from_values(values: Any, dtype: Any) -> Any:
    return paddle.to_tensor(values, dtype)


def cast_tensor(t: Any, dtype: Any) -> Any:
    return t.astype(dtype)


def cast_tensor_by_list(t: Any, dtype: Any) -> Any:
    readable = t.astype("float32") if t.dtype == paddle.bfloat16 else t
    return paddle.to_tensor(readable.tolist(), dtype)


def write(t: Any, source: Any) -> None:
    with paddle.no_grad():
        t.copy_(source)


def new_linear(inputs: int, outputs: int, **options: Any) -> Any:
    """This is the `Linear` that is meant to have PyTorch's layout."""
    return paddle.compat.nn.Linear(inputs, outputs, **options)


def state_dict(module: Any, keep_vars: bool = False, **options: Any) -> Any:
    return module.state_dict(keep_vars=keep_vars, **options)


def to(module: Any, dtype: Any) -> Any:
    return module.to(dtype=dtype)


def to_any(module: Any, **options: Any) -> Any:
    """Paddle takes a dtype only by keyword."""
    return module.to(**options)
