"""Paddle and MLX have exactly their known faults, and docs/findings.md explains all three files."""

import ast
import json
import re
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest

from nncheck.running import campaign

SECTIONS = {"torch": "PyTorch", "paddle": "Paddle", "mlx": "MLX"}
ENTRY = re.compile(
    r"^#### (.*?)\n\n(.*?)\n\n```python fails\n(.*?)```\n\n```text\n(.*?)\n```$", re.M | re.S
)
# For each script, the line at which it stops and the error. Pickle looks for classes in __main__.
RUN_SCRIPTS = """
import json, sys, traceback
endings = []
for script in json.load(sys.stdin):
    sys.modules["__main__"] = module = type(sys)("__main__")
    try:
        exec(compile(script, "script", "exec"), vars(module))
        endings.append([0, "no error"])
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next(frame.lineno for frame in frames if frame.filename == "script")
        endings.append([line, f"{type(error).__name__}: {error}"])
print("\\n" + json.dumps(endings))
"""


def errors_of(scripts):
    """Each script must get as far as its last statement."""
    command = [sys.executable, "-c", RUN_SCRIPTS]
    ran = subprocess.run(command, input=json.dumps(scripts), capture_output=True, text=True)
    endings = json.loads(ran.stdout.splitlines()[-1])
    for script, (line, error) in zip(scripts, endings, strict=True):
        assert line >= ast.parse(script).body[-1].lineno, f"{script}\n{error}"
    return [error for _, error in endings]


def entries_of(root, name):
    page = (root / "docs/findings.md").read_text(encoding="utf-8")
    release = version("paddlepaddle" if name == "paddle" else name).partition("+")[0]
    section = page.split(f"\n## {SECTIONS[name]} {release}\n")[1].split("\n## ")[0]
    entries = ENTRY.findall(section)
    assert len(entries) == section.count("\n#### ")
    return entries


@pytest.mark.parametrize(
    ("name", "expected", "passing", "lacking"),
    [
        (
            "paddle",
            {
                ("to.spares-integers", "`dtype` is wrong", ""),
                ("register.name-taken", "does not raise", ""),
            },
            ("hook.always-call", "load.uses-every-key", "grad.accumulates"),
            ("lazy.same-objects", "hook.backward", "state.detaches"),
        ),
        (
            "mlx",
            {
                ("load.reports-keys", "raises KeyError", ""),
                ("cast.rounds-once", "rounds twice, through float32", "float64 -> float16"),
                ("cast.rounds-once", "rounds twice, through float32", "float64 -> bfloat16"),
                ("cast.rounds-once", "rounds twice, through float32", "int64 -> bfloat16"),
            },
            ("to.spares-integers", "load.copies-values", "mode.eval"),
            ("register.buffer", "hook.forward", "load.in-place"),
        ),
    ],
    ids=["paddle", "mlx"],
)
def test_a_framework_has_exactly_its_known_faults(
    nnspec, root, monkeypatch, name, expected, passing, lacking
):
    monkeypatch.setattr(campaign, "Plan", partial(campaign.Plan, batches=6))
    ran = nnspec(f"check {name} --known '{root}/proofs_tests/known/{name}.json' --json r --jobs 1")
    assert ran.status == 0, ran.out + ran.err
    clauses = {clause["id"]: clause for clause in json.loads(Path("r").read_text())["clauses"]}
    findings = [(id, f) for id, clause in clauses.items() for f in clause.get("findings", ())]
    # The run meets these by itself, and not only by replaying the file.
    met = {(id, f["wrong"], f["where"]) for id, f in findings if f["found_by"] != ["known"]}
    assert expected <= met
    assert {clauses[id]["verdict"] for id in passing} == {"pass"}
    assert {clauses[id]["verdict"] for id in lacking} == {"unsupported"}
    hidden = [c for c in clauses.values() if c["verdict"] == "known" and "findings" not in c]
    assert all(c["cases"] == 0 and "hidden behind" in c["reason"] for c in hidden)
    errors = errors_of([finding["repro"] for _, finding in findings])
    for (_, finding), error in zip(findings, errors, strict=True):
        raised = re.fullmatch(r"raises (\w+)", finding["wrong"])
        assert error.startswith(raised[1] if raised else "AssertionError"), finding["repro"]


@pytest.mark.parametrize("name", SECTIONS)
def test_each_script_of_the_findings_page_ends_as_the_page_says(root, name):
    entries = entries_of(root, name)
    errors = errors_of([script for _, _, script, _ in entries])
    for (title, _, _, stated), error in zip(entries, errors, strict=True):
        assert error.startswith(stated), title


@pytest.mark.parametrize("name", SECTIONS)
def test_the_findings_page_accounts_for_every_known_entry_and_no_other(root, name):
    faults = json.loads((root / f"proofs_tests/known/{name}.json").read_text())["faults"]
    stated = {
        (title, clause)
        for title, text, _, _ in entries_of(root, name)
        for clause in re.findall(r"`(.*?)`", re.split(r"(?<=`)\.\s", text)[0])
    }
    assert {(fault.get("note"), fault["clause"]) for fault in faults} == stated
