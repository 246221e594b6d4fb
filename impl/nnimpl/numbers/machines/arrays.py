"""The kernel on numpy arrays, for inputs too small to repay compiling."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnimpl.numbers.formats import word_dtype
from nnimpl.numbers.words import Primitive, Program

# Every step's array lives until the end of a run, and all of them should stay in the cache.
_BLOCK = 1 << 12


def _leading_zeros(words: np.ndarray) -> np.ndarray:
    for power in range((8 * words.itemsize).bit_length() - 1):
        words = words | words >> (1 << power)
    counts: np.ndarray = np.bitwise_count(~words)
    return counts.astype(words.dtype)


_OPERATIONS: dict[Primitive, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "min": np.minimum,
    "max": np.maximum,
    "clz": _leading_zeros,
    "if_less": lambda left, right, then, otherwise: np.where(left < right, then, otherwise),
}


class Arrays:
    def __init__(self, width: int) -> None:
        self.lane = word_dtype(width)

    def constant(self, value: int) -> np.ndarray:
        return np.array(value, self.lane)

    def apply(self, primitive: Primitive, *operands: np.ndarray) -> np.ndarray:
        result: np.ndarray = _OPERATIONS[primitive](*operands)
        return result


def run(program: Program, words: np.ndarray, results: np.ndarray) -> None:
    """Fill `results` from `words`: flat unsigned arrays of one length that do not overlap."""
    machine = Arrays(program.width)
    for start in range(0, words.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        results[block] = program.run(machine, words[block].astype(machine.lane))
