"""Realistic faults, each a substitution in one of nnimpl's files. The TOML files here hold them."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from faults.planting import Change, sources
from nncheck.errors import CannotRun


@dataclass(frozen=True)
class Fault:
    name: str
    clause: str  # under which the check must report it
    file: str
    old: str
    new: str
    needs: str = ""  # what makes it hard to meet
    seen_in: str = ""  # the frameworks that have or had a fault of this kind

    @property
    def backend(self) -> str:
        return "metal" if self.clause.startswith("device.") else "numpy"

    @property
    def change(self) -> Change:
        source = sources()[self.file]
        if (count := source.count(self.old)) != 1:
            raise CannotRun(f"{self.name}: its old text occurs {count} times in {self.file}")
        return Change(self.file, source.replace(self.old, self.new))


@cache
def catalogue() -> tuple[Fault, ...]:
    return tuple(
        Fault(name, **fields)
        for path in sorted(Path(__file__).parent.glob("*.toml"))
        for name, fields in tomllib.loads(path.read_text()).items()
    )
