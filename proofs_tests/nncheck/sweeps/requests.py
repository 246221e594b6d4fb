"""Which casts a sweep's `--from` and `--to` stand for, on a given backend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nncheck.backends import Target
from nncheck.errors import CannotRun, Lost
from nncheck.numbers.conversion import Conversion
from nncheck.numbers.names import real_format
from nncheck.sweeps.sweep import started
from nnspec.numbers.formats import (
    NAMED,
    BoolFormat,
    FloatFormat,
    IntFormat,
    RealFormat,
)
from nnspec.numbers.rounding import Rounding
from nnspec.profiles import Profile

MOST_BITS = 64
_ALL = [
    format
    for format in NAMED.values()
    if isinstance(format, FloatFormat | IntFormat | BoolFormat) and format.width <= MOST_BITS
]
GROUPS: dict[str, Sequence[RealFormat]] = {
    "all": _ALL,
    "narrow": [f for f in _ALL if isinstance(f, FloatFormat) and f.width < 32],
}


@dataclass(frozen=True)
class Request:
    conversions: list[Conversion]
    is_group: bool  # then a cast that the backend lacks is listed, where a named one is an error


@dataclass(frozen=True)
class Offer:
    backend: str
    profile: Profile
    supported: list[Conversion]
    unsupported: list[Conversion]


def read_request(source: str, targets: str, rounding: Rounding, saturate: bool) -> Request:
    """`targets` is `all`, `narrow`, or dtypes with commas between them."""
    first = _word_sized(source)
    same = Conversion(first, first, rounding, saturate)
    group = GROUPS.get(targets.lower())
    if group:
        return Request([replace(same, target=format) for format in group if format != first], True)
    named = list(dict.fromkeys(map(_word_sized, targets.split(","))))
    return Request([replace(same, target=format) for format in named], False)


def _word_sized(name: str) -> RealFormat:
    format = real_format(name)
    if format.width > MOST_BITS:
        raise CannotRun(
            f"a sweep takes formats of up to {MOST_BITS} bits; {name} has {format.width}"
        )
    return format


def offer_of(target: Target, request: Request) -> Offer:
    """What the backend can do of a request. This starts the backend, so run it in a worker."""
    try:
        backend = started(target)
    except Lost as lost:
        raise CannotRun(f"{target.name} does not start; it {lost}") from None
    offer = Offer(backend.describe(), backend.own_profile, [], [])
    for conversion in request.conversions:
        try:
            backend.cast_op(*conversion.names, conversion.saturate)
        except CannotRun:
            if not request.is_group or len(offer.unsupported) + 1 == len(request.conversions):
                raise
            offer.unsupported.append(conversion)
        else:
            offer.supported.append(conversion)
    return offer
