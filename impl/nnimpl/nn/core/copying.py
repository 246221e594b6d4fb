"""`copy`, `deepcopy` and pickle, without one level of recursion for each level of the tree."""

from __future__ import annotations

import copy
import copyreg
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from nnimpl.nn.core.overriding import overrides
from nnimpl.nn.core.routing import LAYOUT_NAMES, Layout, install, layout_of
from nnimpl.nn.core.traversal import children_first, distinct

if TYPE_CHECKING:
    from nnimpl.nn.core.module import Module


def state_of(module: Module) -> dict[str, Any]:
    """Shaped like `__dict__`, which a subclass may give or take in its place, as in PyTorch."""
    default = object.__getstate__(module)
    in_slots = default[1] if isinstance(default, tuple) else {}
    return {**vars(module), **in_slots, **dict(zip(LAYOUT_NAMES, layout_of(module), strict=True))}


def restore(module: Module, state: dict[str, Any]) -> None:
    layout = Layout(*(state.get(name, ()) for name in LAYOUT_NAMES))
    for name, value in state.items():
        if isinstance(member := getattr(type(module), name, None), MemberDescriptorType):
            member.__set__(module, value)
        elif name not in LAYOUT_NAMES:
            vars(module)[name] = value
    install(module, layout)


def deep_copy(root: Module, memo: dict[int, Any]) -> Module:
    """Make an empty twin of every module first. Copying a state then finds its children made."""
    modules = [
        module
        for _, module in distinct(root, unless_overriding="__deepcopy__")
        if module is root or not (id(module) in memo or overrides(module, "__deepcopy__"))
    ]
    for module in modules:
        memo[id(module)] = type(module).__new__(type(module))
    # The memo's own entry keeps the originals alive, so that their ids are not reused.
    memo.setdefault(id(memo), []).append(modules)
    for module in reversed(modules):
        memo[id(module)].__setstate__(copy.deepcopy(module.__getstate__(), memo))
    twin: Module = memo[id(root)]
    return twin


class _Descendants:
    """Makes a pickler write the descendants deepest first, so each finds its children written."""

    def __init__(self, root: Module) -> None:
        self.modules = list(children_first(root, seen=set()))[:-1]
        _announced.update((id(module), self) for module in self.modules)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.modules,)


# The modules that a running pickler has listed already, and which need not list their own
# descendants again. An entry lasts as long as that pickler's memo, and only saves work.
_announced: WeakValueDictionary[int, _Descendants] = WeakValueDictionary()


def reduce(module: Module) -> tuple[Any, ...]:
    new = copyreg.__newobj__  # type: ignore[attr-defined]
    if not module._own_modules or id(module) in _announced:
        return new, (type(module),), module.__getstate__()
    state = _Descendants(module), module.__getstate__()
    return new, (type(module),), state, None, None, _restore_after_descendants


def _restore_after_descendants(module: Module, state: tuple[object, dict[str, Any]]) -> None:
    module.__setstate__(state[1])
