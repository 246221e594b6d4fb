"""Generators of casts, modes and gradients."""

from typing import Any

from nncheck.programs.building import COMMON_DTYPES, RARE_DTYPES, Builder
from nncheck.programs.generators.trees import add_child, any_of
from nnspec.conversion import PYTHON_NAMES
from nnspec.machine import operations as ops
from nnspec.module import moving
from nnspec.module.gradients import ARITHMETIC_DTYPES


def convert(b: Builder, module: str = "") -> None:
    module, dtype = module or b.root(), b.dtype()
    device = b.pick(b.elsewhere, b.backend.device)
    match b.pick("to", "to", "shorthand", "shorthand", "type", "legacy", "like", "empty", "bad"):
        case "to":
            form = b.pick(
                (dtype, None), (dtype, None), (dtype, device), (None, device), (None, None)
            )
            b.do(ops.To(module, *form, None, b.chance(0.4), b.pick(None, None, None, True)))
        case "shorthand":
            b.do(ops.Shorthand(module, any_of(b, ops.Shorthand, "method")))
        case "type":
            b.do(ops.Type(module, dtype, b.pick("dtype", any_of(b, ops.Type, "spelling"))))
        case "legacy":
            if b.chance(0.5):  # or no integer type would be taken
                b.do(ops.RequiresGrad(module, False))
            b.do(ops.Type(module, b.pick(*moving.LEGACY_TYPES), "legacy"))
        case "like":
            b.do(ops.To(module, like=b.tensor(b.chance(0.3), reuse=0.5)))
        case "empty":
            b.do(ops.ToEmpty(module, b.pick(None, device, device), b.flag()))
        case "bad":
            b.do(
                b.pick(
                    ops.To(module, like=0),
                    ops.To(module, b.pick(None, dtype), moving.NO_SUCH_DEVICE),
                )
            )


def change_mode(b: Builder) -> None:
    module = b.root()
    mode: bool | str | None = b.flag() if b.chance(0.9) else "eval"
    rare = ops.ShareMemory(module), ops.Compile(module, b.pick(None, "default")), ops.Repr(module)
    common = ops.Train(module, mode), ops.Eval(b.module()), ops.Apply(module), ops.Repr(module)
    if b.chance(0.1):
        for name in b.names[: b.pick(0, 2, 3)] if b.has_room() else ():
            b.do(ops.SetAttr(module, name, b.make("m", ops.NewModule)))
        b.do(ops.Repr(module, listed=True))
    b.do(b.pick(*(rare if b.chance(0.2) else common)))
    if b.chance(0.2):  # a child that joins keeps its own mode
        add_child(b)


def differentiate(b: Builder) -> None:
    module, trained = b.root(), b.tensors(lambda tensor: tensor.requires_grad)
    if trained and b.chance(0.75):
        handle = b.pick(*trained)
        tensor = b.state.tensors[b.ref(handle)]
        if b.chance(0.2):
            b.do(ops.Backward(handle, b.pick(None, *ARITHMETIC_DTYPES), b.chance(0.5)))
        elif b.chance(0.6):
            b.do(ops.Backward(handle))
        else:
            b.do(ops.SetGrad(handle, b.literal(tensor.dtype, tensor.shape, False)))
    if b.chance(0.25):
        b.do(ops.RequiresGrad(module, b.flag()))
    if b.chance(0.35):
        b.do(ops.ZeroGrad(module, b.pick(None, True, False, False)))


def touch_tensor(b: Builder) -> None:
    handle, turn = b.tensor(b.chance(0.5), reuse=1), b.chance(0.5)
    tensor = b.state.tensors.get(b.ref(handle))
    if b.chance(0.5):
        b.make("t", lambda into: ops.View(handle, into, turn))
    elif tensor and b.chance(0.8):
        source = b.literal(b.pick(tensor.dtype, *COMMON_DTYPES), tensor.shape, False, b.chance(0.1))
        b.do(ops.Write(handle, source))
    else:
        b.do(ops.Add(handle, b.tensor(False, reuse=1)))


def convert_tensor(b: Builder) -> None:
    handle, device = b.tensor(b.chance(0.3), reuse=0.5), b.pick(b.elsewhere, b.backend.device)
    options = {"keywords": b.chance(0.4), "copy": b.flag()}
    form: Any = b.pick(
        {"dtype": b.dtype(), **options},
        {"dtype": b.pick(None, b.dtype()), "device": device, **options},
        {"dtype": b.pick(*PYTHON_NAMES), "spelling": "python", **options},
        {"like": b.pick(handle, *b.tensors()), "copy": b.flag()},
        {"how": "type", "dtype": b.dtype(), "spelling": b.pick("dtype", "legacy")},
        {"how": "clone"},
    )
    b.make("t", lambda into: ops.Convert(handle, into, **form))
    if b.chance(0.3):
        b.do(ops.TypeName(handle if b.chance(0.7) else b.literal(b.pick(*RARE_DTYPES), (), False)))


def train_in_a_cycle(b: Builder) -> None:
    """Each override of `train` starts a walk of its own, and the cycle must end them all."""
    if b.has_room():
        ring = [b.make("m", lambda into: ops.NewModule(into, "Overriding")) for _ in range(2)]
        for parent, child in zip(ring, reversed(ring), strict=True):
            b.do(ops.SetAttr(parent, b.name(), child))
        b.do(ops.Eval(b.pick(*ring)))
