"""Which block-scaled formats a sweep's options stand for, and its report on each."""

from collections.abc import Iterator
from typing import Any

from nncheck.backends import Target
from nncheck.errors import CannotRun, Lost
from nncheck.numbers.block_names import block_format_name, scale_rule_named, tensor_scale_word
from nncheck.numbers.describe import describe, hex_word
from nncheck.numbers.names import dtype_name
from nncheck.sweeps.blocks import BlockSweep, Outcome
from nncheck.sweeps.requests import Offer
from nncheck.sweeps.sweep import started
from nnspec.machine.operations import Quantize
from nnspec.numbers.block_formats import BLOCK_FORMATS
from nnspec.numbers.formats import NAMED, coordinate_format, parse_format
from nnspec.numbers.words import Loose
from nnspec.quantizing import SOURCES, rule_of


def read_block_request(
    source: str, targets: str, scale_rule: str | None, tensor_scale: str | None
) -> list[Quantize]:
    """An operation without words for each format; none if `targets` names dtypes."""
    names = list(dict.fromkeys(map(block_format_name, targets.split(","))))
    if names == [None]:
        return []
    if (dtype := dtype_name(source)) not in SOURCES:
        raise CannotRun(f"blocks are quantised from {', '.join(SOURCES)}, and not from {dtype}")
    found = []
    for name in names:
        if name is None:
            raise CannotRun("a sweep takes dtypes or block formats, and not both")
        if not isinstance(extent := BLOCK_FORMATS[name].extent, tuple):
            raise CannotRun(f"{name} has no fixed block to sweep; the MX formats and nvfp4 do")
        rule: Any = scale_rule and str(scale_rule_named(scale_rule, name))
        word = None if tensor_scale is None else tensor_scale_word(tensor_scale, name)
        found.append(Quantize(name, extent, (), dtype, rule, word))
    return found


def block_offer(target: Target, ops: list[Quantize]) -> Offer:
    """It has no casts. This starts the backend, so run it in a worker."""
    try:
        backend = started(target)
    except Lost as lost:
        raise CannotRun(f"{target.name} does not start; it {lost}") from None
    for op in ops:
        if lacking := backend.lacks(op):
            raise CannotRun(f"{backend.describe()} has no {' or '.join(sorted(lacking))}")
    return Offer(backend.describe(), backend.own_profile, [], [])


def _smallest(outcome: Outcome) -> dict[str, Any] | None:
    if outcome.smallest is None:
        return None
    op, (clause, _, wrong) = outcome.smallest
    source, format = (coordinate_format(parse_format(n)) for n in (op.source, wrong.dtype))
    right = wrong.expected
    return {
        "block": [hex_word(word, source) for word in op.words],
        "part": wrong.fact,
        "index": wrong.index,
        "expected": right.value if isinstance(right, Loose) else hex_word(right, format),
        "got": hex_word(wrong.got, format),
        "clause": clause.id,
    }


def as_json(sweep: BlockSweep) -> dict[str, object]:
    op, tensor_scale = sweep.setting.op, sweep.setting.tensor_scale
    parts: dict[str, object] = {
        name: {
            "tried": part.tried,
            "wrong": part.wrong,
            "smallest": _smallest(part),
            "patterns": [{"pattern": text, "examples": n} for text, n in part.patterns.items()],
        }
        for name, part in sweep.parts.items()
    }
    return {
        "from": op.source,
        "to": op.format,
        "scale_rule": str(rule_of(sweep.setting.profile, op)),
        "tensor_scale": tensor_scale and hex(tensor_scale),
        "verdict": "fail" if sweep.wrong else "pass",
        "coverage": "every-input" if sweep.is_exhaustive else "every-boundary",
        "scales": [f"{scale:#04x}" for scale in sweep.scales],
        **parts,
    }


def _details(outcome: Outcome) -> Iterator[str]:
    if outcome.smallest is None:
        return
    op, (clause, _, wrong) = outcome.smallest
    source, format = NAMED[op.source], parse_format(wrong.dtype)
    maximum = describe(max(op.words, key=lambda w: w % 2 ** (source.width - 1)), source)
    if wrong.fact == "scales":
        yield f"smallest wrong maximum {maximum}"
    else:
        yield f"smallest wrong value {describe(op.words[wrong.index], source)}, beside {maximum}"
    yield (
        f"expected {describe(wrong.expected, format)}   got {describe(wrong.got, format)}   "
        f"({clause.id})"
    )
    examined = sum(outcome.patterns.values())
    yield from (
        f"pattern: {text} ({n} of {examined} examined)" for text, n in outcome.patterns.items()
    )


def lines(sweep: BlockSweep) -> list[str]:
    under = f"under the scales {', '.join(f'{scale:#04x}' for scale in sweep.scales)}"
    tried = {"maxima": "every block maximum", "elements": f"every element {under}"}
    if not sweep.is_exhaustive:
        tried = {
            "maxima": "the maxima at each boundary between scales",
            "elements": f"the boundaries between elements {under}",
        }
    shown = [f"{'FAIL' if sweep.wrong else 'PASS'}  {sweep.setting}"]
    for name, part in sweep.parts.items():
        shown.append(f"      tried {tried[name]}: {part.wrong:,} wrong of {part.tried:,}")
        shown += (f"        {line}" for line in _details(part))
    return shown
