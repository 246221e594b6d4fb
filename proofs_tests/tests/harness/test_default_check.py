import json
import subprocess
import sys

import pytest

import nnmetal
from nncheck.backends import Target
from nncheck.reports.check import report_json
from nncheck.running.campaign import Campaign, Plan
from nncheck.running.dispatch import Setting, local_executor
from nnspec.stepping import CLAUSES


def test_nnimpl_passes_every_clause_and_generated_programs_reach_each(check):
    ran, clauses = check("")
    only_metal = ("device.legacy-names", "device.no-float64")
    assert list(clauses) == [clause.id for clause in CLAUSES if clause.id not in only_metal]
    assert "simulated; Metal is not tested" in ran.out
    assert [id for id, clause in clauses.items() if clause["verdict"] != "pass"] == []
    assert [id for id, clause in clauses.items() if not clause["generated"]] == []
    assert ran.status == 0


def test_the_metal_device_passes_all_but_what_needs_float64(check):
    device = "gpu" if nnmetal.has_gpu() else "cpu"
    ran, clauses = check(f"metal --device {device}")
    others = {
        id: clause["verdict"] for id, clause in clauses.items() if clause["verdict"] != "pass"
    }
    assert others == {"cast.complex-parts": "unsupported"}  # it needs complex128
    assert all(clauses[clause.id]["generated"] for clause in CLAUSES if clause.topic == "device")
    assert device in ran.out.splitlines()[0].partition("MLX")[2].lower()
    assert ran.status == 0


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has the GPU")
def test_metal_without_a_gpu_says_what_to_do(nnspec, monkeypatch):
    monkeypatch.delenv(nnmetal.DEVICE_VARIABLE, raising=False)
    status, out, err = nnspec("check metal --jobs 1")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "--device cpu" in err


def test_the_same_seed_gives_the_same_report_with_any_number_of_jobs(
    framework, tmp_path, monkeypatch
):
    framework("nn.Module.eval = lambda self: self")
    monkeypatch.chdir(tmp_path)

    def report(seed, jobs):
        plan = Plan(seed, only=("mode", "load"), batches=2, jobs=jobs)
        with local_executor(jobs) as executor:
            return json.dumps(report_json(Campaign(Setting(Target("mine")), plan, executor).run()))

    first = report(5, 1)
    assert '"verdict": "fail"' in first
    assert report(5, 2) == first
    assert json.loads(report(6, 1))["steps"] != json.loads(first)["steps"]


def test_help_imports_nothing_heavy():
    script = "import sys, nncheck.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "hypothesis", "z3", "llvmlite", "torch"} & set(loaded.stdout.split())
