"""The default check on one planted fault, until it reports the fault under its clause.

The campaign, judge and shrinker are the real ones. Only the sandbox is replaced, by a fork.
"""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from faults import suite
from faults.catalogue import Fault
from faults.planting import Died, in_child, watchdog
from nncheck.backends import Target
from nncheck.judging.findings import Finding
from nncheck.judging.judge import Judge
from nncheck.programs.tracing import Trace
from nncheck.running import dispatch, jobs
from nncheck.running.campaign import Campaign, Plan
from nnspec.profiles import REFERENCE

Prepared = dict[str, list[Trace]]  # by the batch's repr


class Hunt(NamedTuple):
    finding: Finding | None
    programs: int  # run by then
    others: tuple[str, ...] = ()  # the clauses of the findings before it


def prepare(seed: int) -> Prepared:
    return {repr(batch): suite.traces_of(batch) for batch in suite.searches(seed)}


@dataclass
class _Given(jobs.Batch):
    given: list[Trace]

    def traces(self, judge: Judge) -> Iterable[Trace]:
        return self.given


class _Stop(Exception):
    pass


class _InProcess(Executor):
    """Runs a job only when the campaign asks for its result, so that none runs past the end."""

    def __init__(self, fault: Fault, prepared: Prepared) -> None:
        self.fault, self.prepared = fault, prepared
        self.backend = suite.new_backend(fault.backend)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Any = Future()
        future.result = lambda: self._result(fn, *args[1:])
        return future  # type: ignore[no-any-return]

    def _result(self, function: object, *arguments: Any) -> object:
        judge = Judge(self.backend, REFERENCE)
        judge.pulse = watchdog
        if function is dispatch.introduce:
            return jobs.Introduce().run(judge)
        if function is dispatch.finding_for:
            return jobs.WriteUp(*arguments).run(judge)
        batch, judge.avoid = arguments
        if isinstance(batch, jobs.Boundaries | jobs.Generated):
            if not self.prepared:
                raise _Stop
            # Bare casts fire no other topic's clause, and so can neither find nor hide this fault.
            moot = isinstance(batch, jobs.Boundaries) and not self.fault.clause.startswith("cast.")
            if moot or self.fault.backend == "numpy":
                batch = _Given([] if moot else self.prepared[repr(batch)])
        return batch.run(judge), frozenset()


def hunt(fault: Fault, seed: int = 0, prepared: Prepared | None = None) -> Hunt:
    """Without the seed's prepared programs, only the part that is the same for every seed runs."""

    def campaign() -> Hunt:
        setting = dispatch.Setting(Target(fault.backend))
        running = Campaign(setting, Plan(seed), _InProcess(fault, prepared or {}))
        findings = running.results.findings

        def stop_if_caught() -> None:
            if findings[-1].clause.id == fault.clause:
                raise _Stop

        running.on_finding = stop_if_caught
        with contextlib.suppress(_Stop):
            running.run()
        caught = findings.pop() if findings and findings[-1].clause.id == fault.clause else None
        others = tuple(dict.fromkeys(finding.clause.id for finding in findings))
        return Hunt(caught, running.results.programs, others)

    outcome = in_child(fault.change, campaign)
    return Hunt(None, 0, (outcome.cause,)) if isinstance(outcome, Died) else outcome
