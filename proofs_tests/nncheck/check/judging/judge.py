"""Running one program on a backend, for as long as its heap and the spec's still agree."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from nncheck.backends.aspects import Aspect
from nncheck.backends.base import Backend, Broken, Report
from nncheck.backends.traits import formats_and_devices
from nncheck.check.judging.blame import blamed
from nncheck.check.judging.blocks import block_divergences
from nncheck.check.judging.casts import CastJudge
from nncheck.check.judging.changes import ChangeComparer
from nncheck.check.judging.comparing import Comparer
from nncheck.check.judging.deciding import decides
from nncheck.check.judging.differences import Difference, Divergence, in_words
from nncheck.check.judging.layers import layer_divergences, layer_report
from nncheck.check.judging.observations import Observation, observed
from nncheck.check.judging.outcomes import other_differences, unnamed_cause, wrong_error
from nncheck.drivers.cases.structures.choosing import Given
from nncheck.drivers.cases.structures.trees import OF_TREES
from nncheck.errors import Lost
from nncheck.programs import situations
from nncheck.programs.block_forms import BlockOp
from nncheck.programs.checks import INTERRUPTING, RunCase, is_on_a_layer, on_structure, structure_in
from nncheck.programs.format import Program, handles_in, name_of
from nncheck.programs.tracing import Trace, trace_covered
from nnspec.clauses import Clause
from nnspec.fixtures import ALIAS, ALIASED
from nnspec.machine.operations import (
    AddHook,
    Call,
    Cast,
    Op,
    Register,
    RemoveHook,
    SetAttr,
)
from nnspec.machine.outcomes import Step
from nnspec.module.routing import is_ordinary
from nnspec.profiles import Profile
from nnspec.tensors import KEEPS_BITS

_WITHOUT_OBJECTS = Cast | BlockOp | RunCase
# What these do cannot be seen in the heap, so after any difference the two may have parted.
_UNSEEN_EFFECTS = (AddHook, RemoveHook, Call)
# The results of these follow from the order of names, or from which storages are shared.
_NEED_ORDER = {"load.tie-conflict", "load.keeps-ties", "type.integer-with-grad", "init.tied-slot"}
_NEED_ORDER |= {"load.shared-storage", "load.hook-raises", "load.pre-hook-changes-tree"}
_NEED_SHARING = {"load.shared-storage", "file.keeps-ties"}


@dataclass
class Coverage:
    """What the steps so far have shown."""

    steps: int = 0
    agreed: Counter[Clause] = field(default_factory=Counter)  # steps that fired each, and agreed
    pairs: set[tuple[str, str]] = field(default_factory=set)  # of an argument and a state
    # For each clause: the states in which it was compared, and those that programs set up for it
    # but did not get to, with a difference that ended one of them.
    reached: defaultdict[Clause, set[str]] = field(default_factory=lambda: defaultdict(set))
    blocked: dict[tuple[Clause, str], Divergence] = field(default_factory=dict)
    lacking: dict[Clause, str] = field(default_factory=dict)  # cases that did not apply, and why

    def add(self, other: "Coverage") -> None:
        self.steps += other.steps
        self.agreed += other.agreed
        self.pairs |= other.pairs
        for clause, states in other.reached.items():
            self.reached[clause] |= states
        self.blocked = other.blocked | self.blocked
        self.lacking |= other.lacking


class Judge:
    def __init__(self, backend: Backend, profile: Profile) -> None:
        self.backend, self.profile = backend, profile
        self.coverage = Coverage()
        self.avoid: Collection[str] = ()  # clauses, operations and dtypes that crash the backend
        self.announce: Callable[[Program], None] = lambda program: None
        self.pulse: Callable[[int | None], None] = lambda index: None
        self.has_interrupted = False
        self.compared = 0  # the steps of the last program
        self.reports: list[Report] = []  # and what each showed

    def run(self, trace: Trace) -> list[Divergence]:
        # Where tensors are values, an equal id does not show that two are the same.
        kind = ChangeComparer if self.backend.supports("identity") else Comparer
        comparer, names = kind(self.backend, self.profile), set[str]()
        found: list[Divergence] = []
        self.announce(trace.program)
        self.backend.begin()
        self.compared, self.reports = 0, []
        for index, (op, step) in enumerate(zip(*trace, strict=True)):
            if self._is_avoided(op, step) or (found and _depends_on_a_difference(step, comparer)):
                break
            if comparer.parted and not comparer.parted.isdisjoint(handles_in(op).values()):
                break
            if isinstance(op, SetAttr | Register) and is_ordinary(name := str(op.name)):
                names.update((name, ALIASED) if name == ALIAS else (name,))
            try:
                self.reports.append(report := self.perform(op, names, index))
                if isinstance(op, _WITHOUT_OBJECTS):
                    new, goes_on = self._alone(op, step, report, index)
                else:
                    differences, goes_on = self._differences(trace, index, comparer, report)
                    if differences and isinstance(comparer, ChangeComparer):
                        comparer = comparer.thorough(index)
                        differences, goes_on = self._differences(trace, index, comparer, report)
                    new, goes_on = self._divergences(trace, index, comparer, differences, goes_on)
            except Broken as error:
                new, goes_on = [broken(trace.program[: index + 1], step.fired, str(error))], False
            except (LookupError, TypeError, ValueError) as error:
                cause = f"the report is malformed: {type(error).__name__}: {error}"
                new, goes_on = [broken(trace.program[: index + 1], step.fired, cause)], False
            found += new
            if new or goes_on:
                self._count(trace, index, new)
            if not goes_on:
                break
        if found:
            self._note_blocked(trace, found[-1])
        return found

    def observation(self, trace: Trace, found: list[Divergence]) -> Observation:
        """Of the program that ran last. A backend that broke has none, and so is never known."""
        if not all(one.difference for one in found):
            return Observation()
        return observed(trace, self.reports, found, self.backend.supports("identity"))

    def perform(self, op: Op, names: Collection[str], index: int) -> Report:
        self.pulse(index)
        try:
            if isinstance(op, RunCase) and is_on_a_layer(op):
                report = layer_report(self.backend, op)
            else:
                report = self.backend.perform(op, names)
        except Exception as error:
            if not isinstance(error, Lost):  # as after a crash, the pulse tells which step it was
                self.pulse(None)
            raise
        self.pulse(None)
        return report

    def _is_avoided(self, op: Op, step: Step) -> bool:
        if not self.avoid:
            return False
        used = {name_of(op), *formats_and_devices(op), *(clause.id for clause in step.fired)}
        return not used.isdisjoint(self.avoid)

    def _alone(
        self, op: Cast | BlockOp | RunCase, step: Step, report: Report, index: int
    ) -> tuple[list[Divergence], bool]:
        """What differs, and whether the program can go on."""
        if isinstance(op, Cast):
            casts = CastJudge(self.backend, self.profile, lambda one: self.perform(one, (), index))
            return casts.divergences(op, step, report), True
        if isinstance(op, RunCase):
            return self._case(op, step, report)
        return block_divergences(self.profile, op, step, report), True

    def _divergences(
        self,
        trace: Trace,
        index: int,
        comparer: Comparer,
        differences: list[Difference],
        goes_on: bool,
    ) -> tuple[list[Divergence], bool]:
        if not differences:
            return [], goes_on
        op, step = trace.program[index], trace.steps[index]
        if wrong_casts := self._wrong_casts(step, differences[-1]):
            return wrong_casts, False
        program, before = trace.program[: index + 1], trace.before(index)
        tags = situations.tags(before, program[:-1], op)
        found = []
        for one in differences:
            stops = not goes_on and one is differences[-1]
            what = blamed(before, step, one), step.fired, one.code, in_words(one.code), tags, stops
            seen = dict(comparer.sightings), comparer.refs
            found.append(Divergence(program, *what, "", one, *seen, bool(step.outcomes[0].raises)))
        return found, goes_on

    def _differences(
        self, trace: Trace, index: int, comparer: Comparer, report: Report
    ) -> tuple[list[Difference], bool]:
        op, step = trace.program[index], trace.steps[index]
        error, into = wrong_error(step.outcomes, report), getattr(op, "into", None)
        first = getattr(op, "module", None)
        no_refusal = ("accepts", "raises-RecursionError")
        both_raise = error is not None and error.check == "raises" and error.code not in no_refusal
        if error and not both_raise:
            # Whatever differs in the heap follows from this, but the heaps may well agree.
            has_effect = into or isinstance(op, (Register, *_UNSEEN_EFFECTS))
            if has_effect or step.state != trace.before(index):
                return [error], False
            try:
                return [error], not comparer.compare(index, step.state, report, first)
            except Difference:
                return [error], False
        found = [error] if error else []
        try:
            found += comparer.compare(index, step.state, report, first)
        except Difference as difference:
            return [*found, *comparer.minor, difference], False
        if not error and into not in comparer.parted:
            found += other_differences(step.outcomes, report, comparer.is_object)
            if self.backend.supports("messages"):
                found += filter(None, [unnamed_cause(step.outcomes[0], report)])
        return found, not (found and isinstance(op, _UNSEEN_EFFECTS))

    def _case(self, op: RunCase, step: Step, report: Report) -> tuple[list[Divergence], bool]:
        self.has_interrupted |= step.fired[0] is INTERRUPTING
        if "lacks" in report:
            self.coverage.lacking[step.fired[0]] = report["lacks"]
            return [], False
        if not report["error"]:
            return [], True
        if is_on_a_layer(op):
            return layer_divergences(op, step.fired[0], report), True
        if unlisted := self._unlisted(op):
            return unlisted, True
        got = f"{report['error']}: {report['message'][:300]}".removesuffix(": ")
        difference = Difference(Aspect.OUTCOME, "case", "case", None, got, (), report["statement"])
        wrong = "fails" if report["error"] == "AssertionError" else f"raises {report['error']}"
        tags = situations.tags(step.state, (), op)
        given = structure_in(op)
        code = " ".join(f"case-{given.way} {given.form} {wrong}".split()) if given else "case"
        return [
            Divergence((op,), step.fired[0], step.fired, code, wrong, tags, False, "", difference)
        ], True

    def _unlisted(self, op: RunCase) -> list[Divergence]:
        """If a structure's parameters are not even listed, the rest follows from that."""
        given, ways = structure_in(op), self.backend.scene().ways("named_parameters", "parameters")
        if not given or given.layer or given.family in OF_TREES or not ways:
            return []
        listing = on_structure("members_are_listed", Given(ways[0], given.root))
        return self._aside([listing]) if (op.name, given.way) != (listing.name, ways[0]) else []

    def _aside(self, ops: Iterable[Op]) -> list[Divergence]:
        """Runs each as a program of its own, within a step of another."""
        outer = self.compared, self.reports
        found = [one for op in ops for one in self.run(trace_covered(self.profile, (op,)))]
        self.compared, self.reports = outer
        return found

    def _wrong_casts(self, step: Step, difference: Difference) -> list[Divergence]:
        """A wrong value is the cast's fault, not the module's, if the bare cast is wrong too."""
        if difference.check != "word":
            return []
        casts = (replace(cast, device=self.backend.device) for cast in step.casts)
        suspects = (c for c in casts if c.target == difference.dtype and self.backend.can(c))
        return self._aside(suspects)

    def _count(self, trace: Trace, index: int, found: list[Divergence]) -> None:
        """A step that differs counts only for the clauses that decide none of what differs."""
        coverage, op = self.coverage, trace.program[index]
        self.compared += 1
        coverage.steps += 1
        fired = agreed = trace.steps[index].fired
        for one in found:
            aspect = ~Aspect(0)
            if (difference := one.difference) and not one.stops and not one.where:
                aspect = Aspect(0) if difference.returns_nothing else difference.aspect
            agreed = tuple(c for c in agreed if not decides(c) & aspect and c is not one.clause)
        for clause in agreed:
            coverage.agreed[clause] += 1
        if met := situations.states(trace.before(index), trace.program[:index], op):
            coverage.pairs |= situations.pairs(op, met)
            for clause in fired:
                coverage.reached[clause] |= met

    def _note_blocked(self, trace: Trace, blocker: Divergence) -> None:
        for index in range(self.compared, len(trace.program)):
            met = situations.states(
                trace.before(index), trace.program[:index], trace.program[index]
            )
            for clause in trace.steps[index].fired:
                for state in met:
                    self.coverage.blocked.setdefault((clause, state), blocker)


def _depends_on_a_difference(step: Step, comparer: Comparer) -> bool:
    """Whether the step's right result follows from something in which the heaps already differ."""
    if any(comparer.in_other_mode.values()) and any(c.topic == "norm" for c in step.fired):
        return True
    needs = set[str]()
    if comparer.reordered - {"entries"}:
        needs |= _NEED_ORDER
    if comparer.doubted:
        needs |= _NEED_SHARING
    is_written = any(step.state.storages[ref] != words for ref, words in comparer.doubted.items())
    return is_written or any(clause.id in needs for clause in step.fired)


def broken(program: Program, fired: tuple[Clause, ...], cause: str) -> Divergence:
    clauses = [clause for clause in fired if decides(clause) is not Aspect.MESSAGE]
    return Divergence(program, [KEEPS_BITS, *clauses][-1], fired, "error", cause)
