"""Realistic faults, each a substitution in one of nnimpl's files. The TOML files here hold them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from faults.planting import Change, sources
from nncheck.errors import CannotRun

FOLDER = Path(__file__).parent
DRAWS = ("first", "second", "third")  # the lists of public reports, in the order of their use


@dataclass(frozen=True)
class Fault:
    name: str
    clause: str = ""  # under which the check must report it; none for a report that it misses
    file: str = ""
    old: str = ""
    new: str = ""
    needs: str = ""  # what makes it hard to meet
    seen_in: str = ""  # the frameworks that have or had a fault of this kind
    more: Sequence[Sequence[str]] = ()  # further pairs of old and new text, in the same file
    report: str = ""  # such as "pytorch/pytorch#77067"
    # The rest are for the drawn lists of reports.
    draw: str = ""
    says: str = ""
    shows: str = ""  # code that fails with the fault and passes without it
    not_planted: str = ""  # why there is no substitution
    first_contact: bool = False  # whether the check, as it was before the list was read, caught it

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def backend(self) -> str:
        return "metal" if self.clause.startswith("device.") and not self.draw else "numpy"

    @property
    def change(self) -> Change:
        return Change(self.file, self.planted_in(sources()[self.file]))

    def planted_in(self, source: str) -> str:
        for old, new in ((self.old, self.new), *self.more):
            if (count := source.count(old)) != 1:
                raise CannotRun(f"{self.name}: its old text occurs {count} times in {self.file}")
            source = source.replace(old, new)
        return source


def _read(path: Path, draw: str = "") -> list[Fault]:
    entries = tomllib.loads(path.read_text())
    return [Fault(name, draw=draw, **fields) for name, fields in entries.items()]


@cache
def reported() -> tuple[Fault, ...]:
    """Every report of the drawn lists, also those that the check misses."""
    paths = (FOLDER / "reported" / f"{draw}.toml" for draw in DRAWS)
    return tuple(fault for path in paths if path.exists() for fault in _read(path, path.stem))


@cache
def catalogue() -> tuple[Fault, ...]:
    """The faults that the check must find."""
    invented = [fault for path in sorted(FOLDER.glob("*.toml")) for fault in _read(path)]
    return (*invented, *(fault for fault in reported() if fault.clause))
