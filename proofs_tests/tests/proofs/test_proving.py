"""The prover's labels follow from what happened, and the laws notice a faulty spec."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from nncheck.cli import app
from nncheck.errors import CannotRun
from nncheck.proofs import evidence, methods, proving
from nncheck.proofs.evidence import Label
from nncheck.proofs.law import LAWS, Law, Method
from nncheck.proofs.methods import Status, attempt
from nnspec.clauses import REGISTRY
from nnspec.machine.heap import Module
from nnspec.module import init, moving
from nnspec.numbers import casts, encodings


def true(twin: bool, number: int) -> bool:
    return number + 1 > number + twin


def false_for_one_number(twin: bool, number: int) -> bool:
    return number != 123456789


def vacuous(twin: bool, number: int) -> bool:
    return True if number * 0 == 0 else not twin


def with_a_crashing_twin(twin: bool, number: int) -> bool:
    return 1 // (1 - twin) == 1


def endless(twin: bool, number: int) -> bool:
    return not twin and number.bit_length() >= 0


def label_of(claim, method=Method.SYMBOLIC, cases=((),), bounds=""):
    law = Law(claim, method, lambda: cases, (), bounds)
    proof = proving.Proof(law.name, attempt(law, twin=False), attempt(law, twin=True))
    return proving.evidence_of(law, proof).label


def test_the_label_is_the_methods_and_the_bounds():
    assert label_of(true) is Label.PROVED
    assert label_of(true, bounds="some") is Label.CONFIRMED
    assert label_of(true, Method.ENUMERATION, [(1,), (2,)], "2") is Label.EXHAUSTIVE
    assert label_of(true, Method.SAMPLING, [(1,)], "one") is Label.TESTED


@pytest.mark.parametrize("claim", [false_for_one_number, vacuous, with_a_crashing_twin])
def test_a_false_law_or_an_unrefuted_twin_fails(claim):
    assert label_of(claim) is Label.FAILED
    assert label_of(claim, Method.ENUMERATION, [(0,), (123456789,)]) is Label.FAILED


def test_no_cases_and_unfinished_paths_prove_nothing(monkeypatch):
    monkeypatch.setattr(methods, "CPU_SECONDS_PER_CASE", 0.3)
    assert label_of(endless) is Label.FAILED
    assert label_of(true, Method.ENUMERATION, []) is Label.FAILED


def wrapping(width, number):
    return number % (1 << width), None


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "fault"),
    [
        ("a-search-of-every-word-agrees", casts, "choose", lambda below, *_: below),
        ("a-cast-gives-the-nearest-word", casts, "choose", lambda b, e, g, *_: b + (2 * e >= g)),
        ("z3s-floating-point-theory-agrees", casts, "truncates", lambda *_: False),
        ("encode-inverts-decode", encodings, "checked_word", wrapping),
        ("routing-keeps-one-home", Module, "without", lambda module, name: module),
        ("to-keeps-identity", moving, "substitute", None),
        ("init-leaves-a-materialized-tree-alone", init, "is_filled", lambda *_: True),
    ],
)
def test_a_law_runs_the_real_spec(monkeypatch, name, owner, attribute, fault):
    def untying(world, modules, new):
        for ref in modules[:1]:
            real(world, [ref], new)

    real = getattr(owner, attribute)
    monkeypatch.setattr(owner, attribute, fault or untying)
    assert attempt(LAWS[name], twin=False).status is Status.REFUTED


def test_the_spec_agrees_with_z3_on_sampled_64_bit_words():
    proof = proving.prove_law("z3s-floating-point-theory-agrees")
    assert (proof.failure, proof.claim.count > 10_000) == (None, True)


def test_each_law_has_a_statement_and_real_clauses():
    for law in LAWS.values():
        assert law.statement.endswith("."), law.name
        assert law.clauses and set(law.clauses) <= set(REGISTRY), law.name


def test_the_record_is_of_these_laws():
    rows = {row.law: row for row in evidence.recorded() if row.topic != proving.KERNEL}
    assert list(rows) == list(LAWS), "run nnspec prove --record"
    for law in LAWS.values():
        row = rows[law.name]
        assert (row.statement, row.bounds, row.clauses) == (law.statement, law.bounds, law.clauses)
    assert sum(row.label in (Label.PROVED, Label.CONFIRMED) for row in rows.values()) >= 30


def test_a_changed_spec_makes_the_record_stale(monkeypatch, tmp_path):
    (tmp_path / "rules.py").write_text("one\n")
    rows = list(evidence.recorded())
    with monkeypatch.context() as patch:
        patch.setattr("nnspec.__file__", str(tmp_path / "__init__.py"))
        patch.setattr(evidence, "RECORD", tmp_path / "evidence.json")
        evidence.record(rows)
        assert list(evidence.recorded()) == rows
        (tmp_path / "rules.py").write_bytes(b"one\r\n")
        assert evidence.is_current()
        (tmp_path / "rules.py").write_text("two\n")
        assert not evidence.is_current()


def test_evidence_is_read_without_a_solver():
    script = (
        "import sys; from nncheck.proofs.evidence import *;"
        "from nnspec.numbers.casts import ROUNDS_ONCE;"
        "assert laws_of(ROUNDS_ONCE)[0].label == 'proved';"
        "assert '| `ties-go-to-even` |' in evidence_table();"
        "assert not {'z3', 'crosshair', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_command_runs_a_selection_and_compares_it_with_the_record(tmp_path, monkeypatch):
    older = [
        replace(row, label=Label.TESTED) for row in evidence.recorded() if row.topic != "kernel"
    ]
    monkeypatch.setattr(evidence, "recorded", lambda: older)
    report = tmp_path / "proofs.json"
    arguments = ["prove", "--only", "ties-go-to-even,int8->bool", "--jobs", "1", "--json", report]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    found = json.loads(report.read_text())
    assert (result.exit_code, [row["label"] for row in found["laws"]]) == (0, ["proved", "proved"])
    assert found["laws"][1]["bounds"] == "only int8 -> bool"
    assert "differs from this run for: ties-go-to-even" in result.output


def test_a_selection_of_nothing_is_an_error():
    with pytest.raises(CannotRun, match="the topics are"):
        proving.select(["ties", "no-such-law"])
