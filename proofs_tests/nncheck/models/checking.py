"""Running every check on a model, and telling its faults from its framework's."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import nnimpl
from nncheck.errors import CannotRun
from nncheck.models import modes, round_trips, structure, unsaved_state
from nncheck.models.checkpoint_fit import State, fit, read_state
from nncheck.models.importing import import_callable
from nncheck.models.instances import Problems, Subject, keeping_generators, raised
from nncheck.models.parameter_order import names_in_a_new_process, parameter_names, reordered
from nncheck.models.precision import parse_dtype, survival
from nncheck.models.report import Finding, Report
from nncheck.models.slots import bare_twin, filled_slots, slots, walk
from nncheck.models.storage_free import storage_free_load, storage_free_reset
from nncheck.models.tensors import driver_for, values_of
from nncheck.models.values import difference, holds_values, leaves
from nncheck.output.terminal import progress
from nncheck.runner.loading import Driver

Check = Callable[[Subject], Problems]
Run = Callable[[Any], object]

_STRUCTURE = ["cycles", "hidden-layers", "hidden-tensors", "shared-storage"]
# A bare tree of modules can take these too, which tells whose fault a failure is.
_LAWS: dict[str, Check] = {
    "round-trip": round_trips.round_trip,
    "round-trip-assign": partial(round_trips.round_trip, assign=True),
    "round-trip-file": partial(round_trips.round_trip, file=True),
    "casts": round_trips.casts,
    "copies": round_trips.copies,
}
_STORAGE_FREE: dict[str, Check] = {
    "meta-to-empty": partial(storage_free_load, assign=False),
    "meta-assign": partial(storage_free_load, assign=True),
    "meta-reset": storage_free_reset,
}
_NAMES_SHOWN = 5


def check_model(factory: Callable[[], Any] | str, run: Run | None = None, **options: Any) -> Report:
    """For a test: raise AssertionError, with the report as its text, if the model has a fault."""
    __tracebackhide__ = True
    report = inspect_model(factory, run, **options)
    if not report.sound:
        raise AssertionError(f"the model breaks the Module laws\n{report}")
    return report


def inspect_model(
    factory: Callable[[], Any] | str,
    run: Run | None = None,
    *,
    to: str | Sequence[str] = (),
    rtol: float = 0.05,
    checkpoint: str | os.PathLike[str] | None = None,
    key: str | None = None,
) -> Report:
    """`factory` builds a new model at each call. `run(model)` feeds it one fixed input.

    A factory that is given as `module:name` is also called in a new process.
    """
    dtypes = list(dict.fromkeys(map(parse_dtype, [to] if isinstance(to, str) else to)))
    if dtypes and not run:
        raise CannotRun("--to runs the cast model, so it needs --run")
    if not rtol >= 0:
        raise CannotRun(f"--rtol must be a share such as 0.05, not {rtol}")
    if key is not None and checkpoint is None:
        raise CannotRun("--key names the weights in a file, so it needs --checkpoint")
    reference = factory if isinstance(factory, str) else None
    factory = import_callable(factory) if isinstance(factory, str) else factory
    if hasattr(factory, "state_dict") and not isinstance(factory, type):
        raise CannotRun("that is a model; give a class or a function that builds a new one")
    # The checks do on purpose what frameworks warn about, such as casting a lazy layer.
    with warnings.catch_warnings(action="ignore"), keeping_generators():
        build = partial(_call, "the factory", factory)
        driver = driver_for(build())
        with driver.package.enable_grad():
            state = None if checkpoint is None else read_state(driver, os.fspath(checkpoint), key)
            report, subject = _check_structure(driver, build, run)
            if subject:
                report = _check_laws(subject, report)
                report = _check_order(subject, report, reference) if reference else report
                report = _answer(subject, report, dtypes, rtol, state, str(checkpoint))
                # Last, since what the user's code caches meanwhile would have no values.
                report = _check_storage_free(subject, report)
            return report


def _call(what: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise CannotRun(f"{what} raised {type(error).__name__}: {error}") from error


def _check_structure(
    driver: Driver, build: Callable[[], Any], run: Run | None
) -> tuple[Report, Subject | None]:
    model, other = build(), build()
    for path, module, _ in walk(model):
        if not hasattr(module, "training"):
            owner = f"{path or 'the model'} ({type(module).__name__})"
            raise CannotRun(f"{owner} never called super().__init__()")
    names = type(model).__name__, "nnimpl" if driver.package is nnimpl else "PyTorch"
    if cycles := list(structure.cycles(model)):
        return Report(*names, ["cycles"], cycles, [], ["a cycle stops the other checks"]), None
    subject = Subject(driver, build, _constants(driver, model, other), run)
    faults = [*structure.hidden(driver, model, build), *structure.shared_storage(driver, model)]
    notes = list(_notes(driver, model, other))
    if run and not holds_values(leaves(driver, _call("running the model", run, other))):
        notes.append("no outputs were compared: the function returned no tensor or number")
    elif run:
        failure = list(modes.eval_failure(subject))
        faults += [Finding("outputs", *problem) for problem in failure]
        notes += ["a failure in eval mode stops the other checks of outputs"] * bool(failure)
        subject = replace(subject, is_observable=not failure)
    filled = filled_slots(driver, other)
    if empty := [path for path in slots(driver, other) if path not in filled]:
        notes.append(f"lazy or without storage, so their values were not checked: {_some(empty)}")
    return Report(*names, _STRUCTURE, faults, [], notes), subject


def _findings(subject: Subject, name: str, check: Check) -> list[Finding]:
    found = []
    try:
        for path, problem in check(subject):
            found.append(Finding(name, path, problem))
    except CannotRun:
        raise
    except (Exception, SystemExit) as error:
        found.append(Finding(name, "", raised(error)))
    return found


def _behaviours(subject: Subject) -> tuple[dict[str, Check], list[str]]:
    """The checks of what the model's own code does, and notes on those that cannot run."""
    checks: dict[str, Check] = {"modes": modes.flags}
    if not subject.is_observable:
        return checks, []
    obstacle = modes.why_not_trainable(subject)
    checks["finite"] = partial(modes.finite_outputs, can_train=not obstacle)
    checks |= {"eval-repeats": modes.eval_repeats, "outputs": unsaved_state.outputs}
    if obstacle:
        return checks, [f"training was not checked: {obstacle}"]
    checks["eval-spell"] = lambda s: chain(modes.eval_spell(s), modes.frozen_statistics(s))
    return checks | {"training-state": unsaved_state.training_state}, []


def _check_laws(subject: Subject, report: Report) -> Report:
    """A fault is the framework's if it shows with none of the model's own code."""
    driver = subject.driver
    control = Subject(driver, lambda: bare_twin(driver, subject.used()), subject.constants)
    behaviours, notes = _behaviours(subject)
    checks = _LAWS | behaviours
    ours: dict[object, Finding] = {}
    theirs: dict[object, Finding] = {}
    with progress("Checking", len(checks)) as advance:
        for name, check in checks.items():
            found = _findings(subject, name, check)
            excused = set(_findings(control, name, check)) if found and name in _LAWS else set()
            for finding in found:
                (theirs if finding in excused else ours).setdefault(_cause(finding), finding)
            advance(1)
    return replace(
        report,
        checks=[*report.checks, *checks],
        faults=[*report.faults, *ours.values()],
        framework_faults=list(theirs.values()),
        notes=report.notes + notes,
    )


def _cause(finding: Finding) -> object:
    """One cause, such as a slot that never loads, would show in several checks."""
    if finding.check in _LAWS:
        return finding.check.partition("-")[0], finding.path or finding.problem
    if finding.check in ("outputs", "training-state") and finding.path:
        return "state", finding.path
    return finding.check, finding.path or finding.problem


def _check_order(subject: Subject, report: Report, reference: str) -> Report:
    if (there := names_in_a_new_process(reference)) is None:
        note = "the order of parameters was not checked: the build fails in a new process"
        return replace(report, notes=[*report.notes, note])
    problems = reordered(parameter_names(subject.build()), there)
    faults = [Finding("parameter-order", *problem) for problem in problems]
    checks = [*report.checks, "parameter-order"]
    return replace(report, checks=checks, faults=report.faults + faults)


def _answer(
    subject: Subject, report: Report, dtypes: list[str], rtol: float, state: State | None, file: str
) -> Report:
    """The questions that `--checkpoint` and `--to` ask."""
    if state is not None:
        result, faults = fit(subject, file, state)
        checks = [*report.checks, "checkpoint"]
        report = replace(report, checks=checks, faults=report.faults + faults, checkpoint=result)
        if dtypes and faults:
            notes = [
                *report.notes,
                "--to ran on the factory's weights, since the file does not fit",
            ]
            report, state = replace(report, notes=notes), None

    def make() -> Any:
        model = subject.ready()
        # Where a factory's draws ignore the seeds, both runs still get the same weights.
        if state is None:
            subject.load(weights, model)
        else:
            model.load_state_dict(state.copy(), strict=False)
        return model

    weights = subject.ready() if dtypes and state is None else None
    for dtype in dtypes:
        cast, faults = _call_check(f"--to {dtype}", survival, subject, make, dtype, rtol)
        checks, casts = [*report.checks, f"to-{dtype}"], [*report.casts, cast]
        report = replace(report, checks=checks, faults=report.faults + faults, casts=casts)
    return report


def _call_check(what: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f"{what} needs the original in eval mode, which {raised(error)}") from error


def _check_storage_free(subject: Subject, report: Report) -> Report:
    checks = dict(_STORAGE_FREE)
    if "marking_new_memory" not in subject.driver.functions:
        del checks["meta-reset"]  # Its to_empty keeps values, and gives no storage.
    # What a load with storage breaks too has been reported.
    known = {finding.problem for finding in report.faults}
    found: dict[object, Finding] = {}
    for name, check in checks.items():
        for finding in _findings(subject, name, check):
            if finding.problem not in known:
                found.setdefault((finding.path, finding.problem), finding)
    return replace(report, checks=[*report.checks, *checks], storage_free=list(found.values()))


def _constants(driver: Driver, model: Any, other: Any) -> frozenset[str]:
    """Buffers that all instances share. The checks overwrite what they use, so they spare these."""
    if other is model:
        raise CannotRun("the factory repeats one model; it must build a new one at each call")
    shared, found = round_trips.shared_between(driver, model, other), slots(driver, other)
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
    if copied := structure.copied_weights(driver, model):
        yield f"a copy, not a tie, so the two drift apart in training: {_some(copied)}"
    asleep = [
        path
        for path, module, _ in walk(model)
        if model.training and not module.training and structure.depends_on_mode(driver, module)
    ]
    if asleep:
        yield f"built in eval mode, inside a model that is in training mode: {_some(asleep)}"


def _some(paths: list[str]) -> str:
    rest = len(paths) - _NAMES_SHOWN
    return ", ".join(paths[:_NAMES_SHOWN]) + f" and {rest} more" * (rest > 0)
