"""Running the laws and the kernel's obligations, and labelling what each run showed."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import nncheck.proofs.laws  # noqa: F401 (registers the laws)
from nncheck.errors import CannotRun
from nncheck.processes.pool import results_of
from nncheck.proofs.evidence import Evidence, Label
from nncheck.proofs.kernel import BlockObligation, Obligation, block_obligations, obligations
from nncheck.proofs.law import LAWS, Law, Method
from nncheck.proofs.methods import Attempt, Status, attempt
from nnspec.clauses import REGISTRY

KERNEL = "kernel"
BLOCK = "block"
PATIENCE_SECONDS = 900.0  # for one law


@dataclass(frozen=True)
class Proof:
    """The outcome for one law, for one pair of formats, or for one step of a block format."""

    name: str
    claim: Attempt
    twin: Attempt

    @property
    def failure(self) -> str | None:
        if self.claim.status is not Status.HOLDS:
            return f"{self.name} is {self.claim.status}: {self.claim.detail}"
        if self.twin.status is not Status.REFUTED:
            return (
                f"the false twin of {self.name} was not refuted: {self.twin.detail or 'it holds'}"
            )
        return None


@dataclass(frozen=True)
class Selection:
    laws: list[Law]
    pairs: list[Obligation]
    steps: list[BlockObligation]

    def __len__(self) -> int:
        return len(self.laws) + len(self.pairs) + len(self.steps)


def select(only: Sequence[str]) -> Selection:
    """What each word picks: a topic, a clause, part of a law's name, `A -> B` or `mxint8`."""

    def picked(word: str) -> set[str]:
        pair = word.replace(" ", "").replace("->", " -> ")
        laws = (x for x in LAWS.values() if word in x.name or word in (x.topic, *x.clauses))
        names = {law.name for law in laws}
        names |= {x.name for x in obligations() if word == KERNEL or pair == x.name}
        steps = block_obligations()
        names |= {x.name for x in steps if word in (KERNEL, BLOCK, x.format.name, x.name)}
        if not names:
            topics = ", ".join([*dict.fromkeys(law.topic for law in LAWS.values()), KERNEL, BLOCK])
            raise CannotRun(f"no law matches {word!r}; the topics are {topics}")
        return names

    names = {name for word in only for name in picked(word)}
    return Selection(
        [law for law in LAWS.values() if not only or law.name in names],
        [pair for pair in obligations() if not only or pair.name in names],
        [step for step in block_obligations() if not only or step.name in names],
    )


def prove(
    selection: Selection, executor: Executor, advance: Callable[[float], None] = lambda count: None
) -> tuple[list[Evidence], list[Proof]]:
    """A row of evidence for each law and each kernel, and the outcomes behind them."""
    calls = [partial(prove_law, law.name) for law in selection.laws]
    calls += [partial(prove_pair, pair) for pair in selection.pairs]
    calls += [partial(prove_pair, step) for step in selection.steps]
    proofs = results_of(calls, executor, lambda: advance(1))
    rows = [evidence_of(law, proof) for law, proof in zip(selection.laws, proofs, strict=False)]
    first_step = len(selection.laws) + len(selection.pairs)
    if selection.pairs:
        rows.append(_kernel_evidence(proofs[len(selection.laws) : first_step]))
    if selection.steps:
        rows.append(_block_evidence(proofs[first_step:]))
    return rows, proofs


def prove_law(name: str) -> Proof:
    return Proof(name, attempt(LAWS[name], twin=False), attempt(LAWS[name], twin=True))


def prove_pair(pair: Obligation | BlockObligation) -> Proof:
    status = {"proved": Status.HOLDS, "refuted": Status.REFUTED, "unknown": Status.UNKNOWN}
    claim, twin = (
        Attempt(status[result.status], result.counterexample or f"Z3 says {result.status}")
        for result in (pair.check(), pair.check_twin())
    )
    return Proof(pair.name, claim, twin)


def evidence_of(law: Law, proof: Proof) -> Evidence:
    if proof.failure:
        label = Label.FAILED
    elif law.method is Method.SYMBOLIC:
        label = Label.CONFIRMED if law.bounds else Label.PROVED
    else:
        label = Label.EXHAUSTIVE if law.method is Method.ENUMERATION else Label.TESTED
    return Evidence(
        law.name,
        law.statement,
        label,
        law.bounds,
        law.topic,
        law.method,
        proof.claim.count,
        law.clauses,
    )


def _kernel_evidence(proofs: list[Proof]) -> Evidence:
    whole = len(proofs) == len(obligations())
    return Evidence(
        "the-cast-kernel-is-right",
        "nnimpl's cast kernel gives the right result for every input word of each pair of named "
        "real formats up to 64 bits, in every mode, saturating or not.",
        Label.FAILED if any(proof.failure for proof in proofs) else Label.PROVED,
        "" if whole else f"only {', '.join(proof.name for proof in proofs)}",
        KERNEL,
        "Z3",
        len(proofs),
        tuple(name for name in REGISTRY if name.startswith("cast.") and "complex" not in name),
    )


def _block_evidence(proofs: list[Proof]) -> Evidence:
    whole = len(proofs) == len(block_obligations())
    slugs = "scale-rule scale-clamped nan-stays-nan exact rounds-once ties-to-even saturates"
    return Evidence(
        "the-block-kernel-is-right",
        "For the MX formats, and NVFP4 without a tensor scale, nnimpl's block kernel gives the "
        "right scale for every float32 maximum under each rule, and the right element "
        "and decoded value for every word under every scale.",
        Label.FAILED if any(proof.failure for proof in proofs) else Label.PROVED,
        "" if whole else f"only {', '.join(proof.name for proof in proofs)}",
        KERNEL,
        "Z3",
        len(proofs),
        tuple(f"{BLOCK}.{slug}" for slug in (*slugs.split(), "signed-zero", "decodes")),
    )
