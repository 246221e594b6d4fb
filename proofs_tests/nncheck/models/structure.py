"""Faults in how a model is put together: what it holds that its framework cannot see."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from nncheck.models.report import Finding
from nncheck.models.slots import (
    derived_tensors,
    distinct_modules,
    filled_slots,
    joined,
    machinery,
    own_slots,
    slots,
    ties,
    walk,
)
from nncheck.models.tensors import address_of, has_values, values_of
from nncheck.models.values import attributes_of, bound
from nncheck.runner.loading import Driver


def cycles(model: Any) -> Iterator[Finding]:
    for path, _, is_ancestor in walk(model):
        if is_ancestor:
            yield Finding(
                "cycles",
                path,
                "registers one of its own ancestors, so state_dict cannot end; "
                "keep the reference in a weakref",
            )


def hidden(driver: Driver, model: Any, build: Callable[[], Any]) -> Iterator[Finding]:
    nn = driver.package.nn
    found = unregistered(driver, model)
    for path, value in found.items():
        if isinstance(value, nn.Module) and not _is_a_function(driver, value):
            yield Finding(
                "hidden-layers",
                path,
                f"this {type(value).__name__} is not registered, so parameters(), state_dict, "
                "to() and eval() miss it; use nn.ModuleList or nn.ModuleDict",
            )
    tensors = {path: value for path, value in found.items() if not isinstance(value, nn.Module)}
    moved = _moved_by_overrides(driver, build, tensors) if tensors else set()
    for path, value in tensors.items():
        if isinstance(value, nn.Parameter):
            yield Finding(
                "hidden-tensors",
                path,
                "this Parameter is not registered, so parameters(), state_dict and to() miss it; "
                "use nn.ParameterList or nn.ParameterDict",
            )
        elif path not in moved:
            yield Finding(
                "hidden-tensors",
                path,
                "this tensor is in no slot, so state_dict and to() miss it; "
                "use register_buffer, or nn.Parameter if it is trained",
            )


def hidden_functions(driver: Driver, model: Any) -> list[str]:
    """Hidden layers that lose nothing by it, such as a ReLU."""
    return [
        path
        for path, value in unregistered(driver, model).items()
        if isinstance(value, driver.package.nn.Module) and _is_a_function(driver, value)
    ]


def _is_a_function(driver: Driver, layer: Any) -> bool:
    asks = any(depends_on_mode(driver, module) for _, module, _ in walk(layer))
    return not (asks or slots(driver, layer) or unregistered(driver, layer))


def depends_on_mode(driver: Driver, module: Any) -> bool:
    """Whether any code of its classes asks if it is training."""
    kinds = {*type(module).__mro__} - {*driver.package.nn.Module.__mro__}
    methods = [method for kind in kinds for method in vars(kind).values()]
    functions = [inspect.unwrap(method) for method in methods if inspect.isfunction(method)]
    code = [function.__code__ for function in functions if inspect.isfunction(function)]
    return any("training" in body.co_names or "training" in body.co_consts for body in code)


def shared_storage(driver: Driver, model: Any) -> Iterator[Finding]:
    found = filled_slots(driver, model)
    tied = ties(found)
    first: dict[object, str] = {}
    for path, slot in found.items():
        tensor = slot.tensor
        if path not in tied and tensor.numel() and (address := address_of(driver, tensor)):
            home = first.setdefault((address, tensor.numel(), str(tensor.device)), path)
            if home != path:
                yield Finding(
                    "shared-storage",
                    path,
                    f"shares its memory with {home} but is another object, so a cast or a move "
                    "separates them; assign the same object to both, or clone one",
                )


def copied_weights(driver: Driver, model: Any) -> list[str]:
    """Trainable matrices that start equal in layers of two kinds, as a tie made by copying does.

    Layers of one kind are often cloned on purpose, as nn.TransformerEncoder's are.
    """
    first: dict[object, tuple[str, Any, type]] = {}
    found = []
    for path, module in distinct_modules(model).items():
        for name, slot in own_slots(driver, module).items():
            tensor = slot.tensor
            if not (tensor.requires_grad and has_values(driver, tensor) and tensor.ndim > 1):
                continue
            values = values_of(driver, tensor)
            if len(np.unique(values.ravel()[:1024])) > 2:  # Zeros and identities agree by chance.
                key = values.shape, hash(values.tobytes())
                home, other, kind = first.setdefault(
                    key, (joined(path, name), tensor, type(module))
                )
                if kind is not type(module) and address_of(driver, other) != address_of(
                    driver, tensor
                ):
                    found.append(f"{joined(path, name)} (of {home})")
    return found


def _moved_by_overrides(
    driver: Driver, build: Callable[[], Any], tensors: dict[str, Any]
) -> set[str]:
    """A model may carry a cache along itself, which makes that as good as an unsaved buffer."""
    moved: set[str] = set()
    for dtype in (driver.package.float64, driver.package.float16):
        model = build()
        with suppress(Exception):  # The check of casts reports it.
            model.to(dtype)
        for path, value in unregistered(driver, model).items():
            if path in tensors and value.dtype == dtype != tensors[path].dtype:
                moved.add(path)
    return moved


def unregistered(driver: Driver, model: Any) -> dict[str, Any]:
    """Modules and tensors that only plain attributes reach."""
    kinds = (driver.package.nn.Module, driver.package.Tensor)
    modules = [(path, module) for path, module, _ in walk(model)]
    seen = {id(module) for _, module in modules}
    seen |= {id(slot.tensor) for slot in slots(driver, model).values()}
    pending: deque[tuple[str, Any]] = deque()
    for path, module in modules:
        known = {*machinery(driver), *own_slots(driver, module), *derived_tensors(driver, module)}
        attributes = _class_attributes(module, kinds) | vars(module)
        pending += [(joined(path, n), value) for n, value in attributes.items() if n not in known]
    found = {}
    while pending:
        path, value = pending.popleft()
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, kinds):
                found[path] = value
            else:
                pending += _contents(path, value)
    return found


def _class_attributes(module: Any, kinds: tuple[type, ...]) -> dict[str, Any]:
    """What a module's classes hold, which all instances share, and what is in its `__slots__`."""
    return {
        name: bound(value, module)
        for ancestor in reversed(type(module).__mro__)
        for name, value in vars(ancestor).items()
        if inspect.ismemberdescriptor(value) or isinstance(value, (*kinds, list, tuple, dict))
    }


def _contents(path: str, value: object) -> list[tuple[str, Any]]:
    if isinstance(value, partial):
        return [(f"{path}.{name}", getattr(value, name)) for name in ("func", "args", "keywords")]
    if isinstance(value, dict):
        return [(f"{path}[{key!r}]", item) for key, item in value.items() if _may_hold(item)]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [(f"{path}[{index}]", item) for index, item in enumerate(value) if _may_hold(item)]
    return [(f"{path}.{name}", item) for name, item in attributes_of(value)]


def _may_hold(item: object) -> bool:
    return not isinstance(item, str | bytes | int | float | None)
