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
    """Put every slot's object back if the block raises.

    `deeply` also puts back values, plain attributes and extra state. That copies the whole tree's
    values, since a hook may write to any of them.
    """
    modules = [module for _, module in distinct(root)]
    layouts = [layout_of(module) for module in modules]
    attributes = [(module, plain_attributes(module)) for module in modules if deeply]
    tensors = dict.fromkeys(tensor for module in modules for _, tensor in own_tensors(module))
    snapshots = [Snapshot(tensor, values=deeply) for tensor in tensors]
    kept: dict[int, Any] = {id(each): each for each in (*modules, *tensors)}
    extras = list(_extra_states(modules, kept)) if deeply else []
    try:
        yield
    except BaseException as error:
        # `set_extra_state` may edit the object in an attribute, rebind one, or touch slots. So it
        # gets the old attributes to work on, and everything else is put back after it.
        _restore_attributes(attributes)
        for module, state in extras:
            try:
                module.set_extra_state(state)
            except Exception as refusal:
                name = type(module).__name__
                error.add_note(f"{name}.set_extra_state then refused its old state: {refusal!r}")
        _restore_attributes(attributes)
        for module, layout in zip(modules, layouts, strict=True):
            install(module, layout)
        for snapshot in reversed(snapshots):
            snapshot.restore()
        raise


def _extra_states(modules: list[Module], memo: dict[int, Any]) -> Iterator[tuple[Module, Any]]:
    for module in modules:
        if overrides(module, "set_extra_state"):
            # A module may have no state to give until its first load, or one that cannot be copied.
            with suppress(Exception):
                yield module, copy.deepcopy(module.get_extra_state(), memo)


def _restore_attributes(records: list[tuple[Module, dict[str, Any]]]) -> None:
    for module, attributes in records:
        # Registering a hook is not undone, so the first one is not either.
        for name in plain_attributes(module).keys() - attributes.keys() - {"_own_hooks"}:
            del vars(module)[name]
        for name, value in attributes.items():
            evict(module, name)
            vars(module)[name] = value
