"""The batches of programs that a run is made of. Each runs in a worker, beside the backend."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from nncheck.backends.aspects import Aspect
from nncheck.check.campaign import structures
from nncheck.check.judging.differences import Divergence
from nncheck.check.judging.judge import Coverage, Judge, broken
from nncheck.check.judging.layers import layer_names
from nncheck.check.judging.observations import Observation, digest_of
from nncheck.errors import CannotRun
from nncheck.programs import generation
from nncheck.programs.building import Builder, Trigger
from nncheck.programs.checks import CHECKS, LAYERS, forms_of, on_a_layer
from nncheck.programs.format import Program
from nncheck.programs.generators.blocks import use_blocks
from nncheck.programs.generators.scalars import boundary_casts, casts_by_other_ways, extreme_casts
from nncheck.programs.numbers.boundaries import boundary_words
from nncheck.programs.tracing import Trace, trace, trace_covered
from nncheck.programs.witnesses import witness
from nnspec.clauses import Clause, Level
from nnspec.machine.operations import Cast, NewTensor
from nnspec.machine.outcomes import Unspecified
from nnspec.numbers.formats import NAMED
from nnspec.profiles import Profile
from nnspec.stepping import CLAUSES
from nnspec.tensors import TENSOR_DTYPES, fits, word_count

TRIALS = 10  # programs that tell whether a backend can run any of a topic


@dataclass(frozen=True)
class Introduction:
    description: str
    profile: Profile
    level: Level
    device: str
    unseen: Aspect
    lacking: Mapping[str, str]  # for each clause whose witness it cannot run, what it lacks
    unjudged: Mapping[str, str]
    topics: frozenset[str]  # those of which it can run some program


class Introduce:
    def run(self, judge: Judge) -> Introduction:
        backend, found = judge.backend, {id: directed(judge, id) for id in CHECKS}
        lacking = {id: reason for id, (traces, reason) in found.items() if not traces}
        about = backend.describe(), judge.profile, backend.level, backend.device, backend.unseen
        topics = {clause.topic for clause in CLAUSES if clause.id not in lacking}
        others = {clause.topic for clause in CLAUSES} - topics
        topics |= {topic for topic in others if _is_drawn(judge, topic)}
        return Introduction(*about, lacking, backend.unjudged, frozenset(topics))


def _is_drawn(judge: Judge, topic: str) -> bool:
    """A backend that can run none of a topic's witnesses may still have some of its operations."""
    drawn = generation.programs(judge.profile, judge.backend, "", TRIALS, [topic], [topic])
    return any(c.topic == topic for trace in drawn for step in trace.steps for c in step.fired)


def directed(judge: Judge, id: str) -> tuple[list[Trace], str]:
    """A clause's witness, or each form of a case; and if the backend can run none, why not."""
    simulates = id.startswith("device.") and judge.backend.supports("simulated")
    device = "simulated" if simulates else judge.backend.device
    forms = structures.witnesses(judge.backend, id) if id in structures.SLUGS else forms_of(id)
    if id == LAYERS.id:
        forms = list(structures.on_layers(judge.backend, 0, slice(1)))[:1] or forms
    programs: list[Program] = [(form,) for form in forms]
    programs = programs or [witness(id, device, judge.profile)]
    tried = [fitted(judge, program) for program in programs]
    traces = [
        t for t in tried if isinstance(t, Trace) and any(CHECKS[id] in s.fired for s in t.steps)
    ]
    return traces, tried[0] if isinstance(tried[0], str) else "a profile that has such a case"


def fitted(judge: Judge, program: Program) -> Trace | str:
    """The program as the backend would be asked for it, or what it lacks for that."""
    try:
        traced = trace(judge.profile, tuple(map(judge.backend.fitted, program)))
    except Unspecified as reason:  # such as a dtype that the device lacks
        return f"a profile and device that the spec covers here ({str(reason).partition(': ')[2]})"
    return judge.backend.lacks_for(traced) or traced


class Diverged(NamedTuple):
    """A program on which the backend and the spec differ."""

    key: str
    observation: Observation
    divergences: list[Divergence]


def key_of(program: Program) -> str:
    return digest_of(repr(program))


@dataclass
class Tally:
    coverage: Coverage
    keys: list[str] = field(default_factory=list)  # of every program
    drawn: Counter[Clause] = field(default_factory=Counter)  # steps that fire each, run or not
    diverged: list[Diverged] = field(default_factory=list)
    # For each clause whose witness was run: what kept it from showing the clause, or None.
    witnessed: dict[Clause, Divergence | None] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        return digest_of(" ".join(self.keys))

    @property
    def divergences(self) -> list[Divergence]:
        return [one for run in self.diverged for one in run.divergences]

    def run(self, judge: Judge, traced: Trace) -> list[Divergence]:
        self.keys.append(key_of(traced.program))
        self.drawn.update(clause for step in traced.steps for clause in step.fired)
        if found := judge.run(traced):
            self.diverged.append(Diverged(self.keys[-1], judge.observation(traced, found), found))
        return found


class Batch(ABC):
    """Programs to run. `origin` says how a finding among them came about."""

    origin: str

    @abstractmethod
    def traces(self, judge: Judge) -> Iterable[Trace]: ...

    def run(self, judge: Judge) -> Tally:
        """The divergences that need the least come first, so that they stand for the others."""
        tally = Tally(judge.coverage)
        for traced in self.traces(judge):
            tally.run(judge, traced)
        tally.diverged.sort(key=lambda run: len(run.divergences[-1].tags))
        return tally


class BitsInBitsOut(Batch):
    """No verdict can be trusted unless the driver passes every word through unchanged."""

    origin = "self-check"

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
    """The witness of each of these clauses, and every form of each of these cases."""

    ids: list[str]
    origin = "witness"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        return (traced for id in self.ids for traced in directed(judge, id)[0])

    def run(self, judge: Judge) -> Tally:
        tally = Tally(judge.coverage)
        for id in self.ids:
            for traced in directed(judge, id)[0]:
                before = judge.coverage.agreed[CHECKS[id]]
                found = tally.run(judge, traced)
                is_whole = judge.compared == len(traced.program) and not any(d.stops for d in found)
                if is_whole and judge.coverage.agreed[CHECKS[id]] > before:
                    tally.witnessed[CHECKS[id]] = None
                elif found:
                    tally.witnessed[CHECKS[id]] = found[-1]
        return tally


@dataclass
class WitnessesAround(Batch):
    """A second try for the witnesses that meet a trigger: that step is respelt, or left out."""

    ids: list[str]
    triggers: Sequence[Trigger]
    origin = "witness"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        for id in self.ids if self.triggers else ():
            for plain in directed(judge, id)[0]:
                builder = Builder(judge.profile, judge.backend, Random(0))
                builder.avoided = [one for one in self.triggers if one.clause.id != id]
                for op in plain.program:
                    builder.do(op)
                is_other = tuple(builder.ops) != plain.program
                if is_other and any(CHECKS[id] in step.fired for step in builder.steps):
                    yield builder.trace()


@dataclass
class Boundaries(Batch):
    seed: int
    part: int
    parts: int
    origin = "boundary"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        casts = boundary_casts(judge.backend.device, self.seed, self.part, self.parts)
        casts += casts_by_other_ways(judge.backend.device)[self.part :: self.parts]
        casts += extreme_casts(self.seed)[self.part :: self.parts]
        return (trace_covered(judge.profile, (op,)) for op in casts if judge.backend.can(op))


@dataclass
class Blocks(Batch):
    seed: int
    part: int
    size: int = 200
    origin = "sample"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        for number in range(self.size):
            dice = Random(f"{self.seed}/{self.part} {number}")
            builder = Builder(judge.profile, judge.backend, dice)
            use_blocks(builder)
            yield builder.trace()


@dataclass
class Structures(Batch):
    """The first batch of a slug has the samples too."""

    seed: int
    slug: str
    number: int = 0
    origin = "sample"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        key = f"{self.seed}/{self.number}"
        drawn = structures.cases(judge.backend, self.slug, key, with_samples=not self.number)
        return (trace(judge.profile, (op,)) for op in drawn)


@dataclass
class Layers(Batch):
    """The framework's own layers. For `check-model`, one program here stands for many."""

    seed: int
    part: int
    parts: int
    origin = "generated"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        part = slice(self.part, None, self.parts)
        ops = [on_a_layer(name, self.seed) for name in layer_names(judge.backend)[part]]
        ops += structures.on_layers(judge.backend, self.seed, part)
        return (trace(judge.profile, (op,)) for op in ops)


@dataclass
class Generated(Batch):
    seed: int
    number: int
    first: tuple[str, ...] = ()  # each program is about one of these topics,
    others: tuple[str, ...] = ()  # and mixes in some of these
    triggers: Sequence[Trigger] = ()
    size: int = 100
    origin = "generated"

    def traces(self, judge: Judge) -> list[Trace]:
        key, topics = f"{self.seed}/{self.number}", (self.first, self.others)
        return generation.programs(
            judge.profile, judge.backend, key, self.size, *topics, self.triggers
        )


@dataclass
class Steered(Batch):
    """Short programs that try every argument in one state."""

    seed: int
    state: str
    topics: tuple[str, ...]
    triggers: Sequence[Trigger] = ()
    origin = "generated"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        numbers = count()

        def new_builder() -> Builder:
            dice = Random(f"{self.seed}/{self.state} {next(numbers)}")
            return Builder(judge.profile, judge.backend, dice, self.triggers)

        return generation.steered(new_builder, self.state, self.topics, set())


@dataclass
class Large(Batch):
    seed: int
    topics: tuple[str, ...]
    triggers: Sequence[Trigger] = ()
    origin = "generated"

    def traces(self, judge: Judge) -> Iterator[Trace]:
        dice = (Random(f"{self.seed}/large {number}") for number in count())
        builders = (Builder(judge.profile, judge.backend, one, self.triggers) for one in dice)
        return generation.large(builders.__next__, self.topics)


@dataclass
class Replay(Batch):
    program: Program
    origin = "replay"

    def traces(self, judge: Judge) -> list[Trace]:
        try:
            traced = trace(judge.profile, tuple(map(judge.backend.fitted, self.program)))
        except Unspecified as reason:
            raise CannotRun(str(reason)) from None
        if lacking := judge.backend.lacks_for(traced):
            raise CannotRun(f"the program needs what the backend lacks: {lacking}")
        return [traced]


def crashed(profile: Profile, program: Program, cause: str) -> Divergence:
    return broken(program, trace(profile, program).steps[-1].fired, cause)
