"""The objects and operations that witnesses share. An object is made just before its first use."""

from dataclasses import replace
from typing import Any

from nncheck.programs.format import Program
from nncheck.programs.generators.init import float64
from nnspec.machine.operations import (
    AddHook,
    Call,
    InitSpec,
    InitWeights,
    Load,
    NewBatchNorm,
    NewCheckpoint,
    NewLinear,
    NewModule,
    NewTensor,
    Op,
    Register,
    SetAttr,
    SetEntry,
    Shorthand,
    StateDict,
    To,
)

F32 = (0x3FC00000, 0xC0200000)  # 1.5, -2.5
INPUTS: dict[str, Any] = {
    vars(op)["into"]: op
    for op in (
        *(NewModule(f"m{n}") for n in range(4)),
        NewModule("m4", "Stateful", 5),
        NewModule("m5", "Migrating"),
        NewModule("m6", extra_repr="size=1"),
        NewModule("m10", "Overriding"),
        NewModule("m11", "Patched"),
        NewModule("m12", "Overriding"),
        NewModule("m13", "Recording"),
        NewModule("m14", "Described"),
        NewModule("m20", "Sequential"),
        NewModule("m21", "ModuleList"),
        NewModule("m22", "ParameterList"),
        NewModule("m23", "ModuleDict"),
        NewModule("m24", "ModuleDict"),
        NewModule("m25", "ParameterDict"),
        NewBatchNorm("m26"),
        NewLinear("m7", None, 2),
        NewLinear("m8", 2),
        NewTensor("p0", "float32", (2,), F32, True, True),
        NewTensor("p1", "float32", (2,), (0x40400000, 0x40800000), True, True),
        NewTensor("p2", "float32", (2,), (0x40A00000, 0x40C00000), True, False),
        NewTensor("p3", "float32", (), F32[:1], True, True),
        NewTensor("p4", "int32", (2,), (1, 2), True, False),
        NewTensor("t0", "float32", (2,), (0x40E00000, 0x41000000)),
        NewTensor("t1", "float32", (2,), (0x7FA00001, 0x80000001)),  # signalling NaN, a subnormal
        NewTensor("t2", "float32", (1,), F32[1:]),
        NewTensor("t3", "float16", (2,), (0x3C01, 0x0001)),
        NewTensor("t4", "int32", (2,), (2049, 70000)),
        NewTensor("t5", "complex64", (1,), F32),
        NewTensor("t6", "float32", (2, 2), (*F32, 0, 0x40400000)),
        NewTensor("t7", "float32", (2,), (0x40E00001, 0x41000000)),  # t0, once both are float16
        NewTensor("f0", "float32", (2,), None, True, True),
        NewTensor("f1", "float16", (2,), None),
        NewTensor("f2", "int8", (2,), None),
        NewTensor("f3", "float32", (4096,), None, True, True),
        NewTensor("f4", "float32", (4096,), None, True, True),
        NewTensor("f5", "complex64", (2048,), None),
        NewTensor("f6", "float32", (2,), None, True, True),
        NewTensor("f7", "int64", (1,), None),
        NewTensor("d0", "float64", (1,), (1,)),
        NewCheckpoint("c9"),
    )
}


def buffer(name: str, value: Any, module: str = "m0", persistent: bool | None = None) -> Op:
    return Register(module, "register_buffer", name, value, persistent)


def hook(kind: Any, action: Any = "log", into: str = "h0", **options: Any) -> Op:
    return AddHook("m0", into, kind, action, **options)


def loading(strict: bool | None = None, assign: bool | None = None, **entries: Any) -> Program:
    """Load a plain dict into m0. Two underscores in a keyword stand for a dot."""
    puts = (SetEntry("c9", key.replace("__", "."), value) for key, value in entries.items())
    return (*puts, Load("m0", "c9", strict, assign))


def constant(value: float) -> InitSpec:
    return InitSpec("constant", float64(value))


def init(*rows: tuple[str, InitSpec], base: InitSpec | None = None, seed: int | None = 0) -> Op:
    return InitWeights("m0", replace(base or InitSpec(), overrides=rows), seed)


NORMAL = InitSpec("normal", float64(1.0), float64(2.0))
WEIGHT, SECOND, TIE = SetAttr("m0", "a", "p0"), SetAttr("m0", "b", "p1"), SetAttr("m0", "b", "p0")
BUFFER, INTEGERS, COMPLEX = buffer("a", "t0"), buffer("b", "t4"), buffer("a", "t5")
CHILD, BELOW = SetAttr("m0", "c", "m1"), SetAttr("m1", "a", "p1")
TREE = (CHILD, BELOW, WEIGHT)
DEEP = (CHILD, SetAttr("m1", "a", "m2"), SetAttr("m0", "b", "m3"))
OVERRIDING = (SetAttr("m0", "a", "m10"), SetAttr("m10", "a", "m1"))
CYCLE = (CHILD, SetAttr("m1", "a", "m0"))
LAZY, FAKE = SetAttr("m0", "a", "m7"), SetAttr("m0", "a", "f0")
SAVE, LOAD = StateDict("m0", "c0"), Load("m0", "c0")
HALF, CALL, BACKWARD = Shorthand("m0", "half"), Call("m0"), Call("m0", backward=True)
TO_HALF, TO_METAL = To("m0", "float16"), Shorthand("m0", "metal")
