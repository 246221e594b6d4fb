"""The part of Flax's driver that loads, copies and edits a structure."""

from functools import reduce
from typing import Any

import jax
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict

from nncheck.drivers.flax_states import flat, pure
from nncheck.drivers.support import nested, requires

# Loads


def restore(module: Any, source: Any) -> None:
    nnx.update(module, nnx.state(source))


def restore_with_notes(module: Any, source: Any) -> None:
    nnx.update(module, nnx.state(source))


def restore_adding(module: Any, source: Any) -> None:
    nnx.update(module, nnx.state(source))


def restore_by_parts(module: Any, source: Any) -> None:
    """Of two states with one path, the later wins."""
    nnx.update(module, nnx.state(module), *nnx.state(source, nnx.Param, ...))


def restore_by_pure_dict(module: Any, source: Any) -> None:
    nnx.update(module, pure(nnx.state(source)))


@requires("nnx.pure")
def restore_by_raw_values(module: Any, source: Any) -> None:
    nnx.update(module, nnx.pure(nnx.state(source)))


@requires("nnx.replace_by_pure_dict")
def restore_known(module: Any, source: Any) -> None:
    state = nnx.state(module)
    nnx.replace_by_pure_dict(state, pure(nnx.state(source)))
    nnx.update(module, state)


@requires("nnx.replace_by_pure_dict")
def restore_by_replacing_each_kind(module: Any, source: Any) -> Any:
    """A state keeps the entries that a dict lacks, and its model stays as it is."""
    graph, state = nnx.split(module)
    for part in nnx.state(source, nnx.Param, ...):
        nnx.replace_by_pure_dict(state, pure(part))
    return nnx.merge(graph, state)


@requires("nnx.replace_by_pure_dict")
def restore_by_functions(module: Any, source: Any) -> None:
    state = nnx.state(module)
    boxed = nnx.to_pure_dict(nnx.state(source), lambda x: [x])
    nnx.replace_by_pure_dict(state, boxed, lambda old, box: box[0])
    nnx.update(module, state)


def with_text_keys(module: Any) -> Any:
    """As Orbax gives a checkpoint back."""
    arrays = flatten_dict(pure(nnx.state(module)))
    return unflatten_dict({tuple(map(str, path)): array for path, array in arrays.items()})


@requires("nnx.replace_by_pure_dict")
def restore_by_text_keys(module: Any, source: Any) -> None:
    state = nnx.state(module)
    nnx.replace_by_pure_dict(state, with_text_keys(source))
    nnx.update(module, state)


@requires("nnx.restore_int_paths")
def restore_by_int_paths(module: Any, source: Any) -> None:
    nnx.update(module, nnx.restore_int_paths(with_text_keys(source)))


@requires("nnx.map")
def restore_by_map(module: Any, source: Any) -> Any:
    saved = dict(nnx.to_flat_state(nnx.state(nnx.clone(source))))
    return nnx.map(lambda path, old: saved[path], module)


def restore_by_transform(module: Any, source: Any) -> None:
    """A transform works on a copy, and brings its changes back."""
    with jax.disable_jit():
        nnx.jit(nnx.update)(module, nnx.state(source))


def restore_whole(module: Any, source: Any) -> Any:
    return nnx.clone(nnx.merge(nnx.graphdef(module), nnx.state(source)))


@requires("nnx.pure")
def restore_whole_by_values(module: Any, source: Any) -> Any:
    """The graph has each variable's class and notes."""
    return nnx.merge(nnx.graphdef(module), nnx.pure(nnx.state(source)))


def restore_parameters(module: Any, source: Any) -> None:
    nnx.update(module, nnx.state(source, nnx.Param))


def cast_floats(module: Any, dtype: str) -> None:
    def cast(a: Any) -> Any:
        is_float = jax.dtypes.issubdtype(a.dtype, np.floating)
        return jax.device_put(np.asarray(a, dtype)) if is_float else a

    nnx.update(module, jax.tree.map(cast, nnx.state(module)))


# Edits


def replace_weight(module: Any, path: tuple[Any, ...], new: Any) -> None:
    nnx.update(module, nested(path, new))


def replace_weight_by_attributes(module: Any, path: tuple[Any, ...], new: Any) -> None:
    state = nnx.state(module)
    inner = reduce(lambda s, k: getattr(s, k) if isinstance(k, str) else s[k], path[:-1], state)
    if isinstance(path[-1], str):
        setattr(inner, path[-1], nnx.Param(new))
    else:
        inner[path[-1]] = nnx.Param(new)
    nnx.update(module, state)


@requires("nnx.recursive_map")
def replace(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    return nnx.recursive_map(lambda at, old: new if at == path else old, module)


@requires("nnx.recursive_map(graph=)")
def replace_by_tree(module: Any, path: tuple[Any, ...], new: Any) -> Any:
    return nnx.recursive_map(lambda at, old: new if at == path else old, module, graph=False)


@requires("nnx.recursive_map")
def replace_labelled(module: Any, label: int, new: Any) -> Any:
    return nnx.recursive_map(lambda _, x: new if getattr(x, "label", 0) == label else x, module)


def without_buffers(module: Any) -> Any:
    return flat(nnx.pop(module, nnx.BatchStat))


def without_buffers_by_filters(module: Any) -> Any:
    """The first filter that fits takes a variable."""
    return [
        pair
        for part in nnx.pop(module, nnx.Cache, "kept", nnx.BatchStat)[1:]
        for pair in flat(part)
    ]


# Copies


def copied(module: Any) -> Any:
    return nnx.clone(module)


@requires("nnx.clone(arrays=)")
def copied_by_arrays(module: Any) -> Any:
    return nnx.clone(module, arrays=True)


@requires("nnx.merge(copy=)")
def copied_by_merging(module: Any) -> Any:
    return nnx.merge(*nnx.split(module), copy=True)


def copied_by_state_leaves(module: Any) -> Any:
    graph, state = nnx.split(module)
    return nnx.merge(graph, jax.tree.map(lambda x: x, state))


@requires("nnx.clone(graph=)")
def copied_as_tree(module: Any) -> Any:
    return nnx.clone(module, graph=False)


@requires("nnx.split(graph=)")
def copied_as_tree_by_values(module: Any) -> Any:
    graph, state = nnx.split(module, graph=False)
    return nnx.merge(graph, nnx.pure(state))


def rebuilt(module: Any) -> Any:
    return nnx.merge(*nnx.split(module))


def rebuilt_by_parts(module: Any) -> Any:
    graph, *parts = nnx.split(module, nnx.Param, nnx.BatchStat, ...)
    return nnx.merge(graph, *reversed(parts))


@requires("nnx.map_state")
def rebuilt_by_flat_state(module: Any) -> Any:
    pairs = nnx.to_flat_state(nnx.map_state(lambda path, x: x, nnx.state(module)))
    return nnx.merge(nnx.graphdef(module), nnx.from_flat_state(pairs))


@requires("nnx.FlatState")
def rebuilt_by_flat_parts(module: Any) -> Any:
    graph, pairs = nnx.graph.flatten(module)
    pairs = nnx.FlatState.merge(*reversed(pairs.split(nnx.Param, ...)))
    return nnx.graph.unflatten(graph, jax.tree.map(lambda a: a, pairs))


@requires("nnx.graph.unflatten")
def rebuilt_by_nested_state(module: Any) -> Any:
    graph, state = nnx.split(module)
    return nnx.graph.unflatten(graph, state)


@requires("nnx.with_vars")
def rebuilt_by_references(module: Any) -> Any:
    """Its arrays are made mutable, and then immutable again."""
    there = nnx.with_vars(module, ref=True, only=nnx.Param, allow_duplicates=True)
    return nnx.with_vars(there, ref=False, allow_duplicates=True)


@requires("nnx.unpack")
def rebuilt_by_unpacking(module: Any) -> Any:
    return nnx.merge(*jax.tree.map(lambda a: a, nnx.unpack(module, nnx.Param, ...)))


@requires("nnx.call")
def rebuilt_by_call(module: Any) -> Any:
    return nnx.merge(*nnx.call(nnx.split(module)).set_attributes()[1])


@requires("nnx.clone(variables=)")
def shallow_copy(module: Any) -> Any:
    return nnx.clone(module, variables=False)


@requires("nnx.merge(copy=)")
def shallow_copy_by_merging(module: Any) -> Any:
    return nnx.merge(*nnx.split(module))


@requires("nnx.recursive_map")
def shallow_copy_by_recursive_map(module: Any) -> Any:
    return nnx.recursive_map(lambda path, x: x, module)


@requires("nnx.Pytree")
def mapped(module: Any) -> Any:
    return jax.tree.map(lambda x: x, module)


@requires("nnx.Pytree")
def mapped_by_path(module: Any) -> Any:
    return jax.tree.map_with_path(lambda path, x: x, module)


# Modes and options


def mode_of(module: Any) -> Any:
    return not module.deterministic if module.deterministic == module.use_running_average else None


def set_mode(module: Any, training: bool) -> None:
    module.train() if training else module.eval()


@requires("nnx.view")
def set_mode_by_view(module: Any, training: bool) -> Any:
    return nnx.view(module, deterministic=not training)


def flags(training: bool) -> Any:
    return dict.fromkeys(("deterministic", "use_running_average"), not training)


def set_mode_at(module: Any, path: tuple[Any, ...], training: bool) -> None:
    """Any of the filters may fit."""
    module.set_attributes(nnx.Linear, lambda at, x: at == path, nnx.Conv, **flags(training))


@requires("nnx.with_attributes")
def set_mode_at_by_copy(module: Any, path: tuple[Any, ...], training: bool) -> Any:
    return nnx.with_attributes(module, only=lambda at, x: at == path, **flags(training))


@requires("nnx.view")
def set_mode_at_by_view(module: Any, path: tuple[Any, ...], training: bool) -> Any:
    return nnx.view(module, only=lambda at, x: at == path, deterministic=not training)


def set_options(module: Any, options: dict[str, Any]) -> None:
    module.set_attributes(raise_if_not_found=False, **options)


def set_options_by_train(module: Any, options: dict[str, Any]) -> None:
    module.train(**options)


def set_options_by_eval(module: Any, options: dict[str, Any]) -> None:
    module.eval(**options)


@requires("nnx.with_attributes")
def set_options_by_copy(module: Any, options: dict[str, Any]) -> Any:
    return nnx.with_attributes(module, raise_if_not_found=False, **options)


@requires("nnx.view")
def set_options_by_view(module: Any, options: dict[str, Any]) -> Any:
    return nnx.view(module, raise_if_not_found=False, **options)


def set_options_strictly(module: Any, options: dict[str, Any]) -> None:
    module.set_attributes(**options)


@requires("nnx.with_attributes")
def set_options_strictly_by_copy(module: Any, options: dict[str, Any]) -> Any:
    return nnx.with_attributes(module, **options)


@requires("nnx.view")
def set_options_strictly_by_view(module: Any, options: dict[str, Any]) -> Any:
    return nnx.view(module, **options)
