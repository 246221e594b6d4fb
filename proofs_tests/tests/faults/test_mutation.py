"""Mutants are sound edits, and the check kills those that change behaviour. Needs mutmut."""

import json

import pytest

pytestmark = pytest.mark.external
HOOKS = "nnimpl/nn/core/hooks.py"


def test_each_mutant_is_other_valid_python_and_its_diff_shows_the_change():
    from faults.mutation.mutants import mutants_of

    mutants = list(mutants_of(HOOKS))
    assert len({mutant.change.source for mutant in mutants}) == len(mutants) > 10
    for mutant in mutants:
        compile(mutant.change.source, HOOKS, "exec")
        added = [line[1:] for line in mutant.diff.splitlines() if line.startswith("+")]
        assert set(added) <= set(mutant.change.source.splitlines())
        assert "\n-" in mutant.diff


def test_a_wrong_result_or_a_hang_kills_and_a_new_message_does_not(python):
    script = f"""
import json, re
from dataclasses import replace
from faults import planting
from faults.mutation.mutants import mutants_of
from faults.mutation.runner import Runner
planting.HANG_SECONDS = 0.5
mutants = list(mutants_of({HOOKS!r}))
order = next(m for m in mutants if m.text.startswith("table.insert(1 if"))
message = next(m for m in mutants if re.search("^-.*must be callable", m.diff, re.M))
endless = replace(order, text="while True: pass")
print(json.dumps(list(map(Runner([]).killer, (order, endless, message)))))
"""
    ran = python("-c", script)
    assert json.loads(ran.stdout) == ["hook.prepend", "hangs", None], ran.stderr
