"""One obligation for each pair of named real formats, and its deliberately wrong twin."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import z3

from nncheck.proofs.kernel.bitvectors import BitVectors, Term
from nncheck.proofs.kernel.statements import is_right
from nnimpl.numbers.dtypes import FORMATS
from nnimpl.numbers.formats import FloatFormat, Format
from nnimpl.numbers.kernel import ROUNDINGS, Conversion

TIMEOUT_SECONDS = 300
# Straight to SAT. Z3 makes an out-of-range conversion to an integer an uninterpreted function.
_TACTICS = ("simplify", "fpa2bv", "simplify", "ackermannize_bv", "bit-blast", "sat")

Kernel = Callable[[Conversion, Term], Term]


@dataclass(frozen=True)
class Result:
    status: Literal["proved", "refuted", "unknown"]
    counterexample: str | None = None


@dataclass(frozen=True)
class Obligation:
    """The kernel is right for every stored word of `source`, in each mode, saturating or not."""

    name: str
    source: Format
    target: Format

    def check(self) -> Result:
        """Proved only if the claim holds in every mode, saturating or not."""
        results = self._results(lambda kernel: kernel)
        return next((result for result in results if result.status != "proved"), Result("proved"))

    def check_twin(self) -> Result:
        """The first claim, about a faulty kernel. Breaks of the spec try the other modes."""
        return next(self._results(_misrounding if self._has_ties() else _wrong_once))

    def _has_ties(self) -> bool:
        source, target = self.source, self.target
        if isinstance(source, FloatFormat) and isinstance(target, FloatFormat):
            return source.fraction_bits > target.fraction_bits
        return False

    def _results(self, alter: Callable[[Kernel], Kernel]) -> Iterator[Result]:
        plain = Conversion(self.source, self.target)
        machine, word = BitVectors(plain.program.width), z3.BitVec("word", plain.source_bits)
        kernel = alter(lambda how, given: machine.result(how.program, given, how.target_bits))
        asked: list[Term] = []
        for rounding, saturate in product(ROUNDINGS, (False, True)):
            how = replace(plain, rounding=rounding, saturate=saturate)
            result = kernel(how, word)
            claim = is_right(how, word, result)
            if not any(map(claim.eq, asked)):  # the options do not matter to every pair
                asked.append(claim)
                yield decide(claim, [word], result, rounding + ", saturating" * saturate)


def _misrounding(kernel: Kernel) -> Kernel:
    def twin(how: Conversion, word: Term) -> Term:
        other = "nearest-away" if how.rounding == "nearest-even" else "nearest-even"
        return kernel(replace(how, rounding=other), word)

    return twin


def _wrong_once(kernel: Kernel) -> Kernel:
    return lambda how, word: z3.If(word == 1, kernel(how, word) ^ 1, kernel(how, word))


def decide(claim: Term, inputs: Sequence[Term], result: Term, options: str = "") -> Result:
    solver = z3.Then(*_TACTICS).solver()
    solver.set(timeout=1000 * TIMEOUT_SECONDS)
    solver.add(z3.Not(claim))
    answer = solver.check()
    if answer != z3.sat:
        return Result("proved" if answer == z3.unsat else "unknown")
    *given, got = (hex(solver.model().eval(term, True).as_long()) for term in (*inputs, result))
    return Result("refuted", f"{', '.join(given)} gives {got}" + f" ({options})" * bool(options))


def obligations() -> list[Obligation]:
    """Every cast between named real formats."""
    return [
        Obligation(f"{source_name} -> {target_name}", source, target)
        for source_name, source in FORMATS.items()
        for target_name, target in FORMATS.items()
    ]
