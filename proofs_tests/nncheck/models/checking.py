"""Running every check on a model, and telling its faults from its framework's."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import nnimpl
from nncheck.errors import CannotRun
from nncheck.models import structure
from nncheck.models.laws import LAWS, Subject, difference, holds_values, shared_between
from nncheck.models.report import Finding, Report
from nncheck.models.slots import bare_twin, filled_slots, slots, walk
from nncheck.models.tensors import driver_for, values_of
from nncheck.output.terminal import progress
from nncheck.runner.loading import Driver

_STRUCTURE = ["cycles", "hidden-layers", "hidden-tensors", "shared-storage"]
_NAMES_SHOWN = 5


def check_model(factory: Callable[[], Any], run: Callable[[Any], object] | None = None) -> Report:
    """For a test: raise AssertionError, with the report as its text, if the model has a fault."""
    __tracebackhide__ = True
    report = inspect_model(factory, run)
    if not report.sound:
        raise AssertionError(f"the model breaks the Module laws\n{report}")
    return report


def inspect_model(factory: Callable[[], Any], run: Callable[[Any], object] | None = None) -> Report:
    """`factory` builds a new model at each call. `run(model)` feeds it one fixed input."""
    # The checks do on purpose what frameworks warn about, such as casting a lazy layer.
    with warnings.catch_warnings(action="ignore"):
        if hasattr(factory, "state_dict") and not isinstance(factory, type):
            raise CannotRun("that is a model; give a class or a function that builds a new one")
        build = partial(_call, "the factory", factory)
        model, other = build(), build()
        driver = driver_for(model)
        for path, module, _ in walk(model):
            if not hasattr(module, "training"):
                owner = f"{path or 'the model'} ({type(module).__name__})"
                raise CannotRun(f"{owner} never called super().__init__()")
        names = type(model).__name__, "nnimpl" if driver.package is nnimpl else "PyTorch"
        if cycles := list(structure.cycles(model)):
            return Report(*names, ["cycles"], cycles, [], ["a cycle stops the other checks"])
        subject = Subject(driver, build, _constants(driver, model, other), run)
        notes = list(_notes(driver, model, other))
        with driver.package.no_grad():
            has_output = run and holds_values(driver, _call("running the model", run, other))
        if run and not has_output:
            notes.append("no outputs were compared: the function returned no tensor or number")
        filled = filled_slots(driver, other)
        if empty := [path for path in slots(driver, other) if path not in filled]:
            notes.append(
                f"lazy or without storage, so their values were not checked: {_some(empty)}"
            )
        faults = [
            *structure.hidden(driver, model, build),
            *structure.shared_storage(driver, model),
        ]
        del model, other, module, filled
        laws = [law for law in LAWS if has_output or law != "outputs"]
        ours, theirs = _run_laws(subject, laws)
        return Report(*names, _STRUCTURE + laws, faults + ours, theirs, notes)


def _call(what: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise CannotRun(f"{what} raised {type(error).__name__}: {error}") from error


def _run_laws(subject: Subject, laws: list[str]) -> tuple[list[Finding], list[Finding]]:
    """A fault is the framework's if it shows with none of the model's own code."""
    driver = subject.driver
    control = Subject(driver, lambda: bare_twin(driver, subject.used()), subject.constants)
    ours: dict[object, Finding] = {}
    theirs: dict[object, Finding] = {}
    with progress("Checking", len(laws)) as advance:
        for law in laws:
            found = subject.findings(law)
            excused = set(control.findings(law)) if found else set()
            for finding in found:
                # One cause, such as a slot that never loads, would show in every round trip.
                cause = (law.partition("-")[0], finding.path or finding.problem)
                (theirs if finding in excused else ours).setdefault(cause, finding)
            advance(1)
    return list(ours.values()), list(theirs.values())


def _constants(driver: Driver, model: Any, other: Any) -> frozenset[str]:
    """Buffers that all instances share. The checks overwrite what they use, so they spare these."""
    if other is model:
        raise CannotRun("the factory repeats one model; it must build a new one at each call")
    shared, found = shared_between(driver, model, other), slots(driver, other)
    for path in shared:
        if found[path].is_parameter:
            raise CannotRun(f"the factory's models share the parameter {path}; give each its own")
    return frozenset(shared)


def _notes(driver: Driver, model: Any, other: Any) -> Iterator[str]:
    found, others = filled_slots(driver, model), filled_slots(driver, other)
    if functions := structure.hidden_functions(driver, model):
        yield f"hidden layers with no tensors and no training mode to lose: {_some(functions)}"
    unsaved = [
        path
        for path, slot in found.items()
        if not slot.is_saved
        and path in others
        and difference(values_of(driver, slot.tensor), values_of(driver, others[path].tensor))
    ]
    if unsaved:
        yield f"not saved, yet different in each new instance: {_some(unsaved)}"


def _some(paths: list[str]) -> str:
    rest = len(paths) - _NAMES_SHOWN
    return ", ".join(paths[:_NAMES_SHOWN]) + f" and {rest} more" * (rest > 0)
