"""A finding: one divergence, shrunk and written up."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from nncheck.backends.adapter import Adapter
from nncheck.judging.differences import Difference
from nncheck.judging.judge import Divergence, Judge
from nncheck.judging.scripts import expression, script
from nncheck.numbers.describe import describe
from nncheck.programs.format import Program
from nncheck.programs.tracing import trace
from nnspec.clauses import Clause
from nnspec.machine.operations import Cast, InitWeights, NewLinear, ToEmpty
from nnspec.machine.outcomes import ANY_TEXT, Object
from nnspec.numbers.formats import parse_format


class Verdict(StrEnum):
    """From the worst to the best."""

    FAIL = "fail"
    ERROR = "error"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    PASS = "pass"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    clause: Clause
    wrong: str
    where: str
    detail: str  # what was expected, and what came
    program: Program
    repro: str | None  # None for a backend that is not a Python package
    origin: str = ""  # the part of the run that first met it
    got: str = ""  # the wrong value itself, where the program always gives the same one

    def covers(self, divergence: Divergence) -> bool:
        """Whether the divergence is this finding again, perhaps in a larger program."""
        alike = (self.wrong, self.where) == (divergence.wrong, divergence.where)
        return alike and self.clause in (divergence.clause, *divergence.fired)


def write_up(judge: Judge, divergence: Divergence) -> Finding:
    backend, difference = judge.backend, divergence.difference
    repro = None
    if isinstance(backend, Adapter):
        traced = trace(judge.profile, divergence.program)
        repro = script(backend, traced, divergence)
    return Finding(
        Verdict.FAIL if difference else Verdict.ERROR,
        divergence.clause,
        divergence.wrong,
        divergence.where,
        _detail(divergence, difference) if difference else "",
        divergence.program,
        repro,
        got=_got(divergence, difference) if difference else "",
    )


def _got(divergence: Divergence, difference: Difference) -> str:
    """Known-fault files store this text, so its form is part of their format."""
    random = any(isinstance(op, NewLinear | InitWeights | ToEmpty) for op in divergence.program)
    if difference.check == "word":
        return "" if random else hex(difference.got)
    if difference.check in ("fact", "names", "plain", "result", "log"):
        return json.dumps(_without_ids(difference.got), sort_keys=True)
    return ""  # `wrong` has said all


def _without_ids(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_ids, value))
    return {} if isinstance(value, dict) and "id" in value else value


def _detail(divergence: Divergence, difference: Difference) -> str:
    op, expected, got = divergence.program[-1], difference.expected, difference.got
    place = expression(difference.path) if difference.path else ""
    match difference.check:
        case "raises" | "returns":
            options = ["no error"] * (difference.check == "returns") + expected
            return f"expected {' or '.join(options)}   got {got}"
        case "result" | "log":
            options = [_shown(divergence, option) for option in expected]
            return f"expected {' or '.join(options)}   got {_shown(divergence, got)}"
        case "word":
            target = parse_format(difference.dtype)
            place = f"{place} {difference.fact}[{difference.index}]"
            if isinstance(op, Cast):
                inputs = [describe(word, parse_format(op.source)) for word in op.words]
                place = f"input {', '.join(inputs[:2])}{', ...' * (len(inputs) > 2)}"
            return f"{place}   expected {describe(expected, target)}   got {describe(got, target)}"
        case "same" | "shares" | "same-word" | "other-words" if difference.other:
            when = "" if difference.other.step == len(divergence.program) - 1 else "the earlier "
            should = "should" if expected else "should not"
            claim = {
                "same": f"{should} be",
                "shares": f"{should} share storage with",
                "same-word": "should have the values of",
                "other-words": "should differ from",
            }
            return f"{place} {claim[difference.check]} {when}{expression(difference.other.path)}"
        case "statistic":
            return f"{place}   expected {expected[0]}   got {got:.3g}"
        case "absent":
            return f"{place} should {'not ' if expected else ''}have {got!r}"
        case "listed":
            return f"{place} should give its registered {expected!r}"
        case "mentions":
            wanted = " or ".join(" and ".join(map(repr, names)) for names in expected[:3])
            return f"expected a message with {wanted}   got {got!r}"
        case "warns":
            return f"expected {'a' if expected else 'no'} warning"
    return f"{place} {difference.fact}   expected {expected!r}   got {_shown(divergence, got)}"


def _shown(divergence: Divergence, value: Any) -> str:
    """A value of the spec's or of the backend's, with each object under a name that it has."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shown(divergence, item) for item in value)}]"
    if value is ANY_TEXT:
        return "any text"
    if isinstance(value, Object):
        return expression(divergence.sightings[value.ref].path)
    if isinstance(value, dict) and "id" in value:
        ref = divergence.ids.get(value["id"])
        return "another object" if ref is None else _shown(divergence, Object(ref))
    return repr(value)
