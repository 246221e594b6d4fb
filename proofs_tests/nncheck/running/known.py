"""Known-fault files: the faults that a backend's owner has seen and accepts for now."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nncheck.errors import CannotRun
from nncheck.judging.findings import Verdict
from nncheck.programs import format
from nncheck.programs.format import Json, Program
from nncheck.running.results import Results
from nnspec.clauses import REGISTRY, Clause

VERSION = 1
_TEXT = {"type": "string"}
SCHEMA = {
    "properties": {
        "faults": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": dict.fromkeys(("clause", "wrong", "where", "got", "note"), _TEXT),
                "required": ["clause", "wrong", "program"],
            },
        }
    },
    "required": ["faults"],
}


@dataclass(frozen=True)
class Known:
    """One clause and one wrong result, with a program that shows them."""

    clause: Clause
    wrong: str
    where: str
    program: Program
    got: str = ""  # the exact wrong value that the program gives
    note: str = ""  # the owner's own


def read_known(path: Path) -> list[Known]:
    document = format.read_json(path)
    try:
        format.require_format(document, "nnspec-known", VERSION)
        format.require_valid(document, SCHEMA)
        return [_known(fault) for fault in document["faults"]]
    except CannotRun as error:
        raise CannotRun(f"{path}: {error}") from None


def _known(fault: Json) -> Known:
    if fault["clause"] not in REGISTRY:
        raise CannotRun(f"{fault['clause'][:80]!r} is no clause")
    program = format.from_json(fault["program"])
    where, got, note = (fault.get(key, "") for key in ("where", "got", "note"))
    return Known(REGISTRY[fault["clause"]], fault["wrong"], where, program, got, note)


def known_document(results: Results, earlier: Sequence[Known]) -> Json:
    """Every fault that the run found. Earlier entries keep their notes, and stay unless the run
    showed that they no longer hold."""
    entries = {(known.clause, known.wrong, known.where): known for known in earlier}
    for finding in results.findings:
        if finding.origin == "gone" or (
            finding.origin == "known" and finding.verdict is Verdict.FAIL
        ):
            entries = {
                key: known for key, known in entries.items() if known.program != finding.program
            }
    for finding in results.findings:
        if finding.verdict in (Verdict.FAIL, Verdict.KNOWN) and finding.origin != "gone":
            key = finding.clause, finding.wrong, finding.where
            note = entries[key].note if key in entries else ""
            entries[key] = Known(*key, finding.program, finding.got, note)
    faults = sorted(entries.values(), key=lambda known: (known.clause.id, known.wrong, known.where))
    return {"format": "nnspec-known", "version": VERSION, "faults": list(map(_to_json, faults))}


def _to_json(known: Known) -> Json:
    texts = {
        "clause": known.clause.id,
        "wrong": known.wrong,
        "where": known.where,
        "got": known.got,
        "note": known.note,
    }
    return {key: text for key, text in texts.items() if text} | {
        "program": format.to_json(known.program)
    }
