"""A driver finds out what a release has, and the history of real faults runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from history.releases import RELEASES
from history.reports import reports
from nncheck.backends import Target
from nncheck.check.campaign.known import SHIPPED
from nnspec.machine.operations import Cast

WITHOUT_ASSIGN = """
import nnimpl

PACKAGE = nnimpl
whole = nnimpl.nn.Module.load_state_dict
nnimpl.nn.Module.load_state_dict = lambda self, state, strict=True: whole(self, state, strict)
"""
WITHOUT_MODULES = """
import types
import nnimpl

PACKAGE = types.ModuleType("early")
vars(PACKAGE).update(vars(nnimpl), __name__="early", nn=types.ModuleType("nn"))

def to_bits(t):
    return t.numpy().reshape(-1).view(f"u{t.element_size() // (1 + t.dtype.is_complex)}")
"""
CONSTRUCTOR = """
import numpy as np

DTYPES = {"bool", "float16"}

def from_bits(words, dtype, shape):
    return np.array(words, f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(shape)
def to_bits(t): return t.ravel().view(f"u{t.itemsize}")
def is_tensor(x): return isinstance(x, np.ndarray)
def dtype_of(t): return t.dtype.name
def shape_of(t): return t.shape
def cast_tensor(t, dtype): return t.astype(dtype)

def cast_tensor_by_list(t, dtype):
    return t.astype("u2").view(dtype) if (t.dtype, dtype) == (bool, "float16") else t.astype(dtype)
"""


def test_a_keyword_that_a_release_lacks_is_unsupported(quick):
    Path("mine.py").write_text(WITHOUT_ASSIGN)
    _, clauses = quick("mine.py --only load.assign")
    assert clauses["load.assign"]["reason"] == "the backend lacks load(assign=)"


def test_a_function_counts_only_if_the_release_has_what_it_requires(tmp_path):
    marked = CONSTRUCTOR.replace("def cast_tensor_by", "@requires('np.%s')\ndef cast_tensor_by")
    for path, lacking in (("eye(k=)", ()), ("eye(j=)", ("np.eye(j=)",)), ("eyes", ("np.eyes",))):
        file = tmp_path / f"mine{len(lacking)}{len(path)}.py"
        file.write_text("from nncheck.drivers.support import requires" + marked % path)
        assert Target(str(file)).load().lacks(Cast("bool", "bool", (1,), way="list")) == lacking


def test_a_dtype_that_the_device_lacks_is_unsupported(tmp_path):
    (tmp_path / "mine.py").write_text(CONSTRUCTOR + "def has_dtype(name): return name == 'bool'")
    backend = Target(str(tmp_path / "mine.py")).load()
    assert [backend.lacks(Cast("bool", n, (1,))) for n in ("bool", "float16")] == [(), ("float16",)]


def test_a_has_dtype_that_raises_is_told_with_its_line(nnspec):
    Path("mine.py").write_text("def has_dtype(name): return {}[name]\n" + CONSTRUCTOR)
    ran = nnspec("check mine.py")
    assert ran.status == 2 and "KeyError" in ran.err and "mine.py, line 1" in ran.err, ran.err


@pytest.mark.slow
def test_casts_are_checked_in_a_release_without_modules(quick):
    Path("mine.py").write_text(WITHOUT_MODULES)
    ran, clauses = quick("mine.py --only cast.rounds-once --only mode.eval")
    assert [clauses[id]["verdict"] for id in ("cast.rounds-once", "mode.eval")] == [
        "pass",
        "unsupported",
    ]
    assert ran.status == 0


def test_a_constructor_that_differs_from_the_cast_is_a_finding_of_its_own(quick):
    Path("mine.py").write_text(CONSTRUCTOR)
    _, clauses = quick("mine.py --only cast.from-bool")
    assert [one["where"] for one in clauses["cast.from-bool"]["findings"]] == [
        "bool -> float16 by list"
    ]


def test_a_cast_with_the_right_words_in_another_dtype_is_a_finding(quick):
    keeping = """
DTYPES = {"bool", "uint8", "float16"}
def cast_tensor_by_list(t, dtype):
    return t if (t.dtype, dtype) == (bool, "uint8") else t.astype(dtype)
"""
    Path("mine.py").write_text(CONSTRUCTOR + keeping)
    ran, clauses = quick("mine.py --only cast.from-bool")
    [finding] = clauses["cast.from-bool"]["findings"]
    assert ran.status == 1 and finding["title"] == "bool -> uint8 by list gives another dtype"
    assert finding["repro"].endswith(".dtype.name == 'uint8'\n")


@pytest.mark.slow
def test_the_matrix_has_a_column_for_each_python(nnspec):
    Path("mine.py").write_text(CONSTRUCTOR + "import os\ndef describe(_): return os.environ['AGE']")
    for age in ("old", "new"):
        Path(age).write_text(f'#!/bin/sh\nAGE={age} exec "{sys.executable}" "$@"\n')
        Path(age).chmod(0o700)
    ran = nnspec(
        "matrix mine.py --jobs 1 --python ./old --python ./new --only cast.any-layout --json m.json"
    )
    assert Path("m.json").exists(), ran.err
    checks = json.loads(Path("m.json").read_text())["checks"]
    assert [check["backend"] for check in checks] == ["old", "new"]


@pytest.mark.external
def test_mlxs_gate_fails_if_an_update_does_not_go_into_lists(nnspec, quick):
    Path("mine.py").write_text("""
from nncheck.drivers.for_mlx import *

update = nn.Module.update
nn.Module.update = lambda self, tree, strict=True: update(
    self, {key: value for key, value in tree.items() if not isinstance(value, list)}, strict
)
""")
    ran = nnspec("check", "mine.py", "--jobs", 1, "--known", SHIPPED / "mlx.json", "--fail-fast")
    assert ran.status == 1
    findings = quick("mine.py --only structure.casts")[1]["structure.casts"]["findings"]
    assert any(one["title"].endswith("cast_floats(), with list") for one in findings)


@pytest.mark.external
def test_keras_on_jax_keeps_64_bits_and_an_endless_loop_is_a_finding(quick, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    only = "--only tensor.keeps-bits --only structure.lists-members"
    _, clauses = quick(f"keras --python {sys.executable} {only}")
    assert clauses["tensor.keeps-bits"]["verdict"] == "pass"
    details = [one["detail"] for one in clauses["structure.lists-members"]["findings"]]
    assert any("is [4.0, 1.0, 1.0], not [4.0, 1.0]" in detail for detail in details), details


@pytest.mark.external
@pytest.mark.skipif(sys.platform != "linux", reason="it imports MLX's build for Linux")
def test_one_driver_shows_the_faults_of_an_early_lucid(quick, python_of, monkeypatch, tmp_path):
    python = python_of("lucid")
    pip = python, "-m", "pip", "--quiet"
    subprocess.run([*pip, "download", "--no-deps", "lucid-dl==2.16.0"], check=True)
    shutil.unpack_archive("lucid_dl-2.16.0.tar.gz")
    source = tmp_path / "lucid_dl-2.16.0"
    subprocess.run([*pip, "install", "--target", source, "mlx[cpu]==0.32.5"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(source))
    driver = Path(__file__).with_name("lucid2_driver.py")
    _, clauses = quick(f"{driver} --python {python} --duration 0.1s")
    findings = [(id, one) for id, clause in clauses.items() for one in clause.get("findings", ())]
    assert {id for id, _ in findings} >= {
        *("route.deletes", "list.remove", "list.replace", "walk.removes-duplicates"),
        *("load.wrong-shape", "load.keeps-dtype"),
    }
    assert [one["title"] for _, one in findings if not one["repro"]] == []


def test_every_report_names_releases_that_can_be_installed():
    found = reports()
    assert {name for one in found for name in (one.release, one.fixed)} == RELEASES.keys()
    assert [one.name for one in found if one.first_contact and not one.found_as] == []
    for one in found:
        compile(one.script, one.name, "exec")


@pytest.mark.external
@pytest.mark.skipif(sys.platform != "linux", reason="the release is a build for Linux")
def test_the_history_of_one_small_release(tmp_path):
    command = sys.executable, "-m", "history", "mlx-0.26.1", "--folder", tmp_path
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0 and "bfloat16-cannot-be-pickled: found" in ran.stdout, ran
    clauses = json.loads((tmp_path / "mlx-0.26.1.json").read_text())["clauses"]
    assert {one["verdict"] for one in clauses if one["id"].startswith("block.")} == {"unsupported"}
