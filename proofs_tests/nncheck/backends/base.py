"""What the harness needs of a backend. A backend only reports; it never judges or repairs."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nncheck.backends.capabilities import SHOWN_BY, needs
from nncheck.errors import CannotRun
from nnspec.clauses import Aspect
from nnspec.machine.operations import Cast, Op
from nnspec.numbers.formats import parse_format

if TYPE_CHECKING:
    import numpy as np

# All that a user can see after one operation. `interpreter.py` gives the layout.
Report = dict[str, Any]


class Broken(Exception):
    """The backend, or its adapter, could not say what happened. The verdict is `error`."""


class Backend(ABC):
    profile = "reference"  # the one that it is checked against unless the user names another
    device = "cpu"  # where programs make their tensors
    capabilities: frozenset[str]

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

        self.begin()
        report = self.perform(self.cast_op(source, target, rounding, saturate, words.tolist()), ())
        if report["error"]:
            raise Broken(f"the cast raised {report['error']}: {report['message']}")
        width = parse_format(target).width
        return np.array(report["result"], np.min_scalar_type((1 << width) - 1))

    def cast_op(
        self, source: str, target: str, rounding: str, saturate: bool, words: Collection[int] = ()
    ) -> Cast:
        """The operation behind `cast_array`; raises `CannotRun` if the backend lacks it."""
        mode: Any = None if rounding == "nearest-even" else rounding
        op = Cast(source, target, tuple(words), mode, saturate or None, self.device)
        if lacking := needs(op) - self.capabilities:
            raise CannotRun(f"{self.describe()} has no {' or '.join(sorted(lacking))}")
        return op
