"""Equinox. A module is an immutable tree, so an operation gives a new one. JAX does its casts."""

import copy
import io
import pickle
import re
import tempfile
from functools import reduce
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import experimental, tree_util

from nncheck.drivers.layers.of_equinox import *  # noqa: F403

HOLDS = {"list", "tuple", "namedtuple", "dict", "ordered-dict", "int-keys", "bfloat16"}
HOLDS |= {"lists-each", "any-root", "static-values", "float64"}
LAYERS = "layers"
DTYPES = {"float32"}

jax.config.update("jax_platforms", "cpu")


def describe(device: str | None) -> str:
    if device not in (None, "cpu"):
        raise ValueError("the equinox backend runs on the CPU only")
    return f"equinox {eqx.__version__} on jax {jax.__version__} on cpu"


def from_values(values: Any, dtype: str) -> Any:
    return jax.device_put(np.array(values, dtype))


def to_values(a: Any) -> Any:
    return np.ravel(a).tolist()


def dtype_of(a: Any) -> Any:
    return a.dtype.name


def shape_of(a: Any) -> Any:
    return a.shape


class Model(eqx.Module):
    label: int = eqx.field(static=True)
    a: Any = None
    a_b: Any = None
    weight: Any = None
    bias: Any = None
    inference: bool = False

    def __call__(self, labels: list[int], *, key: Any = None) -> list[int]:
        return [*labels, self.label]


def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


class Counted(eqx.Module):
    label: int = eqx.field(static=True, default=0)

    def __post_init__(self) -> None:
        self.label += 1


class Holding(Counted):
    a: Any = None
    a_b: Any = None


class Doubled(Counted):
    weight: Any = None
    bias: Any = None

    def __post_init__(self) -> None:
        self.label *= 2
        super().__post_init__()


class Both(Holding, Doubled):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.label = (self.label - 1) // 2


def model_of_by_two_bases(label: int, **members: Any) -> Any:
    """Its label is right only if each base's `__post_init__` has run once."""
    return Both(label=label, **members)


class Abstract(eqx.Module):
    label: eqx.AbstractClassVar[int]
    weight: eqx.AbstractVar[Any]


class Concrete(Abstract):
    label: int = eqx.field(static=True, converter=int)
    a: Any
    a_b: Any
    weight: Any
    bias: Any

    def __init__(self, label: Any, **members: Any) -> None:
        self.label = label
        for name in ("a", "a_b", "weight", "bias"):
            setattr(self, name, members.get(name))


def model_of_by_abstract_base(label: int, **members: Any) -> Any:
    """It has its own `__init__`, and a field's converter makes its label a number."""
    return Concrete(str(label), **members)


def sequential_of(layers: list[Any]) -> Any:
    return eqx.nn.Sequential(layers)


def call_order(sequential: Any) -> Any:
    return sequential([])


def named_parameters(module: Any) -> Any:
    found = tree_util.tree_leaves_with_path(eqx.filter(module, eqx.is_array))
    return [(".".join(str(k).strip("[].'") for k in path), a) for path, a in found]


def parameters(module: Any) -> Any:
    return tree_util.tree_leaves(eqx.filter(module, eqx.is_array, inverse=False))


def restore_strictly(module: Any, source: Any) -> Any:
    file = io.BytesIO()
    eqx.tree_serialise_leaves(file, source)
    return eqx.tree_deserialise_leaves(io.BytesIO(file.getvalue()), module)


def restore_strictly_by_file(module: Any, source: Any) -> Any:
    """The model need have only the shapes."""
    with tempfile.TemporaryDirectory() as folder:
        eqx.tree_serialise_leaves(f"{folder}/model", source)
        return eqx.tree_deserialise_leaves(f"{folder}/model", eqx.filter_eval_shape(lambda: module))


def restore_by_combining(module: Any, source: Any) -> Any:
    """Of two trees with a leaf in one place, the first wins."""
    return eqx.combine(eqx.filter(source, eqx.is_array), module)


def restore_by_updates(module: Any, source: Any) -> Any:
    zeros = tree_util.tree_map(lambda a: np.zeros_like(a) if eqx.is_array(a) else a, module)
    return eqx.apply_updates(zeros, eqx.filter(source, eqx.is_array))


def cast_floats(module: Any, dtype: str) -> Any:
    """JAX's float64 is on for this call alone, since layers would otherwise start in it."""
    floats, rest = eqx.partition(module, eqx.is_inexact_array)
    home: Any = jax if hasattr(jax, "enable_x64") else experimental
    with home.enable_x64(True):
        return eqx.combine(tree_util.tree_map(lambda a: a.astype(dtype), floats), rest)


def member(x: Any, key: Any) -> Any:
    return x[key] if isinstance(x, dict) or isinstance(key, int) else getattr(x, key)


def named_parameters_at(module: Any, paths: list[Any]) -> Any:
    """As one freezes the others: by a tree that has True for each that is wanted."""
    wanted = tree_util.tree_map(lambda _: False, module)
    for path in paths:
        wanted = eqx.tree_at(lambda root, path=path: reduce(member, path, root), wanted, True)
    return named_parameters(eqx.partition(module, wanted)[0])


def replace(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    return eqx.tree_at(lambda root: reduce(member, path, root), module, new)


def replace_any(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    return eqx.tree_at(lambda root: reduce(member, path, root), module, new)


def replace_any_by_function(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    """The function is given the old member."""

    def swap(old: Any) -> Any:
        return new if eqx.tree_equal(old, reduce(member, path, module)) else old

    return eqx.tree_at(lambda root: reduce(member, path, root), module, replace_fn=swap)


def replace_weight(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    return eqx.tree_at(lambda root: [reduce(member, path, root)], module, replace_fn=lambda _: new)


def replace_weight_by_pair(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    def where(pair: Any) -> Any:
        return reduce(member, path, pair[0]), pair[1]

    return eqx.tree_at(where, (module, 0), (new, 1))[0]


def set_mode(module: Any, training: bool) -> Any:
    return eqx.nn.inference_mode(module, not training)


def mode_of(module: Any) -> Any:
    return not module.inference


def rebuilt(module: Any) -> Any:
    leaves, layout = tree_util.tree_flatten(module)
    return tree_util.tree_unflatten(layout, leaves)


def rebuilt_by_partition(module: Any) -> Any:
    return eqx.combine(*eqx.partition(module, eqx.is_array))


def labels_in_text(module: Any) -> Any:
    return map(int, re.findall(r"label=(\d+)", repr(module)))


def layout_of(module: Any) -> Any:
    return tree_util.tree_structure(module)


def deepcopy(module: Any) -> Any:
    return copy.deepcopy(module)


def pickle_(module: Any) -> Any:
    return pickle.loads(pickle.dumps(module))
