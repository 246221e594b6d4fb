"""`--to DTYPE`: the cast model, run beside the original."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from nncheck.checkpoints.losses import parse_target, range_of
from nncheck.errors import CannotRun
from nncheck.models.instances import Subject, in_mode, raised
from nncheck.models.layer_calls import Trace, hooked, traced
from nncheck.models.report import Rounding, Survival, percent
from nncheck.models.slots import filled_slots, ties
from nncheck.models.tensors import values_of
from nncheck.models.values import Leaves, arrays_in, error_of, is_float, is_masked, wide
from nnimpl.files.checkpoint import name_of
from nnimpl.numbers.dtypes import DTYPES, DType

_BUFFERS_SHOWN = 5


def parse_dtype(text: str) -> str:
    dtype = parse_target(text)
    if not isinstance(dtype, DType) or dtype.is_complex:
        raise CannotRun(f"cannot run a model in {name_of(dtype)}: give a real floating dtype")
    return dtype.name


def survival(
    subject: Subject, make: Callable[[], Any], dtype: str, rtol: float
) -> tuple[Survival, list[tuple[str, str]]]:
    """`make` gives the model in question, the same one each time."""
    if not hasattr(subject.driver.package, dtype):
        raise CannotRun(f"{subject.driver.package.__name__} has no dtype {dtype}")
    package = subject.driver.package
    original, cast = in_mode(make(), False), in_mode(make(), False)
    with package.no_grad():
        with traced(subject, original) as before:
            expected = subject.output(original)
        if not arrays_in(expected):
            raise CannotRun("--to compares numbers, and the function returned no tensor or float")
        after, found, failure = Trace(), None, []
        try:
            cast.to(getattr(package, dtype))
            with _casting_inputs(subject, cast, dtype), traced(subject, cast) as after:
                found = subject.output(cast)
        except Exception as error:
            failure = [(after.running[-1] if after.running else "", raised(error))]
        problems = [*_overflowing_slots(subject, original, cast, dtype)]
        problems += [*_first_overflow(before, after, dtype), *failure]
        buffers = _roundings(subject, original, cast, expected)
    problems += [
        (b.path, f"rounded alone, it moves the output by {b.size}; compute it in forward")
        for b in buffers
        if b.error > rtol
    ]
    result = None if found is None else _output_error(expected, found)
    if result and result.error > rtol and not problems:
        problem = f"is the first whose error passes {percent(rtol)}; the output's is {result.size}"
        problems.append((_first_beyond(before, after, rtol), problem))
    return Survival(dtype, not problems, result, buffers[:_BUFFERS_SHOWN]), problems


def _casting_inputs(subject: Subject, model: Any, dtype: str) -> AbstractContextManager[None]:
    """The user's function feeds the original's dtype, to the model or straight to its parts."""
    package, depth = subject.driver.package, 0

    def converted(value: Any) -> Any:
        if isinstance(value, package.Tensor):
            return value.to(getattr(package, dtype)) if value.is_floating_point() else value
        if type(value) is dict:
            return {key: converted(part) for key, part in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(converted, value))
        return type(value)(map(converted, value)) if type(value) in (list, tuple) else value

    def enter(path: str, module: Any, args: Any, kwargs: Any) -> Any:
        nonlocal depth
        depth += 1
        return converted((args, kwargs)) if depth == 1 else None

    def leave(*_: object) -> None:
        nonlocal depth
        depth -= 1

    return hooked(model, enter, leave, outermost=True)


def _overflow(before: Any, after: Any, dtype: str) -> str:
    """Empty unless a value that was finite is no longer so. A mask may become minus infinity."""
    if before.shape != after.shape or not is_float(after) or np.isfinite(after).all():
        return ""
    before, after = wide(before), wide(after)
    lost = np.isfinite(before) & ~np.isfinite(after) & ~(is_masked(before) & (after == -np.inf))
    if not lost.any():
        return ""
    reach = float(np.abs(before[lost]).max())
    limit = range_of(DTYPES[dtype]).largest
    count = f"{lost.sum():,} of {lost.size:,} values"
    if reach > limit:
        size = f"{reach:,.0f}" if reach < 1e9 else f"{reach:.3g}"
        return f"overflows in {count}: they reach {size}, and {dtype} ends at {limit:,.6g}"
    return f"gives NaN or Inf for {count} that are finite in the original"


def _overflowing_slots(
    subject: Subject, original: Any, cast: Any, dtype: str
) -> Iterator[tuple[str, str]]:
    before, after = filled_slots(subject.driver, original), filled_slots(subject.driver, cast)
    for path in (path for path in before if path in after):
        values = (values_of(subject.driver, side[path].tensor) for side in (before, after))
        if problem := _overflow(next(values), next(values), dtype):
            yield path, problem


def _paired(before: Trace, after: Trace) -> Iterator[tuple[str, bool, Any, Any]]:
    """Each layer's floating values in both runs, in the order of time."""
    for key, passage in after.passages.items():
        expected = arrays_in(before.passages[key].values) if key in before.passages else {}
        for path, values in arrays_in(passage.values).items():
            if path in expected and is_float(values) and values.shape == expected[path].shape:
                yield passage.maker, passage.is_output, expected[path], values


def _first_overflow(before: Trace, after: Trace, dtype: str) -> Iterator[tuple[str, str]]:
    for layer, _, expected, found in _paired(before, after):
        if problem := _overflow(expected, found, dtype):
            yield layer, problem
            return


def _first_beyond(before: Trace, after: Trace, rtol: float) -> str:
    pairs = _paired(before, after)
    return next((layer for layer, _, old, new in pairs if error_of(old, new)[0] > rtol), "")


def _output_error(expected: Leaves, found: Leaves) -> Rounding:
    """Of the part of the output that is furthest off."""
    after, errors = arrays_in(found), []
    for path, values in arrays_in(expected).items():
        is_there = path in after and after[path].shape == values.shape
        errors.append(
            Rounding(path, *(error_of(values, after[path]) if is_there else [np.inf] * 2))
        )
    return max(errors, key=lambda part: part.error)


def _roundings(subject: Subject, original: Any, cast: Any, expected: Leaves) -> list[Rounding]:
    """Run the original once for each buffer that the cast changes, with only that one rounded."""
    driver, found = subject.driver, []
    before, after = filled_slots(driver, original), filled_slots(driver, cast)
    for path, slot in before.items():
        if slot.is_parameter or path not in after or path in ties(before):
            continue
        exact, rounded = values_of(driver, slot.tensor), values_of(driver, after[path].tensor)
        if exact.shape != rounded.shape or not error_of(exact, rounded)[1]:
            continue
        # The slot is pointed at other values, since its own may be a constant of the user's.
        kept = slot.tensor.data
        slot.tensor.data = after[path].tensor.to(slot.tensor.dtype)
        try:
            moved = _output_error(expected, subject.output(original))
        except Exception:
            moved = Rounding("", np.inf, np.inf)
        finally:
            slot.tensor.data = kept
        if moved.error:
            found.append(Rounding(path, moved.error, moved.largest))
    return sorted(found, key=lambda rounding: -rounding.error)
