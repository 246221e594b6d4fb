"""A sample of the kernel's proofs. `nnspec prove` runs them all."""

import pickle
from dataclasses import replace
from itertools import permutations

import pytest
import z3

from nncheck.proofs.kernel import Obligation, obligations, solving
from nncheck.proofs.kernel.bitvectors import BitVectors
from nncheck.proofs.kernel.statements import is_right
from nnimpl.numbers import kernel
from nnimpl.numbers.dtypes import FORMATS
from nnimpl.numbers.formats import FloatFormat
from nnimpl.numbers.kernel import ROUNDINGS, Conversion

BY_NAME = {each.name: each for each in obligations()}


def test_every_pair_of_named_formats_has_an_obligation_that_pickles():
    assert len(BY_NAME) == len(FORMATS) ** 2
    assert pickle.loads(pickle.dumps(obligations())) == obligations()


@pytest.mark.parametrize(
    "name",
    [
        "float64 -> float16",
        "float32 -> float8_e4m3fn",
        "float16 -> float8_e5m2fnuz",
        "float8_e8m0fnu -> float32",
        "float16 -> float8_e8m0fnu",
        "int16 -> float4_e2m1fn",
        "float32 -> int32",
        "int8 -> uint64",
        "float8_e4m3fnuz -> bool",
        "bool -> bfloat16",
        "tf32 -> tf32",
    ],
)
def test_the_kernel_is_proved_and_its_twin_refuted(name):
    assert BY_NAME[name].check().status == "proved"
    twin = BY_NAME[name].check_twin()
    assert twin.status == "refuted"
    assert " gives 0x" in twin.counterexample


def test_small_custom_formats_can_be_proved_too():
    custom = Obligation("custom", FloatFormat(4, 3, 14), FloatFormat(3, 2, 6))
    assert (custom.check().status, custom.check_twin().status) == ("proved", "refuted")


@pytest.mark.parametrize("target", ["float8_e5m2", "float8_e4m3fnuz"])
def test_no_mode_passes_for_another(target):
    plain, word = Conversion(FORMATS["float16"], FORMATS[target]), z3.BitVec("word", 16)
    modes = [replace(plain, rounding=rounding) for rounding in ROUNDINGS]
    saturating = replace(plain, saturate=True)
    machine = BitVectors(32)
    for ran, claimed in [*permutations(modes, 2), (plain, saturating), (saturating, plain)]:
        solver = z3.SolverFor("QF_BVFP")
        solver.add(z3.Not(is_right(claimed, word, machine.result(ran.program, word, 8))))
        assert solver.check() == z3.sat, (ran, claimed)


def test_a_fault_put_into_the_kernel_itself_is_refuted(monkeypatch):
    monkeypatch.setattr(kernel, "_rounded", lambda significand, dropped, *_: significand >> dropped)
    assert BY_NAME["float32 -> bfloat16"].check().status == "refuted"


def test_a_fault_in_the_last_mode_alone_is_refuted_and_its_mode_named(monkeypatch):
    real = kernel.encoded

    def faulty(size, number, target, how):
        return real(size, number, target, how) ^ (how.rounding == "down" and how.saturate)

    monkeypatch.setattr(kernel, "encoded", faulty)
    found = BY_NAME["float16 -> float8_e5m2"].check()
    assert found.status == "refuted" and found.counterexample.endswith("(down, saturating)")


def test_a_solver_that_gives_up_has_proved_nothing(monkeypatch):
    monkeypatch.setattr(solving, "_TACTICS", ("simplify", "skip"))
    assert BY_NAME["float32 -> float16"].check().status == "unknown"
    assert BY_NAME["float32 -> float16"].check_twin().status == "unknown"
