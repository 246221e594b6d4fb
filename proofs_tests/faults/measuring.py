"""The whole catalogue against the default check, on several seeds."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from faults.catalogue import Fault
from faults.hunting import Hunt, hunt, prepare
from faults.replaying import script_problems
from nncheck.judging.findings import Finding
from nncheck.programs.shrinking import length
from nncheck.reports.terminal import progress

SHORT = 6


class Catch(NamedTuple):
    fault: Fault
    seed: int | None  # None where the part of the check that no seed changes was enough
    finding: Finding | None
    programs: int
    problem: str

    @property
    def sizes(self) -> tuple[int, int]:
        """The finding's operations without, and with, those that make its inputs."""
        program = self.finding.program if self.finding else ()
        return length(program), len(program)

    def as_json(self) -> dict[str, Any]:
        return {
            "fault": self.fault.name,
            "clause": self.fault.clause,
            "seed": self.seed,
            "found_by": self.finding and self.finding.origin,
            "after_programs": self.programs,
            "operations": self.sizes[0],
            "operations_with_inputs": self.sizes[1],
            "repro": self.finding and self.finding.repro,
            "problem": self.problem,
        }


def _catch(fault: Fault, seed: int | None, outcome: Hunt) -> Catch:
    if outcome.finding is None:
        problem = f"no finding under {fault.clause}; others: {', '.join(outcome.others) or 'none'}"
    else:
        problem = dict(script_problems({fault: outcome.finding})).get(fault, "")
    return Catch(fault, seed, outcome.finding, outcome.programs, problem)


def measure(faults: Sequence[Fault], seeds: Iterable[int]) -> list[Catch]:
    catches, remaining = [], []
    with progress("witnesses", len(faults)) as advance:
        for fault in faults:
            if (outcome := hunt(fault)).finding:
                catches.append(_catch(fault, None, outcome))
            else:
                remaining.append(fault)
            advance(1)
    for seed in seeds if remaining else ():
        prepared = prepare(seed)
        with progress(f"seed {seed}", len(remaining)) as advance:
            for fault in remaining:
                catches.append(_catch(fault, seed, hunt(fault, seed, prepared)))
                advance(1)
    return catches
