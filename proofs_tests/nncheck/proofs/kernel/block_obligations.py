"""One obligation for each step of each MX format and of NVFP4, and its deliberately wrong twin."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import z3

from nncheck.proofs.kernel.bitvectors import BitVectors, Term
from nncheck.proofs.kernel.block_statements import (
    decoded_is_right,
    element_is_right,
    scale_is_right,
)
from nncheck.proofs.kernel.solving import Claim, Result, decide
from nnimpl.numbers.block_formats import BLOCK_FORMATS, BlockFormat
from nnimpl.numbers.block_kernel import FLOAT32, ONE, Quantization, decoding_program
from nnimpl.numbers.formats import FloatFormat
from nnimpl.numbers.words import Program

Step = Literal["scale", "element", "decode"]


@dataclass(frozen=True)
class BlockObligation:
    """One step is right for every source word and every scale. NVFP4's tensor scale is 1."""

    format: BlockFormat
    step: Step
    source: FloatFormat = FLOAT32

    @property
    def name(self) -> str:
        return f"{self.format.name} {self.step}"

    def check(self) -> Result:
        return decide(list(self._claims(twin=False)))

    def check_twin(self) -> Result:
        """The same claims about a faulty kernel. Refuted only if every one of them is."""
        results = [decide([claim]) for claim in self._claims(twin=True)]
        return next((result for result in results if result.status != "refuted"), results[0])

    def _claims(self, twin: bool) -> Iterator[Claim]:
        rules = [Quantization(self.format, rule, self.source) for rule in self.format.scale_rules]
        if self.step == "scale":
            yield from (_scaling(how, twin) for how in rules)
        elif self.step == "element":
            yield _rounding(rules[0], twin)  # the rule does not reach this step
        else:
            yield _decoding(self.format, twin)


def _scaling(how: Quantization, twin: bool) -> Claim:
    """The twin follows another rule."""
    rules = how.format.scale_rules
    ran = replace(how, scale_rule=rules[rules.index(how.scale_rule) - 1]) if twin else how
    maximum = z3.ZeroExt(1, z3.BitVec("maximum", how.source.width - 1))
    scale = _byte(_run(ran.scale_program, maximum))
    return Claim(scale_is_right(how, maximum, scale), [maximum], scale, how.scale_rule)


def _rounding(how: Quantization, twin: bool) -> Claim:
    """The twin rounds twice: it first drops the word's lowest bit."""
    word, scale = z3.BitVec("word", how.source.width), z3.BitVec("scale", 8)
    element = _byte(_run(how.element_program, word & ~1 if twin else word, scale))
    return Claim(element_is_right(how, word, scale, element), [word, scale], element)


def _decoding(format: BlockFormat, twin: bool) -> Claim:
    """The twin reads the lowest scale as the next one."""
    element, scale = z3.BitVec("element", format.element.width), z3.BitVec("scale", 8)
    read = z3.If(scale == 0, 1, scale) if twin else scale
    result = _run(decoding_program(format), element, read)
    stored = z3.ZeroExt(8 - element.size(), element)
    return Claim(decoded_is_right(format, stored, scale, result), [element, scale], result)


def _run(program: Program, *inputs: Term) -> Term:
    machine = BitVectors(program.width)
    lanes = (z3.ZeroExt(program.width - word.size(), word) for word in inputs)
    return program.run(machine, *lanes, machine.constant(ONE))


def _byte(word: Term) -> Term:
    return z3.Extract(7, 0, word)


def block_obligations() -> list[BlockObligation]:
    formats = (format for format in BLOCK_FORMATS.values() if format.size)
    return [BlockObligation(format, step) for format in formats for step in get_args(Step)]
