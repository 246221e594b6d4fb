"""A divergence as a Python script that fails while the fault is there."""

import ast
from collections.abc import Iterable
from typing import Any

from nncheck.backends.adapter import Adapter, is_import
from nncheck.backends.spelling import are_readable, attribute
from nncheck.judging.differences import Difference, Path, Sighting
from nncheck.judging.judge import Divergence
from nncheck.numbers.describe import number_text
from nncheck.programs.tracing import Trace
from nnspec.machine.operations import Call, Cast, Op, Repr
from nnspec.machine.outcomes import ANY_TEXT, Object
from nnspec.numbers.formats import Encoding, FloatFormat, coordinate_format, parse_format
from nnspec.scalars import is_tensor_cast

# Facts that only a script asks for, or that it asks for in its own way.
SCRIPT_VIEWS = {
    "entries": "{0}",
    "is_checkpoint": "isinstance({0}, dict)",
    "has_grad": "isinstance(grad_bits({0}), list)",
}


def expression(path: Path) -> str:
    text: str = path[0]
    for kind, name in path[1:]:
        text = attribute(text, name) if kind == "read" else f"{text}[{name!r}]"
    return text


def script(adapter: Adapter, trace: Trace, divergence: Divergence) -> str:
    adapter.readable = adapter.shows_numbers
    adapter.bare_modules = not any(isinstance(op, Call | Repr) for op in trace.program)
    try:
        body = "\n".join(_Writer(adapter, trace, divergence).lines())
    finally:
        adapter.readable = adapter.bare_modules = False
    return _with_definitions(adapter, body)


def _with_definitions(adapter: Adapter, body: str) -> str:
    """Put before the body the definitions that it needs, and the adapter's settings."""
    glossary = {name: adapter.named(text) for name, text in adapter.glossary.items()}
    used = {"fw", *(name for name, text in adapter.glossary.items() if name == text)}
    pending = [body, *(glossary[name] for name in used)]
    while pending:
        names = {n.id for n in ast.walk(ast.parse(pending.pop())) if isinstance(n, ast.Name)}
        pending += [glossary[name] for name in names - used if name in glossary]
        used |= names
    kept = [text for name, text in glossary.items() if name in used]
    imports = "\n".join(filter(is_import, kept))
    return "\n\n".join([imports, *(text for text in kept if not is_import(text)), body]) + "\n"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, adapter: Adapter, trace: Trace, divergence: Divergence) -> None:
        self.adapter, self.trace, self.divergence = adapter, trace, divergence
        self.last = len(trace.program) - 1
        self.remember: dict[int, str] = {}  # a line to run after an earlier step

    def lines(self) -> list[str]:
        difference = self.divergence.difference
        ending = self._ending(difference) if difference else self._step(self.last)
        lines = []
        for index in range(self.last):
            lines += self._step(index)
            lines += [self.remember[index]] if index in self.remember else []
        return lines + ending

    def _statement(self, op: Op, into: str | None = None) -> str:
        into, line = into or vars(op).get("into"), self.adapter.line(op)
        if into:
            return f"{into} = {line}"
        unwrapped = line.removeprefix("incompatible(")  # it only sorts a result, unused here
        return line if unwrapped == line else unwrapped[:-1]

    def _step(self, index: int) -> list[str]:
        line = self._statement(self.trace.program[index])
        if any(outcome.raises for outcome in self.trace.steps[index].outcomes):
            return ["try:", f"    {line}", "except Exception:", "    pass"]
        return [line]

    def _view(self, fact: str, path: Path) -> str:
        return {**self.adapter.facts, **SCRIPT_VIEWS}[fact].format(expression(path))

    def _earlier(self, sighting: Sighting | None, view: str = "{0}") -> str:
        """An expression for something as it was when it was last seen."""
        assert sighting is not None
        text = view.format(expression(sighting.path))
        if sighting.step == self.last:
            return text
        self.remember[sighting.step] = f"before = {text}"
        return "before"

    def _literal(self, value: Any) -> str:
        if isinstance(value, Object):
            return expression(self.divergence.sightings[value.ref].path)
        if isinstance(value, tuple):
            return f"[{', '.join(map(self._literal, value))}]"
        return repr(value)

    def _ending(self, difference: Difference) -> list[str]:
        """The last operation, and what must hold of it."""
        op, expected = self.trace.program[-1], difference.expected
        match difference.check:
            case "raises" | "returns":
                return self._expecting(self._statement(op), expected, difference.check == "raises")
            case "mentions":
                options = " or ".join(f"mentions(error, {str(list(g))[1:-1]})" for g in expected)
                run = _indented([self._statement(op)])
                return ["try:", *run, "except Exception as error:", f"    assert {options}, error"]
            case "result" if expected == [ANY_TEXT]:
                return [f"assert isinstance({self._statement(op)}, str)"]
            case "warns":
                return [
                    *filter(None, [self.adapter.named(self.adapter.always_warn)]),
                    "with warnings.catch_warnings(record=True) as caught:",
                    *_indented(["warnings.simplefilter('always')", *self._step(self.last)]),
                    f"assert {'' if expected else 'not '}caught",
                ]
            case "result" | "log":
                name = vars(op).get("into") or difference.check
                name = "log" if difference.check == "log" else name
                run = (
                    ["log.clear()", *self._step(self.last)]
                    if name == "log"
                    else [self._statement(op, name)]
                )
                options = " or ".join(f"same({name}, {self._literal(one)})" for one in expected)
                return [*run, f"assert {options}, {name}"]
            case "word" if isinstance(op, Cast):
                return [self.adapter.renamed(self._cast_assertion(op, difference))]
        return [*self._step(self.last), *self._state_assertion(difference)]

    def _expecting(self, line: str, kinds: list[str], must_raise: bool) -> list[str]:
        if not kinds:
            return [line]
        lines = ["try:", f"    {line}"]
        if "RuntimeError" in kinds:  # running out of stack is no refusal
            lines += ["except (RecursionError, NotImplementedError):", "    raise"]
        caught = kinds[0] if len(kinds) == 1 else f"({', '.join(kinds)})"
        lines += [f"except {caught}:", "    pass"]
        return lines + (["else:", "    raise AssertionError('no error')"] if must_raise else [])

    def _cast_assertion(self, op: Cast, difference: Difference) -> str:
        word = difference.expected
        if self.adapter.readable and len(op.words) == 1 and is_tensor_cast(op):
            both = (word, difference.got)
            if isinstance(word, int) and word and difference.got and are_readable(both, op.target):
                value = number_text(word, coordinate_format(parse_format(op.target)))
                return f"assert {self.adapter.tensor_cast(op)}.item() == {value}"
        return _word_assertion(self.adapter.cast_of(op, None), difference)

    def _state_assertion(self, difference: Difference) -> list[str]:
        path, fact, expected = difference.path, difference.fact, difference.expected
        here = expression(path)
        match difference.check:
            case "plain":
                return [f"assert same({here}, {expected!r})"]
            case "absent":
                return [f"assert {'not ' if expected else ''}hasattr({here}, {difference.got!r})"]
            case "fact" if fact == "has_grad" and not expected:
                return [f"assert {self._view('grad', path)} is None"]
            case "fact" if fact == "shape" and expected is None:
                return self._expecting(self._view(fact, path), ["RuntimeError"], must_raise=True)
            case "fact":
                return [f"assert {self._view(fact, path)} == {expected!r}"]
            case "names":
                return [f"assert list({self._view(fact, path)}) == {expected!r}"]
            case "listed":
                return [
                    f"assert {attribute(here, expected)} is {self._view(fact, path)}[{expected!r}]"
                ]
            case "same":
                other = self._earlier(difference.other)
                return [f"assert {here} {'is' if expected else 'is not'} {other}"]
            case "shares":
                other = self._earlier(difference.other, self.adapter.facts["storage"])
                return [
                    f"assert {self._view('storage', path)} {'==' if expected else '!='} {other}"
                ]
            case "same-word":
                other = self._earlier(difference.other, self.adapter.facts["words"])
                return [
                    f"assert {self._view(fact, path)}[{difference.index}] == {other}[{expected}]"
                ]
            case "other-words":
                other = self._earlier(difference.other, self.adapter.facts["words"])
                return [f"assert {self._view(fact, path)} != {other}"]
            case "statistic":
                claim, mean, scale = expected
                return [
                    f"z = np.array({here}.tolist()).ravel()",
                    "z = np.concatenate([z.real, z.imag]) if np.iscomplexobj(z) else z",
                    f"z = (z - {mean}) / {scale}",
                    f"assert {claim}",
                ]
        return [_word_assertion(self._view(fact, path), difference)]


def _word_assertion(words: str, difference: Difference) -> str:
    word = f"{words}[{difference.index}]"
    if isinstance(difference.expected, int):
        return f"assert {word} == {difference.expected:#x}"
    format = coordinate_format(parse_format(difference.dtype))
    assert isinstance(format, FloatFormat), "only a float can be any NaN"
    if format.encoding is Encoding.FINITE_UNSIGNED_ZERO:
        return f"assert {word} == {format.sign_bit:#x}  # NaN"
    last_number = format.largest + (format.encoding is Encoding.IEEE)
    return f"assert {word} & {format.sign_bit - 1:#x} > {last_number:#x}  # any NaN"
