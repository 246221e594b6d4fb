"""The part of MLX's driver for structures."""

import re
import tempfile
from collections import deque
from functools import reduce
from typing import Any

import mlx.core as mx
from mlx import nn, utils
from mlx.utils import tree_flatten, tree_map

from nncheck.drivers.mlx_trees import tree_with
from nncheck.drivers.support import requires

HOLDS = {"list", "tuple", "namedtuple", "fields-by-position", "dict", "int-keys", "bfloat16"}
HOLDS |= {"ordered-dict", "dict-order", "edits", "private-names", "lists-each"}
LAYERS = "layers"


class Model(nn.Module):
    def __init__(self, label: int, **members: Any) -> None:
        super().__init__()
        self.label = label
        for name, member in members.items():
            setattr(self, name, member)

    def __call__(self, labels: list[int]) -> list[int]:
        return [*labels, self.label]

    def _extra_repr(self) -> str:
        return f"label={self.label}"


def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


def model_of_by_assigning_again(label: int, **members: Any) -> Any:
    """Each name has held both a plain value and a container."""
    model = Model(label, **dict.fromkeys(members))
    earlier: list[Any] = [[], 0, (), {}, ""]
    for name, member in members.items():
        for value in (*earlier, member):
            setattr(model, name, value)
    return model


def model_of_by_deleting(label: int, **members: Any) -> Any:
    model = Model(label)
    values: list[Any] = [[], {}, nn.Module(), mx.zeros(1), None]
    for value in values:
        model.extra = value
        del model.extra
    for name, member in members.items():
        setattr(model, name, member)
    return model


def sequential_of(members: list[Any]) -> Any:
    return nn.Sequential(*members)


def call_order(sequential: Any) -> Any:
    return sequential([])


def named_leaf_modules(module: Any) -> Any:
    return tree_flatten(module.leaf_modules(), is_leaf=nn.Module.is_module)


def member(x: Any, key: Any) -> Any:
    return x[int(key)] if isinstance(x, list | tuple) or key not in x else x[key]


def named_parameters_by_filter(module: Any) -> Any:
    """The filter is told the nearest module, and the path from there."""

    def is_told_right(owner: Any, path: str, x: Any) -> bool:
        return isinstance(x, dict | list | mx.array) and reduce(member, path.split("."), owner) is x

    def is_leaf(owner: Any, path: str, x: Any) -> bool:
        return is_told_right(owner, path, x) and isinstance(x, mx.array)

    found = module.filter_and_map(is_told_right, lambda a: deque([a]), is_leaf)
    return [(path, box[0]) for path, box in tree_flatten(found)]


def named_parameters_by_state(module: Any) -> Any:
    return [(path, a) for path, a in tree_flatten(module.state) if isinstance(a, mx.array)]


def named_modules_by_visiting(module: Any) -> Any:
    seen = []
    module.apply_to_modules(lambda path, each: seen.append((path, each)))
    return seen


def labels_in_text(module: Any) -> Any:
    return map(int, re.findall(r"label=(\d+)", repr(module)))


def named_children_by_text(module: Any) -> Any:
    found = re.findall(r"^  \((\S+)\): Model\(label=(\d+)", repr(module), re.MULTILINE)
    return [(path, Model(int(label))) for path, label in found]


def state_of(module: Any) -> Any:
    return module.parameters()


def named_entries(state: Any) -> Any:
    return tree_flatten(state)


def restore(module: Any, source: Any) -> None:
    module.update(source.parameters())


def restore_by_map(module: Any, source: Any) -> None:
    module.update(tree_map(lambda _, new: new, module.parameters(), source.parameters()))


def restore_by_chaining(module: Any, source: Any) -> None:
    """Each of these methods gives its module back."""
    same = module.update({}).update_modules({}).apply(lambda a: a).load_weights([], False)
    same = same.apply_to_modules(lambda *_: None).freeze(keys=[]).unfreeze(keys=[])
    same.update(source.eval().train().parameters())


def restore_trainable(module: Any, source: Any) -> None:
    """As an optimizer does."""
    module.update(tree_map(lambda _, new: new, module.trainable_parameters(), source))


def restore_by_apply(module: Any, source: Any) -> None:
    olds, news = (tree_flatten(each.parameters()) for each in (module, source))
    new = {id(old): a for (_, old), (_, a) in zip(olds, news, strict=True)}
    module.apply(lambda old: new[id(old)])


def restore_strictly(module: Any, source: Any) -> None:
    module.load_weights(tree_flatten(source.parameters())[::-1])


def restore_strictly_by_file(module: Any, source: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source.save_weights(f"{folder}/weights.safetensors")
        module.load_weights(f"{folder}/weights.safetensors", True)


def restore_by_npz(module: Any, source: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source.save_weights(f"{folder}/weights.npz")
        module.load_weights(f"{folder}/weights.npz")


def restore_by_any_name(module: Any, source: Any) -> None:
    """A save that is not refused has written that file."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            source.save_weights(file := f"{folder}/weights.npz.bin")
        except ValueError:
            source.save_weights(file := f"{folder}/weights.npz.safetensors")
        module.load_weights(file)


def restore_partly(module: Any, source: Any) -> None:
    module.load_weights(tree_flatten(source.parameters()), strict=False)


def cast_floats(module: Any, dtype: Any) -> None:
    module.set_dtype(dtype)


def cast_floats_by_predicate(module: Any, dtype: Any) -> None:
    module.set_dtype(dtype, lambda old: old != mx.int32)


def cast_floats_by_apply(module: Any, dtype: Any) -> None:
    def is_meant(owner: Any, name: str, x: Any) -> bool:
        return isinstance(x, dict | list) or (isinstance(x, mx.array) and x.dtype != mx.int32)

    module.apply(lambda a: a.astype(dtype), filter_fn=is_meant)


def cast_floats_by_steps(module: Any, dtype: Any) -> None:
    """The predicate is asked of each array's own dtype, and an empty choice casts nothing."""
    module.set_dtype(mx.int8, lambda old: False)
    for kind in (mx.bfloat16, mx.float32):
        module.set_dtype(dtype, predicate=lambda old, kind=kind: old == kind)


def set_mode(module: Any, training: bool) -> None:
    module.train(training)


def mode_of(module: Any) -> Any:
    return module.training


def replace_strictly(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.update_modules(tree_with(path, new))


@requires("utils.tree_map_with_path")
def replace_leaf(module: Any, path: tuple[Any, ...], new: Any) -> None:
    def pick(at: str, old: Any) -> Any:
        return new if at == ".".join(map(str, path)) else old

    leaves = module.leaf_modules()
    module.update_modules(utils.tree_map_with_path(pick, leaves, is_leaf=nn.Module.is_module))


def replace_labelled(module: Any, label: int, new: Any) -> None:
    """As `nn.quantize` replaces layers."""

    def pick(old: Any) -> Any:
        return new if getattr(old, "label", 0) == label else old

    module.update_modules(tree_map(pick, module.leaf_modules(), is_leaf=nn.Module.is_module))


def replace_by_visiting(module: Any, path: tuple[Any, ...], new: Any) -> None:
    """The visit to the owner puts an empty module in, and the visit to that fills it."""
    holder, empty = reduce(member, path[:-1], module), Model(new.label)
    above = (reduce(member, path[:depth], module) for depth in range(len(path)))
    owner = [x for x in above if isinstance(x, nn.Module)][-1]

    def visit(_: str, each: Any) -> None:
        if each is owner:
            holder[path[-1]] = empty
        elif each is empty:
            dict.update(empty, new)

    module.apply_to_modules(visit)


def replace_weight_by_state(module: Any, path: tuple[Any, ...], new: Any) -> None:
    """`state` is no copy, so that `mx.compile` can write into it."""
    reduce(member, path[:-1], module.state)[path[-1]] = new


def replace_weight_strictly(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.update(tree_with(path, new))


@requires("nn.Module.update_modules(strict=)")
def replace_leniently(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.update_modules(tree_with(path, new), strict=False)


def crowded(tree: Any) -> Any:
    """Each dict starts with a key that no model has."""
    if type(tree) is dict:
        return {"absent": {}, **{key: crowded(x) for key, x in tree.items()}}
    return list(map(crowded, tree)) if type(tree) is list else tree


@requires("nn.Module.update_modules(strict=)")
def replace_leniently_by_more_keys(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.update_modules(crowded(tree_with(path, new)), strict=False)


@requires("nn.Module.update(strict=)")
def replace_weight_leniently(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.update(tree_with(path, new), False)


def trainable(module: Any) -> Any:
    return [a for _, a in tree_flatten(module.trainable_parameters())]


def freeze(module: Any) -> None:
    module.freeze()


def unfreeze(module: Any) -> None:
    module.unfreeze()


def freeze_by_keywords(module: Any) -> None:
    module.freeze(recurse=True, keys=None, strict=True)


def unfreeze_by_keywords(module: Any) -> None:
    module.unfreeze(recurse=True, keys=None, strict=True)


def freeze_own(module: Any) -> None:
    module.freeze(recurse=False)


def unfreeze_own(module: Any) -> None:
    module.unfreeze(recurse=False)


def freeze_own_at(module: Any, path: tuple[Any, ...]) -> None:
    module.freeze(keys=".".join(map(str, path)), recurse=False)


def unfreeze_own_at(module: Any, path: tuple[Any, ...]) -> None:
    module.unfreeze(keys=".".join(map(str, path)), recurse=False)


def freeze_named(module: Any, name: str) -> None:
    module.freeze(keys=name)


def unfreeze_named(module: Any, name: str) -> None:
    module.unfreeze(keys=name)


def freeze_named_by_list(module: Any, name: str) -> None:
    module.freeze(keys=["absent", name, "other"])


def unfreeze_named_by_list(module: Any, name: str) -> None:
    module.unfreeze(keys=["absent", name, "other"])


def freeze_named_strictly(module: Any, name: str) -> None:
    module.freeze(keys=name, strict=True)


def unfreeze_named_strictly(module: Any, name: str) -> None:
    module.unfreeze(keys=name, strict=True)


def freeze_own_named_strictly(module: Any, name: str) -> None:
    module.freeze(keys=[name], strict=True, recurse=False)


def unfreeze_own_named_strictly(module: Any, name: str) -> None:
    module.unfreeze(keys=[name], strict=True, recurse=False)


def freeze_several_strictly(module: Any, names: list[str]) -> None:
    module.freeze(keys=names, strict=True)


def unfreeze_several_strictly(module: Any, names: list[str]) -> None:
    module.unfreeze(keys=names, strict=True)
