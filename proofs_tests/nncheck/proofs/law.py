"""What a law is: a claim about the spec's own functions, and the way it is to be shown.

A claim is a function that fails a `check`, or returns False, where the law does not hold. Its first
argument is `twin`: when that is true it states a plausible falsehood instead, which must be
refuted. That catches a claim that holds only because nothing reaches it.

A law names no clause. The catalogue in `breaks/` does that, with a break for each.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from inspect import getdoc
from typing import Any

from nncheck.proofs.evidence import Label

Claim = Callable[..., bool | None]
Arguments = tuple[Any, ...]
Cases = Callable[[], Iterable[Arguments]]


@dataclass(frozen=True)
class Law:
    claim: Claim
    label: Label  # if it holds
    # The leading arguments after `twin`. The others stand for any value of their types.
    cases: Cases
    bounds: str = ""  # what the claim leaves out of the statement
    parts: int = 1  # into how many jobs the cases are split

    @property
    def name(self) -> str:
        return self.claim.__name__.replace("_", "-")

    @property
    def topic(self) -> str:
        return self.claim.__module__.rpartition(".")[2]

    @property
    def statement(self) -> str:
        return " ".join((getdoc(self.claim) or "").partition("\n\n")[0].split())


LAWS: dict[str, Law] = {}


def _register(label: Label, cases: Cases, bounds: str, parts: int = 1) -> Callable[[Claim], Claim]:
    def register(claim: Claim) -> Claim:
        law = Law(claim, label, cases, bounds, parts)
        if LAWS.setdefault(law.name, law) is not law:
            raise ValueError(f"two laws are called {law.name}")
        return claim

    return register


def symbolic(
    each: Sequence[Arguments] = ((),), within: str = "", parts: int = 1
) -> Callable[[Claim], Claim]:
    """The claim must hold on every path, for `each` choice of the leading arguments."""
    return _register(Label.CONFIRMED if within else Label.PROVED, lambda: each, within, parts)


def inductive(each: Sequence[Arguments] = ((),)) -> Callable[[Claim], Claim]:
    """The claim runs a whole function on a tree of any size: see `symbolic/induction.py`."""
    return _register(Label.INDUCTIVE, lambda: each, "")


def exhaustive(up_to: str, cases: Cases = lambda: ((),)) -> Callable[[Claim], Claim]:
    return _register(Label.EXHAUSTIVE, cases, up_to)


def tested(on: str, cases: Cases) -> Callable[[Claim], Claim]:
    return _register(Label.TESTED, cases, on)
