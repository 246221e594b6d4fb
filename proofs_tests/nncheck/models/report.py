"""What a look at a model found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby

from nncheck.output.terminal import printable

VERSION = 1
_SHOWN = 10


@dataclass(frozen=True)
class Finding:
    """`path` is dotted, with brackets for plain containers, and empty for the whole model."""

    check: str
    path: str
    problem: str


@dataclass(frozen=True)
class Report:
    model: str
    framework: str
    checks: list[str]
    faults: list[Finding]
    # What a bare tree of the framework's modules, holding the same tensors, does too.
    framework_faults: list[Finding]
    notes: list[str]

    @property
    def sound(self) -> bool:
        return not self.faults

    def document(self) -> dict[str, object]:
        return {"version": VERSION, "sound": self.sound, **asdict(self)}

    def __str__(self) -> str:
        lines = [*_listed("FAIL", self.faults), *_listed("FRAMEWORK", self.framework_faults)]
        lines += [f"NOTE  {note}" for note in self.notes]
        verdict = "no fault" if self.sound else f"{len(self.faults)} fault(s)"
        theirs = f"; {len(self.framework_faults)} in {self.framework} itself"
        lines.append(
            f"{self.model}: {verdict} in {len(self.checks)} checks"
            + theirs * bool(self.framework_faults)
        )
        return "\n".join(map(printable, lines))


def _listed(label: str, findings: list[Finding]) -> Iterator[str]:
    for check, group in groupby(findings, lambda finding: finding.check):
        found = list(group)
        for finding in found[:_SHOWN]:
            yield f"{label}  {check}  {finding.path or '(the model)'}: {finding.problem}"
        if len(found) > _SHOWN:
            yield f"{label}  {check}  and {len(found) - _SHOWN} more, which the JSON report lists"
