"""Keras 3, on numpy unless `KERAS_BACKEND` names another. A weight is a `Variable`."""

import os

os.environ.setdefault("KERAS_BACKEND", "numpy")
os.environ.setdefault("JAX_ENABLE_X64", "1")

import tempfile
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from nncheck.drivers.layers.of_keras import *  # noqa: F403

try:
    from keras.src.backend.common.autocast_scope import AutocastScope
except ImportError:  # in older releases
    from keras.src.backend import AutocastScope

HOLDS = {"list", "tuple", "namedtuple", "dict", "int-keys", "bfloat16", "edits", "ties"}
HOLDS |= {"ordered-dict", "lists-once", "operators"}
LAYERS = "layers"
CHOICES = {"state_dict_copies": True}
DTYPES = {"bool", "uint8", "int8", "int32", "int64", "bfloat16", "float16", "float32", "float64"}


def describe(device: str | None) -> str:
    if device is not None:
        raise ValueError("the keras backend takes no device; KERAS_BACKEND picks its engine")
    return f"keras {keras.__version__} on {keras.backend.backend()}"


def from_bits(words: Sequence[int], dtype: str, shape: tuple[int, ...]) -> Any:
    data = np.array(words, f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(shape)
    return keras.ops.convert_to_tensor(data, dtype)


def array_in(t: Any) -> Any:
    return np.asarray(t.value if isinstance(t, keras.Variable) else t)


def to_bits(t: Any) -> Any:
    return array_in(t).ravel().view(f"u{array_in(t).itemsize}")


def from_values(values: Any, dtype: str) -> Any:
    return np.array(values, dtype)


def to_values(t: Any) -> Any:
    return array_in(t).ravel().tolist()


def is_tensor(x: Any) -> bool:
    return isinstance(x, keras.Variable) or bool(keras.ops.is_tensor(x))


def dtype_of(t: Any) -> Any:
    return keras.backend.standardize_dtype(t.dtype)


def shape_of(t: Any) -> Any:
    return t.shape


def cast_tensor(t: Any, dtype: str) -> Any:
    return keras.ops.cast(t, dtype)


def cast_tensor_by_constructor(t: Any, dtype: str) -> Any:
    return keras.Variable(t, dtype=dtype)


def cast_tensor_by_list(t: Any, dtype: str) -> Any:
    return keras.ops.convert_to_tensor(array_in(t).tolist(), dtype)


def cast_tensor_by_load(t: Any, dtype: str) -> Any:
    layer = keras.layers.Layer()
    weight = layer.add_weight(shape=t.shape, initializer="zeros", dtype=dtype)
    layer.set_weights([t])
    return weight


# Structures


class Model(keras.layers.Layer):
    def __init__(self, label: int, **members: Any) -> None:
        super().__init__()
        self.label = label
        for name, member in members.items():
            setattr(self, name, member)


def module_class() -> Any:
    return keras.layers.Layer


def new_weight() -> Any:
    return keras.Variable([1.0])


def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


def sequential_of(layers: list[Any]) -> Any:
    return keras.Sequential(layers)


def parameter(t: Any) -> Any:
    return keras.Variable(t, dtype=t.dtype.name)


def buffer(t: Any) -> Any:
    return keras.Variable(t, dtype=t.dtype.name, trainable=False)


def model_of_by_placeholders(label: int, **members: Any) -> Any:
    model = Model(label, **dict.fromkeys(members))
    for name, member in members.items():
        setattr(model, name, member)
    return model


def sequential_of_by_adding(layers: list[Any]) -> Any:
    sequential = keras.Sequential()
    for layer in (*layers, Model(99, weight=new_weight())):
        sequential.add(layer)
    sequential.pop()
    return sequential


def set_values(weight: Any, new: Any) -> None:
    weight.assign(new)


def set_values_by_autocast(weight: Any, new: Any) -> None:
    """As a layer does in its call, under mixed precision."""
    with AutocastScope("float16"):
        weight.assign(new)


def parameters(module: Any) -> Any:
    return module.trainable_weights


def buffers(module: Any) -> Any:
    return module.non_trainable_weights


def modules_by_private_walk(module: Any) -> Any:
    return module._flatten_layers()


def restore(module: Any, source: Any) -> None:
    module.set_weights(source.get_weights())


def as_model(layer: Any) -> Any:
    """Only a built `keras.Model` has files."""
    model = keras.Model()
    model.body, model.built = layer, True
    return model


def restore_strictly(module: Any, source: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        as_model(source).save_weights(f"{folder}/model.weights.h5")
        as_model(module).load_weights(f"{folder}/model.weights.h5")


def trainable(module: Any) -> Any:
    return module.trainable_weights


def freeze(module: Any) -> None:
    module.trainable = False


def unfreeze(module: Any) -> None:
    module.trainable = True
