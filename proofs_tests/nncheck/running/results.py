"""What a run has shown so far, and the verdict on each clause."""

from collections import Counter
from dataclasses import dataclass, field

from nncheck.judging.findings import Finding, Verdict
from nncheck.judging.judge import Divergence
from nncheck.running.jobs import Introduction
from nnspec.clauses import Clause


@dataclass
class Results:
    backend: Introduction
    seed: int
    clauses: list[Clause]  # those that the run is about
    cases: Counter[Clause] = field(default_factory=Counter)  # steps that fired each, and agreed
    generated: Counter[Clause] = field(default_factory=Counter)  # in scenes and drawn programs
    findings: list[Finding] = field(default_factory=list)
    met_in: dict[tuple[Clause, str, str], set[str]] = field(default_factory=dict)
    stopped_at: dict[Clause, Divergence] = field(default_factory=dict)
    programs: int = 0
    steps: int = 0
    stopped: str | None = None  # why the run ended early, if it did

    def findings_of(self, clause: Clause) -> list[Finding]:
        """The worst first."""
        found = [finding for finding in self.findings if finding.clause is clause]
        return sorted(found, key=lambda finding: list(Verdict).index(finding.verdict))

    def found_by(self, finding: Finding) -> list[str]:
        """Each part of the run that met the finding: witness, boundary, generated and so on."""
        key = finding.clause, finding.wrong, finding.where
        return sorted({finding.origin, *self.met_in.get(key, ())})

    def hidden_by(self, clause: Clause) -> Finding | None:
        """The known fault that stops the clause's witness before it can show anything."""
        stop = self.stopped_at.get(clause)
        known = (finding for finding in self.findings if finding.verdict is Verdict.KNOWN)
        alike = (f for f in known if stop and (f.wrong, f.where) == (stop.wrong, stop.where))
        return min(alike, key=lambda f: not (stop and f.covers(stop)), default=None)

    def can_show(self, clause: Clause) -> bool:
        return bool(clause.decides & ~self.backend.unseen)

    def verdict(self, clause: Clause) -> Verdict:
        """A clause that should have been tried and never was is an error, not a pass."""
        if findings := self.findings_of(clause):
            return findings[0].verdict
        if not self.can_show(clause):
            return Verdict.UNSUPPORTED
        if self.cases[clause]:
            return Verdict.PASS
        if clause.id in self.backend.lacking:
            return Verdict.UNSUPPORTED
        return Verdict.KNOWN if self.hidden_by(clause) else Verdict.ERROR

    @property
    def verdicts(self) -> Counter[Verdict]:
        return Counter(map(self.verdict, self.clauses))

    @property
    def exit_status(self) -> int:
        """2 if nothing at all could be checked."""
        verdicts = self.verdicts
        if verdicts[Verdict.FAIL] or verdicts[Verdict.ERROR]:
            return 1
        return 0 if verdicts[Verdict.PASS] or verdicts[Verdict.KNOWN] else 2
