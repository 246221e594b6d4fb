"""Building a model without storage, as large ones are, and then filling it from a checkpoint."""

from contextlib import nullcontext, suppress
from traceback import walk_tb
from typing import Any

import numpy as np

from nncheck.models.instances import Problems, Subject, in_mode, raised
from nncheck.models.layer_calls import Observer, disagreement, raising_layer
from nncheck.models.round_trips import keeps_ties, snapshot
from nncheck.models.slots import distinct_modules, filled_slots, slots, ties
from nncheck.models.structure import unregistered
from nncheck.models.tensors import has_values, values_of
from nncheck.models.values import Leaves, difference, first_difference, is_float, wide
from nnimpl.files.checkpoint import Array


def storage_free_load(subject: Subject, assign: bool) -> Problems:
    after = "a load with assign=True" if assign else "to_empty and a load"

    def pair() -> tuple[Any, Any]:
        source = subject.stepped(subject.ready())
        target = _hollow(subject)
        if not assign:
            _to_empty(subject, target, like=source)
        subject.load(source, target, assign)
        return source, target

    try:
        _hollow(subject)
    except Exception as error:
        yield _constructor_of(subject, error), f"cannot be built without storage: {error}"
        return
    source, target = pair()
    found = list(_tensors(subject, source, target, after))
    yield from found
    yield from keeps_ties(slots(subject.driver, source), slots(subject.driver, target), after)
    if subject.is_observable and not found:
        try:
            subject.call(in_mode(target, False))
        except Exception as error:
            yield raising_layer(subject, target), f"{raised(error)}, after {after}"
            return

        def experiment(observe: Observer) -> tuple[Leaves, Leaves]:
            first, second = (observe(in_mode(model, False), 0) for model in pair())
            return first, second

        if (wrong := disagreement(subject, experiment)) and _reloads_with_storage(subject):
            yield wrong[0], f"{wrong[1]} after {after}"


def storage_free_reset(subject: Subject) -> Problems:
    """Training from scratch has no checkpoint to load: each layer must initialise itself again."""
    driver, source = subject.driver, subject.build()
    try:
        target = _hollow(subject)
    except Exception:
        return  # The loads report it.
    _to_empty(subject, target, like=source)
    for module in reversed(distinct_modules(target).values()):
        for name in ("reset_parameters", "_reset_parameters", "init_weights"):
            with suppress(Exception):  # It is absent, or needs arguments.
                getattr(module, name)()
    expected, found = snapshot(driver, source, saved_only=True), filled_slots(driver, target)
    tied = ties(slots(driver, source))
    for path in (path for path in found if path in expected and path not in tied):
        if _is_unwritten(values_of(driver, found[path].tensor), expected[path]):
            yield path, "holds garbage after to_empty, since no reset_parameters() fills it"


def _constructor_of(subject: Subject, error: BaseException) -> str:
    """The first layer of the class whose own code was running when the build failed."""
    paths = {
        type(module).__qualname__: path
        for path, module in reversed(distinct_modules(subject.build()).items())
    }
    frames = [frame for frame, _ in walk_tb((error.__cause__ or error).__traceback__)]
    owners = [type(frame.f_locals.get("self")).__qualname__ for frame in reversed(frames)]
    return next((paths[owner] for owner in owners if owner in paths), "")


def _hollow(subject: Subject) -> Any:
    with subject.driver.functions["without_storage"]():
        return subject.build()


def _to_empty(subject: Subject, model: Any, like: Any) -> None:
    devices = [slot.tensor.device for slot in filled_slots(subject.driver, like).values()]
    with subject.driver.functions.get("marking_new_memory", nullcontext)():
        model.to_empty(device=devices[0] if devices else "cpu")


def _tensors(subject: Subject, source: Any, target: Any, after: str) -> Problems:
    driver = subject.driver
    expected, hidden = snapshot(driver, source, saved_only=False), unregistered(driver, source)
    for path, slot in slots(driver, target).items():
        if path in expected:
            why = "" if slot.is_saved else ", since no checkpoint holds a non-persistent buffer"
            if not has_values(driver, slot.tensor):
                yield path, f"stays empty after {after}{why}"
            elif _is_unwritten(values_of(driver, slot.tensor), expected[path]):
                yield path, f"holds garbage after {after}{why}"
    for path, tensor in unregistered(driver, target, driver.package.Tensor).items():
        if path in hidden and not has_values(driver, tensor) and has_values(driver, hidden[path]):
            yield path, f"stays empty after {after}, since it is in no slot"


def _is_unwritten(values: Array, expected: Array) -> bool:
    """Whether it has only the marks that the driver gives to new memory."""
    if not difference(expected, values):
        return False
    if is_float(values):
        return bool(np.isnan(wide(values)).all())
    return bool((values == (True if values.dtype == bool else np.iinfo(values.dtype).max)).all())


def _reloads_with_storage(subject: Subject) -> bool:
    source, target = subject.stepped(subject.ready()), subject.build()
    subject.load(source, target)
    expected, found = (subject.output(in_mode(model, False)) for model in (source, target))
    return not first_difference(expected, found)
