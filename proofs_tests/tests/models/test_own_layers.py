"""A driver's `layers()`."""

import importlib
import re
import sys

import pytest

from nncheck.backends.driver import DriverBackend
from nncheck.drivers.cases.structures.choosing import RESTORES, Given
from nncheck.drivers.cases.structures.nodes import Node
from nncheck.drivers.runner.loading import Driver
from nncheck.models.layers import examine_layer
from nncheck.programs.checks import on_structure

# Bases with no behaviour of their own, which every listed subclass runs.
ABSTRACT = {"torch": {"Container", "RNNBase", "RNNCellBase"}}


@pytest.mark.parametrize(
    "name",
    ["nnimpl", *(pytest.param(n, marks=pytest.mark.external) for n in ("torch", "mlx", "paddle"))],
)
def test_every_public_module_class_is_listed(name):
    nn = importlib.import_module(f"{name}.nn")
    sources = " ".join(Driver(f"nncheck.drivers.for_{name}").functions["layers"]())
    listed = {getattr(nn, one, None) for one in re.findall(r"(?<![\w.])nn\.(\w+)\(", sources)}
    public = {one: getattr(nn, one) for one in dir(nn) if not one.startswith("_")}
    classes = {n: c for n, c in public.items() if isinstance(c, type) and issubclass(c, nn.Module)}
    assert {n for n, c in classes.items() if c not in listed} == ABSTRACT.get(name, set())


# Bases, and what is no layer. Equinox's page names the rest.
UNLISTED = {
    "flax": r"RNNCellBase|LoRAParam",
    "equinox": r"Conv|ConvTranspose|(Adaptive)?Pool|State\w*|Shared|\w+Pool[23]d",
    "tinygrad": "",
}


@pytest.mark.external
@pytest.mark.parametrize("name", UNLISTED)
def test_every_layer_of_a_framework_with_other_names_is_listed(name):
    layers = Driver(f"nncheck.drivers.for_{name}").functions["layers"]
    package = "nnx" if name == "flax" else "nn"
    nn = layers.__globals__[package]
    listed = {getattr(nn, one) for one in re.findall(rf"\b{package}\.(\w+)", " ".join(layers()))}
    classes = {
        c for c in vars(nn).values() if isinstance(c, type) and "nn" in c.__module__.split(".")
    }
    assert classes & listed
    assert [c for c in classes - listed if not re.fullmatch(UNLISTED[name], c.__name__)] == []


@pytest.mark.external
@pytest.mark.parametrize("name", [*UNLISTED, "keras"])
def test_a_trained_layer_gives_other_results_than_a_fresh_one(name):
    """A report does not say so where another layer has a finding."""
    backend = DriverBackend(name, python=sys.executable)
    way = backend.scene().ways(*RESTORES)[0]
    loads = [Given(way, Node("module", 1), layer=layer) for layer in backend.about["layers"]]
    reports = [backend.perform(on_structure("layer_keeps_its_state", one), ()) for one in loads]
    assert reports and [one for one in reports if one != {"error": None}] == []


@pytest.mark.parametrize(
    "layer, check, path",
    [
        ("nn.LazyInstanceNorm1d()", "outputs", "num_features"),
        ("prune.l1_unstructured(nn.Linear(3, 3), 'weight', 2)", "copies", "weight"),
        ("nn.utils.weight_norm(nn.Linear(3, 3))", "round-trip", "weight"),
    ],
)
def test_a_fault_of_pytorchs_own_layers_is_a_finding(torch, layer, check, path):
    findings, _ = examine_layer(Driver("nncheck.drivers.for_torch"), layer, 0)
    (script,) = (one.script for one in findings if (one.check, one.path) == (check, path))
    with pytest.raises((AssertionError, RuntimeError, ValueError)):
        exec(script, {})


FAULTY = """
import nnimpl
from nncheck.drivers.for_nnimpl import *

def layers():
    return {{"nn.ReLU()": "randn(2)", "nn.LayerNorm(2)": "randn(3, 2)"}}

def forward(self, x, plain=nnimpl.nn.LayerNorm.forward):
    self.seen = getattr(self, "seen", 0) + self.training
    return plain(self, x) * {factor}

nnimpl.nn.LayerNorm.forward = forward
"""


@pytest.mark.slow
def test_check_reports_a_layers_fault_and_holds_it_to_a_known_file(check, tmp_path):
    def run(options, factor="(1 + self.seen)"):
        (tmp_path / "faulty.py").write_text(FAULTY.format(factor=factor))
        ran, verdicts = check(f"faulty.py --only layer --jobs 1 {options}")
        return ran.status, verdicts["layer.computes-from-state"]

    status, case = run("--write-known known.json")
    assert status == 1 and "nn.LayerNorm(2)" in case["findings"][0]["title"]
    assert "load_state_dict" in case["repro"]
    assert run("--known known.json")[0] == 0
    assert run("--known known.json", factor="1")[0] == 1
