"""Running a program on the spec."""

from functools import lru_cache
from typing import Any, NamedTuple

import re2

from nncheck.programs.checks import RunCase, slug_of
from nncheck.programs.format import Program
from nnspec.machine.heap import State
from nnspec.machine.operations import Op
from nnspec.machine.outcomes import Outcome, Step, Unspecified
from nnspec.profiles import Profile
from nnspec.stepping import step


class Trace(NamedTuple):
    """A program, and what the spec says of each of its operations."""

    program: Program
    steps: tuple[Step, ...]

    def before(self, index: int) -> State:
        return self.steps[index - 1].state if index else State()


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError):
        return None


@lru_cache(maxsize=4096)
def re2_matcher(pattern: str, name: str) -> bool | None:
    compiled = _compiled(pattern)
    return None if compiled is None else compiled.fullmatch(name) is not None


def advance(profile: Profile, steps: list[Step], op: Op) -> Step:
    state = steps[-1].state if steps else State()
    if isinstance(op, RunCase):
        return Step(state, (Outcome(),), (slug_of(profile, op),))
    return step(profile, state, op, re2_matcher)


def trace(profile: Profile, program: Program) -> Trace:
    """Raises `Unspecified`, naming the operation, if the spec does not cover the whole program."""
    steps: list[Step] = []
    for number, op in enumerate(program, 1):
        try:
            steps.append(advance(profile, steps, op))
        except Unspecified as reason:
            raise Unspecified(f"the spec does not cover operation {number}: {reason}") from None
    return Trace(program, tuple(steps))


def trace_covered(profile: Profile, program: Program) -> Trace:
    """Leaves out what the spec does not cover, so that any sub-list of a program is a program."""
    kept: list[Op] = []
    steps: list[Step] = []
    for op in program:
        try:
            steps.append(advance(profile, steps, op))
        except Unspecified:
            continue
        kept.append(op)
    return Trace(tuple(kept), tuple(steps))
