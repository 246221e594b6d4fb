"""The part of Flax's driver that lists a structure's members, and works on its state."""

import re
from typing import Any

import jax
from flax import nnx

from nncheck.drivers.support import requires


def dotted(pairs: Any) -> Any:
    return [(".".join(map(str, path)), x) for path, x in pairs]


def flat(state: Any) -> Any:
    """Before 0.10.3 only the method exists, and gives a dict."""
    pairs = nnx.to_flat_state(state) if hasattr(nnx, "to_flat_state") else state.flat_state()
    return dotted(pairs.items() if isinstance(pairs, dict) else pairs)


def pure(state: Any) -> Any:
    return nnx.to_pure_dict(state) if hasattr(nnx, "to_pure_dict") else state.to_pure_dict()


# Lists


def named_parameters(module: Any) -> Any:
    """Before 0.11, `nnx.state` gives copies. Since then, the two are one function."""
    return flat(nnx.variables(module, nnx.Param))


def parameters(module: Any) -> Any:
    return [p for _, p in named_parameters(module)]


def named_modules(module: Any) -> Any:
    if hasattr(nnx, "iter_modules"):
        return dotted(nnx.iter_modules(module))
    return dotted((path, x) for path, x in nnx.iter_graph(module) if isinstance(x, nnx.Module))


def modules(module: Any) -> Any:
    return [each for _, each in named_modules(module)]


def named_children(module: Any) -> Any:
    return [(name, x) for name, x in module.iter_children() if isinstance(x, nnx.Module)]


@requires("nnx.iter_module_children")
def named_children_by_function(module: Any) -> Any:
    return list(nnx.iter_module_children(module))


def named_parameters_by_graph(module: Any) -> Any:
    return dotted((path, x) for path, x in nnx.iter_graph(module) if isinstance(x, nnx.Param))


@requires("nnx.recursive_map")
def named_parameters_by_visiting(module: Any) -> Any:
    def visit(path: Any, x: Any) -> Any:
        seen.append((path, x))
        return x

    seen: list[Any] = []
    nnx.recursive_map(visit, module)
    return dotted((path, x) for path, x in seen if isinstance(x, nnx.Param))


def named_parameters_by_split(module: Any) -> Any:
    return flat(nnx.split(module, nnx.BatchStat, nnx.Param, ...)[2])


@requires("nnx.filter_state")
def named_parameters_by_filter(module: Any) -> Any:
    wanted = nnx.All([nnx.Param, nnx.BatchStat], nnx.Not(nnx.BatchStat))
    return flat(nnx.filter_state(nnx.state(module), None, False, wanted)[2])


@requires("nnx.FlatState")
def named_parameters_by_flat_state(module: Any) -> Any:
    """It is a sequence of pairs."""
    pairs = nnx.to_flat_state(nnx.state(module)).filter(nnx.Param)
    rest = pairs[1:]
    return dotted(
        [*(pairs[at] for at in range(len(pairs))[:1]), *zip(rest.paths, rest.leaves, strict=True)]
    )


@requires("nnx.Pytree")
def named_parameters_by_key_paths(module: Any) -> Any:
    found = jax.tree.leaves_with_path(nnx.state(module, nnx.Param))
    return dotted(([key.key for key in path[:-1]], a) for path, a in found)


def named_parameters_by_path(module: Any) -> Any:
    """Every path starts with one of the state's keys."""
    state = nnx.state(module, nnx.Param)
    return flat(nnx.state(module, nnx.All(nnx.Any(*map(nnx.PathContains, state)), nnx.Param)))


def named_parameters_at(module: Any, paths: list[Any]) -> Any:
    return flat(nnx.state(module, lambda path, x: path in paths))


@requires("nnx.filterlib.PathIn")
def named_parameters_at_by_split(module: Any, paths: list[Any]) -> Any:
    return flat(nnx.split(module, nnx.filterlib.PathIn(*paths), ...)[1])


def named_buffers(module: Any) -> Any:
    """The first filter that fits takes a variable."""
    return flat(nnx.state(module, nnx.Param, nnx.Variable)[1])


@requires("nnx.split_state")
def named_buffers_by_tag(module: Any) -> Any:
    return flat(nnx.split_state(nnx.state(module), "kept", ...)[0])


def only_parameters(module: Any) -> Any:
    return [p for _, p in flat(nnx.split(module, nnx.Param)[1])]


@requires("nnx.split_state")
def only_parameters_by_state(module: Any) -> Any:
    return [p for _, p in flat(nnx.split_state(nnx.state(module), nnx.Param))]


@requires("nnx.state(graph=)")
def named_parameters_as_tree(module: Any) -> Any:
    return flat(nnx.state(module, nnx.Param, graph=False))


@requires("nnx.iter_graph(graph=)")
def named_parameters_as_tree_by_walking(module: Any) -> Any:
    return dotted(
        (p, x) for p, x in nnx.iter_graph(module, graph=False) if isinstance(x, nnx.Param)
    )


@requires("nnx.iter_modules(graph=)")
def named_modules_as_tree(module: Any) -> Any:
    return dotted(nnx.iter_modules(module, graph=False))


@requires("nnx.iter_children(graph=)")
def named_children_as_tree(module: Any) -> Any:
    return list(nnx.iter_children(module, graph=False))


@requires("nnx.find_duplicates")
def shared_paths(module: Any) -> Any:
    return [[".".join(map(str, path)) for path in paths] for paths in nnx.find_duplicates(module)]


def labels_in_text(module: Any) -> Any:
    return map(int, re.findall(r"label=(\d+)", re.sub(r"\x1b\[[\d;]*m", "", repr(module))))


# States


def state_of(module: Any) -> Any:
    return nnx.state(module)


@requires("nnx.unpack")
def state_of_by_unpacking(module: Any) -> Any:
    return nnx.unpack(module)


def named_entries(state: Any) -> Any:
    return flat(state)


@requires("nnx.merge_state")
def merged_state(first: Any, second: Any) -> Any:
    return nnx.merge_state(first, nnx.State({}), second)


def merged_state_by_operator(first: Any, second: Any) -> Any:
    return first | second


def state_without(first: Any, second: Any) -> Any:
    return first - second


def layout_of(module: Any) -> Any:
    return nnx.graphdef(module)


@requires("nnx.Pytree")
def layout_of_by_tree(module: Any) -> Any:
    return jax.tree.structure(module), str(nnx.find_duplicates(module))


def layout_of_state(module: Any) -> Any:
    return jax.tree.structure(nnx.state(module))
