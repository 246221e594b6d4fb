"""Trying a law, or its false twin, by the law's method."""

import inspect
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from nncheck.proofs.law import Arguments, Law, Method

# Far above any law's need, so that a busy machine does not turn a proof into an "unknown".
CPU_SECONDS_PER_CASE = 300.0


class Status(StrEnum):
    HOLDS = "holds"
    REFUTED = "refuted"
    UNKNOWN = "unknown"  # the method gave up or the claim crashed: neither a proof nor a refutation


@dataclass(frozen=True)
class Attempt:
    status: Status
    detail: str = ""
    count: int = 0  # of paths or cases that held


def attempt(law: Law, twin: bool) -> Attempt:
    """Stop at the first case that does not hold."""
    try_case = _explore if law.method is Method.SYMBOLIC else _evaluate
    count = 0
    for case in law.cases():
        found = try_case(law, twin, case)
        if found.status is not Status.HOLDS:
            return found
        count += found.count
    return Attempt(Status.HOLDS, count=count) if count else Attempt(Status.UNKNOWN, "no cases")


def _evaluate(law: Law, twin: bool, case: Arguments) -> Attempt:
    try:
        holds = law.claim(twin, *case)
    except Exception as error:
        return Attempt(Status.UNKNOWN, f"{error!r} for {case}")
    return Attempt(Status.HOLDS, count=1) if holds else Attempt(Status.REFUTED, f"false for {case}")


def _explore(law: Law, twin: bool, case: Arguments) -> Attempt:
    """Only CrossHair's "Confirmed over all paths" counts."""
    from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
    from crosshair.options import AnalysisOptionSet

    def claim(*symbols: Any) -> bool:
        """post: __return__"""
        return law.claim(twin, *case, *symbols)

    signature = inspect.signature(law.claim)
    free = list(signature.parameters.values())[1 + len(case) :]
    claim.__signature__ = signature.replace(parameters=free)  # type: ignore[attr-defined]
    claim.__annotations__ = {parameter.name: parameter.annotation for parameter in free}
    counts: Counter[str] = Counter()
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316],
        per_condition_timeout=CPU_SECONDS_PER_CASE,
        per_path_timeout=CPU_SECONDS_PER_CASE,
        max_uninteresting_iterations=0,
        stats=counts,
    )
    [message] = run_checkables(analyze_function(claim, options))
    if message.state is MessageType.CONFIRMED:
        return Attempt(Status.HOLDS, count=counts["num_paths"])
    status = Status.REFUTED if message.state is MessageType.POST_FAIL else Status.UNKNOWN
    return Attempt(status, f"{message.message} for {case}" if case else message.message)
