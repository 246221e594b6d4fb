"""Putting findings together, so that a report tells one fault once. No verdict reads this."""

from collections.abc import Iterable
from dataclasses import dataclass

from nncheck.check.judging.blame import Harm
from nncheck.check.judging.findings import Change, Finding, Verdict
from nncheck.drivers.cases.structures.nodes import features
from nncheck.programs.checks import structure_in
from nnspec.clauses import Level


@dataclass
class Cause:
    findings: list[Finding]  # the one that shows it best comes first

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def verdict(self) -> Verdict:
        return min((finding.verdict for finding in self.findings), key=list(Verdict).index)

    @property
    def level(self) -> Level:
        return min((finding.level for finding in self.findings), key=list(Level).index)

    @property
    def harm(self) -> Harm:
        return min(finding.harm for finding in self.findings)

    @property
    def change(self) -> Change | None:
        return self.first.change

    @property
    def documented(self) -> str:
        return next(filter(None, (finding.texts.documented for finding in self.findings)), "")

    @property
    def title(self) -> str:
        pairs = {finding.divergence.where for finding in self.findings} - {""}
        if len(pairs) < 2 or self.first.texts.title:
            return self.first.title
        kind = "pair" if "->" in self.first.divergence.where else "format"
        return f"{self.first.title} (and {len(pairs) - 1} more {kind}{'s' * (len(pairs) > 2)})"


def _joins(finding: Finding, member: Finding) -> bool:
    if (finding.change, finding.verdict is Verdict.KNOWN) != (
        member.change,
        member.verdict is Verdict.KNOWN,
    ):
        return False
    if finding.title == member.title or (finding.texts.title and member.texts.title):
        return finding.title == member.title
    if Verdict.ERROR in (finding.verdict, member.verdict):
        return finding.divergence.symptom == member.divergence.symptom
    if (kin := _kin(finding)) and kin == _kin(member):
        return True
    return finding.root is member or member.group.holds(finding.divergence)


def _kin(finding: Finding) -> object:
    """A key that is equal for findings on structures which a report tells as one.

    If the structure needs something unusual, such as keys of digits, that is the key. If not, it is
    the case, the function and the symptom. Layers are told as one only if they raise alike.
    """
    op, wrong = finding.program[-1], finding.divergence.wrong
    if not (given := structure_in(op)) or (given.layer and wrong == "fails"):
        return None
    needs = features(given.root) - {"empty", "list", "dict", "own-list", "own-dict"}
    function = given.family.removeprefix("named_").removesuffix("_as_tree")
    return needs or (vars(op)["name"], function, given.form * (not given.layer), wrong)


def causes_of(findings: Iterable[Finding]) -> list[Cause]:
    """What is new comes first, and then the worst harm."""
    causes: list[Cause] = []
    for finding in sorted(findings, key=_generality):
        fitting = (c for c in causes if any(_joins(finding, member) for member in c.findings))
        if (cause := next(fitting, None)) is None:
            causes.append(cause := Cause([]))
        cause.findings.append(finding)
    for cause in causes:
        cause.findings.sort(key=_worth)
    changes, levels = [*Change, None], list(Level)
    return sorted(
        causes,
        key=lambda c: (
            changes.index(c.change),
            c.harm,
            levels.index(c.level),
            c.first.clause.id,
            c.title,
        ),
    )


def _generality(finding: Finding) -> tuple[object, ...]:
    return not finding.texts.title, finding.root is not None, len(finding.group.needs)


def _worth(finding: Finding) -> tuple[object, ...]:
    """A title stands over the very program that it was given for."""
    lines = finding.repro.count("\n") if finding.repro else 1000
    gravity = list(Verdict).index(finding.verdict), finding.harm
    return not finding.texts.title, *gravity, finding.root is not None, len(finding.trigger), lines
