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
        "hook.removed-during-call",
        "hook.forward hook.backward grad.accumulates lazy.same-objects",
        "init.pattern-key",
    ),
    "paddle": Expected(
        "paddle 3.3.1",
        "to.spares-integers register.name-taken cast.underflow cast.nan-stays-nan",
        "hook.always-call load.uses-every-key grad.accumulates",
        "lazy.same-objects hook.backward state.detaches",
    ),
    "mlx": Expected(
        "mlx 0.32.5",
        "load.wrong-shape cast.rounds-once walk.modules",
        "route.parameter-wins mode.eval",
        "register.buffer hook.forward load.in-place",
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
