"""One program for each fault, and the script of what it finds. This is quick enough for CI."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from faults import suite
from faults.catalogue import Fault, catalogue
from faults.planting import Change, Died, in_child, watchdog
from nncheck.judging.findings import Finding, write_up
from nncheck.judging.judge import Judge
from nncheck.programs.format import Program, from_json, to_json
from nncheck.programs.tracing import trace
from nncheck.programs.witnesses import witness
from nncheck.reports.files import write_text
from nnspec.profiles import REFERENCE

# By fault, a program that shows it, where its clause's witness does not.
RECORDED = Path(__file__).with_name("catalogue") / "programs.json"


def _recorded() -> dict[str, Program]:
    return {name: from_json(found) for name, found in json.loads(RECORDED.read_text()).items()}


def _witness_for(fault: Fault) -> Program:
    return witness(fault.clause, "metal" if fault.backend == "metal" else "cpu")


def record(found: Mapping[Fault, Program]) -> None:
    programs = _recorded()
    for fault, program in found.items():
        programs.pop(fault.name, None)
        if not _finding(fault, _witness_for(fault)):
            programs[fault.name] = program
    names = sorted(programs.keys() & {fault.name for fault in catalogue()})
    lines = (f"{json.dumps(name)}: {json.dumps(to_json(programs[name]))}" for name in names)
    write_text(RECORDED, "{\n" + ",\n".join(lines) + "\n}\n")


def _finding(fault: Fault, program: Program) -> Finding | None:
    def run() -> Finding | None:
        judge = Judge(suite.new_backend(fault.backend), REFERENCE)
        judge.pulse = watchdog
        found = [d for d in judge.run(trace(REFERENCE, program)) if d.clause.id == fault.clause]
        return write_up(judge, found[0]) if found else None

    outcome = in_child(fault.change, run)
    return None if isinstance(outcome, Died) else outcome


def _failures(scripts: Sequence[str], change: Change | None) -> list[bool]:
    def fails(script: str) -> bool:
        code = compile(script, "<repro>", "exec")
        warnings.simplefilter("ignore")
        sys.modules["__main__"] = main = type(sys)("__main__")  # where pickle looks for classes
        try:
            exec(code, vars(main))
        except Exception:
            return True
        return False

    outcome = in_child(change, lambda: list(map(fails, scripts)))
    return [True] * len(scripts) if isinstance(outcome, Died) else outcome


def script_problems(found: Mapping[Fault, Finding]) -> Iterator[tuple[Fault, str]]:
    scripts = [finding.repro or "" for finding in found.values()]
    for fault, script, fails in zip(found, scripts, _failures(scripts, None), strict=True):
        if fails:
            yield fault, "its script fails on the sound nnimpl"
        elif _failures([script], fault.change) != [True]:
            yield fault, "its script passes with the fault"


def problems(faults: Sequence[Fault]) -> Iterator[tuple[Fault, str]]:
    programs, found = _recorded(), {}
    for fault in faults:
        if finding := _finding(fault, programs.get(fault.name) or _witness_for(fault)):
            found[fault] = finding
        else:
            yield fault, f"its program shows nothing under {fault.clause}; record one"
    yield from script_problems(found)
