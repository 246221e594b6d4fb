"""Each shipped framework has exactly its known faults, on the real package."""

from typing import NamedTuple

import pytest

pytestmark = pytest.mark.external


class Expected(NamedTuple):
    header: str
    met: str  # clauses whose faults the run meets by itself, and not only by replaying the file
    passing: str
    lacking: str


FRAMEWORKS = {
    "torch": Expected(
        "torch 2.13.0",
        "load.uses-every-key load.keeps-ties to.keeps-ties route.dotted-name cast.rounds-once "
        "hook.removed-during-call list.any-subclass",
        "hook.forward hook.backward grad.accumulates lazy.same-objects",
        "init.pattern-key",
    ),
    "paddle": Expected(
        "paddle 3.3.1",
        "to.spares-integers register.name-taken cast.underflow cast.nan-stays-nan",
        "hook.prepend load.uses-every-key grad.accumulates",
        "lazy.same-objects hook.backward state.detaches",
    ),
    "mlx": Expected(
        "mlx 0.32.5",
        "load.wrong-shape cast.rounds-once walk.modules structure.loads",
        "route.parameter-wins mode.eval structure.casts cast.from-bool",
        "register.buffer hook.forward load.in-place",
    ),
    "lucid": Expected(
        "lucid 3.16.0 on a stand-in engine, not Lucid's own",
        "copy.pickle to.keeps-ties load.keeps-ties hook.forward",
        "route.parameter-wins load.copies-values to.spares-integers hook.prepend",
        "cast.rounds-once tensor.to hook.backward to.complex-to-real-warns load.expanded-slot",
    ),
    "flax": Expected(
        "flax 0.12.8 on jax 0.10.2",
        "load.wrong-shape walk.modules",
        "load.copies-values load.in-place copy.keeps-ties structure.keeps-ties",
        "load.missing-keys load.keeps-dtype state.every-name",
    ),
    "equinox": Expected(
        "equinox 0.13.8",
        "structure.refuses-misfit",
        "structure.loads structure.replaces structure.rebuilds structure.spares-arguments",
        "structure.keeps-ties structure.freezes cast.rounds-once",
    ),
    "keras": Expected(
        "keras 3.16.0 on numpy",
        "structure.follows-edits structure.freezes structure.lists-members",
        "structure.loads structure.keeps-ties cast.ties-to-even",
        "structure.casts structure.rebuilds",
    ),
    "tinygrad": Expected(
        "tinygrad 0.14.0 on PYTHON",
        "load.unexpected-keys cast.rounds-once",
        "load.copies-values state.every-name cast.int-wraps",
        "route.parameter-wins load.keeps-dtype",
    ),
    "jax": Expected(
        "jax 0.10.2",
        "cast.rounds-once cast.keeps-subnormals cast.float-to-int-truncates",
        "cast.nan-stays-nan cast.int-wraps",
        "route.parameter-wins",
    ),
    "onnxruntime": Expected(
        "onnxruntime 1.32.0",
        "cast.rounds-once cast.overflow-to-nan cast.overflow-to-infinity cast.to-bool",
        "cast.nan-stays-nan cast.saturates",
        "route.parameter-wins",
    ),
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_has_exactly_its_known_faults_and_each_script_shows_one(
    check_known, errors_of, name
):
    expected, ran = FRAMEWORKS[name], check_known(name)
    assert ran.status == 0, ran.out
    assert ran.out.startswith(expected.header)

    def verdicts(ids):
        return {id: ran.clauses[id]["verdict"] for id in ids.split()}

    assert verdicts(expected.passing) == dict.fromkeys(expected.passing.split(), "pass")
    assert verdicts(expected.lacking) == dict.fromkeys(expected.lacking.split(), "unsupported")
    findings = [(id, f) for id, clause in ran.clauses.items() for f in clause.get("findings", ())]
    assert set(expected.met.split()) <= {id for id, f in findings if f["found_by"] != ["known"]}

    assert [(id, f["title"]) for id, f in findings if not f["repro"]] == []
    errors = errors_of(name, [finding["repro"] for _, finding in findings])
    for (_, finding), error in zip(findings, errors, strict=True):
        assert "nncheck" not in finding["repro"]
        if not finding["code"].startswith(("raises-", "case")):
            assert error.startswith("AssertionError"), finding["repro"]
