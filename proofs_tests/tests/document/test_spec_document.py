"""The generated chapters hold all of the spec, and what is read from its source is what it does."""

import re
from pathlib import Path

import pytest

from manual import markdown, source, spec_pages
from nncheck.programs.checks import CASE_SLUGS
from nncheck.programs.tracing import trace
from nncheck.programs.witnesses import witness
from nnspec.machine.operations import Load, SetAttr, To
from nnspec.machine.world import RULES
from nnspec.profiles import CHOICES, REFERENCE
from nnspec.stepping import CLAUSES

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def chapters():
    return spec_pages.chapters()


def test_every_clause_case_operation_and_choice_has_its_place(chapters):
    for clause in CLAUSES:
        assert f"| [`{clause.id}`]" in chapters[clause.topic]
    for slug in CASE_SLUGS:
        assert f"| [`{slug.id}`]" in chapters["cases"]
        assert f"| [`{slug.id}`]" not in chapters.get(slug.topic, "")
    for op in RULES:
        assert sum(f"\n### {op.__name__}\n" in text for text in chapters.values()) == 1
    assert [c.name for c in CHOICES if f"| `{c.name}` |" not in chapters["choices"]] == []


def test_every_require_is_listed(chapters):
    texts = (path.read_text("utf-8") for path in (ROOT / "spec").rglob("*.py"))
    count = sum(len(re.findall(r"(?<!def )\brequire\(|raise Unspecified\(", t)) for t in texts)
    rows = re.findall(r"^\| (?!Left open)", chapters["unspecified"], re.MULTILINE)
    assert len(rows) == count - 1  # the `raise` within `require` itself


def test_an_operation_lists_each_clause_that_its_witnesses_fire():
    for clause in CLAUSES:
        for op, step in zip(*trace(REFERENCE, witness(clause.id)), strict=True):
            events = spec_pages.events(type(op))
            listed = {event.clause for event in events if isinstance(event, source.Decision)}
            assert [fired.id for fired in step.fired if fired not in listed] == [], op


def test_errors_and_choices_are_read_in_the_order_of_the_rule():
    errors = [(e.clause.id, e.raises) for e in spec_pages.events(To) if getattr(e, "raises", None)]
    assert errors[:2] == [
        ("to.bad-form", ("TypeError",)),
        ("to.needs-floating-dtype", ("TypeError",)),
    ]
    assert source.Reads("guards_buffers") in spec_pages.events(SetAttr)
    assert source.Reads("guards_buffers") not in spec_pages.events(To)


def test_a_clause_that_no_step_mentions_is_added_from_the_code(monkeypatch):
    monkeypatch.setattr(spec_pages, "_is_in_words", lambda slug: slug != "load.keeps-ties")
    text = "\n".join(spec_pages.operation(Load, "1. A step.\n"))
    assert "stay one through a load with `assign=True`" in text


def test_a_slug_or_choice_that_has_gone_stops_the_build():
    with pytest.raises(AssertionError, match="no-such-clause"):
        markdown.linked("`load.no-such-clause`")
    with pytest.raises(AssertionError, match="is no choice"):
        markdown.choice("no_such_choice")


def test_the_tags_and_constants_are_there(chapters):
    for text in ("torchlean_state_bits_v1", "torchlean_state_binary_E_M_BIAS_ENCODING_v1"):
        assert text in chapters["encoding"]
    assert "`0x7fc00000`" in chapters["encoding"]
    assert "'_extra_state'" in chapters["constants"]


def test_links_lead_to_pages_and_headings(chapters):
    for name, text in chapters.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            page = chapters.get(target.removesuffix(".md") if target else name)
            assert page or (ROOT / "docs/spec" / target).resolve().exists(), (name, target)
            if page and anchor:
                headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]
