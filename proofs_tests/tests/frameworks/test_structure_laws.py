"""A small framework that keeps the laws on structures, and one fault at a time in it."""

import subprocess
import sys
from pathlib import Path

import pytest

SOUND = """
import copy
import numpy as np

HOLDS = {"list", "dict", "dict-order", "edits", "ties", "lists-each"}

class Weight:
    def __init__(self, array, **notes):
        self.array, self.frozen = array, False
        self.notes = notes

class Noted(Weight):
    note = property(lambda self: self.notes["note"])

class Model:
    training = True
    def __init__(self, **members):
        vars(self).update(members)

def array_of(x): return x.array if isinstance(x, Weight) else x
def from_values(values, dtype): return np.array(values, dtype)
def to_values(x): return array_of(x).ravel().tolist()
def dtype_of(x): return array_of(x).dtype.name
def shape_of(x): return array_of(x).shape
def model_of(label, **members): return Model(label=label, **members)
def parameter(t): return Weight(t)
def noted_parameter(t): return Noted(t, note="kept")

def walk(x):
    inner = vars(x) if isinstance(x, Model) else x
    inner = inner.values() if isinstance(inner, dict) else x if isinstance(x, list) else ()
    return [x, *(y for member in inner for y in walk(member))]

def parameters(x): return [y for y in walk(x) if isinstance(y, Weight)]
def leaves(tree): return parameters(tree)
def deepcopy(module): return copy.deepcopy(module)
def notes_of(weight): return weight.notes
def set_notes(weight, notes) -> None: weight.notes.update(notes)
def copied_weight(weight): return type(weight)(weight.array.copy(), **weight.notes)
def mode_of(module): return module.training
def trainable(module): return [weight for weight in parameters(module) if not weight.frozen]

def restore(module, source) -> None:
    for old, new in zip(parameters(module), parameters(source)):
        old.array = new.array.copy()

def set_mode(module, training) -> None:
    for one in walk(module):
        if isinstance(one, Model):
            one.training = training

def freeze(module) -> None:
    for weight in parameters(module):
        weight.frozen = True

def unfreeze(module) -> None:
    for weight in parameters(module):
        weight.frozen = False

def replace(module, path, new) -> None:
    members = vars(module) if isinstance(module, Model) else module
    members[path[0]] = members[path[0]] if path[1:] else new
    if path[1:]:
        replace(members[path[0]], path[1:], new)

def zipped_trees(first, second):
    if isinstance(first, dict):
        return {key: zipped_trees(first[key], second[key]) for key in first}
    if isinstance(first, list):
        return [zipped_trees(one, second[at]) for at, one in enumerate(first)]
    return second
"""
LAYERS = """
class Scale(Model):
    def __init__(self, seed):
        self.label, self.weight = 0, Weight(np.random.default_rng(seed).random(2))
    def __call__(self, x):
        return x * self.weight.array

def layers(): return {"Scale(SEED)": "np.ones(2)"}
def results_of(layer, inputs, training): return layer(*inputs).tolist()
def train_step(layer, inputs) -> None: layer.weight.array = layer.weight.array + 1
"""
CACHED = """
def cached(self, x):
    return x * vars(self).setdefault("kept", self.weight.array)
Scale.__call__ = cached
"""
STATELESS = """
class Negate(Model):
    def __call__(self, x): return -x

def layers(): return {"Scale(SEED)": "np.ones(2)", "Negate(label=0)": "np.ones(2)"}
def train_step(layer, inputs) -> None:
    for weight in parameters(layer): weight.array = weight.array + 1
"""
WIDENING = """
HOLDS |= {"float64"}
def cast_floats(module, dtype) -> None:
    for weight in parameters(module): weight.array = """
# The clause, what the finding's title says, and the fault.
FAULTS = [
    ("lists-members", "out of order", "def parameters(x, f=parameters): return f(x)[::-1]"),
    (
        "lists-members",
        "model_of_by_sorting()",
        "def model_of_by_sorting(label, **members): return Model(label=label)",
    ),
    (
        "rebuilds",
        "zipped_trees()",
        "def zipped_trees(a, b, f=zipped_trees):\n"
        "    return dict(zip(a, b.values())) if isinstance(a, dict) else f(a, b)",
    ),
    (
        "rebuilds",
        "deepcopy()",
        "def deepcopy(module): return copy.copy(module)",
    ),
    (
        "replaces",
        "notes do not change",
        "def set_notes(weight, notes) -> None:\n"
        "    weight.notes.update((key, note) for key, note in notes.items() if note)",
    ),
    (
        "replaces",
        "by an empty module",
        "def replace(module, path, new, f=replace) -> None:\n"
        "    if parameters(new): f(module, path, new)",
    ),
    (
        "spares-arguments",
        "copied_weight()",
        "def copied_weight(weight): return copy.copy(weight)",
    ),
    (
        "freezes",
        "twice and unfreeze",
        "def freeze(module) -> None:\n"
        "    for weight in parameters(module): weight.frozen += 1\n"
        "def unfreeze(module) -> None:\n"
        "    for weight in parameters(module): weight.frozen = max(0, weight.frozen - 1)",
    ),
    (
        "modes",
        "and copy",
        "Model.__getstate__ = lambda m: {k: v for k, v in vars(m).items() if k != 'training'}",
    ),
]


@pytest.fixture
def run(check):
    def run(source, only):
        Path("mine.py").write_text(source)
        ran, clauses = check(f"mine.py --jobs 1 --only {only}")
        return ran, clauses, [f for c in clauses.values() for f in c.get("findings", ())]

    return run


def test_the_sound_framework_passes_each_clause_that_a_fault_below_breaks(run):
    ran, clauses, _ = run(SOUND, "structure")
    assert ran.status == 0, ran.out
    assert {clauses[f"structure.{slug}"]["verdict"] for slug, _, _ in FAULTS} == {"pass"}


@pytest.mark.parametrize("slug, told, fault", FAULTS, ids=[told for _, told, _ in FAULTS])
def test_a_fault_is_found(run, slug, told, fault):
    ran, clauses, findings = run(SOUND + fault, f"structure.{slug}")
    assert ran.status == 1 and clauses[f"structure.{slug}"]["verdict"] == "fail"
    assert [one for one in findings if told in one["title"]], ran.out


def test_a_layer_that_keeps_a_weight_from_before_a_load_is_found(run):
    ran, clauses, _ = run(SOUND + LAYERS, "layer")
    assert ran.status == 0 and clauses["layer.computes-from-state"]["verdict"] == "pass"
    ran, _, [finding] = run(SOUND + LAYERS + CACHED, "layer")
    assert ran.status == 1 and "restore() after a call" in finding["title"]
    script = subprocess.run([sys.executable, "-c", finding["repro"]], capture_output=True)
    assert script.stderr.splitlines()[-1] == b"AssertionError"


@pytest.mark.parametrize(
    "blind",
    [
        "def results_of(layer, inputs, training): return []",
        "def layers(): return {'Scale(SEED)': 'np.ones(2)', 'Scale(SEED + 2)': 'np.zeros(2)'}",
        "def layers(): return {'Scale(0)': 'np.ones(2)'}\ndef train_step(layer, x) -> None: pass",
    ],
)
def test_a_layer_on_which_any_load_would_pass_is_unsupported(run, blind):
    _, clauses, _ = run(SOUND + LAYERS + blind, "layer")
    clause = clauses["layer.computes-from-state"]
    assert clause["verdict"] == "unsupported" and "tell a trained Scale(" in clause["reason"]


def test_a_layer_without_parameters_need_not_change_in_training(run):
    _, clauses, _ = run(SOUND + LAYERS + STATELESS, "layer")
    assert clauses["layer.computes-from-state"]["verdict"] == "pass"


@pytest.mark.parametrize(
    "cast, status",
    [
        ("weight.array.astype(dtype)", 0),
        ("weight.array.astype('float16' if dtype == 'float64' else dtype)", 1),
        ("weight.array.astype('float32')", 1),
    ],
)
def test_a_layer_is_cast_to_a_wider_dtype_and_back(run, cast, status):
    ran, _, findings = run(SOUND + LAYERS + WIDENING + cast, "layer")
    assert ran.status == status, ran.out
    assert ["cast_floats()" in one["title"] for one in findings] == [True] * status


@pytest.mark.parametrize(
    "old, new, told",
    [
        ("default_rng(seed)", "default_rng()", "before the step on trial"),
        ('"Scale(SEED)"', '"Scale(SEED"', "SyntaxError"),
        ('"np.ones(2)"', '"ones(2)"', "name 'ones' is not defined"),
    ],
)
def test_a_mistake_in_the_list_of_layers_is_the_drivers_error(run, old, new, told):
    ran, _, findings = run(SOUND + LAYERS.replace(old, new), "layer")
    assert ran.status == 1 and {one["verdict"] for one in findings} == {"error"}
    assert told in findings[0]["title"]
