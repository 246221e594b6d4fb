"""The lines of a script: a program's calls of its driver, and then what must hold."""

from collections.abc import Container, Iterable
from math import prod
from typing import Any

import numpy as np

from nncheck.backends.operations import RESULT_VIEWS, Calls
from nncheck.check.judging.differences import Difference, Divergence, Path, Sighting
from nncheck.check.judging.wording import expression
from nncheck.check.scripts.blocks import block_lines
from nncheck.drivers.runner.calls import Call, Named, Partial, Words, call
from nncheck.drivers.runner.observing import FUNCTION_OF
from nncheck.programs.block_forms import BlockOp
from nncheck.programs.tracing import Trace
from nnspec.machine.operations import Cast, Op
from nnspec.machine.outcomes import ANY_TEXT, Object
from nnspec.numbers.formats import NAMED, Encoding, FloatFormat, coordinate_format, parse_format
from nnspec.numbers.words import Finite, decode

HEX = "hex_"  # before the digits of a word, so that it is still in hex after parsing
BOUND = r"\b"
# The dtypes whose ordinary values a script may show as numbers. Nothing is rounded in making them.
READABLE = ("float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64", "bool")


def _hex(word: int) -> str:
    return f"{HEX}{word:x}"


def _number(word: object, dtype: str) -> float | int | None:
    value = (
        decode(word, coordinate_format(NAMED[dtype]))
        if dtype in READABLE and isinstance(word, int)
        else None
    )
    if not isinstance(value, Finite):
        return None
    if "float" not in dtype:
        return bool(word) if dtype == "bool" else value.truncated
    return -float(-value.fraction) if value.negative else float(value.fraction)


class Spelling:
    """Calls as text. `numbers` and `bare` ask for forms that are prettier, but are not what ran."""

    def __init__(
        self, functions: Container[str], numbers: bool = False, bare: bool = False
    ) -> None:
        self.calls, self.has = Calls(functions), functions
        self.numbers = numbers and "from_values" in functions and "to_values" in functions
        self.bare = bare and "new_base_module" in functions

    def text(self, node: Any) -> str:
        """Text from a program reaches a script only through `repr`."""
        match node:
            case Call():
                function, arguments, keywords = self._prettier(node)
                named = (f"{name}={self.text(value)}" for name, value in keywords.items())
                return f"{function}({', '.join([*map(self.text, arguments), *named])})"
            case Partial():
                return f"partial({', '.join([node.function, *map(repr, node.arguments)])})"
            case Named():
                return node.handle
            case Words():
                return f"[{', '.join(map(_hex, node))}]"
            case list():
                return f"[{', '.join(map(self.text, node))}]"
            case type():
                return node.__name__
            case float() if node - node != 0:
                return f"float('{node}')"
        return repr(node)

    def _prettier(self, node: Call) -> Call:
        if node.function == "new_module" and self.bare:
            return call("new_base_module")
        if node.function == "from_bits" and self.numbers:
            words, dtype, shape = node.arguments
            name = dtype.arguments[0] if isinstance(dtype, Call) else dtype
            values = [_number(word, name) for word in words]
            if name in READABLE and None not in values and 0 < prod(shape) == len(values):
                return call("from_values", np.array(values, object).reshape(shape).tolist(), dtype)
        return node

    def statement(self, op: Op, into: str | None = None) -> str:
        made, name = self.calls.of(op), into or getattr(op, "into", None)
        if name:
            return f"{name} = {self.text(made)}"
        return self.text(made.arguments[0] if made.function in RESULT_VIEWS else made)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Lines:
    def __init__(
        self, spelling: Spelling, trace: Trace, divergence: Divergence, raised: Container[int]
    ) -> None:
        """`raised` has the earlier steps at which the backend raises."""
        self.spelling, self.trace, self.divergence = spelling, trace, divergence
        self.last, self.raised = len(trace.program) - 1, raised
        self.remember: dict[int, str] = {}  # a line to run after an earlier step

    def all(self) -> list[str]:
        difference = self.divergence.difference
        ending = self._ending(difference) if difference else self._step(self.last)
        lines = ["always_warn()"] * bool(
            difference and difference.check == "warns" and "always_warn" in self.spelling.has
        )
        for index in range(self.last):
            lines += self._step(index)
            lines += [self.remember[index]] if index in self.remember else []
        return lines + ending

    def _step(self, index: int) -> list[str]:
        line = self.spelling.statement(self.trace.program[index])
        if index in self.raised or any(o.raises for o in self.trace.steps[index].outcomes):
            return ["with suppress(Exception):", f"    {line}"]
        return [line]

    def _view(self, fact: str, path: Path) -> str:
        here = expression(path)
        if fact == "entries":
            return here
        if fact == "is_checkpoint":
            return f"isinstance({here}, dict)"
        if fact == "shape":
            return f"list(shape_of({here}))"
        return f"to_bits(grad_of({here}))" if fact == "grad" else f"{FUNCTION_OF[fact]}({here})"

    def _earlier(self, sighting: Sighting | None, fact: str = "entries", ending: str = "") -> str:
        """An expression for something as it was when it was last seen."""
        assert sighting is not None
        text = self._view(fact, sighting.path) + ending
        if sighting.step == self.last:
            return text
        self.remember[sighting.step] = f"before = {text}"
        return "before"

    def _literal(self, value: Any) -> str:
        if isinstance(value, Object):
            return expression(self.divergence.sightings[value.ref].path)
        if isinstance(value, tuple):
            return f"[{', '.join(self._literal(item) for item in value)}]"
        return repr(value)

    def _ending(self, difference: Difference) -> list[str]:
        """The last operation, and what must hold of it."""
        op, expected = self.trace.program[-1], difference.expected
        statement = self.spelling.statement(op)
        match difference.check:
            case "raises" | "returns":
                return _expecting(statement, expected, difference)
            case "mentions":
                options = " or ".join(
                    " and ".join(
                        f"re.search({rf'{BOUND}{n}{BOUND}'!r}, str(caught.exception))" for n in g
                    )
                    for g in expected[:4]
                )
                return [
                    "with TestCase().assertRaises(Exception) as caught:",
                    f"    {statement}",
                    f"assert {options}",
                ]
            case "warns":
                return [
                    "with warnings.catch_warnings(record=True) as caught:",
                    *_indented(["warnings.simplefilter('always')", *self._step(self.last)]),
                    f"assert {'' if expected else 'not '}caught",
                ]
            case "result" | "log":
                name = "log" if difference.check == "log" else getattr(op, "into", None) or "result"
                run = (
                    ["log.clear()", *self._step(self.last)]
                    if name == "log"
                    else [self.spelling.statement(op, name)]
                )
                return [
                    *run,
                    f"assert {' or '.join(self._equal(name, one) for one in expected)}, {name}",
                ]
            case "word" if isinstance(op, BlockOp):
                return block_lines(op, self.spelling.text, self.divergence.clause, difference, HEX)
            case "word" if isinstance(op, Cast):
                made = self.spelling.calls.of(op)
                tensor = self.spelling.text(made.arguments[0]) if made.function == "to_bits" else ""
                return [self._word_assertion(self.spelling.text(made), tensor, difference)]
            case "fact" if isinstance(op, Cast):
                tensor = self.spelling.text(self.spelling.calls.of(op).arguments[0])
                return [f"assert dtype_of({tensor}) == {expected!r}"]
        return [*self._step(self.last), *self._state_assertion(difference)]

    def _equal(self, name: str, expected: Any) -> str:
        if expected is ANY_TEXT:
            return f"isinstance({name}, str)"
        if isinstance(expected, Object | bool | None):
            return f"{name} is {self._literal(expected)}"
        if not isinstance(expected, tuple):
            return f"{name} == {expected!r}"
        names = _names_in(expected)
        if (
            names
            and (got := _names_in(getattr(self.divergence.difference, "got", None)))
            and got != names
        ):
            return f"[name for name, _ in {name}] == {names!r}"
        if _is_plain(expected):
            return f"list({name}) == {self._literal(expected)}"
        return f"same({name}, {self._literal(expected)})"

    def _state_assertion(self, difference: Difference) -> list[str]:
        path, fact, expected = difference.path, difference.fact, difference.expected
        here = expression(path)
        match difference.check:
            case "plain":
                return [
                    f"assert {here} is None"
                    if expected is None
                    else f"assert same({here}, {expected!r})"
                ]
            case "absent":
                return [f"assert {'not ' if expected else ''}hasattr({here}, {difference.got!r})"]
            case "fact" if fact == "has_grad":
                if difference.got is None or not expected:
                    return [f"assert grad_of({here}) is {'not ' if expected else ''}None"]
                facts = (f for f in ("dtype_of", "shape_of", "device_of") if f in self.spelling.has)
                alike = (f"{f}(grad_of({here})) == {f}({here})" for f in facts)
                return [f"assert {' and '.join(alike)}"]
            case "fact" if fact == "shape" and expected is None:
                return [
                    "with TestCase().assertRaises(RuntimeError):",
                    f"    {self._view(fact, path)}",
                ]
            case "fact" if isinstance(expected, bool) and isinstance(difference.got, bool):
                return [f"assert {'' if expected else 'not '}{self._view(fact, path)}"]
            case "fact":
                return [f"assert {self._view(fact, path)} == {expected!r}"]
            case "names":
                return [f"assert list({self._view(fact, path)}) == {expected!r}"]
            case "listed":
                listed = f"{self._view(fact, path)}[{expected!r}]"
                return [f"assert getattr({here}, {expected!r}, ...) is {listed}"]
            case "same":
                other = self._earlier(difference.other)
                return [f"assert {here} {'is' if expected else 'is not'} {other}"]
            case "shares":
                other = self._earlier(difference.other, "storage")
                return [
                    f"assert {self._view('storage', path)} {'==' if expected else '!='} {other}"
                ]
            case "same-word":
                other = self._earlier(difference.other, "words", f"[{expected}]")
                return [f"assert {self._view(fact, path)}[{difference.index}] == {other}"]
            case "other-words":
                other = self._earlier(difference.other, "words", ".tolist()")
                return [f"assert {self._view(fact, path)}.tolist() != {other}"]
            case "statistic":
                claim, mean, scale = expected
                return [
                    f"z = np.array(to_values({here}))",
                    "z = np.concatenate([z.real, z.imag]) if np.iscomplexobj(z) else z",
                    f"z = (z - {mean}) / {scale}",
                    f"assert {claim}",
                ]
        tensor = f"grad_of({here})" if fact == "grad" else here
        return [self._word_assertion(self._view(fact, path), tensor, difference)]

    def _word_assertion(self, words: str, tensor: str, difference: Difference) -> str:
        right, word = difference.expected, f"{words}[{difference.index}]"
        if (
            self.spelling.numbers
            and tensor
            and (value := _number(right, difference.dtype)) is not None
        ):
            return f"assert to_values({tensor})[{difference.index}] == {value!r}"
        if isinstance(right, int):
            return f"assert {word} == {_hex(right)}"
        format = coordinate_format(parse_format(difference.dtype))
        assert isinstance(format, FloatFormat), "only a float can be any NaN"
        if format.encoding is Encoding.FINITE_UNSIGNED_ZERO:
            return f"assert {word} == {_hex(format.sign_bit)}, 'no NaN'"
        last_number = format.largest + (format.encoding is Encoding.IEEE)
        return f"assert int({word}) & {_hex(format.sign_bit - 1)} > {_hex(last_number)}, 'no NaN'"


def _is_plain(items: tuple[Any, ...]) -> bool:
    return all(type(item) in (int, str) for item in items)


def _names_in(result: Any) -> list[str]:
    """Of a result that lists named members; otherwise none."""
    match result:
        case [*pairs] if all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
            return [name for name, member in pairs if isinstance(member, Object | dict)]
    return []


def _expecting(line: str, kinds: list[str], difference: Difference) -> list[str]:
    if not kinds:
        return [line]
    caught = kinds[0] if len(kinds) == 1 else f"({', '.join(kinds)})"
    if difference.code == "accepts":  # a refusal mends this fault, whatever its class
        caught = "Exception"
    if difference.code in ("raises-RecursionError", "raises-NotImplementedError"):
        own = difference.code.removeprefix("raises-")  # a RuntimeError, but no refusal
        return [
            "try:",
            f"    {line}",
            f"except {own}:",
            "    raise",
            f"except {caught}:",
            "    pass",
        ]
    context = (
        f"TestCase().assertRaises({caught})"
        if difference.check == "raises"
        else f"suppress({', '.join(kinds)})"
    )
    return [f"with {context}:", f"    {line}"]
