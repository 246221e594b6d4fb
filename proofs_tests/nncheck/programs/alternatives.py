"""Other ways to do the same thing: to step around a fault, or to tell what the fault needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

from nncheck.programs.format import Program
from nnspec.machine import operations as ops
from nnspec.machine.heap import State
from nnspec.module.moving import FLOAT_SHORTHANDS
from nnspec.tensors import META

_ALIKE = (("Sequential", "ModuleList"), ("forward", "forward_pre"))  # kinds of list and of hook


def alternatives(state: State, op: ops.Op) -> Iterator[ops.Op]:
    value: Any = state.handles.get(getattr(op, "value", ""))
    match op:
        case ops.SetAttr() if value in state.modules:
            yield ops.Register(op.module, "add_module", op.name, op.value)
        case ops.SetAttr() if value in state.tensors and state.tensors[value].parameter:
            yield ops.Register(op.module, "register_parameter", op.name, op.value)
        case ops.Register(name=str(name)) if value and op.method != "register_buffer":
            yield ops.SetAttr(op.module, name, op.value)
        case ops.Shorthand() if op.method in FLOAT_SHORTHANDS:
            yield ops.To(op.module, FLOAT_SHORTHANDS[op.method])
        case ops.To(device=None):
            shorthands: Any = (m for m, dtype in FLOAT_SHORTHANDS.items() if dtype == op.dtype)
            yield from (ops.Shorthand(op.module, method) for method in shorthands)
        case ops.Eval():
            yield ops.Train(op.module, False)
        case ops.Copy():
            yield ops.Copy(op.module, op.into, "deepcopy" if op.method == "pickle" else "pickle")


def close_variants(program: Program) -> list[Program]:
    """With buffers for its parameters, and with the other kind of each list and hook.

    A cast replaces buffers, and a move to `meta` replaces parameters, so that is tried too.
    """
    made = {op.into for op in program if isinstance(op, ops.NewTensor) and op.parameter}
    others = [tuple(_with_buffer(op, made) for op in program)]
    swaps = (swap for kinds in _ALIKE for swap in permutations(kinds))
    others += [tuple(_with_kind(op, *swap) for op in program) for swap in swaps]
    if isinstance(last := program[-1], ops.To | ops.Shorthand):
        others.append((*map(_with_parameter, program[:-1]), ops.To(last.module, device=META)))
    return [other for other in others if other != program]


def _with_kind(op: ops.Op, old: str, new: Any) -> ops.Op:
    return replace(op, **{"kind": new}) if getattr(op, "kind", "") == old else op


def _with_buffer(op: ops.Op, parameters: set[str]) -> ops.Op:
    match op:
        case ops.NewTensor():
            return replace(op, parameter=False, requires_grad=False)
        case ops.SetAttr() | ops.Register() if op.value in parameters:
            return ops.Register(op.module, "register_buffer", op.name, op.value)
    return op


def _with_parameter(op: ops.Op) -> ops.Op:
    match op:
        case ops.NewTensor():
            return replace(op, parameter=True)
        case ops.Register(method="register_buffer"):
            return ops.Register(op.module, "register_parameter", op.name, op.value)
    return op
