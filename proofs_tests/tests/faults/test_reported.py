import re
from pathlib import Path

import pytest

from faults.catalogue import DRAWS, reported

PAGE = Path(__file__).parents[3] / "docs/reported-faults.md"


@pytest.mark.slow
def test_each_substitution_gives_the_reported_behaviour_and_nnimpl_does_not(python):
    script = """
from faults.catalogue import reported
from faults.reported import is_faithful
print([fault.name for fault in reported() if not (fault.not_planted or is_faithful(fault))])
"""
    assert python("-c", script).stdout == "[]\n"


def test_a_report_that_is_not_planted_counts_as_missed():
    assert not [f for f in reported() if f.not_planted and (f.clause or f.first_contact)]


def test_the_manual_lists_each_report_with_its_recorded_outcomes():
    rows = re.findall(r"^\| (\S+) \| (\d+) \| .* \| (\w+) \| (.*) \|$", PAGE.read_text(), re.M)
    listed = {
        f"{place}#{number}": (first, now) for place, number, first, now in rows if "/" in place
    }
    assert listed.keys() == {fault.report for fault in reported()}
    for fault in reported():
        first, now = listed[fault.report]
        assert first == ("caught" if fault.first_contact else "missed")
        assert now.startswith(f"`{fault.clause}`" if fault.clause else "missed")
    for draw in DRAWS:
        if caught := [fault.first_contact for fault in reported() if fault.draw == draw]:
            assert f"| {draw} | {sum(caught)} of {len(caught)} " in PAGE.read_text()
