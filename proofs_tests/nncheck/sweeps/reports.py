"""A finished sweep, as JSON and as text."""

from nncheck.numbers.describe import describe, hex_word
from nncheck.sweeps.sweep import Coverage, Sweep
from nnspec.numbers.words import Loose


def as_json(sweep: Sweep) -> dict[str, object]:
    conversion, smallest = sweep.conversion, None
    if sweep.smallest:
        word, got = sweep.smallest
        right = conversion.expected(word)
        smallest = {
            "input": hex_word(word, conversion.source),
            "expected": right.value
            if isinstance(right, Loose)
            else hex_word(right, conversion.target),
            "got": hex_word(got, conversion.target),
            "clause": conversion.clause_id(word),
        }
    return {
        **conversion.as_json(),
        "verdict": "fail" if sweep.wrong else "pass",
        "coverage": sweep.coverage.name.lower().replace("_", "-"),
        "seed": sweep.seed if sweep.coverage is Coverage.SAMPLE else None,
        "tried": sweep.tried,
        "unspecified": sweep.unspecified,
        "wrong": sweep.wrong,
        "smallest": smallest,
        "patterns": [{"pattern": name, "examples": n} for name, n in sweep.patterns.items()],
    }


def lines(sweep: Sweep) -> list[str]:
    conversion = sweep.conversion
    tried = f"tried {sweep.coverage}"
    if sweep.coverage is Coverage.SAMPLE:
        tried += f" (seed {sweep.seed})"
    tried += f": {sweep.wrong:,} wrong of {sweep.tried:,}"
    if sweep.unspecified:
        tried += f"; any result is allowed for {sweep.unspecified:,}"
    details = [tried]
    if sweep.smallest:
        word, got = sweep.smallest
        examined = sum(sweep.patterns.values())
        details += [
            f"smallest wrong input {describe(word, conversion.source)}",
            f"expected {describe(conversion.expected(word), conversion.target)}   "
            f"got {describe(got, conversion.target)}   ({conversion.clause_id(word)})",
            *(
                f"pattern: {name or 'none that is known'} ({count} of {examined} examined)"
                for name, count in sweep.patterns.items()
            ),
        ]
    return [f"{'FAIL' if sweep.wrong else 'PASS'}  {conversion}", *(f"      {d}" for d in details)]
