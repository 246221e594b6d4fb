"""One obligation for each pair of named real formats, and its deliberately wrong twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import z3

from nncheck.proofs.kernel.bitvectors import BitVectors, Term
from nncheck.proofs.kernel.solving import Claim, Result, decide
from nncheck.proofs.kernel.statements import is_right
from nnimpl.numbers.dtypes import FORMATS
from nnimpl.numbers.formats import FloatFormat, Format
from nnimpl.numbers.kernel import ROUNDINGS, Conversion

Kernel = Callable[[Conversion, Term], Term]


@dataclass(frozen=True)
class Obligation:
    """The kernel is right for every stored word of `source`, in each mode, saturating or not."""

    name: str
    source: Format
    target: Format

    def check(self) -> Result:
        """Proved only if the claim holds in every mode, saturating or not."""
        return decide(list(self._claims(lambda kernel: kernel)))

    def check_twin(self) -> Result:
        """The first claim, about a faulty kernel. Breaks of the spec try the other modes."""
        return decide([next(self._claims(_misrounding if self._has_ties() else _wrong_once))])

    def _has_ties(self) -> bool:
        source, target = self.source, self.target
        if isinstance(source, FloatFormat) and isinstance(target, FloatFormat):
            return source.fraction_bits > target.fraction_bits
        return False

    def _claims(self, alter: Callable[[Kernel], Kernel]) -> Iterator[Claim]:
        plain = Conversion(self.source, self.target)
        machine, word = BitVectors(plain.program.width), z3.BitVec("word", plain.source_bits)
        kernel = alter(lambda how, given: machine.result(how.program, given, how.target_bits))
        for rounding, saturate in product(ROUNDINGS, (False, True)):
            how = replace(plain, rounding=rounding, saturate=saturate)
            result = kernel(how, word)
            options = rounding + ", saturating" * saturate
            yield Claim(is_right(how, word, result), [word], result, options)


def _misrounding(kernel: Kernel) -> Kernel:
    def twin(how: Conversion, word: Term) -> Term:
        other = "nearest-away" if how.rounding == "nearest-even" else "nearest-even"
        return kernel(replace(how, rounding=other), word)

    return twin


def _wrong_once(kernel: Kernel) -> Kernel:
    return lambda how, word: z3.If(word == 1, kernel(how, word) ^ 1, kernel(how, word))


def obligations() -> list[Obligation]:
    """Every cast between named real formats."""
    return [
        Obligation(f"{source_name} -> {target_name}", source, target)
        for source_name, source in FORMATS.items()
        for target_name, target in FORMATS.items()
    ]
