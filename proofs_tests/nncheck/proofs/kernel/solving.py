"""Putting claims about words to Z3."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import z3

from nncheck.proofs.kernel.bitvectors import Term

TIMEOUT_SECONDS = 300
# Straight to SAT. Z3 makes an out-of-range conversion to an integer an uninterpreted function.
_TACTICS = ("simplify", "fpa2bv", "simplify", "ackermannize_bv", "bit-blast", "aig", "sat")

Answer = Literal["proved", "refuted", "unknown"]


@dataclass(frozen=True)
class Claim:
    holds: Term
    # These three describe a counterexample.
    inputs: Sequence[Term]
    result: Term
    options: str = ""


@dataclass(frozen=True)
class Result:
    status: Answer
    counterexample: str | None = None


def solve(statements: Iterable[Term]) -> tuple[Answer, Any]:
    """Whether all of them always hold, and if they are refuted, a model in which one does not.

    The modes of one cast share most of their circuit, so one query is cheaper than one for each.
    """
    solver = z3.Then(*_TACTICS).solver()
    solver.set(timeout=1000 * TIMEOUT_SECONDS)
    solver.add(z3.Not(z3.And(*statements)))
    answer = solver.check()
    if answer == z3.sat:
        return "refuted", solver.model()
    return "proved" if answer == z3.unsat else "unknown", None


def decide(claims: Sequence[Claim]) -> Result:
    status, model = solve(claim.holds for claim in claims)
    if status != "refuted":
        return Result(status)
    false = min(claims, key=lambda claim: z3.is_true(model.eval(claim.holds, True)))
    *given, got = (hex(model.eval(term, True).as_long()) for term in (*false.inputs, false.result))
    options = f" ({false.options})" if false.options else ""
    return Result(status, f"{', '.join(given)} gives {got}{options}")
