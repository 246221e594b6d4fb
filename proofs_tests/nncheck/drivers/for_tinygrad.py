"""tinygrad. It has no Module class: `nn.state` finds the tensors of any object."""

import copy
import os
import pickle
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import tinygrad
from tinygrad import Context, Tensor, dtypes, nn
from tinygrad.helpers import ContextVar

from nncheck.drivers.layers.of_tinygrad import *  # noqa: F403
from nncheck.drivers.support import requires

try:
    from tinygrad.llm.gguf import ggml_data_to_tensor
except ImportError:  # before 0.13
    from tinygrad.nn.state import ggml_data_to_tensor

DEVICE = "cpu"  # to the spec; `--device` picks tinygrad's own
CHOICES = {
    "state_dict_copies": True,
    "scalar_accepts_one_element": True,
    "failed_load_keeps_copies": True,
}
LEFT_OUT = {
    "load.keeps-dtype load.lossy-cast": "a load that casts",
    "load.tie-conflict": "our order of slots, which decides between two values for a tied one",
}
UNJUDGED = {"route": "a Module class", "state.detaches": "a state_dict that detaches by itself"}
RENAMED = {
    "float8_e4m3fn": "fp8e4m3",
    "float8_e4m3fnuz": "fp8e4m3fnuz",
    "float8_e5m2": "fp8e5m2",
    "float8_e5m2fnuz": "fp8e5m2fnuz",
}
HOLDS = {"list", "tuple", "namedtuple", "dict", "int-keys", "bfloat16", "edits", "ties"}
HOLDS |= {"ordered-dict", "dict-order", "lists-each", "any-root"}
BLOCKS = {"mxfp4_e2m1"}
DTYPES = {
    *("bool", "bfloat16", "float16", "float32", "float64"),
    *(name for name, own in RENAMED.items() if hasattr(dtypes, own)),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def start(device: str | None) -> None:
    """PYTHON is tinygrad's emulator, and its only device that needs no compiler."""
    Context(CACHELEVEL=0).__enter__()
    if "DEV" in ContextVar._cache:
        Context(DEV=device or "PYTHON").__enter__()
    else:  # before 0.13
        os.environ[device or "PYTHON"] = "1"


def describe(device: str | None) -> str:
    return f"tinygrad {version('tinygrad')} on {device or 'PYTHON, its emulator'}"


def named(name: str) -> Any:
    return getattr(dtypes, RENAMED.get(name, name))


@requires("tinygrad.device.is_dtype_supported")
def has_dtype(name: str) -> Any:
    """Later releases emulate what a device lacks."""
    return tinygrad.device.is_dtype_supported(named(name))


def from_bits(words: Sequence[int], dtype: str, shape: tuple[int, ...]) -> Any:
    data = np.array(words, f"u{named(dtype).itemsize}").tobytes()
    return Tensor(data, dtype=named(dtype)).reshape(shape)


def to_bits(t: Any) -> Any:
    data = t._data() if t.numel() else b""
    return np.frombuffer(bytes(data), f"u{t.dtype.itemsize}")


def from_values(values: Any, dtype: str) -> Any:
    """A tensor that is made of one number has no device."""
    return Tensor([values], dtype=dtype).squeeze(0)


def to_values(t: Any) -> Any:
    return t.flatten().tolist()


def cast_tensor(t: Any, dtype: str) -> Any:
    return t.cast(named(dtype))


def cast_tensor_by_list(t: Any, dtype: str) -> Any:
    return Tensor(t.tolist(), dtype=named(dtype))


def cast_tensor_by_numpy(t: Any, dtype: str) -> Any:
    return Tensor(t.numpy(), dtype=named(dtype))


def dequantize(scales: Any, elements: Any, format: str) -> Any:
    """As GGUF stores a block: its scale, and then elements j and j + 16 in each byte."""
    low, high = np.hsplit(elements.reshape(-1, 32), 2)
    blocks = np.hstack([scales.reshape(-1, 1), low | high << 4])
    return ggml_data_to_tensor(Tensor(blocks.tobytes()), elements.size, 39).numpy()


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def dtype_of(t: Any) -> str:
    return next(name for name in DTYPES if named(name) == t.dtype)


def shape_of(t: Any) -> Any:
    return t.shape


class Model:
    def __init__(self, **members: Any) -> None:
        vars(self).update(members)


def new_module() -> Any:
    return Model()


def is_module(x: Any) -> bool:
    return isinstance(x, Model)


def own_parameters(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, Tensor)}


def own_children(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, Model)}


def named_parameters(module: Any) -> Any:
    return list(nn.state.get_state_dict(module).items())


def parameters(module: Any) -> Any:
    return nn.state.get_parameters(module)


def state_dict(module: Any, prefix: str = "", keep_vars: bool = False) -> Any:
    state = nn.state.get_state_dict(module, prefix)
    return state if keep_vars else {key: Tensor(t.uop) for key, t in state.items()}


def load(module: Any, checkpoint: Any, strict: bool = True) -> None:
    nn.state.load_state_dict(module, checkpoint, strict, verbose=False)


def deepcopy(module: Any) -> Any:
    return copy.deepcopy(module)


def pickle_(module: Any) -> Any:
    return pickle.loads(pickle.dumps(module))


# Structures


def model_of(label: int, **members: Any) -> Any:
    return Model(label=label, **members)


def restore_strictly(module: Any, source: Any) -> None:
    nn.state.load_state_dict(module, nn.state.get_state_dict(source), verbose=False)


def restore_by_consuming(module: Any, source: Any) -> None:
    state = nn.state.get_state_dict(source)
    nn.state.load_state_dict(module, state, verbose=False, consume=True)


def restore_partly(module: Any, source: Any) -> None:
    nn.state.load_state_dict(module, nn.state.get_state_dict(source), False, verbose=False)
