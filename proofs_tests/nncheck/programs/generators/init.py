"""Generators of `init_weights`."""

import struct
from dataclasses import replace
from typing import Any

from nncheck.programs.building import COMMON_DTYPES, Builder
from nncheck.programs.generators.trees import paths_in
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


def _whole(b: Builder) -> int:
    """Mostly beside a power of two, or just past a tie that float64 would land on."""
    power = b.pick(0, 7, 53, 60, 63, 63, 64, 64, 70)
    tie = 1 << max(power - b.pick(8, 24, 53), 0)
    return b.pick(1, -1) * ((1 << power) + b.pick(-1, 0, 1, tie + 1, tie + 1))


def _fill(b: Builder, *rest: Any) -> ops.InitSpec:
    kind: Any = b.pick("zeros", "ones", *["constant", "normal"] * 2)
    if b.chance(0.08):
        return replace(ops.InitSpec(kind, 0, 0, *rest), bare=True)
    if kind == "normal":
        deviation = b.pick(1.0, 1.0, 0.02, 2.0, 0.0) if b.chance(0.88) else b.pick(-1.0, -1e-9)
        return ops.InitSpec(kind, float64(b.pick(0.0, 1.0, -3.0, 100.0)), float64(deviation), *rest)
    if kind == "constant" and b.chance(0.2):
        return replace(ops.InitSpec(kind, 0, 0, *rest), whole=_whole(b))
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
    seed = b.pick(0, 0, 1, 2**40, None)
    b.do(ops.InitWeights(module, _fill(b, b.chance(0.4), tuple(rows)), seed))


def fill_at_an_edge(b: Builder) -> None:
    """A constant that a new slot's dtype only just holds, or only just does not."""
    if not b.backend.supports("storage-free"):
        return
    integer = b.pick("int8", "uint8", "int32", "int64", "uint64")
    module, dtype = b.module(), b.pick(integer, integer, b.pick(*COMMON_DTYPES, "complex128"))
    b.do(ops.Register(module, "register_buffer", "table", b.literal(dtype, (2,), False, fake=True)))
    word, whole = b.pick(float64(-0.0), *b.words("float64", dtype, 2)), _whole(b)
    if isinstance(format := NAMED[dtype], IntFormat):
        beyond = b.pick(0, 0.9, 0.9, 1)
        word = float64(b.pick(format.lowest - beyond, format.highest + beyond))
        whole = b.pick(format.lowest, format.highest) + b.pick(-1, 0, 1)
    is_whole = b.chance(0.4)
    spec = ops.InitSpec("constant", whole=whole) if is_whole else ops.InitSpec("constant", word)
    b.do(ops.InitWeights(module, spec, 0))
