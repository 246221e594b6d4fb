"""A sample of the block kernel's proofs. `nnspec prove --only block` runs them all."""

import json
import pickle
from dataclasses import replace

import pytest

from nncheck.proofs.kernel import block_obligations
from nnimpl.numbers import block_kernel, kernel

BY_NAME = {each.name: each for each in block_obligations()}


def test_each_step_of_each_fixed_format_has_an_obligation_that_pickles():
    assert len(BY_NAME) == 7 * 3
    assert pickle.loads(pickle.dumps(block_obligations())) == block_obligations()


def test_the_command_proves_a_step_and_refutes_its_twin(nnspec):
    ran = nnspec("prove", "--only", "mxfp4_e2m1 decode", "--jobs", "1", "--json", "proofs.json")
    with open("proofs.json") as file:
        (proof,) = json.load(file)["proofs"]
    assert (ran[0], proof["claim"]["status"], proof["twin"]["status"]) == (0, "holds", "refuted")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mxint8 scale", "mxfp4_e2m1 element", "nvfp4 scale"])
def test_the_kernel_is_proved_for_float64_too(name):
    wide = replace(BY_NAME[name], source=block_kernel.FLOAT64)
    assert (wide.check().status, wide.check_twin().status) == ("proved", "refuted")


@pytest.mark.parametrize(
    ("name", "module", "function", "faulty"),
    [
        ("mxint8 element", kernel, "_rounded", lambda significand, by, *_: significand >> by),
        ("mxfp4_e2m1 scale", block_kernel, "_scale_exponent", lambda _, x: (x >> 23) - 2 & 255),
    ],
    ids=["truncates", "wraps the scale"],
)
def test_a_fault_put_into_the_kernel_is_refuted(monkeypatch, name, module, function, faulty):
    monkeypatch.setattr(module, function, faulty)
    assert BY_NAME[name].check().status == "refuted"
