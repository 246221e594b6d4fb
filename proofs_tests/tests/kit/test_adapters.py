"""A new framework's way in: the adapter of docs/backends.md, here and in another environment."""

import re
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from nncheck.backends.adapter import Adapter
from nncheck.backends.shipped import Numpy

from nncheck.backends import capabilities, load_backend
from nncheck.errors import CannotRun
from nncheck.judging.judge import Judge
from nncheck.programs.tracing import trace
from nncheck.running.jobs import runnable
from nnspec.machine import operations as ops
from nnspec.profiles import REFERENCE

ONE = (0x3F800000,)


def test_a_framework_in_an_environment_of_its_own_gets_its_first_report(bricks, quick, nnspec):
    venv.create("other", symlinks=True)
    (packages,) = Path("other").glob("lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    Path("bricks.py").rename(packages / "bricks.py")
    python = "other/bin/python"
    assert subprocess.run([python, "-I", "-c", "import nnspec"], capture_output=True).returncode

    ran, clauses = quick(f"{bricks} --python {python} --duration 0.3s")
    verdicts = {id: clause["verdict"] for id, clause in clauses.items()}
    assert ran.status == 1
    assert {id for id, v in verdicts.items() if v in ("fail", "error")} == {"cast.rounds-once"}
    assert verdicts["route.parameter-wins"] == verdicts["mode.eval"] == "pass"
    assert verdicts["register.buffer"] == verdicts["walk.ends-on-cycles"] == "unsupported"

    script = [python, "-Bc", clauses["cast.rounds-once"]["repro"]]
    assert subprocess.run(script, capture_output=True).stderr.strip().endswith(b"AssertionError")
    source = packages / "bricks.py"
    source.write_text(source.read_text().replace("self.data.astype(float32)", "self.data"))
    assert subprocess.run(script).returncode == 0

    swept = nnspec(f"sweep {bricks} --python {python} --from float16 --to float32 --jobs 1")
    assert (swept.status, "65,536" in swept.out) == (0, True), swept
    lacking = nnspec(f"check torch --python {python} --jobs 1")
    assert (lacking.status, f"install it for {python}" in lacking.err) == (2, True)


def test_a_python_that_is_not_there_is_named():
    with pytest.raises(CannotRun, match="cannot start no/python"):
        load_backend("torch", python="no/python")


def test_the_page_lists_every_capability(root):
    page = (root / "docs/backends.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`([\w-]+)`", page.partition("### Capabilities")[2].split("\n#")[0]))
    assert capabilities.EVERYTHING - capabilities.DTYPES - listed == set()
    assert listed - capabilities.EVERYTHING == set()


@pytest.mark.parametrize(
    ("attributes", "advice"),
    [
        ({"has": {"set_atr"}}, "set_attr"),
        ({"lacks": {"flaot16"}}, "float16"),
        ({"without": {"load.asign"}}, "load.assign"),
        ({"views": {"trainig": "True"}}, "training"),
        ({"profile": "torhc"}, "torch"),
    ],
)
def test_a_misspelt_declaration_is_refused(attributes, advice):
    with pytest.raises(CannotRun, match=f"did you mean '{advice}'"):
        _ = type("Mine", (Numpy,), attributes)().own_profile


def test_a_rename_takes_whole_names_and_spares_strings():
    adapter = Adapter.__new__(Adapter)
    adapter.renames = {".half": ".narrow", "state_dict": "dump"}
    line = "m.half().halfway.load_state_dict(m.state_dict(), 'm.half', \"it's.half\")"
    assert adapter.renamed(line) == line.replace(".half()", ".narrow()").replace(
        "m.state_dict", "m.dump"
    )


def test_what_an_adapter_disclaims_is_unsupported_although_nnimpl_would_pass(quick):
    Path("mine.py").write_text(
        "from nncheck.backends.shipped import Numpy\n"
        "class Mine(Numpy):\n"
        "    lacks = Numpy.lacks | {'empty-slots'}\n"
        "    without, unjudged = {'state.prefix'}, {'state.detaches'}\n"
    )
    ran, clauses = quick("mine:Mine --only state --duration 0.01s")
    assert ran.status == 0
    assert {id for id, clause in clauses.items() if clause["verdict"] != "pass"} == {
        "state.prefix",
        "state.detaches",
        "state.skips-empty-slots",
    }


def test_where_tensors_are_values_only_the_module_shows_a_cast():
    judge = Judge(load_backend("mlx"), REFERENCE)
    start = (
        *(ops.NewModule("m0"), ops.NewModule("m1"), ops.NewTensor("p0", "float32", (), ONE, True)),
        ops.SetAttr("m0", "a", "p0"),
    )
    cast, share = ops.To("m0", "float16"), ops.SetAttr("m1", "a", "p0")
    assert judge.run(trace(REFERENCE, (*start, cast))) == [] and judge.steps == 5
    assert runnable(judge, (*start, cast, share)) is None
    assert runnable(judge, (*start, share, cast)) is None
    assert runnable(judge, (*start, share, ops.SetAttr("m0", "b", "m1"), cast)) is not None


def test_the_command_and_the_plugin_load_none_of_the_harness():
    code = "import nncheck.cli, nncheck.pytest_plugin, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "nncheck.pytest_plugin" in loaded.split()
    assert {"nnspec.stepping", "hypothesis", "jinja2", "distributed"}.isdisjoint(loaded.split())
