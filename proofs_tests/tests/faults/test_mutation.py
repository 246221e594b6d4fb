import json
from collections import Counter

from faults.mutation import scoring
from faults.mutation.mutants import mutants_of
from faults.mutation.reasons import Kind, Reason, listed

HOOKS = "nnimpl/nn/core/hooks.py"


def test_each_mutant_has_its_own_name_and_is_other_valid_python():
    mutants = list(mutants_of(HOOKS))
    sources = {mutant.change.source for mutant in mutants}
    assert len({mutant.name for mutant in mutants}) == len(sources) == len(mutants) > 10
    for source in sources:
        compile(source, HOOKS, "exec")


def test_a_wrong_result_or_a_hang_kills_and_a_new_message_does_not(python):
    script = f"""
import json
from dataclasses import replace
from faults import planting
from faults.mutation.killing import Trial
from faults.mutation.mutants import mutants_of
planting.HANG_SECONDS = 0.5
mutants = list(mutants_of({HOOKS!r}))
order = next(m for m in mutants if "«0 => 1»" in m.name)
message = next(m for m in mutants if "must be callable" in m.name)
endless = replace(order, text="while True: pass")
print(json.dumps(list(map(Trial([]).killer, (order, endless, message)))))
"""
    ran = python("-c", script)
    assert json.loads(ran.stdout) == ["hook.prepend", "hangs", None], ran.stderr


def test_only_the_kinds_asked_for_are_left_out_of_a_score():
    survivors = [scoring.Outcome(None, None, Reason(kind, "")) for kind in Kind]
    killed = scoring.Outcome(None, "hook.prepend", Reason(Kind.EQUIVALENT, ""))
    counts = scoring.counted([*survivors, scoring.Outcome(None, None, None), killed])
    assert scoring.score(counts, Kind.EQUIVALENT) == (1, 6)
    assert scoring.score(counts, Kind.EQUIVALENT, Kind.WORDING, Kind.SPEED) == (1, 4)
    assert killed.has_a_wrong_reason


def test_the_target_counts_new_wording_as_a_survivor():
    none = scoring.counted([])
    assert scoring.meets_target(none | {"killed": 95, "wording": 5, "speed": 9, "equivalent": 9})
    assert not scoring.meets_target(none | {"killed": 95, "wording": 6})


def test_no_survivor_has_two_reasons():
    names = Counter(name for name, _ in listed())
    assert set(names.values()) == {1}
