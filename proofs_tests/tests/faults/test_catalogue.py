import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from faults.catalogue import catalogue
from faults.planting import folder_of
from nncheck.errors import CannotRun
from nncheck.programs.checks import CHECKS

FAULTS = {fault.name: fault for fault in catalogue()}


def test_every_clause_has_a_fault_and_every_fault_its_own_name():
    assert {fault.clause for fault in catalogue()} == CHECKS.keys()
    assert len(FAULTS) == len(catalogue())


@pytest.mark.slow
def test_every_fault_shows_under_its_clause_with_a_script_that_tells(python):
    ran = python("-m", "faults", "replay")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert f"{len(FAULTS)} of {len(FAULTS)}" in ran.stdout


def test_a_fault_whose_text_has_gone_is_refused():
    with pytest.raises(CannotRun, match="occurs 0 times"):
        _ = replace(FAULTS["memo-is-ignored"], old="no such text").change


@pytest.mark.slow
def test_a_change_that_is_no_fault_is_not_counted_as_caught(python):
    script = """
from dataclasses import replace
from faults import replaying
from faults.catalogue import catalogue
fault = next(fault for fault in catalogue() if fault.name == "memo-is-ignored")
for tried in (fault, replace(fault, new=fault.old)):
    print(bool(replaying.finding_in(tried)), len(list(replaying.problems([tried]))))
"""
    assert python("-c", script).stdout.splitlines() == ["True 0", "False 1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "found_by"),
    [("tied-buffers-are-cast-apart", "witness"), ("failed-assign-is-not-undone", "generated")],
)
def test_the_real_command_reports_a_fault_with_a_script_that_tells(
    name, found_by, tmp_path, check, monkeypatch
):
    fault, sound = FAULTS[name], dict(os.environ)
    shutil.copytree(folder_of("nnimpl"), tmp_path / "planted/nnimpl")
    (tmp_path / "planted" / fault.file).write_text(fault.change.source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "planted"), prepend=os.pathsep)
    ran, clauses = check(f"--jobs 1 --fail-fast --only {fault.clause}")
    assert (ran.status, clauses[fault.clause]["findings"][0]["found_by"]) == (1, [found_by])

    command = [sys.executable, "-c", clauses[fault.clause]["repro"]]
    assert b"AssertionError" in subprocess.run(command, stderr=subprocess.PIPE).stderr
    assert subprocess.run(command, env=sound).returncode == 0
