"""The mutation score."""

import signal
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from random import Random
from typing import Any, NamedTuple

from faults import commanding, suite
from faults.mutation.killing import Trial
from faults.mutation.mutants import Mutant
from faults.mutation.reasons import Kind, Reason
from nncheck.reports.terminal import progress

TARGET = 0.95
# A survivor that has a reason gets no credit either way, so a short run is enough to test that.
PROGRAMS_FOR_A_KNOWN_SURVIVOR = 20
KILLED, ON_METAL, UNREVIEWED = "killed", "on metal", "unreviewed"
COLUMNS = (KILLED, ON_METAL, *Kind, UNREVIEWED)
# The second has nnimpl's other device, and judges only what the first lets live.
BACKENDS = {"numpy": (), "metal": ("metal", "--device", "cpu")}


class Outcome(NamedTuple):
    mutant: Mutant
    killer: str | None
    reason: Reason | None
    backend: str = "numpy"  # the last that judged it

    @property
    def column(self) -> str:
        if self.killer:
            return KILLED if self.backend == "numpy" else ON_METAL
        return self.reason.kind if self.reason else UNREVIEWED

    @property
    def has_a_wrong_reason(self) -> bool:
        """Another seed may well kill a mutant that this one misses."""
        return bool(self.killer and self.reason and self.reason.kind is not Kind.MISSED)


_trials: list[Trial] = []  # made once, and inherited by each forked worker


def _judge(mutant: Mutant, reason: Reason | None, thorough: bool) -> Outcome:
    in_full = thorough or reason is None or reason.kind is Kind.MISSED
    for trial in _trials:
        if killer := trial.killer(mutant, None if in_full else PROGRAMS_FOR_A_KNOWN_SURVIVOR):
            break
    return Outcome(mutant, killer, reason, trial.backend)


def judged(
    mutants: list[Mutant], reasons: dict[str, Reason], seed: int, thorough: bool
) -> list[Outcome]:
    # A shell's background job ignores Ctrl-C, and nnimpl then skips the lines that defer it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _trials[:] = [Trial(suite.searches(seed), backend) for backend in BACKENDS]
    given, outcomes = [reasons.get(mutant.name) for mutant in mutants], []
    with ProcessPoolExecutor(mp_context=get_context("fork")) as workers:
        results = workers.map(_judge, mutants, given, repeat(thorough))
        with progress("mutants", len(mutants)) as advance:
            for outcome in results:
                outcomes.append(outcome)
                advance(1)
    return outcomes


def disagreements(outcomes: list[Outcome], seed: int, count: int) -> list[Outcome]:
    """Those that the real command sees otherwise, of `count` from each way to end."""
    sample = []
    for columns in ({KILLED}, {ON_METAL}, {*Kind, UNREVIEWED}):
        some = [outcome for outcome in outcomes if outcome.column in columns]
        sample += Random(seed).sample(some, min(count, len(some)))

    def first_to_kill(mutant: Mutant) -> str | None:
        for backend, arguments in BACKENDS.items():
            if commanding.check(mutant.change, *arguments, "--fail-fast", "--seed", str(seed))[0]:
                return backend
        return None

    return [o for o in sample if first_to_kill(o.mutant) != (o.backend if o.killer else None)]


def counted(outcomes: Iterable[Outcome]) -> dict[str, int]:
    counts = Counter(outcome.column for outcome in outcomes)
    return {str(column): counts[column] for column in COLUMNS}


def score(counts: dict[str, int], *left_out: Kind) -> tuple[int, int]:
    """The killed mutants, and all but the survivors of the kinds left out."""
    return counts[KILLED] + counts[ON_METAL], sum(counts.values()) - sum(
        counts[kind] for kind in left_out
    )


def as_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.mutant.name,
        "line": outcome.mutant.lines[0],
        "outcome": outcome.column,
        "killed_by": outcome.killer,
        "reason": outcome.reason and outcome.reason.text,
    }
