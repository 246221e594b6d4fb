"""The kernel on Z3's bit-vectors."""

import operator
from collections.abc import Callable
from typing import Any

import z3

from nnimpl.numbers.words import Primitive, Program

Term = Any  # Z3 has no type annotations


def _leading_zeros(word: Term) -> Term:
    width = word.size()
    count = z3.BitVecVal(width, width)
    for bit in range(width):
        count = z3.If(z3.Extract(bit, bit, word) == 1, width - 1 - bit, count)
    return count


_OPERATIONS: dict[Primitive, Callable[..., Term]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": z3.LShR,
    "min": lambda left, right: z3.If(z3.ULT(left, right), left, right),
    "max": lambda left, right: z3.If(z3.ULT(left, right), right, left),
    "clz": _leading_zeros,
    "if_less": lambda left, right, then, otherwise: z3.If(z3.ULT(left, right), then, otherwise),
}


class BitVectors:
    def __init__(self, width: int) -> None:
        self._width = width
        # One pair's programs share most of their steps, and building a term is slow.
        self._built: dict[tuple[object, ...], Term] = {}

    def constant(self, value: int) -> Term:
        if (value,) not in self._built:
            self._built[value,] = z3.BitVecVal(value, self._width)
        return self._built[value,]

    def apply(self, primitive: Primitive, *operands: Term) -> Term:
        key = (primitive, *[operand.get_id() for operand in operands])
        if key not in self._built:
            self._built[key] = _OPERATIONS[primitive](*operands)
        return self._built[key]

    def result(self, program: Program, word: Term, bits: int) -> Term:
        """The stored result for a stored word, widened and cut as every other machine does."""
        lane = z3.ZeroExt(self._width - word.size(), word)
        return z3.Extract(bits - 1, 0, program.run(self, lane))
