"""An audit as one self-contained page: each tensor's exponents against the target's."""

import math
from importlib import resources

import jinja2

from nncheck.checkpoints.auditing import Audit
from nncheck.checkpoints.losses import range_of
from nncheck.output.terminal import printable
from nnimpl.files.checkpoint import name_of

_MARGIN = 3
# How far the axis goes past the target's range, so that one outlier cannot squeeze that to nothing.
_REACH = 16
_MAX_TICKS = 9


def audit_page(audit: Audit) -> str:
    limits = range_of(audit.target)
    # Half of the smallest value is the last to round to zero.
    edges = [
        math.log2(limits.smallest) - 1,
        *map(math.log2, (limits.smallest_normal, limits.largest)),
    ]
    seen = [math.log2(size) for size in (audit.totals.smallest, audit.totals.largest) if size]
    low = max(min(edges + seen) - _MARGIN, edges[0] - _REACH)
    high = min(max(edges + seen) + _MARGIN, edges[2] + _REACH)
    step = 2 ** max(0, math.ceil(math.log2((high - low) / _MAX_TICKS)))

    def place(exponent: float) -> float:
        return round(100 * min(max((exponent - low) / (high - low), 0), 0.995), 2)

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        printable=printable, place=place, log2=math.log2, floor=math.floor, grouped="{:,}".format
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        audit=audit,
        target=name_of(audit.target),
        limits=limits,
        edges=[place(edge) for edge in edges],
        ticks=range(math.ceil((low + 1) / step) * step, math.floor(high), step),
    )
