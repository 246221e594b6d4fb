"""The laws on structures, on the manual's small driver with one thing added or broken."""

import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from nncheck.drivers.cases.structures.choosing import Given
from nncheck.drivers.cases.structures.nodes import KINDS, Node, features, is_sound
from nncheck.programs.checks import RunCase, on_structure
from nncheck.programs.format import to_json
from nncheck.programs.structures import drawn, samples, smaller

PAGE = (Path(__file__).parents[3] / "docs/drivers.md").read_text("utf-8")
LISTS = re.search(r"cat > lists_driver.py <<'END'\n(.*?)^END", PAGE, re.S | re.M)[1]
IMMUTABLE = """
import copy
HOLDS = {"list"}

def restore(module, source):
    return copy.deepcopy(source)

def replace_weight(module, path, new):
    if not path:
        return new
    twin = %s
    members = vars(twin) if isinstance(twin, Model) else twin
    members[path[0]] = replace_weight(members[path[0]], path[1:], new)
    return twin
"""


@pytest.fixture
def lists(quick):
    def run(only, lines=""):
        Path("mine.py").write_text(LISTS + lines)
        ran, clauses = quick(f"mine.py --only {only}")
        return ran, clauses, [f for c in clauses.values() for f in c.get("findings", ())]

    return run


def structure_of(finding):
    return json.loads(finding["program"]["ops"][0]["arguments"])["structure"]


def test_a_container_that_is_not_listed_is_one_finding_with_the_smallest_structure(lists):
    copying = "import copy\ndef deepcopy(module): return copy.deepcopy(module)"
    ran, clauses, [finding] = lists("structure", copying)
    assert ran.status == 1 and finding["title"].endswith("parameters(), with tuple")
    assert (
        json.dumps(structure_of(finding)).count('["') == 4
    )  # a module, its key, a tuple, an array
    assert clauses["structure.rebuilds"]["verdict"] == "pass"
    assert clauses["structure.freezes"]["reason"] == "the backend lacks freeze()"
    script = subprocess.run([sys.executable, "-c", finding["repro"]], capture_output=True)
    assert script.stderr.splitlines()[-1] == b"AssertionError: []"


def test_an_immutable_module_passes_and_one_that_changes_in_place_does_not(lists):
    ran, clauses, _ = lists("structure", IMMUTABLE % "copy.copy(module)")
    assert ran.status == 0
    assert {clauses[f"structure.{s}"]["verdict"] for s in ("loads", "replaces")} == {"pass"}
    ran, _, findings = lists("structure.replaces", IMMUTABLE % "module")
    assert ran.status == 1 and "`to_values(old." in findings[0]["detail"]


def test_each_way_is_judged_alone_and_a_fault_past_ten_members_is_found(lists):
    ways = """
HOLDS = {"list"}
def restore(module, source) -> None:
    for old, new in zip(parameters(module), parameters(source)):
        old[...] = new
def restore_by_sorted_keys(module, source) -> None:
    new = parameters(source)
    for old, at in zip(parameters(module), sorted(range(len(new)), key=str)):
        if old.shape == new[at].shape:
            old[...] = new[at]
"""
    _, _, findings = lists("structure.loads", ways)
    assert findings and all("restore_by_sorted_keys()" in one["title"] for one in findings)
    assert min(json.dumps(structure_of(one)).count("parameter") for one in findings) == 11


def test_a_misspelt_word_of_holds_is_refused(nnspec):
    Path("mine.py").write_text(LISTS + "HOLDS = {'lists'}")
    ran = nnspec("check mine.py --jobs 1")
    assert ran.status == 2 and "did you mean 'list'?" in ran.err


def test_every_structure_is_sound_and_some_are_large():
    roots = [drawn(Random(n), (*KINDS, "mixed"), ("", "deep", "wide")[n % 3]) for n in range(60)]
    assert all(map(is_sound, (*roots, *samples(), *smaller(roots[0]))))
    assert max(len(place) for root in roots for place, _ in root.walk()) > 12
    assert max(len(node.members) for root in roots for _, node in root.walk()) == 20
    met = set().union(*map(features, samples()))
    assert met >= {*KINDS, "tied", "shared", "int-keys", "digit-keys"} - {
        "module",
        "parameter",
        "text",
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"a"', '"a=print(1)"'),
        ('"parameters"', '"print"'),
        ('"parameters"', '"parameters_by_(print(1))"'),
        ('"parameter", 2', '"parameter", "2"'),
        ('"form": ""', '"form": "print(1)"'),
        ('"form": ""', '"form": "", "layer": "print(1)"'),
        ("[]", "[" * 5000 + "]" * 5000),
    ],
    ids=range(7),
)
def test_a_stored_structure_can_hold_no_code(nnspec, old, new):
    root = Node("module", 1, (("a", Node("parameter", 2)),))
    sound = on_structure("members_are_listed", Given("parameters", root))
    assert old in sound.arguments
    edited = RunCase(sound.name, sound.arguments.replace(old, new))
    Path("program.json").write_text(json.dumps(to_json((edited,))))
    ran = nnspec("replay program.json")
    assert ran.status == 2 and "a bad structure" in ran.err
