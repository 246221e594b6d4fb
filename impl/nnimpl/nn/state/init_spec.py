"""`InitSpec`: how `Module.init_weights` fills a tree, after ClikaRT's struct of that name."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field


@dataclass
class InitSpec:
    """A fill for every slot, and rows of `(key, spec)` for the slots that need another.

    A key is a slot's dotted name, or else an RE2 pattern for the whole name. The first row that
    matches wins. A row's own `overrides` and `reinit_materialized` are not read.
    """

    class Kind(enum.Enum):
        Zeros = "zeros"
        Ones = "ones"
        Constant = "constant"
        Normal = "normal"

    kind: Kind = Kind.Zeros
    value: float = 0.0
    mean: float = 0.0
    stddev: float = 1.0
    reinit_materialized: bool = False
    overrides: list[tuple[str, InitSpec]] = field(default_factory=list)

    @staticmethod
    def zeros() -> InitSpec:
        return InitSpec(InitSpec.Kind.Zeros)

    @staticmethod
    def ones() -> InitSpec:
        return InitSpec(InitSpec.Kind.Ones)

    @staticmethod
    def constant(value: float) -> InitSpec:
        return InitSpec(InitSpec.Kind.Constant, value=value)

    @staticmethod
    def normal(mean: float, stddev: float) -> InitSpec:
        return InitSpec(InitSpec.Kind.Normal, mean=mean, stddev=stddev)
