"""What a law is: a claim about the spec's own functions, and the way it is to be shown.

A claim is a function that returns whether the law holds for its arguments. Its first argument is
`twin`: when that is true it states a plausible falsehood instead, which the same method must
refute. That catches a claim that holds only because nothing reaches it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from inspect import getdoc
from typing import Any

Claim = Callable[..., bool]
Arguments = tuple[Any, ...]


class Method(StrEnum):
    SYMBOLIC = "CrossHair"
    ENUMERATION = "enumeration"
    SAMPLING = "sampling"


@dataclass(frozen=True)
class Law:
    claim: Claim
    method: Method
    # The arguments after `twin`. For CrossHair they are the leading ones; the rest are symbolic.
    cases: Callable[[], Iterable[Arguments]]
    clauses: tuple[str, ...]
    # What the method leaves out of the statement. Empty if it covers all of it.
    bounds: str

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


def _register(
    method: Method, cases: Callable[[], Iterable[Arguments]], clauses: Sequence[str], bounds: str
) -> Callable[[Claim], Claim]:
    def register(claim: Claim) -> Claim:
        law = Law(claim, method, cases, tuple(clauses), bounds)
        if LAWS.setdefault(law.name, law) is not law:
            raise ValueError(f"two laws are called {law.name}")
        return claim

    return register


def symbolic(
    *clauses: str, each: Sequence[Arguments] = ((),), within: str = ""
) -> Callable[[Claim], Claim]:
    """CrossHair must confirm every path, for `each` choice of the leading arguments."""
    return _register(Method.SYMBOLIC, lambda: each, clauses, within)


def exhaustive(
    *clauses: str, cases: Callable[[], Iterable[Arguments]], up_to: str
) -> Callable[[Claim], Claim]:
    return _register(Method.ENUMERATION, cases, clauses, up_to)


def tested(
    *clauses: str, cases: Callable[[], Iterable[Arguments]], on: str
) -> Callable[[Claim], Claim]:
    return _register(Method.SAMPLING, cases, clauses, on)
