"""Undoing a load that failed part of the way."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from nnimpl.nn.core.overriding import overrides
from nnimpl.nn.core.routing import evict, install, layout_of, plain_attributes
from nnimpl.nn.core.traversal import distinct, own_tensors
from nnimpl.tensors.slots import Snapshot

if TYPE_CHECKING:
    from nnimpl.nn.core.module import Module


@contextmanager
def undone_on_failure(root: Module, deeply: bool) -> Iterator[None]:
    """Put every slot's object back if the block raises; `deeply`, its values and extra state too.

    Going deep copies the whole tree's values, since a hook may write to any of them.
    """
    modules = [module for _, module in distinct(root)]
    layouts = [layout_of(module) for module in modules]
    tensors = dict.fromkeys(tensor for module in modules for _, tensor in own_tensors(module))
    snapshots = [Snapshot(tensor, values=deeply) for tensor in tensors]
    kept: dict[int, Any] = {id(each): each for each in (*modules, *tensors)}
    extras = [_ExtraState(m, kept) for m in modules if deeply and overrides(m, "set_extra_state")]
    try:
        yield
    except BaseException as error:
        # Extra state goes first, since restoring it runs the user's code, which may touch slots.
        for extra in extras:
            extra.restore(error)
        for module, layout in zip(modules, layouts, strict=True):
            install(module, layout)
        for snapshot in reversed(snapshots):
            snapshot.restore()
        raise


class _ExtraState:
    """Two records, since `set_extra_state` may edit an object in place or rebind an attribute."""

    def __init__(self, module: Module, memo: dict[int, Any]) -> None:
        self._module = module
        self._attributes = plain_attributes(module)
        self._states = []
        # A module may have no state to give until its first load, or one that cannot be copied.
        with suppress(Exception):
            self._states.append(copy.deepcopy(module.get_extra_state(), memo))

    def restore(self, failure: BaseException) -> None:
        self._restore_attributes()
        for state in self._states:
            try:
                self._module.set_extra_state(state)
            except Exception as error:
                name = type(self._module).__name__
                failure.add_note(f"{name}.set_extra_state then refused its old state: {error!r}")
        self._restore_attributes()

    def _restore_attributes(self) -> None:
        for name in plain_attributes(self._module).keys() - self._attributes.keys():
            delattr(self._module, name)
        for name, value in self._attributes.items():
            evict(self._module, name)
            vars(self._module)[name] = value
