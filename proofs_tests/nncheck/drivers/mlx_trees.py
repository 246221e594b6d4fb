"""The part of MLX's driver for the bare trees of `mlx.utils`."""

from collections import deque
from typing import Any

import mlx.core as mx
from mlx import utils
from mlx.utils import tree_flatten, tree_map, tree_unflatten

from nncheck.drivers.support import requires


def arrays_among(pairs: Any) -> Any:
    return [(path or "", a) for path, a in pairs if isinstance(a, mx.array)]


def named_leaves(tree: Any) -> Any:
    return arrays_among(tree_flatten(tree))


def named_leaves_by_prefix(tree: Any) -> Any:
    """A prefix starts with a dot, which is dropped."""
    pairs = ((path.partition("top"), a) for path, a in tree_flatten(tree, ".top"))
    return arrays_among(
        (f"{before}{after[1:]}" if top else "?", a) for (before, top, after), a in pairs
    )


@requires("utils.tree_flatten(destination=)")
def named_leaves_by_destination(tree: Any) -> Any:
    """The caller's own list is filled, and keeps what it has."""
    found: list[Any] = []
    tree_flatten(tree, destination=found)
    tree_flatten({"other": 0}, destination=found)
    return arrays_among(found)


@requires("utils.tree_flatten(destination=)")
def named_leaves_by_dict(tree: Any) -> Any:
    found: dict[str, Any] = {}
    tree_flatten(tree, destination=found)
    return arrays_among(tree_flatten({"other": 0}, destination=found).items())


@requires("utils.tree_map_with_path")
def named_leaves_by_map(tree: Any) -> Any:
    found = []
    utils.tree_map_with_path(lambda path, a: found.append((path, a)), tree)
    return arrays_among(found)


@requires("utils.tree_map_with_path")
def named_leaves_by_map_below(tree: Any) -> Any:
    found = []
    utils.tree_map_with_path(lambda path, a: found.append((path[4:], a)), tree, path="top")
    return arrays_among(found)


@requires("utils.tree_map_with_path")
def named_leaves_by_empty_prefixes(tree: Any) -> Any:
    boxed = utils.tree_map_with_path(lambda path, a: deque([(path, a)]), tree, path="")
    return arrays_among(box[0] for _, box in tree_flatten(boxed, "", None))


@requires("utils.tree_reduce")
def leaves(tree: Any) -> Any:
    return utils.tree_reduce(lambda found, a: found + [a] * isinstance(a, mx.array), tree, [])


@requires("utils.tree_reduce")
def leaves_by_adding(tree: Any) -> Any:
    """A deque is no tree, so it is a leaf."""
    wrapped = tree_map(lambda a: deque([a] * isinstance(a, mx.array)), tree)
    return list(utils.tree_reduce(lambda a, b: a + b, [wrapped, deque()]))


def leaves_by_map(tree: Any) -> Any:
    found: list[Any] = []
    tree_map(found.append, tree, is_leaf=None)
    return [a for a in found if isinstance(a, mx.array)]


def named_parts(tree: Any, is_leaf: Any) -> Any:
    return tree_flatten(tree, is_leaf=is_leaf)


@requires("utils.tree_map_with_path")
def named_parts_by_map(tree: Any, is_leaf: Any) -> Any:
    found = []
    utils.tree_map_with_path(
        lambda p, _, x: found.append((p or "", x)), tree, tree, is_leaf=is_leaf
    )
    return found


def parts(tree: Any, is_leaf: Any) -> Any:
    found = []
    tree_map(lambda _, x: found.append(x), tree, tree, is_leaf=is_leaf)
    return found


@requires("utils.tree_reduce")
def parts_by_reducing(tree: Any, is_leaf: Any) -> Any:
    return utils.tree_reduce(lambda found, x: [*found, x], tree, [], is_leaf)


@requires("utils.tree_reduce")
def parts_by_adding(tree: Any, is_leaf: Any) -> Any:
    """Without an initial value, the first leaf is one. Here that is 0."""

    def add(found: Any, x: Any) -> Any:
        return [*(found or ()), x]

    return utils.tree_reduce(add, [0, tree], is_leaf=is_leaf)


def mapped_tree(tree: Any) -> Any:
    """The function is given every leaf, None too."""
    return tree_map(lambda box: box[0], tree_map(lambda a: deque([a]), tree))


@requires("utils.tree_map_with_path")
def mapped_tree_by_path(tree: Any) -> Any:
    return tree_map(lambda box: box[0], utils.tree_map_with_path(lambda _, a: deque([a]), tree))


def zipped_trees(first: Any, second: Any) -> Any:
    return tree_map(lambda a, b, c: c, first, first, second)


@requires("utils.tree_map_with_path")
def zipped_trees_by_path(first: Any, second: Any) -> Any:
    return utils.tree_map_with_path(lambda path, a, b, c: b, first, second, first)


def zipped_trees_by_prefix(first: Any, second: Any) -> Any:
    """A later tree may go on below a leaf of the first."""
    return tree_map(lambda a, box: box[0], first, tree_map(lambda a: [a], second))


def unflattened_tree(tree: Any) -> Any:
    return tree_unflatten(tree_flatten(tree))


@requires("utils.tree_flatten(destination=)")
def unflattened_tree_by_dict(tree: Any) -> Any:
    return tree_unflatten(tree_flatten(tree, destination={}))


def tree_with(path: tuple[Any, ...], leaf: Any) -> Any:
    return tree_unflatten([(".".join(map(str, path)), leaf)])


@requires("utils.tree_merge")
def merged_trees(first: Any, second: Any) -> Any:
    return utils.tree_merge(first, second, lambda old, new: new)


@requires("utils.tree_merge")
def merged_trees_strictly(first: Any, second: Any) -> Any:
    return utils.tree_merge(first, second)
