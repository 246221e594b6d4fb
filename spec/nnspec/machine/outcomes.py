"""What one step gives."""

from dataclasses import dataclass
from typing import NamedTuple

from nnspec.clauses import Clause
from nnspec.machine.heap import Ref, State
from nnspec.machine.operations import Cast

# Errors are compared by kind, never by wording. Running out of stack is not a refusal.
ANY_REFUSAL = ("KeyError", "RuntimeError", "TypeError", "ValueError")
ANY_TEXT = ...  # as a result


@dataclass(frozen=True)
class Object:
    """A heap object within a result. Other results are None, bools, ints, strings and tuples."""

    ref: Ref


class Outcome(NamedTuple):
    result: object = None
    raises: tuple[str, ...] = ()  # the kinds of error that are right; none if the call returns
    log: tuple[object, ...] | None = ()  # what hooks saw, in order; None where that is open
    warns: bool | None = None  # None where that is open
    names: tuple[tuple[str, ...], ...] = ()  # the error's message holds all the names of one group


class Step(NamedTuple):
    state: State
    outcomes: tuple[Outcome, ...]  # any one of them is right
    fired: tuple[Clause, ...]  # in the order in which the rule came to them
    casts: tuple[Cast, ...] = ()  # the scalar casts that the step relied on


class Unspecified(Exception):
    """The spec does not say what this operation does in this state, so it is never judged."""


class Refusal(Exception):
    """The operation raises. Its changes are dropped, unless `keep` says otherwise."""

    def __init__(self, kinds: tuple[str, ...], keep: bool = False) -> None:
        self.kinds = kinds
        self.keep = keep
