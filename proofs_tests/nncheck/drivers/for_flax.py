"""Flax NNX. An array is a value, and a parameter is a `Param` that holds one."""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict

CHOICES = {"state_dict_copies": True}
CYCLES = True
LEFT_OUT = {
    "load.missing-keys load.unexpected-keys": "a strict load",
    "load.keeps-dtype load.lossy-cast": "a load that casts",
    "state.every-name state.cycle-raises load.tie-conflict": "a key for each path to a Param",
}

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def describe(device: str | None) -> str:
    return f"flax {flax.__version__} on jax {jax.__version__} on cpu"


def from_bits(words: Sequence[int], dtype: str, shape: tuple[int, ...]) -> Any:
    data = np.array(words, f"u{np.zeros(0, dtype).real.itemsize}")
    return jax.device_put(data.view(dtype).reshape(shape))


def to_bits(t: Any) -> Any:
    data = np.asarray(t.get_value() if isinstance(t, nnx.Param) else t)
    return data.ravel().view(f"u{data.real.itemsize}")


def from_values(values: Any, dtype: str) -> Any:
    return jnp.array(values, dtype)


def to_values(t: Any) -> Any:
    return t.flatten().tolist()


def parameter(t: Any) -> Any:
    return nnx.Param(t)


def is_tensor(x: Any) -> bool:
    return isinstance(x.get_value() if isinstance(x, nnx.Param) else x, jax.Array)


def is_parameter(t: Any) -> bool:
    return isinstance(t, nnx.Param)


def dtype_of(t: Any) -> Any:
    return t.dtype.name


def shape_of(t: Any) -> Any:
    return t.shape


def new_module() -> Any:
    return nnx.Module()


def is_module(x: Any) -> bool:
    return isinstance(x, nnx.Module)


def own_parameters(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, nnx.Param)}


def own_children(module: Any) -> Any:
    return {name: value for name, value in vars(module).items() if isinstance(value, nnx.Module)}


def named_parameters(module: Any) -> Any:
    return [(".".join(path), p) for path, p in nnx.to_flat_state(nnx.state(module, nnx.Param))]


def named_children(module: Any) -> Any:
    return [(name, x) for name, x in nnx.iter_children(module) if isinstance(x, nnx.Module)]


def named_modules(module: Any) -> Any:
    return [(".".join(path), each) for path, each in nnx.iter_modules(module)]


def state_dict(module: Any) -> Any:
    """Each entry must be an object of its own; a copy of an immutable array is as good as it."""
    arrays = flatten_dict(nnx.to_pure_dict(nnx.state(module, nnx.Param)), sep=".")
    return {key: jax.device_put(np.array(array)) for key, array in arrays.items()}


def load(module: Any, checkpoint: Any) -> None:
    nnx.update(module, unflatten_dict(checkpoint, sep="."))


def deepcopy(module: Any) -> Any:
    return copy.deepcopy(module)


def pickle_(module: Any) -> Any:
    return pickle.loads(pickle.dumps(module))
