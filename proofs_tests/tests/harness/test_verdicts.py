"""Each verdict, from a package that plugs in with no driver."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EVAL_DOES_NOTHING = "nn.Module.eval = lambda self: self"


def script_status(script):
    Path("repro.py").write_text(script)
    return subprocess.run([sys.executable, "repro.py"], capture_output=True).returncode


def test_a_fault_is_shrunk_and_its_script_fails_until_it_is_mended(framework, quick, nnspec):
    framework(EVAL_DOES_NOTHING)
    ran, clauses = quick("mine --only mode")
    assert ran.status == 1
    assert [id for id, clause in clauses.items() if clause["verdict"] != "pass"] == ["mode.eval"]
    assert re.search(r"1  fail +eval\(\) leaves a module in the wrong mode +mode.eval", ran.out)
    found = clauses["mode.eval"]
    assert [op["op"] for op in found["program"]["ops"]] == ["new_module", "eval"]
    Path("program.json").write_text(json.dumps(found["program"]))
    assert script_status(found["repro"]) == 1
    assert nnspec("replay program.json mine").status == 1
    assert nnspec("replay report.json numpy").status == 0
    framework()
    assert script_status(found["repro"]) == 0


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("ctypes.string_at(0)", "crashes: Segmentation fault"),
        ("(print('bye\\x1b[2J', flush=True), os._exit(0))", r"last output was: bye\x1b[2J"),
        ("time.sleep(600)", "hangs: no answer in 2 s"),
    ],
)
def test_a_crash_or_hang_is_an_error_and_the_run_goes_on(framework, quick, body, said):
    framework(f"import ctypes, os, time\nnn.Module.eval = lambda self: {body}")
    ran, clauses = quick("mine --only mode --timeout 2")
    verdicts = {
        id: clause["verdict"] for id, clause in clauses.items() if clause["verdict"] != "pass"
    }
    assert (ran.status, verdicts) == (1, {"mode.eval": "error"})
    assert clauses["mode.eval"]["program"]["ops"][-1]["op"] == "eval"
    assert said in ran.out
    assert (clauses["mode.eval"]["repro"] is None) == said.startswith("hangs")
    assert "\x1b[2J" not in ran.out


def test_a_missing_feature_is_unsupported_and_alone_is_no_success(framework, quick):
    framework("del nn.Module.compile")
    ran, clauses = quick("mine --only mode.compile")
    assert (ran.status, clauses["mode.compile"]["verdict"]) == (2, "unsupported")


def test_a_driver_that_alters_bits_is_an_error_not_a_fault(framework, quick):
    framework("from_numpy = lambda array: nnimpl.from_numpy(array & 0xFE)")
    ran, clauses = quick("mine --only load.copies-values")
    assert clauses["tensor.keeps-bits"]["verdict"] == "error"
    assert clauses["load.copies-values"]["verdict"] == "unsupported"
    assert "blocked by" in clauses["load.copies-values"]["reason"]
    assert ran.status == 1
    assert "bits in, bits out" in ran.out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("check no_such_thing", "an installed package with PyTorch's names"),
        ("check json", "is no driver"),
        ("check json:loads", "drivers have replaced adapters"),
        ("check absent.py", "a driver's file"),
        ("check --level high", "law, must, should"),
        ("check --profile nope", "reference, torch, lucid"),
        ("check --only nope", "nnspec explain"),
        ("check --duration soon", "90s"),
        ("check --json no/such/folder.json", "cannot write"),
        ("check --known absent.json", "absent.json"),
        ("explain load.keps", "did you mean load.keeps-ties"),
    ],
)
def test_what_cannot_run_gets_one_line_that_says_what_to_do(nnspec, line, said):
    status, out, err = nnspec(line + " --jobs 1" * line.startswith("check"))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert said in err


def test_explain_gives_rule_source_evidence_and_witness(nnspec):
    out = " ".join(nnspec("explain cast.rounds-once").out.split())
    for part in (
        "(law)",
        "from the exact source value",
        "nnspec law",
        "proved",
        "# fires the clause",
    ):
        assert part in out
    assert "load.tie-conflict" in nnspec("explain tied values").out


def test_an_error_that_names_nothing_fails_only_the_clause_about_names(framework, quick):
    framework("""
        load = nn.Module.load_state_dict

        def tersely(self, *arguments, **options):
            try:
                return load(self, *arguments, **options)
            except RuntimeError:
                raise RuntimeError("no") from None

        nn.Module.load_state_dict = tersely
    """)
    _, clauses = quick("mine --level should --only load.wrong-shape --only error.names-key")
    verdicts = {id: clause["verdict"] for id, clause in clauses.items()}
    assert verdicts == {"load.wrong-shape": "pass", "error.names-key": "fail"}
    assert "caught.exception" in clauses["error.names-key"]["repro"]


def test_a_load_that_can_tear_between_two_lines_is_found(framework, quick):
    framework("""
        def load(self, state):
            pairs = [(getattr(self, key)._layout, value._layout) for key, value in state.items()]
            for slot, value in pairs:
                slot[...] = value

        nn.Module.load_state_dict = load
    """)
    _, clauses = quick("mine --level should --only load.interrupted")
    assert clauses["load.interrupted"]["verdict"] == "fail"
