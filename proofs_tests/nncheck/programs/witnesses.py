"""A short directed program for each clause about modules, so that a quick run is complete.

A witness uses the inputs below by their handles; each is made just before its first use. A test
checks that every witness fires its clause under every profile.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nncheck.programs.format import Program, handles_in
from nncheck.programs.phrases.init import float64
from nncheck.programs.scalar_phrases import placed
from nncheck.programs.scalar_witnesses import SCALAR_WITNESSES
from nnspec.machine.operations import (
    Add,
    AddHook,
    Apply,
    Backward,
    Call,
    CallBase,
    CallLinear,
    CallSeveral,
    Cast,
    Compile,
    Copy,
    DelAttr,
    Eval,
    GetAttr,
    HasUninitialized,
    InitSpec,
    InitWeights,
    Load,
    Lookup,
    NewCheckpoint,
    NewLinear,
    NewModule,
    NewTensor,
    Op,
    Register,
    RemoveHook,
    Repr,
    RequiresGrad,
    SaveTwice,
    SetAttr,
    SetEntry,
    SetGrad,
    ShareMemory,
    Shorthand,
    StateDict,
    SwapEntries,
    ThroughFile,
    To,
    ToEmpty,
    Train,
    TryName,
    Type,
    View,
    Walk,
    Write,
    ZeroGrad,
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
        NewTensor("f0", "float32", (2,), None, True, True),
        NewTensor("f1", "float16", (2,), None),
        NewTensor("f2", "int8", (2,), None),
        NewTensor("f3", "float32", (4096,), None, True, True),
        NewTensor("f4", "float32", (4096,), None, True, True),
        NewTensor("f5", "complex64", (2048,), None),
        NewTensor("f6", "float32", (2,), None, True, True),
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


def init(*rows: tuple[str, InitSpec], base: InitSpec | None = None, seed: int = 0) -> Op:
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

WITNESSES: dict[str, Program] = {
    "tensor.keeps-bits": (INPUTS["t1"],),
    "tensor.view-shares-storage": (View("t6", "x0", True),),
    "tensor.writes-in-place": (View("p0", "x0"), Write("p0", "t0")),
    "tensor.arguments-unchanged": (WEIGHT, SAVE, Load("m0", "c0", assign=True)),
    "route.starts-empty": (INPUTS["m0"],),
    "route.parameter-wins": (WEIGHT,),
    "route.module-becomes-child": (CHILD,),
    "route.buffer-stays-buffer": (BUFFER, SetAttr("m0", "a", None), SetAttr("m0", "a", "t1")),
    "route.otherwise-plain": (SetAttr("m0", "a", 7), SetAttr("m0", "a", "t0")),
    "route.module-onto-parameter": (WEIGHT, SetAttr("m0", "a", "m1")),
    "route.value-onto-registered": (CHILD, SetAttr("m0", "c", 7), WEIGHT, SetAttr("m0", "a", "t0")),
    "route.none-onto-registered": (
        CHILD,
        SetAttr("m0", "c", None),
        WEIGHT,
        SetAttr("m0", "a", None),
    ),
    "route.value-unregisters-buffer": (BUFFER, SetAttr("m0", "a", 7)),
    "route.one-home": (SetAttr("m0", "a", 7), SetAttr("m0", "a", "m1"), WEIGHT),
    "route.keeps-place": (WEIGHT, SECOND, SetAttr("m0", "a", "p2")),
    "route.joins-last": (SetAttr("m0", "a", 7), SECOND, WEIGHT),
    "route.missing-name": (GetAttr("m0", "a"), DelAttr("m0", "a")),
    "route.reads-value": (WEIGHT, GetAttr("m0", "a")),
    "route.deletes": (WEIGHT, CHILD, DelAttr("m0", "a"), DelAttr("m0", "c")),
    "route.dotted-name": (TryName("a.b"), TryName("a.b", child=True)),
    "route.method-name": (TryName("half"), TryName("half", child=True)),
    "register.parameter": (Register("m0", "register_parameter", "a", "p0"),),
    "register.buffer": (BUFFER, buffer("b", None)),
    "register.module": (Register("m0", "add_module", "a", "m1"),),
    "register.module-alias": (Register("m0", "register_module", "a", "m1"),),
    "register.wrong-type": (Register("m0", "register_parameter", "a", "t0"), buffer("a", 7)),
    "register.bad-name": (buffer("a.b", "t0"), Register("m0", "add_module", "", "m1")),
    "register.name-taken": (Register("m8", "add_module", "weight", "m1"),),
    "register.linear-slots": (INPUTS["m8"], NewLinear("m9", 2, bias=False)),
    "walk.modules": (*DEEP, Walk("m0", "named_modules"), Walk("m0", "modules")),
    "walk.children": (*DEEP, Walk("m0", "named_children"), Walk("m0", "children")),
    "walk.parameters": (*TREE, Walk("m0", "named_parameters"), Walk("m0", "parameters")),
    "walk.buffers": (
        CHILD,
        buffer("a", "t0", "m1", False),
        Walk("m0", "named_buffers"),
        Walk("m0", "buffers"),
    ),
    "walk.prefix": (*TREE, Walk("m0", "named_parameters", "top")),
    "walk.recurse": (*TREE, Walk("m0", "named_parameters", recurse=False)),
    "walk.removes-duplicates": (WEIGHT, TIE, Walk("m0", "named_parameters")),
    "walk.keeps-duplicates": (WEIGHT, TIE, Walk("m0", "named_parameters", remove_duplicate=False)),
    "walk.memo": (*DEEP, Walk("m0", "named_modules", memo="m1")),
    "walk.ends-on-cycles": (*CYCLE, Walk("m0", "modules"), Eval("m0")),
    "walk.get-submodule": (*DEEP, Lookup("m0", "get_submodule", "c.a")),
    "walk.get-parameter": (*TREE, Lookup("m0", "get_parameter", "c.a")),
    "walk.get-buffer": (CHILD, buffer("a", "t0", "m1"), Lookup("m0", "get_buffer", "c.a")),
    "walk.no-such-path": (
        WEIGHT,
        Lookup("m0", "get_submodule", "b"),
        Lookup("m0", "get_buffer", "a"),
    ),
    "state.lists-slots": (*TREE, SAVE),
    "state.order": (CHILD, BELOW, INTEGERS, WEIGHT, SAVE),
    "state.skips-non-persistent": (buffer("a", "t0", "m0", False), SetAttr("m0", "a", "t1"), SAVE),
    "state.skips-empty-slots": (buffer("a", None), SAVE),
    "state.every-name": (WEIGHT, TIE, SAVE),
    "state.detaches": (WEIGHT, SAVE),
    "state.shares-storage": (WEIGHT, SAVE, Write("p0", "t0")),
    "state.keep-vars": (WEIGHT, StateDict("m0", "c0", keep_vars=True)),
    "state.prefix": (*TREE, StateDict("m0", "c0", prefix="top.")),
    "state.destination": (WEIGHT, SetEntry("c9", "b", "t0"), StateDict("m0", "c0", "c9")),
    "state.metadata": (SetAttr("m0", "a", "m5"), SAVE),
    "state.extra-state": (SetAttr("m0", "a", "m4"), SAVE),
    "state.override": (*OVERRIDING, BELOW, SAVE),
    "state.cycle-raises": (*CYCLE, SAVE),
    "load.reports-keys": (*TREE, SAVE, LOAD),
    "load.missing-keys": (WEIGHT, *loading(False), *loading()),
    "load.unexpected-keys": (*loading(False, a="t0"), *loading()),
    "load.uses-every-key": (CHILD, BELOW, SAVE, Register("m0", "add_module", "c", None), LOAD),
    "load.needs-mapping": (Load("m0", 7),),
    "load.failure-changes-nothing": (WEIGHT, SECOND, *loading(a="t0", b="t2")),
    "load.extra-state": (SetAttr("m0", "a", "m4"), *loading(a___extra_state=9)),
    "load.override-sees-version": (
        *(SetAttr("m5", "a", "p0"), SECOND, SAVE, Load("m5", "c0")),
        *(SetAttr("m5", "b", "p2"), StateDict("m5", "c1"), Load("m5", "c1")),
    ),
    "load.pre-hook": (WEIGHT, hook("load_state_dict_pre"), SAVE, LOAD),
    "load.pre-hook-edits": (
        *(WEIGHT, hook("load_state_dict_pre", "rename"), *loading(b="t0")),
        *(hook("load_state_dict_pre", "unexpected", "h1"), *loading()),
    ),
    "load.post-hook": (WEIGHT, hook("load_state_dict_post"), *loading(False, b="t0")),
    "load.post-hook-edits": (WEIGHT, hook("load_state_dict_post", "replace"), *loading()),
    "load.hook-raises": (WEIGHT, hook("load_state_dict_post", "raise"), *loading(a="t0")),
    "load.copies-values": (
        *(WEIGHT, *loading(a="t1")),
        *(CHILD, SetAttr("m1", "a", "m2"), SetAttr("m2", "a", "m3"), SetAttr("m3", "a", "p1")),
        *loading(c__a__a__a="t0"),
    ),
    "load.in-place": (WEIGHT, View("p0", "x0"), *loading(a="t0")),
    "load.keeps-dtype": (WEIGHT, *loading(a="t3")),
    "load.values-from-the-start": (WEIGHT, SECOND, SAVE, SwapEntries("c0", "a", "b"), LOAD),
    "load.assign": (WEIGHT, INTEGERS, *loading(None, True, a="t3", b="t0")),
    "load.assign-keeps-requires-grad": (
        WEIGHT,
        SetAttr("m0", "b", "p2"),
        *loading(None, True, a="t0", b="t1"),
    ),
    "load.assign-spares-caller": (WEIGHT, *loading(None, True, a="p2")),
    "load.keeps-ties": (WEIGHT, TIE, SAVE, Load("m0", "c0", assign=True)),
    "load.tie-conflict": (WEIGHT, TIE, *loading(a="t0", b="t1")),
    "load.wrong-shape": (WEIGHT, *loading(False, a="t2")),
    "load.one-element-into-scalar": (SetAttr("m0", "a", "p3"), *loading(a="t2")),
    "load.not-a-tensor": (WEIGHT, *loading(a=7)),
    "file.round-trips": (
        SECOND,
        buffer("a", "t1"),
        SetAttr("m0", "c", "m4"),
        SAVE,
        ThroughFile("c0", "c1"),
    ),
    "file.keeps-metadata": (SetAttr("m0", "a", "m5"), SAVE, ThroughFile("c0", "c1")),
    "file.keeps-ties": (WEIGHT, TIE, SAVE, ThroughFile("c0", "c1")),
    "file.same-bytes": (*TREE, SAVE, SaveTwice("c0")),
    "file.needs-values": (SetEntry("c9", "a", "f1"), ThroughFile("c9", "c1")),
    "to.casts-tree": (*TREE, TO_HALF),
    "to.like-tensor": (WEIGHT, To("m0", like="t3")),
    "to.shorthands": (WEIGHT, HALF, Shorthand("m0", "bfloat16"), Shorthand("m0", "float")),
    "to.shorthands-on-complex": (COMPLEX, HALF),
    "to.spares-integers": (INTEGERS, HALF, TO_HALF),
    "to.needs-floating-dtype": (SetAttr("m0", "a", "p2"), To("m0", "int32")),
    "to.bad-form": (WEIGHT, To("m0", like=0)),
    "to.keeps-parameters": (WEIGHT, TO_HALF),
    "to.replaces-buffers": (BUFFER, TO_HALF),
    "to.keeps-ties": (BUFFER, buffer("b", "t0"), HALF),
    "to.no-change-no-copy": (WEIGHT, View("p0", "x0"), To("m0", "float32")),
    "to.gradients-follow": (WEIGHT, SetGrad("p0", "t0"), HALF),
    "to.complex-to-real-warns": (COMPLEX, To("m0", "float32")),
    "to.empty": (WEIGHT, ToEmpty("m0"), ToEmpty("m0", "cpu")),
    "type.casts-everything": (WEIGHT, INTEGERS, Type("m0", "float16")),
    "type.legacy-names": (WEIGHT, Type("m0", "float16", "legacy")),
    "type.unknown-name": (
        WEIGHT,
        Type("m0", "float32", "bare-name"),
        Type("m0", "float32", "class"),
    ),
    "type.not-a-type": (WEIGHT, Type("m0", "float32", "number")),
    "type.integer-with-grad": (SetAttr("m0", "b", "p2"), WEIGHT, Type("m0", "int32")),
    "mode.train": (*DEEP, Train("m0", False), Train("m0")),
    "mode.eval": (*DEEP, Eval("m0")),
    "mode.train-override": (*OVERRIDING, Train("m0", False)),
    "mode.needs-bool": (Train("m0", "eval"),),
    "mode.apply": (*DEEP, Apply("m0")),
    "mode.share-memory": (WEIGHT, ShareMemory("m0")),
    "mode.compile": (Compile("m0", "default"),),
    "grad.requires-grad": (*TREE, RequiresGrad("m0", False), RequiresGrad("m0")),
    "grad.only-floating": (SetAttr("m0", "a", "p4"), RequiresGrad("m0")),
    "grad.zero-grad": (*TREE, Backward("p1"), ZeroGrad("m0", False), ZeroGrad("m0")),
    "grad.accumulates": (WEIGHT, Backward("p0"), HALF, Backward("p0")),
    "call.runs-forward": (CHILD, Call("m0", 3), Call("m0", fail=True)),
    "call.needs-forward": (CallBase(),),
    "hook.handle": (hook("forward"), RemoveHook("h0"), RemoveHook("h0")),
    "hook.forward-pre": (hook("forward_pre", "replace"), hook("forward_pre", "log", "h1"), CALL),
    "hook.forward": (hook("forward", "replace"), hook("forward", "log", "h1"), CALL),
    "hook.prepend": (hook("forward"), hook("forward", "log", "h1", prepend=True), CALL),
    "hook.with-kwargs": (
        hook("forward_pre", "replace", with_kwargs=True),
        *(hook("forward", "log", "h1", with_kwargs=True), Call("m0", 3)),
    ),
    "hook.always-call": (
        hook("forward"),
        hook("forward", "log", "h1", always_call=True),
        Call("m0", fail=True),
    ),
    "hook.keeps-exception": (hook("forward", "raise", always_call=True), Call("m0", fail=True)),
    "hook.removed": (hook("forward"), hook("forward", "log", "h1"), RemoveHook("h0"), CALL),
    "hook.removed-during-call": (
        *(
            hook("forward", "remove", removes="h1"),
            hook("forward", "log", "h1", with_kwargs=True),
            CALL,
        ),
    ),
    "hook.added-during-call": (hook("forward", "add"), CALL, CALL),
    "hook.backward-pre": (hook("full_backward_pre", "replace"), BACKWARD),
    "hook.backward": (CHILD, hook("full_backward", "replace"), BACKWARD),
    "hook.backward-alias": (CHILD, hook("backward"), BACKWARD),
    "hook.backward-several": (CallSeveral(named=True), CallSeveral(inputs_require_grad=False)),
    "hook.backward-wrong-length": (CallSeveral(answer="short"),),
    "lazy.placeholders": (INPUTS["m7"],),
    "lazy.same-objects": (CallLinear("m7", 3), CallLinear("m7", 3)),
    "lazy.has-uninitialized": (
        LAZY,
        HasUninitialized("m0"),
        CallLinear("m7", 3),
        HasUninitialized("m0"),
    ),
    "lazy.parameters-warns": (LAZY, Walk("m0", "parameters")),
    "lazy.follows-casts": (LAZY, HALF, Shorthand("m0", "double")),
    "lazy.load-materialises": (LAZY, *loading(a__weight="t6", a__bias="t0")),
    "lazy.loads-own-state": (LAZY, SAVE, LOAD),
    "copy.deepcopy": (*TREE, Eval("m1"), Copy("m0", "x0")),
    "copy.pickle": (*TREE, Eval("m1"), Copy("m0", "x0", "pickle")),
    "copy.keeps-ties": (WEIGHT, TIE, Copy("m0", "x0"), Copy("m0", "x1", "pickle")),
    "copy.drops-gradients": (WEIGHT, Backward("p0"), Copy("m0", "x0")),
    "copy.stays-unfilled": (LAZY, HALF, Copy("m0", "x0"), Copy("m0", "x1", "pickle")),
    "repr.shows-tree": (*DEEP, Repr("m0")),
    "repr.shows-extra": (Repr("m6"), SetAttr("m6", "a", "m0"), Repr("m6")),
    "repr.override": (*OVERRIDING, Repr("m0")),
    "init.fills-storage-free": (FAKE, CHILD, buffer("a", "f1", "m1"), init(base=InitSpec("ones"))),
    "init.constant-is-cast": (
        buffer("a", "f1"),
        buffer("b", "f2"),
        init(base=constant(1 + 2**-11 + 2**-30)),
    ),
    "init.normal": (SetAttr("m0", "a", "f3"), buffer("b", "f5"), init(base=NORMAL)),
    "init.draw-by-seed-and-name": (
        *(SetAttr("m0", "b", "f4"), SetAttr("m0", "a", "f3"), Copy("m0", "x0"), init(base=NORMAL)),
        *(DelAttr("x0", "b"), InitWeights("x0", NORMAL)),
        InitWeights("x0", replace(NORMAL, reinit_materialized=True), seed=1),
    ),
    "init.normal-zeroes-integers": (buffer("a", "f2"), init(base=NORMAL)),
    "init.exact-key": (
        SetAttr("m0", "c_a", "f0"),
        CHILD,
        SetAttr("m1", "a", "f6"),
        init(("c.a", constant(2))),
    ),
    "init.pattern-key": (
        FAKE,
        SetAttr("m0", "ab", "f6"),
        init(("[a]", constant(2)), ("x.*", NORMAL)),
    ),
    "init.first-row-wins": (FAKE, init((".*", constant(2)), ("a", constant(3)))),
    "init.rows-are-flat": (
        FAKE,
        SECOND,
        init((".*", InitSpec("ones", 0, 0, True, (("(", NORMAL),)))),
    ),
    "init.tied-slot": (
        FAKE,
        SetAttr("m0", "b", "f0"),
        init(("b", constant(2)), ("a", constant(3))),
    ),
    "init.spares-materialized": (WEIGHT, init()),
    "init.refills-in-place": (WEIGHT, View("p0", "x0"), init(base=InitSpec("ones", 0, 0, True))),
    "init.bad-key": (FAKE, init(("(?=a)a", InitSpec())), init(("a.typo", InitSpec()))),
    "init.negative-deviation": (FAKE, init(base=InitSpec("normal", 0, float64(-1)))),
    "init.normal-row-on-integer": (FAKE, buffer("b", "f2"), init(("b", NORMAL))),
    "init.constant-out-of-range": (FAKE, buffer("b", "f2"), init(base=constant(128))),
    "init.no-values-before-fill": (Write("t3", "f1"),),
    "init.load-binds": (FAKE, *loading(a="t3")),
    "init.casts-without-storage": (FAKE, HALF),
    # These start on the CPU whatever the backend's device.
    "device.move-keeps-bits": (
        WEIGHT,
        INTEGERS,
        buffer("c", "t1"),
        TO_METAL,
        Shorthand("m0", "cpu"),
    ),
    "device.load-across": (WEIGHT, TO_METAL, *loading(a="t1"), *loading(None, True)),
    "device.legacy-names": (WEIGHT, Type("m0", "float16", "legacy-metal")),
    "device.no-float64": (WEIGHT, buffer("b", "d0"), TO_METAL),
    "device.no-mixing": (WEIGHT, TO_METAL, Add("p0", "t0")),
    **SCALAR_WITNESSES,
}


def witness(clause_id: str, device: str = "cpu") -> Program:
    program = tuple(_with_inputs(WITNESSES[clause_id]))
    return program if clause_id.startswith("device.") else tuple(_on(op, device) for op in program)


def _with_inputs(program: Program) -> Iterator[Op]:
    made = set()
    for op in program:
        for field, handle in handles_in(op).items():
            if field != "into" and handle in INPUTS and handle not in made:
                yield INPUTS[handle]
            made.add(handle)
        yield op


def _on(op: Op, device: str) -> Op:
    if isinstance(op, Cast):
        return placed(op, device)
    return replace(op, device=device) if isinstance(op, NewTensor | NewLinear | Call) else op
