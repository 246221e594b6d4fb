"""What a step needs of a backend because of the state that it meets, and not by its operation."""

from collections.abc import Callable, Sequence

from nncheck.programs.format import handles_in
from nnspec.machine.heap import Home, Ref, State
from nnspec.machine.operations import Op, Register, SetAttr
from nnspec.machine.outcomes import Step

REGISTRIES = (Home.PARAMETERS, Home.BUFFERS, Home.MODULES)


def changed_in_place(before: State, after: State) -> set[Ref]:
    return {ref for ref, tensor in before.tensors.items() if after.tensors[ref] != tensor}


def _descendants(state: State, root: Ref) -> set[Ref]:
    found, pending = set[Ref](), [root]
    while pending:
        children = {child for _, child in state.modules[pending.pop()].filled(Home.MODULES)}
        pending += children - found
        found |= children
    return found


def _closes_a_cycle(earlier: Sequence[Step], op: Op, state: State) -> bool:
    if not isinstance(op, SetAttr | Register):
        return False
    module = Ref(str(state.handles[op.module]))
    return module in _descendants(state, module)


def _leaves_empty_slot(earlier: Sequence[Step], op: Op, state: State) -> bool:
    modules = state.modules.values()
    return any(None in module.homes[home].values() for module in modules for home in REGISTRIES)


def _assigns_plain_tensor(earlier: Sequence[Step], op: Op, state: State) -> bool:
    if not (isinstance(op, SetAttr) and isinstance(op.value, str)):
        return False
    tensor = state.tensors.get(Ref(str(state.handles[op.value])))
    return tensor is not None and not tensor.parameter


def _follows_a_change(earlier: Sequence[Step], op: Op, state: State) -> bool:
    """Whether a tensor that changes in place is then reached by another way than its module.

    Where tensors are values, the module gets a new one and every other holder keeps the old.
    """
    states = [*(step.state for step in earlier), state]
    changes = list(map(changed_in_place, states, states[1:]))
    used = {state.handles.get(h) for field, h in handles_in(op).items() if field != "into"}
    if any(used & changed for changed in changes):
        return True
    if not changes or not changes[-1]:
        return False
    root = Ref(str(state.handles.get(vars(op).get("module", ""))))
    below = {root, *_descendants(state, root)} if root in state.modules else set()
    others = [module for ref, module in state.modules.items() if ref not in below]
    holders = [names for module in others for names in module.homes.values()]
    holders += [checkpoint.entries for checkpoint in state.checkpoints.values()]
    return any(not changes[-1].isdisjoint(holder.values()) for holder in holders)


# Each capability, and when a step relies on it. The state is the one after the step.
SITUATIONS: dict[str, Callable[[Sequence[Step], Op, State], bool]] = {
    "cycles": _closes_a_cycle,
    "empty-slots": _leaves_empty_slot,
    "parameter-class": _assigns_plain_tensor,
    "identity": _follows_a_change,
}
