"""Phrases about `init_weights`."""

import struct
from typing import Any

from nncheck.programs.building import Builder
from nncheck.programs.phrases.trees import paths_in
from nnspec.machine import operations as ops
from nnspec.module.tree import TENSOR_HOMES
from nnspec.numbers.formats import NAMED, IntFormat

CONSTANTS = (
    2.5,
    -1.5,
    0.1,
    -0.0,
    -0.9,
    127.9,
    -128.9,
    128.0,
    256.0,
    1 + 2**-11 + 2**-30,
    7e4,
    2.0**63,
    1e300,
)
PATTERNS = (
    ".*",
    r"a\..*",
    ".*b",
    "[ab]",
    r"(.*\.)?a",
    "a|b",
    "a.b",
    "b.?",
    r"\d",
    "none.*",
    r"\pL+",
)
BAD_KEYS = ("(", "a[", "(?=a)a", r"(a)\1", "typo", "a.typo", "", "*")


def float64(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def _fill(b: Builder, *rest: Any) -> ops.InitSpec:
    kind: Any = b.pick("zeros", "ones", *["constant", "normal"] * 2)
    if kind == "normal":
        deviation = b.pick(1.0, 1.0, 0.02, 2.0, 0.0) if b.chance(0.88) else b.pick(-1.0, -1e-9)
        return ops.InitSpec(kind, float64(b.pick(0.0, 1.0, -3.0, 100.0)), float64(deviation), *rest)
    special = (float("nan"), float("inf"))
    value = b.pick(*(CONSTANTS if b.chance(0.9) else special)) if kind == "constant" else 0.0
    return ops.InitSpec(kind, float64(value), 0, *rest)


def initialise(b: Builder) -> None:
    module = b.root()
    names = paths_in(b, module, *TENSOR_HOMES) or [b.name()]
    rows = []
    for _ in range(b.pick(0, 1, 1, 2, 3)):
        key = b.pick(*b.pick(names, PATTERNS)) if b.chance(0.93) else b.pick(*BAD_KEYS)
        nested = (True, ((b.pick(".*", "("), ops.InitSpec("ones")),)) if b.chance(0.15) else ()
        rows.append((key, _fill(b, *nested)))
    b.do(ops.InitWeights(module, _fill(b, b.chance(0.4), tuple(rows)), b.pick(0, 0, 1, 2**40)))


def fill_at_an_edge(b: Builder) -> None:
    """A constant that a new slot's dtype only just holds, or only just does not."""
    if not b.backend.supports("init_weights"):
        return
    module, dtype = b.module(), b.pick("int8", "uint8", "int32", b.dtype(), b.dtype())
    b.do(ops.Register(module, "register_buffer", "table", b.literal(dtype, (2,), False, fake=True)))
    word, format = b.pick(float64(-0.0), *b.words("float64", dtype, 2)), NAMED[dtype]
    if isinstance(format, IntFormat):
        beyond = b.pick(0, 0.9, 0.9, 1)
        word = float64(b.pick(format.lowest - beyond, format.highest + beyond))
    b.do(ops.InitWeights(module, ops.InitSpec("constant", word), 0))
