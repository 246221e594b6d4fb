"""A whole check: the self-check, known faults, witnesses, scenes, boundary casts, programs.

Batches run side by side, but their results are taken in a fixed order, so the same seed gives the
same report with any number of jobs.
"""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from nncheck.judging.findings import Finding, Verdict
from nncheck.judging.judge import Divergence
from nncheck.running import jobs
from nncheck.running.dispatch import Setting, finding_for, introduce, run_batch
from nncheck.running.jobs import Batch, Tally
from nncheck.running.known import Known
from nncheck.running.results import Results
from nncheck.selection import selected
from nnspec.clauses import Clause

BOUNDARY_PARTS = 4
DEFAULT_BATCHES = 28


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    only: tuple[str, ...] = ()
    batches: int = DEFAULT_BATCHES  # of generated programs, unless there is a duration
    duration: float | None = None
    jobs: int = 1
    known: Sequence[Known] = ()
    fail_fast: bool = False


class _FirstFinding(Exception):
    pass


class Campaign:
    def __init__(self, setting: Setting, plan: Plan, executor: Executor) -> None:
        self.setting, self.plan, self.executor = setting, plan, executor
        clauses = selected(plan.only)
        starts = [executor.submit(introduce, setting) for _ in range(plan.jobs)]
        backend = starts[0].result()
        if backend.device == "cpu" and not plan.only:
            clauses = [c for c in clauses if c.topic != "device" or c.id not in backend.lacking]
        self.results = Results(backend, plan.seed, clauses)
        self.avoid: frozenset[str] = frozenset()
        self.settled: set[tuple[Clause, str, str]] = set()
        self.on_progress: Callable[[float], None] = lambda share: None
        self.on_finding: Callable[[], None] = lambda: None

    def run(self) -> Results:
        """Ctrl-C ends the run, and keeps what it has shown."""
        self.results.stopped = "still running"
        try:
            self._self_check()
            self._replay_known()
            ids = [clause.id for clause in self.results.clauses]
            self._run_all([jobs.Witnesses(ids), jobs.Scenes(ids)])
            self._run_all(self._searches())
            self.results.stopped = None
        except _FirstFinding:
            self.results.stopped = "stopped at the first finding"
        except KeyboardInterrupt:
            self.results.stopped = "interrupted"
        return self.results

    def _searches(self) -> Iterator[Batch]:
        plan, topics = self.plan, tuple(sorted({c.topic for c in self.results.clauses}))
        casts = [jobs.Boundaries(plan.seed, n, BOUNDARY_PARTS) for n in range(BOUNDARY_PARTS)]
        generated = (
            jobs.Generated(plan.seed, n, topics if plan.only else ()) for n in itertools.count()
        )
        batches = itertools.chain(casts if "cast" in topics else [], generated)
        total = plan.batches + BOUNDARY_PARTS * ("cast" in topics)
        start, shown = time.monotonic(), 0.0
        for count, batch in enumerate(batches):
            share = (time.monotonic() - start) / plan.duration if plan.duration else count / total
            # However short the time, every boundary is tried.
            if share >= 1 and isinstance(batch, jobs.Generated):
                return
            self.on_progress(min(share, 1) - shown)
            shown = min(share, 1)
            yield batch

    def _run_all(self, batches: Iterable[Batch]) -> None:
        running: deque[tuple[Batch, Future[tuple[Tally, frozenset[str]]]]] = deque()
        for batch in batches:
            running.append(
                (batch, self.executor.submit(run_batch, self.setting, batch, self.avoid))
            )
            if len(running) > self.plan.jobs:
                self._take(*running.popleft())
        while running:
            self._take(*running.popleft())

    def _count(self, future: Future[tuple[Tally, frozenset[str]]]) -> Tally:
        tally, avoid = future.result()
        self.avoid |= avoid
        self.results.cases += tally.cases
        self.results.stopped_at |= tally.stopped_at
        self.results.programs += tally.programs
        self.results.steps += tally.steps
        return tally

    def _run_one(self, batch: Batch) -> Tally:
        return self._count(self.executor.submit(run_batch, self.setting, batch, self.avoid))

    def _take(self, batch: Batch, future: Future[tuple[Tally, frozenset[str]]]) -> None:
        tally = self._count(future)
        if isinstance(batch, jobs.Generated | jobs.Scenes):
            self.results.generated += tally.cases
        for divergence in tally.divergences:
            key = divergence.clause, divergence.wrong, divergence.where
            is_wanted = not {divergence.clause, *divergence.fired}.isdisjoint(self.results.clauses)
            self.results.met_in.setdefault(key, set()).add(batch.origin)
            if is_wanted and key not in self.settled and not self._is_found(divergence):
                finding = self._write_up(divergence, batch.origin, shrinks=True)
                if not self._add(finding):  # so do not shrink its like again
                    self.settled.add(key)

    def _is_found(self, divergence: Divergence) -> bool:
        return any(finding.covers(divergence) for finding in self.results.findings)

    def _write_up(self, divergence: Divergence, origin: str, shrinks: bool = False) -> Finding:
        finding = self.executor.submit(finding_for, self.setting, divergence, shrinks).result()
        return replace(finding, origin=origin)

    def _add(self, finding: Finding) -> bool:
        key = finding.clause, finding.wrong, finding.where
        if any(key == (f.clause, f.wrong, f.where) for f in self.results.findings):
            return False
        if finding.clause not in self.results.clauses:
            if self.plan.only and finding.origin != "self-check":
                return False
            self.results.clauses.append(finding.clause)
        self.results.findings.append(finding)
        self.on_finding()
        if self.plan.fail_fast and finding.verdict is not Verdict.KNOWN:
            raise _FirstFinding
        return True

    def _self_check(self) -> None:
        """A dtype whose words do not come back unchanged is an error, and is not used again."""
        batch = jobs.BitsInBitsOut()
        for divergence in self._run_one(batch).divergences:
            op = vars(divergence.program[-1])
            self.avoid |= {dtype := op.get("dtype") or op["source"]}
            finding = self._write_up(divergence, batch.origin)
            wrong = f"bits in, bits out: {finding.wrong}"
            self._add(replace(finding, verdict=Verdict.ERROR, wrong=wrong, where=dtype))

    def _replay_known(self) -> None:
        for known in self.plan.known:
            if known.clause not in self.results.clauses:
                continue
            entry = Finding(
                Verdict.KNOWN, known.clause, known.wrong, known.where, "", known.program, None
            )
            divergences = self._run_one(jobs.Replay(known.program)).divergences
            for divergence in divergences:
                finding = self._write_up(divergence, "known")
                is_same = entry.covers(divergence) and known.got in ("", finding.got)
                if finding.verdict is Verdict.FAIL and is_same:
                    finding = replace(finding, verdict=Verdict.KNOWN, clause=known.clause)
                self._add(finding)
            if not divergences:
                wrong = f"a known fault has gone ({known.wrong}): take it out of the file"
                self._add(replace(entry, verdict=Verdict.FAIL, wrong=wrong, origin="gone"))
