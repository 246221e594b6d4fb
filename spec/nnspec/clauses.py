"""Clauses: the named rules that a backend passes or fails.

A clause is written once, beside the branch that decides it. That branch reports the clause when it
is taken, and the manual and `nnspec explain` are generated from the registry below.
"""

import sys
from dataclasses import dataclass
from enum import Flag, StrEnum, auto


class Level(StrEnum):
    MUST = "must"
    SHOULD = "should"


class Source(StrEnum):
    """Where a rule comes from, in falling order of authority."""

    LUCID = "Lucid, nn.Module"
    CLIKART = "ClikaRT, nn::InitSpec"
    TORCHLEAN = "TorchLean, checkpoint encodings"
    LAW = "nnspec law"
    DECISION = "nnspec decision"
    PYTORCH = "PyTorch's behaviour"


class Aspect(Flag):
    """What a clause decides. A difference is blamed on a clause that decides its aspect."""

    OUTCOME = auto()  # whether the call raises, and which kind of error
    RESULT = auto()  # what it returns, and what its hooks saw
    WARNING = auto()
    SLOTS = auto()  # which names a module or checkpoint holds, and where
    HOME = auto()  # a name in two registries, or reading that disagrees with the registry
    ORDER = auto()
    IDENTITY = auto()
    SHARING = auto()
    TYPE = auto()  # a tensor's class, dtype, shape and device
    VALUES = auto()
    DRAW = auto()  # random values that should repeat, or should differ
    FLAGS = auto()  # training, requires_grad
    GRADIENT = auto()
    METADATA = auto()
    ARGUMENTS = auto()  # anything about an argument that the call should have left alone
    MESSAGE = auto()  # whether an error names its cause


ANYTHING = ~(Aspect.ARGUMENTS | Aspect.MESSAGE)


@dataclass(frozen=True, eq=False)
class Clause:
    id: str
    rule: str
    source: Source
    decides: Aspect
    module: str  # the part of the spec that decides it

    @property
    def level(self) -> Level:
        return Level.SHOULD if self.source is Source.PYTORCH else Level.MUST

    @property
    def topic(self) -> str:
        return self.id.partition(".")[0]

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _registered, (self.id,)


REGISTRY: dict[str, Clause] = {}


def clause(id: str, source: Source, rule: str, decides: Aspect = ANYTHING) -> Clause:
    """Register a rule under its permanent slug."""
    if id in REGISTRY:
        raise ValueError(f"two clauses are called {id}")
    REGISTRY[id] = Clause(id, rule, source, decides, sys._getframe(1).f_globals["__name__"])
    return REGISTRY[id]


def _registered(id: str) -> Clause:
    return REGISTRY[id]
