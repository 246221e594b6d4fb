"""A short directed program for each clause, so that a quick run is complete."""

from collections.abc import Iterator
from dataclasses import replace

from nncheck.programs.checks import forms_of
from nncheck.programs.format import Program, handles_in
from nncheck.programs.generators.scalars import placed
from nncheck.programs.witnesses import blocks, calls, containers, init, scalars, state, trees
from nncheck.programs.witnesses.inputs import INPUTS, TO_METAL
from nnspec.machine.operations import Call, Cast, NewLinear, NewTensor, Op, To
from nnspec.profiles import REFERENCE, Profile

WITNESSES = trees.WITNESSES | state.WITNESSES | calls.WITNESSES | init.WITNESSES | scalars.WITNESSES
WITNESSES |= containers.WITNESSES | blocks.WITNESSES


def witness(clause_id: str, device: str = "cpu", profile: Profile = REFERENCE) -> Program:
    """Those about devices start on the CPU, and move to Metal or to the simulated device."""
    if clause_id not in WITNESSES:
        return (forms_of(clause_id)[0],)
    if profile.to_empty_discards and clause_id in containers.ON_META:
        return containers.ON_META[clause_id]
    if not clause_id.startswith("device."):
        return completed(WITNESSES[clause_id], device)
    program = completed(WITNESSES[clause_id], "cpu")
    move = To("m0", device=device) if device == "simulated" else TO_METAL
    return tuple(move if op == TO_METAL else op for op in program)


def completed(program: Program, device: str) -> Program:
    """With the operations that make its inputs, on that device."""
    return tuple(_on(op, device) for op in _with_inputs(program))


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
