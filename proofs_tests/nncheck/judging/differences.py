"""One way in which a report differs from the spec."""

from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from nnspec.clauses import Aspect

# A handle, then steps: ("read", name) on a module, or ("entry", key) on a checkpoint.
Path = tuple[Any, ...]


class Sighting(NamedTuple):
    """Where an object was seen, and after which step."""

    path: Path
    step: int


@dataclass
class Difference(Exception):
    """`wrong` says what is wrong without naming any object, so that one fault reads the same in
    every program. The rest says what a script must assert."""

    aspect: Aspect
    wrong: str
    check: Literal[
        "raises",
        "returns",
        "warns",
        "mentions",
        "result",
        "log",
        "plain",
        "absent",
        "fact",
        "names",
        "listed",
        "same",
        "shares",
        "word",
        "same-word",  # as the other tensor had at index `expected`
        "other-words",
        "statistic",
    ]
    expected: Any = None
    got: Any = None
    path: Path = ()
    fact: str = ""
    index: int = 0
    dtype: str = ""
    other: Sighting | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Difference, tuple(getattr(self, field.name) for field in fields(self))
