"""Judging a cast: each way in which it is wrong, on one element, with the mistake behind it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from nncheck.backends.aspects import Aspect
from nncheck.backends.base import Backend, Report, checked_words
from nncheck.check.judging.differences import Difference, Divergence
from nncheck.check.judging.outcomes import wrong_error
from nncheck.programs.numbers.diagnose import diagnose
from nncheck.programs.situations import route_of
from nncheck.programs.tracing import trace_covered
from nnspec.clauses import Clause
from nnspec.machine.operations import Cast
from nnspec.machine.outcomes import Step
from nnspec.numbers.casts import ROUNDS_ONCE, Rounding
from nnspec.numbers.formats import ComplexFormat, coordinate_format, format_name, parse_format
from nnspec.numbers.words import matches
from nnspec.profiles import Profile

UNEXPLAINED = "gives another value"


def pattern_code(pattern: str) -> str:
    return re.sub(r"\W+", "-", pattern.lower())


class CastJudge:
    def __init__(self, backend: Backend, profile: Profile, perform: Callable[[Cast], Report]):
        self.backend, self.profile, self.perform = backend, profile, perform

    def divergences(self, op: Cast, step: Step, report: Report) -> list[Divergence]:
        if report["error"]:
            return self._raising(op, step, report)
        plain = replace(op, way=None)
        if op.way and self.backend.can(plain) and _outcome(self.perform(plain)) == _outcome(report):
            op = plain  # any mistake is the cast's own
        source, target = parse_format(op.source), parse_format(op.target)
        reads, writes = (1 + isinstance(format, ComplexFormat) for format in (source, target))
        if (dtype := report.get("dtype", op.target)) != op.target:
            return [self._of_another_dtype(op, replace(op, words=op.words[:reads]), step, dtype)]
        saturate = self.profile.saturates(op.target) if op.saturate is None else op.saturate
        rounding = Rounding(op.rounding or Rounding.NEAREST_EVEN)
        found: dict[tuple[Clause, str], Divergence] = {}
        for difference in _wrong_words(op, step, report["result"]):
            element, part = divmod(difference.index, writes)
            one = replace(op, words=op.words[element * reads : (element + 1) * reads])
            word = one.words[min(part, reads - 1)]
            text = diagnose(source, target, rounding, saturate, word, difference.got) or UNEXPLAINED
            is_twice = text.startswith("rounds twice")
            fired = (ROUNDS_ONCE,) if is_twice else self._deciding(one, word, difference.got)
            if (fired[-1], text) in found:
                continue
            shown, difference = op, replace(difference, code=pattern_code(text))
            again = self.perform(one)["result"] if one != op else None
            if again and again[part] == difference.got:
                shown, difference = one, replace(difference, index=part)
            found[fired[-1], text] = _divergence(shown, fired, text, difference)
        return list(found.values())

    def _of_another_dtype(self, op: Cast, first: Cast, step: Step, dtype: str) -> Divergence:
        """On the first element, if that is enough."""
        alone = trace_covered(self.profile, (first,)).steps
        if alone and self.perform(first).get("dtype") == dtype:
            op, step = first, alone[0]
        difference = Difference(Aspect.TYPE, "dtype", "fact", op.target, dtype, fact="dtype")
        return _divergence(op, step.fired, "gives another dtype", difference)

    def _raising(self, op: Cast, step: Step, report: Report) -> list[Divergence]:
        """On the first element that raises alone. It may raise where any result is right."""
        reads = 1 + isinstance(parse_format(op.source), ComplexFormat)
        elements = [op.words[at : at + reads] for at in range(0, len(op.words), reads)]
        ones = (trace_covered(self.profile, (replace(op, words=words),)) for words in elements)
        specified = [(one.program[0], one.steps[0]) for one in ones if one.program]
        for one, its_step in specified:
            assert isinstance(one, Cast)
            if difference := wrong_error(its_step.outcomes, self.perform(one)):
                return [_divergence(one, its_step.fired, _raised(difference), difference)]
        if len(specified) == len(elements):
            difference = wrong_error(step.outcomes, report)
            assert difference is not None
            return [_divergence(op, step.fired, _raised(difference), difference)]
        rest = replace(op, words=tuple(word for one, _ in specified for word in vars(one)["words"]))
        return self.divergences(
            rest, trace_covered(self.profile, (rest,)).steps[0], self.perform(rest)
        )

    def _deciding(self, one: Cast, word: int, got: int) -> tuple[Clause, ...]:
        """A complex cast is not to blame if the cast of that coordinate alone is as wrong."""
        source, target = (coordinate_format(parse_format(n)) for n in (one.source, one.target))
        real = replace(one, source=format_name(source), target=format_name(target), words=(word,))
        if real != one and self.backend.can(real):
            for step in trace_covered(self.profile, (real,)).steps:
                result = self.perform(real)["result"]
                if result == [got] and any(_wrong_words(real, step, result)):
                    return step.fired
        return trace_covered(self.profile, (one,)).steps[0].fired


def _outcome(report: Report) -> object:
    return report["result"], report.get("dtype")


def _raised(difference: Difference) -> str:
    return difference.code.replace("-", " ", 1)


def _divergence(
    op: Cast, fired: tuple[Clause, ...], text: str, difference: Difference
) -> Divergence:
    where = route_of(op)
    tags = frozenset({where})
    return Divergence(
        (op,), fired[-1], fired, difference.code, text, tags, False, where, difference
    )


def _wrong_words(op: Cast, step: Step, got: list[int]) -> Iterator[Difference]:
    expected, target = step.outcomes[0].result, parse_format(op.target)
    assert isinstance(expected, tuple)
    got = checked_words(got, len(expected), op.target)
    for index, (right, word) in enumerate(zip(expected, got, strict=True)):
        if right != word and not matches(right, word, target):
            yield Difference(Aspect.VALUES, "", "word", right, word, (), "", index, op.target)
