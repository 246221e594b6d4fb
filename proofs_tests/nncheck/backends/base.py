"""What the harness needs of a backend. A backend only reports; it never judges or repairs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nncheck.backends.capabilities import SHOWN_BY, declared, needs
from nncheck.backends.situations import SITUATIONS
from nncheck.errors import CannotRun
from nncheck.errors import Lost as Lost
from nnspec.clauses import Aspect
from nnspec.machine.operations import Cast, Op
from nnspec.machine.outcomes import Step
from nnspec.numbers.formats import coordinate_format, parse_format
from nnspec.profiles import PROFILES, Profile

if TYPE_CHECKING:
    import numpy as np

# All that a user can see after one operation. `interpreter.py` gives the layout.
Report = dict[str, Any]
NO_RESULT = ...  # in place of a result, where the framework's call has none to compare
WORDS_PER_CAST = 2**16


class Broken(Exception):
    """The backend, or its adapter, could not say what happened. The verdict is `error`."""


def checked_words(result: object, count: int, dtype: str) -> list[int]:
    """Even where any word is right, a cast must give words: `True` and `1.0` would equal 1."""
    limit = 1 << coordinate_format(parse_format(dtype)).width
    if not isinstance(result, list) or len(result) != count:
        raise Broken("a cast must give a list with one word for each coordinate")
    if not all(type(word) is int and 0 <= word < limit for word in result):
        raise Broken(f"a cast gives something that is no word of {dtype}")
    return result


class Backend(ABC):
    profile: str | Profile = "reference"  # it is checked against this unless the user names another
    device = "cpu"  # where programs make their tensors
    capabilities: frozenset[str]
    # Both hold clauses, whose verdict is then `unsupported` unless they are seen to fail.
    without: frozenset[str] = frozenset()  # it has no notion of these: steps that fire them go
    unjudged: frozenset[str] = frozenset()  # the steps run, but agreeing shows nothing about these

    def __init__(self, device: str | None = None) -> None:
        self.device = device or self.device

    @abstractmethod
    def describe(self) -> str:
        """Name, version and device, for a report's header."""

    @abstractmethod
    def begin(self) -> None:
        """Forget the last program."""

    @abstractmethod
    def perform(self, op: Op, names: Collection[str]) -> Report:
        """Run one operation, and report. `names` are the attributes to try on each module."""

    def close(self) -> None:  # noqa: B027 (most backends hold nothing)
        """Release whatever the backend started."""

    def supports(self, capability: str) -> bool:
        return capability in self.capabilities

    def can(self, op: Op) -> bool:
        return needs(op) <= self.capabilities

    def phrased(self, op: Op) -> Op:
        """The operation as this framework can be asked for it. The spec judges the same form."""
        return op

    def covers(self, earlier: Sequence[Step], op: Op, step: Step) -> bool:
        """Whether an operation that the backend can do means something to it in this state."""
        return (
            self.phrased(op) == op
            and not (self.without and any(clause.id in self.without for clause in step.fired))
            and not any(
                arises(earlier, op, step.state)
                for name, arises in SITUATIONS.items()
                if name not in self.capabilities
            )
        )

    def first_uncovered(self, program: Sequence[Op], steps: Sequence[Step]) -> int | None:
        for at, (op, step) in enumerate(zip(program, steps, strict=True)):
            if not (self.can(op) and self.covers(steps[:at], op, step)):
                return at
        return None

    @property
    def own_profile(self) -> Profile:
        if isinstance(self.profile, Profile):
            return self.profile
        return PROFILES[min(declared([self.profile], PROFILES))]

    @cached_property
    def unseen(self) -> Aspect:
        """The aspects that this backend's reports cannot show."""
        hidden = Aspect(0)
        for feature, aspect in SHOWN_BY.items():
            if not self.supports(feature):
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
        if lacking := needs(op) - self.capabilities:
            raise CannotRun(f"{self.describe()} has no {' or '.join(sorted(lacking))}")
        return op
