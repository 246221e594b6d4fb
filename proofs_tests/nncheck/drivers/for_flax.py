"""Flax NNX. An array is a value, and a parameter is a `Param` that holds one."""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import flax
import jax
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict

from nncheck.drivers.flax_members import *  # noqa: F403
from nncheck.drivers.flax_states import *  # noqa: F403
from nncheck.drivers.flax_states import pure
from nncheck.drivers.flax_structures import *  # noqa: F403
from nncheck.drivers.flax_weights import *  # noqa: F403
from nncheck.drivers.layers.of_flax import gradients_of, layers, results_of, train_step  # noqa: F401

CHOICES = {"state_dict_copies": True}
CYCLES = True
LEFT_OUT = {
    "load.missing-keys load.unexpected-keys": "a strict load",
    "load.keeps-dtype load.lossy-cast": "a load that casts",
    "state.every-name state.cycle-raises load.tie-conflict": "a key for each path to a Param",
    "route.dotted-name": "keys that are joined by dots, which only the driver makes",
    "copy.keeps-python-slots": "modules with __slots__",
}

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def describe(device: str | None) -> str:
    return f"flax {flax.__version__} on jax {jax.__version__} on cpu"


def from_bits(words: Sequence[int], dtype: str, shape: tuple[int, ...]) -> Any:
    data = np.array(words, f"u{np.zeros(0, dtype).real.itemsize}")
    return jax.device_put(data.view(dtype).reshape(shape))


def array_in(x: Any) -> Any:
    """Before 0.11, a state holds a `VariableState` for each variable."""
    if isinstance(x, nnx.Variable) or type(x).__name__ == "VariableState":
        return x.get_value() if hasattr(type(x), "get_value") else x.value
    return x


def to_bits(t: Any) -> Any:
    data = np.asarray(array_in(t))
    return data.ravel().view(f"u{data.real.itemsize}")


def from_values(values: Any, dtype: str) -> Any:
    return jax.device_put(np.array(values, dtype))


def to_values(t: Any) -> Any:
    return np.ravel(array_in(t)).tolist()


def is_tensor(x: Any) -> bool:
    return isinstance(array_in(x), jax.Array)


def is_parameter(t: Any) -> bool:
    return isinstance(t, nnx.Param)


def dtype_of(t: Any) -> Any:
    return t.dtype.name


def shape_of(t: Any) -> Any:
    return t.shape


def new_module() -> Any:
    return nnx.Module()


def module_class() -> Any:
    return nnx.Module


def new_weight() -> Any:
    return nnx.Param(jax.numpy.ones(1, "float32"))


def is_module(x: Any) -> bool:
    return isinstance(x, nnx.Module)


def own_parameters(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, nnx.Param)}


def own_children(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, nnx.Module)}


def state_dict(module: Any) -> Any:
    """Each entry must be an object of its own; a copy of an immutable array is as good as it."""
    arrays = flatten_dict(pure(nnx.state(module, nnx.Param)), sep=".")
    return {key: jax.device_put(np.array(array)) for key, array in arrays.items()}


def load(module: Any, checkpoint: Any) -> None:
    nnx.update(module, unflatten_dict(checkpoint, sep="."))


def deepcopy(module: Any) -> Any:
    return copy.deepcopy(module)


def pickle_(module: Any) -> Any:
    return pickle.loads(pickle.dumps(module))
