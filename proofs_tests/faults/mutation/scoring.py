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
KILLED, UNREVIEWED = "killed", "unreviewed"
COLUMNS = (KILLED, *Kind, UNREVIEWED)
# A mutant is equivalent if every call has the same outcome, however long it takes.
SAME_OUTCOMES = (Kind.EQUIVALENT, Kind.SPEED)
SCORES = {  # the survivors that each leaves out
    "the non-equivalent": SAME_OUTCOMES,
    "those and the ones that only change speed": (Kind.EQUIVALENT,),
    "those that change more than wording or speed": (*SAME_OUTCOMES, Kind.WORDING),
}


class Outcome(NamedTuple):
    mutant: Mutant
    killer: str | None
    reason: Reason | None

    @property
    def column(self) -> str:
        return KILLED if self.killer else self.reason.kind if self.reason else UNREVIEWED

    @property
    def has_a_wrong_reason(self) -> bool:
        """Another seed may well kill a mutant that this one misses."""
        return bool(self.killer and self.reason and self.reason.kind is not Kind.MISSED)


_trial: Trial  # made once, and inherited by each forked worker


def _judged(mutant: Mutant, reason: Reason | None, thorough: bool) -> Outcome:
    in_full = thorough or reason is None or reason.kind is Kind.MISSED
    most = None if in_full else PROGRAMS_FOR_A_KNOWN_SURVIVOR
    return Outcome(mutant, _trial.killer(mutant, most), reason)


def judged(
    mutants: list[Mutant], reasons: dict[str, Reason], seed: int, thorough: bool
) -> list[Outcome]:
    global _trial
    # A shell's background job ignores Ctrl-C, and nnimpl then skips the lines that defer it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _trial, outcomes = Trial(suite.searches(seed)), []
    given = [reasons.get(mutant.name) for mutant in mutants]
    with ProcessPoolExecutor(mp_context=get_context("fork")) as workers:
        results = workers.map(_judged, mutants, given, repeat(thorough))
        with progress("mutants", len(mutants)) as advance:
            for outcome in results:
                outcomes.append(outcome)
                advance(1)
    return outcomes


def disagreements(outcomes: list[Outcome], seed: int, count: int) -> list[Outcome]:
    """Of `count` killed mutants and as many survivors, those the real command sees otherwise."""
    sample = []
    for killed in (True, False):
        some = [outcome for outcome in outcomes if bool(outcome.killer) is killed]
        sample += Random(seed).sample(some, min(count, len(some)))
    arguments = "--fail-fast", "--seed", str(seed)
    return [
        outcome
        for outcome in sample
        if bool(commanding.check(outcome.mutant.change, *arguments)[0]) != bool(outcome.killer)
    ]


def counted(outcomes: Iterable[Outcome]) -> dict[str, int]:
    counts = Counter(outcome.column for outcome in outcomes)
    return {str(column): counts[column] for column in COLUMNS}


def score(counts: dict[str, int], *left_out: Kind) -> tuple[int, int]:
    """The killed mutants, and all but the survivors of the kinds left out."""
    return counts[KILLED], sum(counts.values()) - sum(counts[kind] for kind in left_out)


def meets_target(counts: dict[str, int]) -> bool:
    killed, total = score(counts, *SAME_OUTCOMES)
    return killed >= TARGET * total


def as_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.mutant.name,
        "line": outcome.mutant.lines[0],
        "outcome": outcome.column,
        "killed_by": outcome.killer,
        "reason": outcome.reason and outcome.reason.text,
    }
