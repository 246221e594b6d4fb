"""The report of a check, for the terminal and as JSON."""

import json
from collections import Counter
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nncheck.judging.findings import Finding, Verdict
from nncheck.programs.format import Json, to_json
from nncheck.reports.terminal import printable
from nncheck.running.results import Results
from nnspec.clauses import Clause

STYLES = {
    Verdict.FAIL: "bold red",
    Verdict.ERROR: "bold magenta",
    Verdict.KNOWN: "yellow",
    Verdict.UNSUPPORTED: "dim",
    Verdict.PASS: "green",
}
NOT_REACHED = "no program got as far as this clause"
INDENT = " " * 6


def print_finding(console: Console, finding: Finding, also: list[str] | None = None) -> None:
    clause = finding.clause
    what = ": ".join(filter(None, (finding.where, finding.wrong)))
    label = Text(f"{finding.verdict.upper():5}", STYLES[finding.verdict])
    console.print(label + printable(f" {clause.id} ({clause.level})   {what}"))
    for line in (finding.detail, f"also {', '.join(also)}" if also else ""):
        if line:
            console.print(INDENT + printable(line))
    console.print()
    if finding.repro:
        for line in finding.repro.splitlines():
            console.print(INDENT + printable(line) if line else "")
    else:
        for op in to_json(finding.program)["ops"]:
            console.print(INDENT + printable(json.dumps(op)))
    console.print()


def print_report(console: Console, results: Results) -> None:
    for clause in results.clauses:
        # One fault in many casts is shown once.
        alike: dict[str, list[Finding]] = {}
        for finding in results.findings_of(clause):
            if finding.verdict is not Verdict.KNOWN:
                alike.setdefault(finding.wrong, []).append(finding)
        for first, *rest in alike.values():
            print_finding(console, first, [finding.where for finding in rest])
    unreached = [
        c.id
        for c in results.clauses
        if results.verdict(c) is Verdict.ERROR and not results.findings_of(c)
    ]
    if unreached:
        why = results.stopped or "each one stopped at an earlier finding"
        label = Text("ERROR", STYLES[Verdict.ERROR])
        listed = ", ".join(unreached[:12]) + (
            f" and {len(unreached) - 12} more" if unreached[12:] else ""
        )
        console.print(label + f" no program reached {listed} ({why})\n")
    console.print(_summary(results))
    counts = counts_text(results)
    console.print(f"\n{counts}; {results.steps:,} steps compared in {results.programs:,} programs")
    if results.stopped:
        console.print(f"The run is incomplete: {results.stopped}.")
    if results.exit_status == 2:
        console.print("Nothing was checked: the backend supports none of these clauses.")


def counts_text(results: Results) -> str:
    verdicts = results.verdicts
    return ", ".join(f"{verdicts[v]} {v}" for v in reversed(Verdict) if verdicts[v])


def print_header(console: Console, results: Results) -> None:
    backend = results.backend
    console.print(
        printable(f"{backend.description}; profile {backend.profile.name}; seed {results.seed}"),
        style="bold",
    )
    if backend.device == "cpu":
        _print_devices(console, results)
    console.print()


def _print_devices(console: Console, results: Results) -> None:
    if "device.move-keeps-bits" not in results.backend.lacking:
        console.print("The second device is simulated; Metal is not tested.", style="dim")
    elif not any(clause.topic == "device" for clause in results.clauses):
        console.print("One device only, so the device clauses are left out.", style="dim")


def _summary(results: Results) -> Table:
    verdicts = list(reversed(Verdict))
    table = Table("topic", box=None, pad_edge=False)
    for heading in (*verdicts, "cases", "fewest"):
        table.add_column(heading, justify="right")
    for topic, group in groupby(results.clauses, lambda clause: clause.topic):
        clauses = list(group)
        counts = Counter(map(results.verdict, clauses))
        cases = [results.cases[c] for c in clauses if results.verdict(c) is not Verdict.UNSUPPORTED]
        cells = (Text(str(counts[v] or ""), STYLES[v]) for v in verdicts)
        table.add_row(
            topic, *cells, *(f"{n:,}" for n in (sum(cases), min(cases, default=0)) if cases)
        )
    return table


def finding_json(finding: Finding) -> Json:
    return {
        "verdict": finding.verdict,
        "wrong": finding.wrong,
        "where": finding.where,
        "detail": finding.detail,
        "program": to_json(finding.program),
        "repro": finding.repro,
    }


def _clause_json(results: Results, clause: Clause) -> Json:
    verdict = results.verdict(clause)
    tried = verdict is not Verdict.UNSUPPORTED
    entry: Json = {
        "id": clause.id,
        "level": clause.level,
        "verdict": verdict,
        "cases": results.cases[clause] * tried + len(results.findings_of(clause)),
        "generated": results.generated[clause] * tried,
    }
    if findings := [
        finding_json(f) | {"found_by": results.found_by(f)} for f in results.findings_of(clause)
    ]:
        return (
            entry | {key: findings[0][key] for key in ("program", "repro")} | {"findings": findings}
        )
    if verdict is Verdict.KNOWN and (fault := results.hidden_by(clause)):
        return entry | {"reason": f"hidden behind a known fault: {fault.clause.id}, {fault.wrong}"}
    return entry | ({"reason": NOT_REACHED} if verdict is Verdict.ERROR else {})


def report_json(results: Results) -> Json:
    return {
        "format": "nnspec-check",
        "version": 1,
        "backend": results.backend.description,
        "profile": results.backend.profile.name,
        "seed": results.seed,
        "programs": results.programs,
        "steps": results.steps,
        "stopped": results.stopped,
        "clauses": [_clause_json(results, clause) for clause in results.clauses],
    }
