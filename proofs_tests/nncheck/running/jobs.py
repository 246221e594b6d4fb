"""The pieces of work that a run is made of. Each runs in a sandbox, beside the backend."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field

from nncheck.backends.capabilities import needs
from nncheck.errors import CannotRun
from nncheck.judging.findings import Finding, write_up
from nncheck.judging.judge import Divergence, Judge, broken
from nncheck.numbers.boundaries import boundary_words
from nncheck.programs.format import Program
from nncheck.programs.generation import every_scene, programs
from nncheck.programs.scalar_phrases import boundary_casts, extreme_casts
from nncheck.programs.shrinking import shrink
from nncheck.programs.tracing import Trace, trace, trace_covered
from nncheck.programs.witnesses import witness
from nnspec.clauses import REGISTRY, Aspect, Clause
from nnspec.machine.operations import Cast, NewTensor
from nnspec.machine.outcomes import Unspecified
from nnspec.numbers.formats import NAMED
from nnspec.profiles import Profile
from nnspec.tensors import TENSOR_DTYPES, fits, word_count


@dataclass(frozen=True)
class Introduction:
    description: str
    profile: Profile
    device: str
    unseen: Aspect
    lacking: frozenset[str]  # the clauses whose witness the backend cannot run


class Introduce:
    def run(self, judge: Judge) -> Introduction:
        backend = judge.backend
        lacking = frozenset(id for id in REGISTRY if _witness(judge, id) is None)
        lacking |= backend.unjudged | backend.without
        return Introduction(
            backend.describe(), judge.profile, backend.device, backend.unseen, lacking
        )


def _witness(judge: Judge, clause_id: str) -> Trace | None:
    """None also if the profile, or the form in which the backend is asked, has no such case."""
    simulates = clause_id.startswith("device.") and judge.backend.supports("simulated")
    traced = runnable(judge, witness(clause_id, "simulated" if simulates else judge.backend.device))
    fires = traced and any(REGISTRY[clause_id] in step.fired for step in traced.steps)
    return traced if fires else None


def runnable(judge: Judge, program: Program) -> Trace | None:
    """The program as the backend would be asked for it, if it can run all of that."""
    backend = judge.backend
    try:
        traced = trace(judge.profile, tuple(map(backend.phrased, program)))
    except Unspecified:  # such as a dtype that the device lacks
        return None
    return traced if backend.first_uncovered(*traced) is None else None


@dataclass
class Tally:
    cases: Counter[Clause] = field(default_factory=Counter)
    programs: int = 0
    steps: int = 0
    divergences: list[Divergence] = field(default_factory=list)
    stopped_at: dict[Clause, Divergence] = field(default_factory=dict)  # for a clause's witness


class Batch(ABC):
    """Programs to run. `origin` says how a finding among them came about."""

    origin: str

    @abstractmethod
    def traces(self, judge: Judge) -> Iterable[Trace]: ...

    def key(self, divergence: Divergence) -> object:
        """Of the divergences with one key, only the shortest is kept."""
        return divergence.clause, divergence.wrong, divergence.where

    def run(self, judge: Judge) -> Tally:
        found: dict[object, Divergence] = {}
        count = 0
        for traced in self.traces(judge):
            count += 1
            for new in judge.run(traced):
                key = self.key(new)
                if key not in found or len(new.program) < len(found[key].program):
                    found[key] = new
        return Tally(judge.cases, count, judge.steps, list(found.values()))


class BitsInBitsOut(Batch):
    """No verdict can be trusted unless the adapter passes every word through unchanged."""

    origin = "self-check"

    def key(self, divergence: Divergence) -> object:
        return divergence.program

    def traces(self, judge: Judge) -> Iterator[Trace]:
        device = judge.backend.device
        for dtype in sorted(TENSOR_DTYPES):
            words = boundary_words(NAMED[dtype], NAMED["float16"]) * 2
            shape = (len(words) // word_count(dtype, ()),)
            place = device if fits(dtype, device) else "cpu"
            # A backend that only casts has no tensors, and shows its words through a cast.
            ways = (
                NewTensor("t0", dtype, shape, words, device=place),
                Cast(dtype, dtype, words, device=place),
            )
            for op in list(filter(judge.backend.can, ways))[:1]:
                yield trace(judge.profile, (op,))


@dataclass
class Witnesses(Batch):
    clause_ids: list[str]
    origin = "witness"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        return filter(None, (_witness(judge, id) for id in self.clause_ids))

    def run(self, judge: Judge) -> Tally:
        tally = super().run(judge)
        for id in self.clause_ids:
            if not tally.cases[REGISTRY[id]] and (traced := _witness(judge, id)):
                again = copy(judge)  # so that nothing is counted twice
                again.cases = Counter()
                for found in again.run(traced):
                    tally.stopped_at[REGISTRY[id]] = found
        return tally


@dataclass
class Scenes(Batch):
    """Every form of every scene that fires one of these clauses."""

    clause_ids: list[str]
    origin = "scene"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        for traced in filter(None, (runnable(judge, (op,)) for op in every_scene())):
            if any(clause.id in self.clause_ids for clause in traced.steps[0].fired):
                yield traced


@dataclass
class Boundaries(Batch):
    seed: int
    part: int
    parts: int
    origin = "boundary"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        casts = boundary_casts(judge.backend.device, self.seed, self.part, self.parts)
        casts += extreme_casts(self.seed)[self.part :: self.parts]
        return (trace_covered(judge.profile, (op,)) for op in casts if judge.backend.can(op))


@dataclass
class Generated(Batch):
    seed: int
    number: int
    topics: tuple[str, ...]
    size: int = 100
    origin = "generated"

    def traces(self, judge: Judge) -> list[Trace]:
        key = f"{self.seed}/{self.number}"
        return programs(judge.profile, judge.backend, key, self.size, self.topics)


@dataclass
class Replay(Batch):
    program: Program
    origin = "replay"

    def traces(self, judge: Judge) -> list[Trace]:
        if lacking := set().union(*map(needs, self.program)) - judge.backend.capabilities:
            raise CannotRun(
                f"the program needs what the backend lacks: {', '.join(sorted(lacking))}"
            )
        try:
            traced = trace(judge.profile, tuple(map(judge.backend.phrased, self.program)))
        except Unspecified as reason:
            raise CannotRun(str(reason)) from None
        if (at := judge.backend.first_uncovered(*traced)) is not None:
            raise CannotRun(f"the backend has no notion of what operation {at + 1} asks for")
        return [traced]


@dataclass
class WriteUp:
    divergence: Divergence
    shrinks: bool

    def run(self, judge: Judge) -> Finding:
        best = first = self.divergence

        def again(traced: Trace) -> Divergence | None:
            """The same wrong result of the same operation. The blame may move as the rest goes."""
            for found in judge.run(traced):
                alike = (found.wrong, found.where) == (first.wrong, first.where)
                if alike and type(found.program[-1]) is type(first.program[-1]):
                    return found
            return None

        if self.shrinks and first.difference is not None and not first.where:
            small = shrink(judge.profile, first.program, lambda traced: again(traced) is not None)
            best = again(trace_covered(judge.profile, small)) or first
        return write_up(judge, best)


def crashed(profile: Profile, program: Program, cause: str) -> Divergence:
    return broken(program, trace(profile, program).steps[-1].fired, cause)
