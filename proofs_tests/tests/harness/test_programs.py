import json
from pathlib import Path

import pytest

from nncheck.backends import Target
from nncheck.backends import protocol_capabilities as capabilities
from nncheck.programs.checks import CASE_SLUGS, forms_of
from nncheck.programs.format import OPERATIONS, from_json, name_of, to_json
from nncheck.programs.generation import programs
from nncheck.programs.witnesses import witness
from nnspec.machine import operations as ops
from nnspec.profiles import REFERENCE
from nnspec.stepping import CLAUSES

SAMPLE = Path(__file__).with_name("samples") / "program-1.json"
NEW = {"op": "new_module", "into": "m0"}


def save(*ops, **changes):
    document = {"format": "nnspec-program", "version": 1, "ops": [NEW, *ops], **changes}
    Path("p.json").write_text(json.dumps(document))


@pytest.mark.slow
def test_every_operation_survives_json():
    backend = Target().load()
    generated = [
        *programs(REFERENCE, backend, "json", 15),
        *programs(REFERENCE, backend, "json", 400, first=("list", "dict")),
    ]
    every = [*(witness(clause.id) for clause in CLAUSES), *(each.program for each in generated)]
    every.append(tuple(form for slug in CASE_SLUGS for form in forms_of(slug.id)))
    for program in every:
        assert from_json(json.loads(json.dumps(to_json(program)))) == program
    assert {name_of(op) for program in every for op in program} >= OPERATIONS.keys() - {"get_entry"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_1_program_replays_however_an_editor_saved_it(nnspec, encoding):
    Path("p.json").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    status, out, _ = nnspec("replay p.json")
    assert (status, out.splitlines()[-1]) == (0, "PASS  all 7 steps agree with the spec")


def test_every_scene_of_version_1_opens_and_runs(nnspec):
    path = SAMPLE.with_name("program-1-scenes.json")
    stored = json.loads(path.read_text())["ops"]
    # Two scenes became rules, and each now takes seven more operations to make its module.
    status, out, err = nnspec("replay", path, "numpy")
    assert status == 0, out + err
    assert out.splitlines()[-1] == f"PASS  all {len(stored) + 14} steps agree with the spec"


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
        (NEW, {"version": 3}, "has version 3"),
        (NEW, {"format": "other"}, "nnspec-program"),
        (NEW, {"ops": []}, "from 1 to 2000"),
        (NEW, {}, "operation 2: m0 is taken"),
        ({"op": "fly"}, {}, "operation 2: 'fly' is no operation"),
        ({"op": "deep_tree", "action": "__reduce__"}, {}, "a bad action"),
        ({"op": "run_case", "name": "exec"}, {"version": 2}, "'exec' is no case"),
        (
            {"op": "cast_matrix", "source": "int8", "target": "int8", "words": [1]},
            {},
            "operation 2",
        ),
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
        ops.AddHook("m0", "h0", "load_state_dict_pre", "strict"),
        ops.InitWeights("m0", ops.InitSpec(bare=True)),
        ops.Call("m0", fail=True, warnings_raise=True),
        ops.Repr("m0", listed=True),
        ops.To("m0", device="simulated"),
        ops.InitWeights("m0", ops.InitSpec(), None),
        ops.InitWeights("m0", ops.InitSpec(overrides=(("a", ops.InitSpec("constant", whole=1)),))),
    ]
    plain = {*OPERATIONS, *capabilities.HOOKS, "load-override"} - {"convert"}
    assert [op for op in forms if capabilities.needs(op) <= plain] == []
