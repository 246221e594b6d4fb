"""The recipes of docs/drivers.md, and what a user is told who gets one wrong."""

import re
from pathlib import Path

import pytest

from nncheck.backends import Target
from nnspec.machine.operations import Cast

PAGE = Path(__file__).parents[3] / "docs/drivers.md"
FILES = dict(re.findall(r"cat > (\S+) <<'END'\n(.*?)^END", PAGE.read_text("utf-8"), re.S | re.M))


@pytest.fixture
def recipe(quick):
    def run(name, flags, old="", new=""):
        for file, text in FILES.items():
            Path(file).write_text(text)
        text = FILES[f"{name}_driver.py"]
        assert old in text
        Path("edited.py").write_text(text.replace(old, new) if old else text + new)
        return quick(f"edited.py {flags}")

    return run


def test_a_clause_that_is_left_out_is_unsupported_and_hides_no_other(recipe):
    _, clauses = recipe("boxes", "--only load")
    assert clauses["load.missing-keys"]["reason"] == "the backend lacks a strict load"
    assert [id for id, c in clauses.items() if c["verdict"] == "fail"] == ["load.wrong-shape"]
    _, clauses = recipe("boxes", "--only load", new="LEFT_OUT = {}\n")
    assert clauses["load.keeps-dtype"]["verdict"] in ("fail", "differs")


def test_a_whole_topic_can_be_unjudged(recipe):
    _, clauses = recipe("walker", "--only route")
    assert clauses["route.parameter-wins"]["reason"] == "the backend lacks a Module class"
    _, clauses = recipe("walker", "--only route", new="UNJUDGED = {}\n")
    assert clauses["route.parameter-wins"]["verdict"] == "pass"


def test_a_misspelt_clause_is_refused(nnspec):
    Path("mine.py").write_text(FILES["casts_driver.py"] + "LEFT_OUT = {'cast.exakt': 'it'}\n")
    ran = nnspec("check mine.py --jobs 1")
    assert ran.status == 2 and "did you mean 'cast.exact'?" in ran.err


def test_saturation_is_asked_only_of_the_targets_that_have_it(tmp_path):
    text = FILES["casts_driver.py"].replace("target):", "target, saturate=False):")
    (tmp_path / "mine.py").write_text(text + "SATURATES = {'float16'}\n")
    backend = Target(str(tmp_path / "mine.py")).load()
    assert backend.can(Cast("float64", "float16", (0,), saturate=True))
    assert backend.lacks(Cast("float64", "float32", (0,), saturate=True)) == (
        "a saturating cast to float32",
    )


@pytest.mark.parametrize(
    ("function", "told"),
    [
        ("def to_bits(t): return array_in(t).ravel()", "to_bits() must give unsigned words"),
        ("def dtype_of(t): return array_in(t).dtype", "dtype_of() must give a name"),
        ("def own_children(module): return []", "own_children() must give a dict"),
    ],
)
def test_a_function_that_gives_the_wrong_kind_of_value_is_named(recipe, function, told):
    ran, _ = recipe("boxes", "--only route", new=function)
    assert ran.status != 0 and told in ran.out
