"""Running a scene's lines on a driver's functions."""

from collections import OrderedDict, namedtuple
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from nncheck.drivers.cases.registry import REFUSALS
from nncheck.drivers.cases.structures.scenes import REFUSED, Line

Pair = namedtuple("Pair", "first second")
Empty = namedtuple("Empty", "")
LONGEST_VALUE = 400


class Failure(NamedTuple):
    """`text` holds nothing that differs from run to run, such as an exception's own message."""

    line: int
    error: Exception | None
    text: str


@lru_cache(maxsize=2**14)
def _compiled(text: str, mode: str) -> CodeType:
    return compile(text, "<case>", mode)


def failures(lines: Sequence[Line], functions: Mapping[str, Any]) -> list[Failure]:
    """Every line that goes wrong, up to the first statement that raises."""
    names = {**functions, "Pair": Pair, "Empty": Empty, "OrderedDict": OrderedDict}
    return list(_failures(lines, names))


def _failures(lines: Sequence[Line], names: dict[str, Any]) -> Iterator[Failure]:
    for at, (text, expected) in enumerate(lines):
        try:
            got = eval(_compiled(text, "exec" if expected is None else "eval"), names)
        except Exception as error:
            is_refusal = isinstance(error, (*REFUSALS, LookupError, AttributeError))
            if expected == REFUSED and is_refusal and not isinstance(error, RecursionError):
                continue
            yield Failure(at, error, f"`{text}` raises {type(error).__name__}")
            if expected is None:
                return
            continue
        if expected == REFUSED:
            yield Failure(at, None, f"`{text}` raises nothing")
        elif expected is not None and not _equal(got, eval(_compiled(expected, "eval"))):
            yield Failure(at, None, f"`{text}` is {_shown(got)}, not {expected}")


def _equal(got: Any, right: Any) -> bool:
    """An array in a plain value's place would answer `==` with an array."""
    return isinstance(got, type(right)) and bool(got == right)


def _shown(value: Any) -> str:
    if type(value) in (list, tuple):
        items = ", ".join(map(_shown, value[:LONGEST_VALUE]))
        return f"[{items}]" if type(value) is list else f"({items})"
    is_plain = value is None or type(value) in (bool, int, float, str)
    return repr(value) if is_plain else f"a {type(value).__name__}"
