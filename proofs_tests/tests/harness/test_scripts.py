"""A finding's script reads as the framework's own code, and has been seen to fail."""

import subprocess
import sys
from pathlib import Path

import pytest


def last_error(script):
    Path("repro.py").write_text(script)
    ran = subprocess.run([sys.executable, "repro.py"], capture_output=True, text=True)
    return ran.stderr.splitlines()[-1:]


def test_a_script_is_the_frameworks_own_calls(framework, quick):
    framework("nn.Module.half = lambda self: self.type(float16)")
    _, clauses = quick("mine --only to.spares-integers")
    *lines, assertion = clauses["to.spares-integers"]["repro"].splitlines()
    assert lines[:3] + lines[-1:] == ["import mine", "", "m0 = mine.nn.Module()", "m0.half()"]
    assert (len(lines), assertion.endswith("== 'int32'")) == (5, True)


@pytest.mark.slow
def test_a_fault_of_subclasses_only_gets_a_script_with_a_subclass(framework, quick):
    framework("nn.Module.eval = lambda self: self.train(type(self) is not nn.Module)")
    script = quick("mine --only mode.eval")[1]["mode.eval"]["repro"]
    assert "class Node(mine.nn.Module)" in script
    assert last_error(script) == ["AssertionError"]
    framework()
    assert last_error(script) == []


@pytest.mark.slow
def test_a_fault_that_no_script_shows_is_reported_with_its_program_alone(framework, quick):
    framework("nn.Module.eval = lambda self: self.train('driver' in type(self).__module__)")
    ran, clauses = quick("mine --only mode.eval --verbose")
    assert (clauses["mode.eval"]["verdict"], clauses["mode.eval"]["repro"]) == ("fail", None)
    assert '{"op": "eval", "module": "m0"}' in ran.out


def test_a_programs_text_stays_text_in_a_script(framework, nnspec):
    framework("nn.Module.__delattr__ = lambda self, name: None")
    name = r"x\"); open(\"ran\", \"w\") # hex_1\n"
    Path("p.json").write_text(f"""{{"format": "nnspec-program", "version": 2, "ops": [
        {{"op": "new_module", "into": "m0"}},
        {{"op": "set_attr", "module": "m0", "name": "{name}", "value": 1}},
        {{"op": "del_attr", "module": "m0", "name": "{name}"}}]}}""")
    ran = nnspec("replay p.json mine")
    assert (ran.status, "assert not hasattr(m0, " in ran.out, Path("ran").exists()) == (
        1,
        True,
        False,
    )
