import json
from pathlib import Path

import pytest

from nncheck.backends import capabilities, load_backend
from nncheck.programs.format import OPERATIONS, from_json, name_of, to_json
from nncheck.programs.generation import every_scene, programs
from nncheck.programs.witnesses import witness
from nncheck.running.known import read_known
from nnspec.machine import operations as ops
from nnspec.profiles import REFERENCE
from nnspec.stepping import CLAUSES

SAMPLE = Path(__file__).with_name("program-version-1.json")
NEW = {"op": "new_module", "into": "m0"}


def save(*ops, **changes):
    document = {"format": "nnspec-program", "version": 1, "ops": [NEW, *ops], **changes}
    Path("p.json").write_text(json.dumps(document))


def test_every_operation_survives_json():
    generated = programs(REFERENCE, load_backend("numpy"), "json", 15)
    every = [*(witness(clause.id) for clause in CLAUSES), *(each.program for each in generated)]
    every.append(tuple(every_scene()))
    for program in every:
        assert from_json(json.loads(json.dumps(to_json(program)))) == program
    assert {name_of(op) for program in every for op in program} >= OPERATIONS.keys() - {"get_entry"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_1_program_replays_however_an_editor_saved_it(nnspec, encoding):
    Path("p.json").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    status, out, _ = nnspec("replay p.json")
    assert (status, out.splitlines()[-1]) == (0, "PASS  all 7 steps agree with the spec")


def test_a_known_fault_file_of_version_1_opens():
    (known,) = read_known(SAMPLE.with_name("known-version-1.json"))
    assert (known.clause.id, known.where, known.note) == (
        "cast.rounds-once",
        "float64 -> float16",
        "reported",
    )
    assert (known.program[0].words, known.got) == ((0x3FF0020000400000,), "0x3c00")


def test_text_in_a_program_is_never_run(nnspec):
    name = "'); open('ran', 'w') #\n\x1b[2J"
    save(
        {"op": "set_attr", "module": "m0", "name": name, "value": 1},
        {"op": "get_attr", "module": "m0", "name": name},
    )
    assert nnspec("replay p.json").status == 0
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("op", "changes", "said"),
    [
        (NEW, {"version": 2}, "has version 2"),
        (NEW, {"format": "other"}, "nnspec-program"),
        (NEW, {"ops": []}, "from 1 to 2000"),
        (NEW, {}, "operation 2: m0 is taken"),
        ({"op": "fly"}, {}, "operation 2: 'fly' is no operation"),
        ({"op": "eval"}, {}, "'module' is a required property"),
        ({"op": "eval", "module": "m0", "mode": 1}, {}, "'mode' was unexpected"),
        ({"op": "eval", "module": "open('ran','w')"}, {}, "does not match"),
        ({"op": "eval", "module": "m0\n"}, {}, "does not match"),
        ({"op": "eval", "module": "m1"}, {}, "m1 is not defined"),
        ({"op": "to", "module": "m0", "dtype": "float7"}, {}, "float7"),
        (
            {"op": "cast", "source": "int8", "target": "bool", "words": [1]},
            {},
            "not of type 'string'",
        ),
        ({"op": "cast", "source": "int8", "target": "bool", "words": ["0x100"]}, {}, "too wide"),
        (
            {"op": "new_tensor", "into": "t0", "dtype": "int8", "shape": [10**12], "words": None},
            {},
            "too large",
        ),
    ],
)
def test_a_bad_program_gets_one_line_that_names_the_cause(nnspec, op, changes, said):
    save(op, **changes)
    status, _, err = nnspec("replay p.json")
    assert (status, err.count("\n")) == (2, 1)
    assert said in err


@pytest.mark.parametrize("text", ["", "{", "[" * 100_000, "\0\0\0"], ids=len)
def test_a_file_that_is_not_json_is_named(nnspec, text):
    Path("p.json").write_text(text)
    status, _, err = nnspec("replay p.json")
    assert (status, "p.json is not JSON" in err) == (2, True)


def test_a_backend_that_lists_what_it_has_is_asked_for_no_form_that_it_did_not_list():
    forms = [
        ops.NewModule("m0", "Patched"),
        ops.Load("m0", "c0", wrapped=True),
        ops.Backward("p0", clone=True),
        ops.AddHook("m0", "h0", "forward_pre", "repack"),
        ops.AddHook("m0", "h0", "load_state_dict_pre", "renew"),
        ops.Call("m0", fail=True, warnings_raise=True),
        ops.Repr("m0", listed=True),
        ops.To("m0", device="simulated"),
        ops.InitWeights("m0", ops.InitSpec(), None),
        ops.InitWeights("m0", ops.InitSpec(overrides=(("a", ops.InitSpec("constant", whole=1)),))),
    ]
    plain = {*OPERATIONS, *capabilities.HOOKS, "load-override"} - {"convert"}
    assert [op for op in forms if capabilities.needs(op) <= plain] == []
