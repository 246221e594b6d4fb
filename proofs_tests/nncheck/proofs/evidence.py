"""The evidence that a whole run of `nnspec prove --record` gave. Reading it needs no solver."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

from nncheck.digest import spec_digest
from nncheck.output.files import write_report
from nnspec.clauses import Clause

RECORD = Path(__file__).with_name("evidence.json")
VERSION = 1


class Label(StrEnum):
    PROVED = "proved"
    CONFIRMED = "confirmed within bounds"
    EXHAUSTIVE = "exhaustive up to"
    TESTED = "tested"
    FAILED = "failed"


@dataclass(frozen=True)
class Evidence:
    law: str
    statement: str
    label: Label
    bounds: str
    topic: str
    method: str
    count: int  # of paths, cases or format pairs
    clauses: tuple[str, ...]

    @property
    def summary(self) -> str:
        """The label with its bounds, such as `exhaustive up to modules of three names`."""
        joint = " " if self.label is Label.EXHAUSTIVE else ": "
        return f"{self.label}{joint}{self.bounds}" if self.bounds else str(self.label)


def record(rows: list[Evidence]) -> None:
    laws = list(map(asdict, rows))
    write_report(RECORD, "evidence", {"version": VERSION, "spec": spec_digest(), "laws": laws})
    _read.cache_clear()


@cache
def _read() -> tuple[str, tuple[Evidence, ...]]:
    document = json.loads(RECORD.read_text(encoding="utf-8"))
    return document["spec"], tuple(
        Evidence(**row | {"label": Label(row["label"]), "clauses": tuple(row["clauses"])})
        for row in document["laws"]
    )


def recorded() -> tuple[Evidence, ...]:
    return _read()[1]


def is_current() -> bool:
    """Whether the record was made from the spec that is installed."""
    return _read()[0] == spec_digest()


def laws_of(clause: Clause) -> list[Evidence]:
    """The laws that support a clause, the strongest first."""
    laws = (law for law in recorded() if clause.id in law.clauses)
    return sorted(laws, key=lambda law: list(Label).index(law.label))


def evidence_table() -> str:
    """Markdown: a heading and a table for each topic."""
    lines = []
    for topic in dict.fromkeys(row.topic for row in recorded()):
        lines += [f"## {topic.capitalize()}", "", "| Law | Statement | Evidence |", "|---|---|---|"]
        rows = (row for row in recorded() if row.topic == topic)
        lines += [*(f"| `{row.law}` | {row.statement} | {row.summary} |" for row in rows), ""]
    return "\n".join(lines)
