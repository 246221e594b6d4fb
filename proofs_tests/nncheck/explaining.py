"""What is known of a clause: its rule, where it comes from, and how sure we are."""

from difflib import get_close_matches
from itertools import groupby

from rich.console import Console
from rich.table import Table

from nncheck.backends import Target
from nncheck.errors import CannotRun
from nncheck.programs.checks import CHECKS, CaseSlug
from nncheck.programs.format import Json, to_json
from nncheck.programs.tracing import trace
from nncheck.programs.witnesses import witness
from nncheck.proofs.evidence import is_current, laws_of
from nncheck.scripts.writing import statements
from nncheck.selection import matching
from nnspec.clauses import Clause
from nnspec.profiles import REFERENCE
from nnspec.stepping import TOPICS

ONLY_TESTED = "tested: by its witness and by generated programs; no law covers it"


def find(words: list[str]) -> list[Clause]:
    text = " ".join(words).strip()
    terms = text.lower().split()
    found = matching(text) or [
        clause
        for clause in CHECKS.values()
        if all(t in f"{clause.id} {clause.rule}".lower() for t in terms)
    ]
    if not found:
        near = get_close_matches(text, [clause.id for clause in CHECKS.values()], 1)
        advice = f"did you mean {near[0]}?" if near else "`nnspec explain` lists them all"
        raise CannotRun(f"no clause matches {text[:80]!r}; {advice}")
    return found


def witness_lines(clause: Clause) -> list[str]:
    """In Python on nnimpl, with the steps that fire the clause marked."""
    traced = trace(REFERENCE, witness(clause.id))
    lines = []
    for text, step in zip(statements(Target().load(), traced), traced.steps, strict=True):
        raises = step.outcomes[0].raises
        error = f"raises {raises[0] if len(raises) == 1 else 'an error'}" if raises else ""
        fires = clause in step.fired and not isinstance(clause, CaseSlug)
        note = ", ".join(filter(None, ("fires the clause" * fires, error)))
        lines += (f"{text}  # {note}" if note else text).splitlines()
    return lines


def print_clause(console: Console, clause: Clause) -> None:
    console.print(f"{clause.id} ({clause.level})", style="bold")
    laws = [f"{law.summary}\n  {law.law}: {law.statement}" for law in laws_of(clause)]
    if laws and not is_current():
        laws.append("These labels were recorded for another version of the spec: run nnspec prove.")
    table = Table.grid(padding=(0, 2))
    table.add_row("Rule", clause.rule)
    table.add_row("Source", f"{clause.source}; decided in {clause.module}")
    table.add_row("Evidence", "\n".join(laws) or ONLY_TESTED)
    console.print(table)
    console.print("\nWitness, under the reference profile:\n")
    for line in witness_lines(clause):
        console.print(f"    {line}")


def print_list(console: Console, clauses: list[Clause]) -> None:
    for title, group in groupby(
        clauses, lambda c: "Cases" if isinstance(c, CaseSlug) else TOPICS[c.topic]
    ):
        console.print(title, style="bold")
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for clause in group:
            table.add_row(f"  {clause.id}", clause.level, clause.rule)
        console.print(table)
        console.print()


def clause_json(clause: Clause) -> Json:
    return {
        "id": clause.id,
        "level": clause.level,
        "rule": clause.rule,
        "source": clause.source,
        "evidence": [
            {"law": law.law, "statement": law.statement, "label": law.label, "bounds": law.bounds}
            for law in laws_of(clause)
        ],
        "witness": to_json(witness(clause.id)),
    }
