"""The abstract word that the kernel is written over, and the machines that give it meaning.

Calling the kernel on a `Word` records a straight-line `Program`. Every machine (Python ints, numpy,
LLVM, Z3, a shader printer) runs that one program, so what is proved is what runs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeVar

# All words are unsigned, and as wide as the program's lanes. `add`, `sub`, `mul` and `shl` wrap. A
# shift count is always less than the width. `clz` counts leading zeros, and gives the width for
# zero. `if_less(a, b, x, y)` is x where a < b and y elsewhere.
Primitive = Literal[
    "add", "sub", "mul", "and", "or", "xor", "shl", "shr", "min", "max", "clz", "if_less"
]

W = TypeVar("W")


class Machine(Protocol[W]):
    """One way of holding words of some width."""

    def constant(self, value: int) -> W: ...

    def apply(self, primitive: Primitive, *operands: W) -> W: ...


class Step(NamedTuple):
    """A primitive and the positions of its operands, or a constant and its value."""

    primitive: Primitive | Literal["constant"]
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Program:
    """The inputs take the first positions, each step fills the next, and the last is the result."""

    width: int
    steps: tuple[Step, ...]

    def run(self, machine: Machine[W], *inputs: W) -> W:
        """The result for `inputs`, which the caller has zero-extended to `width` bits."""
        values = list(inputs)
        for primitive, operands in self.steps:
            if primitive == "constant":
                values.append(machine.constant(operands[0]))
            else:
                values.append(machine.apply(primitive, *[values[at] for at in operands]))
        return values[-1]


class Printer:
    """A machine whose words are names in another language. It writes one statement a step.

    In a template, `{0}` to `{3}` are the operands and `{name}` is the variable to assign.
    """

    def __init__(self, templates: Mapping[Primitive, str], literal: Callable[[int], str]) -> None:
        self.statements: list[str] = []
        self._templates = templates
        self._literal = literal

    def constant(self, value: int) -> str:
        return self._literal(value)

    def apply(self, primitive: Primitive, *operands: str) -> str:
        name = f"w{len(self.statements) + 1}"
        self.statements.append(self._templates[primitive].format(*operands, name=name))
        return name


class Less(NamedTuple):
    """A comparison, for `where`. Asking Python to branch on one is a mistake."""

    left: "Word"
    right: "Word"

    def __bool__(self) -> bool:
        raise TypeError("the kernel cannot branch on a word; use where()")


@dataclass(eq=False, slots=True)
class Word:
    """A word being computed, known to lie from `low` to `high`.

    The bounds let a pair of formats drop the steps that it cannot need, so the kernel is written
    once for the general case and still runs as if written for the pair.
    """

    width: int
    low: int
    high: int
    primitive: Primitive | None = None
    operands: tuple["Word", ...] = ()

    def of(self, value: "Word | int") -> "Word":
        """A constant of this word's width. A negative one wraps."""
        if isinstance(value, Word):
            return value
        value %= 1 << self.width
        return Word(self.width, value, value)

    def _step(self, primitive: Primitive, low: int, high: int, *others: "Word") -> "Word":
        if low == high:
            return self.of(low)
        if low < 0 or high >> self.width:
            low, high = 0, (1 << self.width) - 1
        return Word(self.width, low, high, primitive, (self, *others))

    def __add__(self, other: "Word | int") -> "Word":
        if isinstance(other, int) and other < 0:
            return self - -other
        that = self.of(other)
        if not (self.high and that.high):
            return self if self.high else that
        return self._step("add", self.low + that.low, self.high + that.high, that)

    def __sub__(self, other: "Word | int") -> "Word":
        if isinstance(other, int) and other < 0:
            return self + -other
        that = self.of(other)
        if that is self:
            return self.of(0)
        if not that.high:
            return self
        return self._step("sub", self.low - that.high, self.high - that.low, that)

    def __rsub__(self, other: int) -> "Word":
        return self.of(other) - self

    def __mul__(self, other: "Word | int") -> "Word":
        that = self.of(other)
        for one, factor in ((self, that), (that, self)):
            if one.low == one.high == 1:
                return factor
        return self._step("mul", self.low * that.low, self.high * that.high, that)

    def __and__(self, other: "Word | int") -> "Word":
        that = self.of(other)
        if _filled(self.high) & ~that.low == 0 and that.low == that.high:
            return self
        return self._step("and", 0, min(self.high, that.high), that)

    def __or__(self, other: "Word | int") -> "Word":
        return self._merge("or", self.of(other))

    def __xor__(self, other: "Word | int") -> "Word":
        return self._merge("xor", self.of(other))

    def _merge(self, primitive: Primitive, that: "Word") -> "Word":
        if not (self.high and that.high):
            return self if self.high else that
        return self._step(primitive, 0, _filled(self.high | that.high), that)

    # Shifting by the width or more is undefined in C++, Metal and LLVM, so every count is clamped
    # here, where the proof sees it.
    def __lshift__(self, count: "Word | int") -> "Word":
        by = self.of(count).at_most(self.width - 1)
        return self._step("shl", self.low << by.low, self.high << by.high, by) if by.high else self

    def __rshift__(self, count: "Word | int") -> "Word":
        by = self.of(count).at_most(self.width - 1)
        return self._step("shr", self.low >> by.high, self.high >> by.low, by) if by.high else self

    def at_most(self, other: "Word | int") -> "Word":
        that = self.of(other)
        if self.high <= that.low or that.high <= self.low:
            return self if self.high <= that.low else that
        return self._step("min", min(self.low, that.low), min(self.high, that.high), that)

    def at_least(self, other: "Word | int") -> "Word":
        that = self.of(other)
        if self.low >= that.high or that.low >= self.high:
            return self if self.low >= that.high else that
        return self._step("max", max(self.low, that.low), max(self.high, that.high), that)

    def leading_zeros(self) -> "Word":
        fewest, most = (self.width - bound.bit_length() for bound in (self.high, self.low))
        return self._step("clz", fewest, most)

    def __lt__(self, other: "Word | int") -> Less:
        return Less(self, self.of(other))

    def __gt__(self, other: "Word | int") -> Less:
        return Less(self.of(other), self)

    def equals(self, other: "Word | int") -> Less:
        return (self ^ other) < 1


def _filled(value: int) -> int:
    return (1 << value.bit_length()) - 1


def where(condition: Less, then: Word | int, otherwise: Word | int) -> Word:
    left, right = condition
    yes, no = left.of(then), left.of(otherwise)
    if left.high < right.low or left.low >= right.high:
        return yes if left.high < right.low else no
    return left._step("if_less", min(yes.low, no.low), max(yes.high, no.high), right, yes, no)


def record(function: Callable[..., Word], width: int, *input_bits: int) -> Program:
    """The steps that `function` needs, each once, for any inputs of so many bits."""
    inputs = [Word(width, 0, (1 << bits) - 1) for bits in input_bits]
    positions = {word: at for at, word in enumerate(inputs)}
    steps: dict[Step, int] = {}

    def place(word: Word) -> int:
        if word not in positions:
            if word.primitive is None:
                step = Step("constant", (word.low,))
            else:
                step = Step(word.primitive, tuple(map(place, word.operands)))
            positions[word] = steps.setdefault(step, len(steps) + len(inputs))
        return positions[word]

    place(function(*inputs))
    return Program(width, tuple(steps))
