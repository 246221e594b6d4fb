"""`mlx.nn`: a module is a dict, every array in it is a parameter, and arrays are values."""

import copy
import pickle
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn
from mlx.utils import tree_flatten

from nncheck.drivers.layers.of_mlx import layers, statements  # noqa: F401
from nncheck.drivers.mlx_structures import *  # noqa: F403
from nncheck.drivers.mlx_trees import *  # noqa: F403
from nncheck.drivers.support import log, requires, unpacked

with suppress(ImportError):
    import ml_dtypes

PROFILE = "mlx"
IMMUTABLE = True
_FORMATS = {f for f in ("mxfp4_e2m1", "mxfp8_e4m3", "nvfp4") if f[:5] in mx.quantize.__doc__}
BLOCKS = {*_FORMATS, "from-bfloat16", "from-float16"}
Checkpoint = dict[str, Any]

mx.set_default_device(mx.cpu)


def describe(device: str | None) -> str:
    if device not in (None, "cpu"):
        raise ValueError("the mlx backend runs on MLX's CPU only")
    return f"mlx {mx.__version__} on cpu"


# Arrays


def dtype(name: str) -> Any:
    return getattr(mx, "bool_" if name == "bool" else name)


def from_bits(words: Sequence[int], dtype: Any, shape: tuple[int, ...]) -> Any:
    data = np.asarray(words, f"u{dtype.size // (1 + (dtype == mx.complex64))}").view(np.uint8)
    return mx.array(data).view(dtype).reshape(shape) if len(words) else mx.zeros(shape, dtype)


def to_bits(a: Any) -> Any:
    size = a.itemsize // (1 + (a.dtype == mx.complex64))
    return np.frombuffer(memoryview(a).tobytes(), f"u{size}")


def from_values(values: Any, dtype: Any) -> Any:
    return mx.array(values, dtype)


def to_values(a: Any) -> Any:
    return a.flatten().tolist()


def cast_tensor(a: Any, dtype: Any) -> Any:
    return a.astype(dtype)


def cast_tensor_by_constructor(a: Any, dtype: Any) -> Any:
    return mx.array(a, dtype)


def cast_tensor_by_list(a: Any, dtype: Any) -> Any:
    return mx.array(a.tolist(), dtype)


@requires("ml_dtypes.bfloat16")
def cast_tensor_by_numpy(a: Any, dtype: Any) -> Any:
    return mx.array(to_bits(a).view(getattr(ml_dtypes, dtype_of(a), dtype_of(a))), dtype)


def cast_tensor_by_number(a: Any, dtype: Any) -> Any:
    return mx.stack([mx.array(x, dtype) for x in a.tolist()])


def cast_tensor_by_assignment(a: Any, dtype: Any) -> Any:
    result = mx.zeros(a.shape, dtype)
    result[:] = a
    return result


def cast_tensor_by_load(a: Any, dtype: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        mx.save(f"{folder}/a.npy", a)
        mx.eval(loaded := mx.load(f"{folder}/a.npy"))
    return loaded.astype(dtype)


def is_tensor(x: Any) -> bool:
    return isinstance(x, mx.array)


def dtype_of(a: Any) -> str:
    return str(a.dtype).rpartition(".")[2]


def shape_of(a: Any) -> list[int]:
    return list(a.shape)


# Block-scaled formats


def quantize(values: Any, format: str, dtype: str | None = None) -> Any:
    x = mx.array(values).astype(mx.bfloat16) if dtype else mx.array(values)
    data, scales = map(np.array, mx.quantize(x, mode=format[:5]))
    data = data.view("u1")
    return scales, unpacked(data, 4) if "fp4" in format else data


def dequantize(scales: Any, elements: Any, format: str) -> Any:
    data = elements[..., ::2] | elements[..., 1::2] << 4 if "fp4" in format else elements
    data = mx.array(data.view("u4"))
    return np.array(mx.dequantize(data, mx.array(scales), mode=format[:5], dtype=mx.float32))


# Modules


class Node(nn.Module):
    def _extra_repr(self) -> Any:
        return getattr(self, "_text", "")


def new_module() -> Any:
    return Node()


def new_base_module() -> Any:
    return nn.Module()


def module_class() -> Any:
    return nn.Module


def new_weight() -> Any:
    return mx.ones(1)


def with_text(module: Any, text: str) -> Any:
    module._text = text
    return module


def new_linear(inputs: int, outputs: int, bias: bool = True) -> Any:
    return nn.Linear(inputs, outputs, bias)


def is_module(x: Any) -> bool:
    return isinstance(x, nn.Module)


def own_parameters(module: Any) -> Any:
    return {name: value for name, value in module.items() if isinstance(value, mx.array)}


def own_children(module: Any) -> Any:
    return {name: value for name, value in module.items() if isinstance(value, nn.Module)}


def is_training(module: Any) -> Any:
    return module.training


def named_parameters(module: Any) -> Any:
    return tree_flatten(module.parameters())


def parameters(module: Any) -> Any:
    return [value for _, value in named_parameters(module)]


def named_children(module: Any) -> Any:
    return tree_flatten(module.children(), is_leaf=nn.Module.is_module)


def children(module: Any) -> Any:
    return [value for _, value in named_children(module)]


def named_modules(module: Any) -> Any:
    return module.named_modules()


def modules(module: Any) -> Any:
    return module.modules()


def state_dict(module: Any) -> Checkpoint:
    return dict(tree_flatten(module.parameters()))


def load(module: Any, checkpoint: Checkpoint, strict: bool = True) -> None:
    module.load_weights(list(checkpoint.items()), strict=strict)


def to(module: Any, dtype: Any) -> None:
    module.set_dtype(dtype)


def type_(module: Any, dtype: Any) -> None:
    module.set_dtype(dtype, predicate=None)


def train(module: Any, *mode: Any) -> Any:
    return module.train(*mode)


def eval_(module: Any) -> Any:
    return module.eval()


def apply(module: Any) -> Any:
    return module.apply_to_modules(lambda _, each: log.append(each))


def deepcopy(module: Any) -> Any:
    return copy.deepcopy(module)


def pickle_(module: Any) -> Any:
    return pickle.loads(pickle.dumps(module))


def repr_(module: Any) -> str:
    return repr(module)
