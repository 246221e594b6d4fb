"""Running the steps of a 64-bit program in 32-bit lanes, where their bounds allow it.

A vector holds twice as many of those, and AVX2 has no 64-bit minimum or unsigned comparison.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

from nnimpl.numbers.machines.llvm import Instructions
from nnimpl.numbers.words import Primitive, Program, Word, where

_BOUNDS: dict[Primitive, Callable[..., Word]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": Word.at_most,
    "max": Word.at_least,
    "clz": Word.leading_zeros,
    "if_less": lambda a, b, below, otherwise: where(a < b, below, otherwise),
}


class Halved(NamedTuple):
    """One word, in both widths. LLVM drops whichever instructions end up unused."""

    bounds: Word
    whole: str
    low_half: str
    high_half: str | None = None  # only the input's is at hand

    def fits(self, bits: int) -> bool:
        return not self.bounds.high >> bits


def _needs_only_low_halves(primitive: Primitive, operands: tuple[Halved, ...]) -> bool:
    """Whether the result's low half is that primitive, in 32 bits, of the operands' low halves."""
    if primitive in ("shl", "shr"):
        return operands[1].fits(5) and (primitive == "shl" or operands[0].fits(32))
    if primitive in ("min", "max", "if_less"):
        return operands[0].fits(32) and operands[1].fits(32)
    return primitive != "clz"


class _Halving:
    """A machine that adds to the instructions of a 64-bit one."""

    def __init__(self, wide: Instructions) -> None:
        self._wide, self._narrow = wide, wide.at_width(32)
        self._half_width = wide.constant(32)

    def constant(self, value: int) -> Halved:
        low_half = self._narrow.constant(value % (1 << 32))
        return Halved(Word(64, value, value), self._wide.constant(value), low_half)

    def apply(self, primitive: Primitive, *operands: Halved) -> Halved:
        bounds = _BOUNDS[primitive](*(operand.bounds for operand in operands))
        whole = self._wide.apply(primitive, *(operand.whole for operand in operands))
        if primitive == "shr" and operands[0].high_half and operands[1].whole == self._half_width:
            return Halved(bounds, whole, operands[0].high_half)
        if not _needs_only_low_halves(primitive, operands):
            return Halved(bounds, whole, self._wide.resized(whole, 64, 32))
        low_half = self._narrow.apply(primitive, *(operand.low_half for operand in operands))
        if not bounds.high >> 32:
            whole = self._wide.resized(low_half, 32, 64)
        return Halved(bounds, whole, low_half)


def run(body: Instructions, program: Program, word: str, result_bits: int) -> str:
    """Add a 64-bit program's instructions, for a result of at most 32 bits."""
    # AVX2 takes the halves of eight words with one instruction only in this order. It is its own
    # inverse, and costs less to undo at the end, when the words are narrow.
    order = [first + at for first in range(0, body.lanes, 8) for at in (0, 1, 4, 5, 2, 3, 6, 7)]

    def shuffled(value: str, vector: str, lanes: list[int]) -> str:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return body.value(f"shufflevector {vector} {value}, {vector} poison, {mask}")

    halves = f"<{2 * body.lanes} x i32>"
    pairs = body.value(f"bitcast {body.type} {word} to {halves}")
    low, high = (shuffled(pairs, halves, [2 * lane + side for lane in order]) for side in (0, 1))
    given = Halved(Word(64, 0, (1 << 64) - 1), shuffled(word, body.type, order), low, high)
    result = body.resized(program.run(_Halving(body), given).low_half, 32, result_bits)
    return shuffled(result, f"<{body.lanes} x i{result_bits}>", order)
