import subprocess
import sys
from dataclasses import replace

import pytest

from faults import commanding
from faults.catalogue import catalogue
from faults.planting import environment_with
from nncheck.errors import CannotRun
from nnspec.stepping import CLAUSES

FAULTS = {fault.name: fault for fault in catalogue()}


def test_every_clause_has_a_fault_and_every_fault_its_own_name():
    assert {fault.clause for fault in catalogue()} == {clause.id for clause in CLAUSES}
    assert len(FAULTS) == len(catalogue())


def test_every_fault_shows_under_its_clause_with_a_script_that_tells(python):
    ran = python("-m", "faults", "replay")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert f"{len(FAULTS)} of {len(FAULTS)}" in ran.stdout


def test_a_fault_whose_text_has_gone_is_refused():
    with pytest.raises(CannotRun, match="occurs 0 times"):
        _ = replace(FAULTS["memo-is-ignored"], old="no such text").change


def test_a_change_that_is_no_fault_is_not_counted_as_caught(python):
    script = """
from dataclasses import replace
from faults import hunting, replaying
from faults.catalogue import catalogue
fault = next(fault for fault in catalogue() if fault.name == "memo-is-ignored")
for tried in (fault, replace(fault, new=fault.old)):
    print(bool(hunting.hunt(tried).finding), len(list(replaying.problems([tried]))))
"""
    assert python("-c", script).stdout.splitlines() == ["True 0", "False 1"]


@pytest.mark.parametrize(
    ("name", "found_by"),
    [("tied-buffers-are-cast-apart", "witness"), ("failed-assign-is-not-undone", "generated")],
)
def test_the_real_command_reports_a_fault_with_a_script_that_tells(name, found_by, tmp_path):
    fault = FAULTS[name]
    status, (clause,) = commanding.check(fault.change, "--fail-fast", "--only", fault.clause)
    assert (status, clause["id"]) == (1, fault.clause)
    assert clause["findings"][0]["found_by"] == [found_by]

    command = [sys.executable, "-c", clause["repro"]]
    faulty = subprocess.run(
        command, env=environment_with(fault.change, tmp_path), stderr=subprocess.PIPE
    )
    assert b"AssertionError" in faulty.stderr
    assert subprocess.run(command).returncode == 0
