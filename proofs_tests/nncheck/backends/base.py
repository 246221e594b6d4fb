"""What the harness needs of a backend. A backend only reports; it never judges or repairs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nncheck.backends import traits
from nncheck.backends.aspects import Aspect
from nncheck.drivers.cases.structures.scenes import Scene
from nncheck.errors import CannotRun
from nncheck.programs.checks import RunCase
from nncheck.programs.tracing import Trace
from nnspec.clauses import Level
from nnspec.machine.operations import Cast, NewBatchNorm, NewLinear, NewTensor, Op
from nnspec.machine.outcomes import Step
from nnspec.numbers.formats import coordinate_format, parse_format
from nnspec.profiles import CHOICES, PROFILES, Profile
from nnspec.tensors import META, word_count

if TYPE_CHECKING:
    import numpy as np

# All that a user can see after one operation. `nncheck.drivers.runner.execution` gives the layout.
Report = dict[str, Any]
NO_RESULT = ...  # in place of a result, where the framework's call has none to compare
WORDS_PER_CAST = 2**16


class Broken(Exception):
    """The backend, or its driver, could not say what happened. The verdict is `error`."""


def checked_words(result: object, count: int, dtype: str) -> list[int]:
    """Even where any word is right, a cast must give words: `True` and `1.0` would equal 1."""
    limit = 1 << coordinate_format(parse_format(dtype)).width
    if not isinstance(result, list) or len(result) != count:
        raise Broken(f"a cast must give {count} words: one for each number, or two if complex")
    if not all(type(word) is int and 0 <= word < limit for word in result):
        raise Broken(f"a cast gives something that is no word of {dtype}")
    return result


def declared(names: Iterable[str], among: Iterable[str]) -> frozenset[str]:
    """Refuses a misspelt name, which would quietly leave something untested."""
    found, among = frozenset(names), frozenset(among)
    for name in sorted(found - among):
        near = "".join(f"; did you mean {one!r}?" for one in get_close_matches(name, among, 1))
        raise CannotRun(f"the backend declares {name[:80]!r}, which nnspec does not know{near}")
    return found


def declared_profile(name: str, choices: Mapping[str, Any]) -> Profile:
    declared([name], PROFILES)
    declared(choices, (choice.name for choice in CHOICES))
    for choice in CHOICES:
        if (option := choices.get(choice.name)) not in (None, *choice.options):
            known = ", ".join(map(repr, choice.options))
            raise CannotRun(f"the choice {choice.name} is one of {known}, not {option!r:.80}")
    own = replace(PROFILES[name], **choices)
    return own if own == PROFILES[name] else replace(own, name=f"{name} with other choices")


def _on_meta(op: Op) -> Op:
    match op:
        case NewTensor(words=None):
            return replace(op, words=(0,) * word_count(op.dtype, op.shape), device=META)
        case NewLinear(storage_free=True) | NewBatchNorm(storage_free=True):
            return replace(op, storage_free=False, device=META)
    return op


class Backend(ABC):
    own_profile: Profile  # it is checked against this unless the user names another
    level: Level  # the weakest level that fails a run, unless the user names another
    device = "cpu"  # where programs make their tensors
    capabilities: frozenset[str]  # at least its dtypes, its devices and its `traits.TRAITS`
    unjudged: Mapping[str, str] = {}  # clauses about which agreeing shows nothing, and why
    left_out: Mapping[str, str] = {}  # clauses that no step may fire, and why

    @abstractmethod
    def describe(self) -> str:
        """Name, version and device, for a report's header."""

    @abstractmethod
    def lacks(self, op: Op) -> Collection[str]:
        """What the operation needs and the backend does not have, in words for its author."""

    @abstractmethod
    def begin(self) -> None:
        """Forget the last program."""

    @abstractmethod
    def perform(self, op: Op, names: Collection[str]) -> Report:
        """Run one operation, and report. `names` are the attributes to try on each module."""

    def scene(self) -> Scene:
        """An empty one, for a case on a structure. Only a driver has functions for those."""
        return Scene({}, {}, {})

    def scene_of(self, op: RunCase) -> Scene:
        """With the lines of a case that the backend can run."""
        return self.scene()

    def supports(self, capability: str) -> bool:
        return capability in self.capabilities

    def can(self, op: Op) -> bool:
        return not self.lacks(op)

    def fitted(self, op: Op) -> Op:
        """Without gradients, no tensor requires one, and with `meta` alone, that is where tensors
        without storage are. The spec judges the same form."""
        op = _on_meta(op) if self.supports(META) and not self.supports("storage-free") else op
        is_moot = isinstance(op, NewTensor) and op.requires_grad and not self.supports("gradients")
        return replace(op, **{"requires_grad": False}) if is_moot else op

    def lacks_in(self, earlier: Sequence[Step], op: Op, step: Step) -> str:
        """The trait that the step relies on because of its state, if the backend lacks one."""
        for name, relies_on_it in self._absent_traits:
            if relies_on_it(earlier, op, step):
                return traits.TRAITS[name]
        return self._why_left_out(step)

    def _why_left_out(self, step: Step) -> str:
        reasons = (self.left_out.get(clause.id) for clause in step.fired)
        return next(filter(None, reasons), "") if self.left_out else ""

    @cached_property
    def _absent_traits(self) -> list[tuple[str, traits.Reliance]]:
        return [item for item in traits.RELIED_ON.items() if not self.supports(item[0])]

    def lacks_for(self, trace: Trace) -> str:
        """Why it cannot run a whole program, or ""."""
        if reason := next(filter(None, map(self._why_left_out, trace.steps)), ""):
            return reason
        if lacking := dict.fromkeys(what for op in trace.program for what in self.lacks(op)):
            return ", ".join(lacking)
        steps = enumerate(zip(*trace, strict=True))
        return next(filter(None, (self.lacks_in(trace.steps[:n], *s) for n, s in steps)), "")

    @cached_property
    def unseen(self) -> Aspect:
        """The aspects that this backend's reports cannot show."""
        hidden = Aspect(0)
        for trait, aspect in traits.SHOWS.items():
            if not self.supports(trait):
                hidden |= aspect
        return hidden

    def cast_array(
        self, words: "np.ndarray", source: str, target: str, rounding: str, saturate: bool
    ) -> "np.ndarray":
        """Many words at once, for a sweep. Backends that hold arrays do this faster."""
        import numpy as np

        results: list[int] = []
        for at in range(0, len(words), WORDS_PER_CAST):
            some = words[at : at + WORDS_PER_CAST].tolist()
            self.begin()
            report = self.perform(self.cast_op(source, target, rounding, saturate, some), ())
            if report["error"]:
                raise Broken(f"the cast raised {report['error']}: {report['message'][:300]}")
            results += checked_words(report["result"], len(some), target)
        return np.array(results, np.min_scalar_type((1 << parse_format(target).width) - 1))

    def cast_op(
        self, source: str, target: str, rounding: str, saturate: bool, words: Collection[int] = ()
    ) -> Cast:
        """The operation behind `cast_array`; raises `CannotRun` if the backend lacks it."""
        mode: Any = None if rounding == "nearest-even" else rounding
        op = Cast(source, target, tuple(words), mode, saturate or None, self.device)
        if lacking := self.lacks(op):
            raise CannotRun(f"{self.describe()} has no {' or '.join(sorted(lacking))}")
        return op
