"""The laws that a model must keep through loads, casts and copies."""

import copy
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import nnimpl
from nncheck.checkpoints.losses import follows_casts
from nncheck.checkpoints.roundings import mismatches
from nncheck.errors import CannotRun
from nncheck.models.report import Finding
from nncheck.models.slots import Slot, filled_slots, slots, ties
from nncheck.models.tensors import address_of, values_of
from nncheck.runner.loading import Driver
from nnimpl.files.checkpoint import Array
from nnimpl.numbers.dtypes import as_dtype

# A path, and what is wrong there.
Problems = Iterator[tuple[str, str]]
_WITHOUT_FLOAT64 = {"metal", "mps"}
_Plain = str | bytes | int | float | complex


@dataclass(frozen=True)
class Subject:
    driver: Driver
    build: Callable[[], Any]
    constants: frozenset[str]
    run: Callable[[Any], object] | None = None

    def used(self) -> Any:
        """An instance that has seen an input, if there is one to give it."""
        model = self.build()
        if self.run:
            self.run(model)
        return model

    def trained(self) -> Any:
        """An instance with the same values every time, and not those of a fresh one."""
        model, random = self.used(), np.random.default_rng(0)
        found = filled_slots(self.driver, model)
        tied = ties(found)
        for path, slot in found.items():
            if path not in tied and path not in self.constants:
                values = _other_values(values_of(self.driver, slot.tensor), random)
                # A slot that takes no copy, such as a sparse one, keeps the values that it has.
                with suppress(RuntimeError, TypeError):
                    slot.tensor.copy_(self.driver.package.from_numpy(values))
        return model

    def findings(self, check: str) -> list[Finding]:
        found = []
        try:
            with self.driver.package.no_grad():
                for path, problem in LAWS[check](self):
                    found.append(Finding(check, path, problem))
        except CannotRun:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:400]
            found.append(Finding(check, "", f"raises {type(error).__name__}: {reason}"))
        return found


def _other_values(values: Array, random: np.random.Generator) -> Array:
    if values.dtype == bool:
        return np.asarray(~values)
    if values.dtype.kind in "iu":
        return np.asarray(values ^ 1)
    drawn = np.asarray(random.random(values.shape, "f8" if values.itemsize > 4 else "f4") + 0.5)
    return np.asarray(drawn * (1 + 0.3j)) if values.dtype.kind == "c" else drawn


def difference(expected: Array, found: Array) -> str:
    """Empty if they agree."""
    if expected.dtype != found.dtype:
        return f"is {found.dtype}, not {expected.dtype}"
    if expected.shape != found.shape:
        return f"has shape {list(found.shape)}, not {list(expected.shape)}"
    wrong = mismatches(expected.ravel(), found.ravel(), as_dtype(found.dtype), any_nan=True)
    return f"differs in {wrong.sum():,} of {found.size:,} values" if wrong.any() else ""


def _compare(driver: Driver, expected: Mapping[str, Array], model: Any, after: str) -> Problems:
    found = filled_slots(driver, model)
    for path, values in expected.items():
        if path not in found:
            yield path, f"is gone after {after}"
        elif how := difference(values, values_of(driver, found[path].tensor)):
            yield path, f"{how} after {after}"


def _keeps_ties(before: dict[str, Slot], now: dict[str, Slot], after: str) -> Problems:
    for path, home in ties(before).items():
        if path in now and home in now and now[path].tensor is not now[home].tensor:
            yield path, f"is no longer the same object as {home} after {after}"


def _snapshot(driver: Driver, model: Any, saved_only: bool) -> dict[str, Array]:
    return {
        path: values_of(driver, slot.tensor)
        for path, slot in filled_slots(driver, model).items()
        if slot.is_saved or not saved_only
    }


def _load(subject: Subject, source: Any, target: Any, assign: bool, file: bool) -> Problems:
    """Strict in effect, but each wrong key is named, and slots without values are let off."""
    driver, state = subject.driver, source.state_dict()
    empty = slots(driver, source).keys() - filled_slots(driver, source).keys()
    for key in empty:
        state.pop(key, None)
    if file:
        with tempfile.TemporaryDirectory() as folder:
            state = driver.functions["save_and_load"](state, Path(folder, "state"))
    # Many overrides of load_state_dict predate `assign`.
    result = target.load_state_dict(state, strict=False, **({"assign": True} if assign else {}))
    for key in getattr(result, "missing_keys", ()):
        if key not in empty:
            yield key, "a fresh instance needs this key, and state_dict leaves it out"
    for key in getattr(result, "unexpected_keys", ()):
        yield key, "state_dict has this key, and a fresh instance has no place for it"


def round_trip(subject: Subject, assign: bool = False, file: bool = False) -> Problems:
    driver, source, target = subject.driver, subject.trained(), subject.build()
    after = "a load with assign=True" if assign else "a load into a fresh instance"
    expected, before = _snapshot(driver, source, saved_only=True), slots(driver, target)
    keys = dict(_load(subject, source, target, assign, file))
    yield from keys.items()
    expected = {path: values for path, values in expected.items() if path not in keys}
    yield from _compare(driver, expected, target, after)
    yield from _keeps_ties(before, slots(driver, target), after)
    saved, reloaded = source.state_dict(), target.state_dict()
    for key in saved:
        extra = key.endswith("_extra_state") and key in reloaded and key not in keys
        if extra and (how := _first_difference(driver, saved[key], reloaded[key])):
            yield key, f"{how} after {after}"


def casts(subject: Subject) -> Problems:
    driver, model = subject.driver, subject.trained()
    devices = {slot.tensor.device.type for slot in slots(driver, model).values()}
    wide = "float32" if devices & _WITHOUT_FLOAT64 else "float64"
    for name in (wide, "float16", "bfloat16"):
        before, after = slots(driver, model), f"to({name})"
        expected = {
            path: nnimpl.cast(values, name) if follows_casts(as_dtype(values.dtype)) else values
            for path, values in _snapshot(driver, model, saved_only=False).items()
            if values.dtype.kind != "c"  # A real dtype is not what a complex model would ask for.
        }
        model.to(getattr(driver.package, name))
        now = slots(driver, model)
        yield from _compare(driver, expected, model, after)
        yield from _keeps_ties(before, now, after)
        for path, slot in before.items():
            if slot.is_parameter and path in now and now[path].tensor is not slot.tensor:
                yield path, f"is another Parameter after {after}, which an optimizer would miss"


def copies(subject: Subject) -> Problems:
    driver, model = subject.driver, subject.trained()
    duplicate = copy.deepcopy(model)
    yield from _compare(driver, _snapshot(driver, model, False), duplicate, "deepcopy")
    yield from _keeps_ties(slots(driver, model), slots(driver, duplicate), "deepcopy")
    for path in shared_between(driver, model, duplicate):
        yield path, "is shared with the original after deepcopy"


def shared_between(driver: Driver, first: Any, second: Any) -> list[str]:
    """The paths of `second` whose memory `first` has too."""
    taken = {address_of(driver, slot.tensor) for slot in filled_slots(driver, first).values()}
    taken.discard(0)
    return [
        path
        for path, slot in filled_slots(driver, second).items()
        if slot.tensor.numel() and address_of(driver, slot.tensor) in taken
    ]


def outputs(subject: Subject) -> Problems:
    """State that is neither a slot nor a tensor shows only in what the model computes."""
    if not subject.run:
        return
    source, target = subject.used(), subject.build()
    if list(_load(subject, source, target, assign=False, file=False)):
        return  # The round trip reports it.
    results = []
    for model in (source, target):
        model.eval()
        subject.driver.package.manual_seed(0)
        results.append(subject.run(model))
    if how := _first_difference(subject.driver, *results):
        yield "", f"the output {how} after a load into a fresh instance: some state is not saved"


def _opened(value: Any) -> Any:
    """A record as the mapping of its fields. Anything else as it is."""
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if is_dataclass(value) and not isinstance(value, Mapping | type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return value


def holds_values(driver: Driver, output: Any) -> bool:
    """Whether there is anything in an output that `_first_difference` compares."""
    output = _opened(output)
    if isinstance(output, Mapping | list | tuple):
        parts = output.values() if isinstance(output, Mapping) else output
        return any(holds_values(driver, part) for part in parts)
    return isinstance(output, driver.package.Tensor | np.ndarray | np.generic | _Plain)


def _first_difference(driver: Driver, expected: Any, found: Any) -> str:
    tensor = driver.package.Tensor
    if isinstance(expected, tensor) and isinstance(found, tensor):
        return difference(values_of(driver, expected), values_of(driver, found))
    if type(expected) is not type(found):
        return f"is a {type(found).__name__}, not a {type(expected).__name__}"
    expected, found = _opened(expected), _opened(found)
    if isinstance(expected, Mapping):
        expected, found = list(expected.items()), list(found.items())
    if isinstance(expected, list | tuple):
        if len(expected) != len(found):
            return f"has {len(found)} items, not {len(expected)}"
        parts = map(partial(_first_difference, driver), expected, found)
        return next(filter(None, parts), "")
    if isinstance(expected, np.ndarray | np.generic):
        return "" if expected.tobytes() == found.tobytes() else "differs"
    plain = isinstance(expected, _Plain)
    return f"has {found!r} for {expected!r}" if plain and repr(expected) != repr(found) else ""


LAWS: dict[str, Callable[[Subject], Problems]] = {
    "round-trip": round_trip,
    "round-trip-assign": partial(round_trip, assign=True),
    "round-trip-file": partial(round_trip, file=True),
    "casts": casts,
    "copies": copies,
    "outputs": outputs,
}
