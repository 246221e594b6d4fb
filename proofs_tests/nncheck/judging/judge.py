"""Running one program on a backend, and blaming the first difference on a clause."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from nncheck.backends.base import Backend, Broken, Lost, Report, checked_words
from nncheck.backends.capabilities import needs
from nncheck.judging.comparing import Comparer, unnamed_cause
from nncheck.judging.differences import Difference, Sighting
from nncheck.numbers.diagnose import diagnose
from nncheck.programs.format import Program
from nncheck.programs.tracing import Trace, trace_covered
from nnspec.clauses import REGISTRY, Aspect, Clause
from nnspec.machine.heap import Ref, State, words_of
from nnspec.machine.operations import Cast, CastMatrix, Op, Register, SetAttr
from nnspec.machine.outcomes import Step
from nnspec.module.routing import is_ordinary
from nnspec.module.tree import ENDS_ON_CYCLES
from nnspec.numbers.casts import Rounding
from nnspec.numbers.formats import ComplexFormat, coordinate_format, format_name, parse_format
from nnspec.numbers.words import matches
from nnspec.profiles import Profile
from nnspec.tensors import ARGUMENTS_UNCHANGED, KEEPS_BITS


@dataclass(frozen=True)
class Divergence:
    """A program whose last operation goes wrong."""

    program: Program
    clause: Clause
    fired: tuple[Clause, ...]
    wrong: str
    where: str = ""  # for a cast, its pair of formats
    # Without a difference, the backend broke, and `wrong` says how.
    difference: Difference | None = field(default=None, compare=False)
    sightings: Mapping[Ref, Sighting] = field(default_factory=dict, compare=False)
    ids: Mapping[object, Ref] = field(default_factory=dict, compare=False)


class Judge:
    def __init__(self, backend: Backend, profile: Profile) -> None:
        self.backend, self.profile = backend, profile
        self.cases: Counter[Clause] = Counter()  # steps that fired each clause and agreed
        self.steps = 0
        self.avoid: Collection[str] = ()  # clauses and capabilities that crash the backend
        self.announce: Callable[[Program], None] = lambda program: None
        self.pulse: Callable[[int | None], None] = lambda index: None

    def run(self, trace: Trace) -> list[Divergence]:
        """Stops at the first step that differs; only a cast can differ in several ways at once.

        A message that lacks a name leaves the two states alike, so the program goes on past it.
        """
        unnamed: list[Divergence] = []
        return self._until_different(trace, unnamed) + unnamed

    def _until_different(self, trace: Trace, unnamed: list[Divergence]) -> list[Divergence]:
        comparer, names = Comparer(self.backend, self.profile), set[str]()
        self.announce(trace.program)
        self.backend.begin()
        for index, (op, step) in enumerate(zip(*trace, strict=True)):
            if self.avoid and not (needs(op) | {c.id for c in step.fired}).isdisjoint(self.avoid):
                break
            if not self.backend.covers(trace.steps[:index], op, step):
                break
            if isinstance(op, SetAttr | Register) and is_ordinary(name := str(op.name)):
                names.add(name)
            try:
                report = self.perform(op, names, index)
                if isinstance(op, Cast) and not report["error"]:
                    if wrong := list(self._wrong_words(op, step, report["result"])):
                        return self._smallest_casts(op, wrong)
                else:
                    comparer.compare(step, report, vars(op).get("module"))
            except Difference as difference:
                found = self._wrong_casts(op, step, difference)
                return found or [_blamed(trace, index, difference, comparer)]
            except Broken as error:
                return [broken(trace.program[: index + 1], step.fired, str(error))]
            except (LookupError, TypeError, ValueError) as error:
                cause = f"the report is malformed: {type(error).__name__}: {error}"
                return [broken(trace.program[: index + 1], step.fired, cause)]
            self.steps += 1
            agreed = [clause for clause in step.fired if clause.id not in self.backend.unjudged]
            if self.backend.supports("messages") and (silent := unnamed_cause(step, report)):
                unnamed.append(_blamed(trace, index, silent, comparer))
                agreed = _beyond_messages(agreed)
            self.cases.update(agreed)
        return []

    def perform(self, op: Op, names: set[str], index: int) -> Report:
        self.pulse(index)
        try:
            report = self.backend.perform(op, names)
        except Exception as error:
            if not isinstance(error, Lost):  # as after a crash, the pulse tells which step it was
                self.pulse(None)
            raise
        self.pulse(None)
        return report

    def _wrong_words(
        self, op: Cast, step: Step, got: list[int]
    ) -> Iterator[tuple[int, Difference]]:
        expected, target = step.outcomes[0].result, parse_format(op.target)
        assert isinstance(expected, tuple)
        got = checked_words(got, len(expected), op.target)
        for index, (right, word) in enumerate(zip(expected, got, strict=True)):
            if right != word and not matches(right, word, target):
                yield (
                    index,
                    Difference(Aspect.VALUES, "", "word", right, word, (), "", index, op.target),
                )

    def _smallest_casts(self, op: Cast, wrong: list[tuple[int, Difference]]) -> list[Divergence]:
        """One divergence for each way of being wrong, on a single element where that shows it."""
        source, target = parse_format(op.source), parse_format(op.target)
        reads, writes = (1 + isinstance(format, ComplexFormat) for format in (source, target))
        saturate = self.profile.saturates(op.target) if op.saturate is None else op.saturate
        rounding = Rounding(op.rounding or Rounding.NEAREST_EVEN)
        where = f"{op.source} -> {op.target}"
        found: dict[tuple[Clause, str], Divergence] = {}
        for index, difference in wrong:
            element, part = divmod(index, writes)
            one = replace(op, words=op.words[element * reads : (element + 1) * reads])
            word = one.words[min(part, reads - 1)]
            pattern = diagnose(source, target, rounding, saturate, word, difference.got)
            fired = self._deciding(one, word, difference.got)
            if pattern and pattern.startswith("rounds twice"):
                fired = (REGISTRY["cast.rounds-once"],)
            text = pattern or "gives another value"
            if (fired[-1], text) in found:
                continue
            shown = (op,), replace(difference, wrong=text)
            again = self.perform(one, set(), 0)["result"] if one != op else None
            if again and again[part] == difference.got:
                shown = (one,), replace(difference, wrong=text, index=part)
            found[fired[-1], text] = Divergence(shown[0], fired[-1], fired, text, where, shown[1])
        return list(found.values())

    def _deciding(self, one: Cast, word: int, got: int) -> tuple[Clause, ...]:
        """A complex cast is not to blame if the cast of that coordinate alone is as wrong."""
        source, target = (coordinate_format(parse_format(n)) for n in (one.source, one.target))
        real = replace(one, source=format_name(source), target=format_name(target), words=(word,))
        if real != one and self.backend.can(real):
            for step in trace_covered(self.profile, (real,)).steps:
                result = self.perform(real, set(), 0)["result"]
                if result == [got] and any(self._wrong_words(real, step, result)):
                    return step.fired
        return trace_covered(self.profile, (one,)).steps[0].fired

    def _wrong_casts(self, op: Op, step: Step, difference: Difference) -> list[Divergence]:
        """A wrong value is the cast's fault, not the module's, if the bare cast is wrong too."""
        if difference.check != "word" and not isinstance(op, CastMatrix):
            return []
        dtype = op.target if isinstance(op, CastMatrix) else difference.dtype
        casts = (replace(cast, device=self.backend.device) for cast in step.casts)
        suspects = (cast for cast in casts if cast.target == dtype and self.backend.can(cast))
        traces = [trace_covered(self.profile, (cast,)) for cast in suspects]
        return [divergence for trace in traces for divergence in self.run(trace)]


def broken(program: Program, fired: tuple[Clause, ...], cause: str) -> Divergence:
    return Divergence(program, [KEEPS_BITS, *_beyond_messages(fired)][-1], fired, cause)


def _beyond_messages(clauses: Iterable[Clause]) -> list[Clause]:
    return [clause for clause in clauses if clause.decides is not Aspect.MESSAGE]


def _blamed(trace: Trace, index: int, difference: Difference, comparer: Comparer) -> Divergence:
    """The most particular clause that decides the aspect that differs."""
    step = trace.steps[index]
    before = trace.steps[index - 1].state if index else State()
    aspect = difference.aspect
    # Sharing is a fact about two tensors, and the other one may well be a slot.
    has_arguments = ARGUMENTS_UNCHANGED in step.fired and aspect is not Aspect.SHARING
    if has_arguments and _is_bystander(difference, before, step.state):
        aspect = Aspect.ARGUMENTS
    deciding = [clause for clause in step.fired if clause.decides & aspect]
    clause = deciding[-1] if deciding else next(iter(step.fired), KEEPS_BITS)
    if difference.wrong == "raises RecursionError" and ENDS_ON_CYCLES in step.fired:
        clause = ENDS_ON_CYCLES
    program = trace.program[: index + 1]
    return Divergence(
        program,
        clause,
        step.fired,
        difference.wrong,
        "",
        difference,
        comparer.sightings,
        comparer.refs,
    )


def _is_bystander(difference: Difference, before: State, after: State) -> bool:
    """Whether the difference is in a caller's checkpoint or tensor that the spec left alone."""
    ref = before.handles.get(difference.path[0]) if difference.path else None
    if not isinstance(ref, str) or ref in after.modules:
        return False
    if ref in after.checkpoints and len(difference.path) > 1:
        ref = after.checkpoints[ref].entries[difference.path[1][1]]
    if not isinstance(ref, str) or ref not in after.tensors:
        return True
    old, new = before.tensors[ref], after.tensors[ref]
    return old == new and words_of(old, before.storages) == words_of(new, after.storages)
