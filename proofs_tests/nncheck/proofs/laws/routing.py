"""Laws of names: where an assignment goes, and that a name has one home."""

from collections.abc import Iterator
from itertools import product

from nncheck.proofs.law import Arguments, exhaustive, symbolic
from nncheck.proofs.states import LOOSE, ROOT, fillings, ref_of
from nnspec.machine.heap import Home, Module, State
from nnspec.machine.operations import DelAttr, GetAttr, Op, Register, SetAttr
from nnspec.machine.outcomes import Object
from nnspec.module.routing import Kind, home_for
from nnspec.profiles import REFERENCE, TORCH, Profile
from nnspec.stepping import step

CHOICE_CLAUSES = (
    "route.module-onto-parameter",
    "route.value-onto-registered",
    "route.none-onto-registered",
    "route.value-unregisters-buffer",
)


@symbolic("route.parameter-wins")
def a_parameter_always_wins(twin: bool, profile: Profile, current: Home | None) -> bool:
    """Under any profile, a Parameter is registered as one, whatever had the name."""
    kind = Kind.MODULE if twin else Kind.PARAMETER
    return home_for(profile, kind, current)[0] is (Home.MODULES if twin else Home.PARAMETERS)


@symbolic("route.module-becomes-child", "route.otherwise-plain", *CHOICE_CLAUSES)
def each_registry_takes_only_its_kind(
    twin: bool, profile: Profile, kind: Kind, current: Home | None
) -> bool:
    """Under any profile, a registry gets its own kind of value, or None onto its own name."""
    home, _ = home_for(profile, kind, current)
    if home is None:
        return True
    if home is Home.ATTRIBUTES:
        return kind not in (Kind.PARAMETER, Kind.MODULE)
    own = {Home.PARAMETERS: Kind.PARAMETER, Home.MODULES: Kind.MODULE, Home.BUFFERS: Kind.TENSOR}
    return kind is own[home] or (kind is Kind.NONE and home is current and not twin)


@symbolic("route.buffer-stays-buffer", "route.otherwise-plain")
def assignment_updates_buffers_but_never_makes_one(
    twin: bool, profile: Profile, kind: Kind, current: Home | None
) -> bool:
    """Under any profile, a buffer results exactly from a tensor or None onto a buffer's name."""
    updates = kind in (Kind.TENSOR, Kind.NONE) and (twin or current is Home.BUFFERS)
    return (home_for(profile, kind, current)[0] is Home.BUFFERS) == updates


@symbolic(*CHOICE_CLAUSES)
def a_profile_only_guards_registered_names(
    twin: bool, profile: Profile, kind: Kind, current: Home | None
) -> bool:
    """The reference refuses no assignment; any profile follows it, refuses, or keeps the home."""
    reference, home = (home_for(which, kind, current)[0] for which in (REFERENCE, profile))
    if current in (None, Home.ATTRIBUTES) or twin:
        return reference is not None and home is reference
    return reference is not None and home in (reference, None, current)


@symbolic(
    "route.one-home",
    "route.reads-value",
    each=list(product([None, *Home], Home)),
    within="the stored name and one other, with any values",
)
def storing_leaves_one_home(
    twin: bool, other_home: Home | None, home: Home, old: Home | None, value: int, other: int
) -> bool:
    """Storing a name removes it from its old home and leaves other names alone."""
    homes: dict[Home, dict[str, int]] = {each: {} for each in Home}
    for name, places in (("name", (old, home) if twin else (old,)), ("other", (other_home,))):
        for place in filter(None, places):
            homes[place][name] = other
    after = Module("Node", homes).holding("name", home, value)
    return [
        (each, name, held) for name in ("name", "other") for each, held in _held(after, name)
    ] == [(home, "name", value)] + ([(other_home, "other", other)] if other_home else [])


def _held(module: Module, name: str) -> list[tuple[Home, object]]:
    return [(home, names[name]) for home, names in module.homes.items() if name in names]


NAMES = ("a", "b", "c")
CONTENTS = ("nothing", "weight", "buffer mean", "unsaved mean", "child", "mean")
EMPTY_SLOTS = ("no parameter", "no buffer", "no child")
VALUES = ("frozen", "count", "leaf", None, 7)


def _edits() -> Iterator[Arguments]:
    """Every well-formed module of three names, and every edit of the middle one.

    An edit reads only its own name, so the other two stand for all before it and all after it.
    """
    ops: list[Op] = [DelAttr(ROOT, "b"), *(SetAttr(ROOT, "b", value) for value in VALUES)]
    for value, persistent in product(VALUES, (None, False)):
        ops.append(Register(ROOT, "register_buffer", "b", value, persistent))
    for value in VALUES:
        ops.append(Register(ROOT, "register_parameter", "b", value))
        ops.append(Register(ROOT, "add_module", "b", value))
    states = fillings(LOOSE, ROOT, NAMES, (*CONTENTS, *EMPTY_SLOTS))
    return product(states, (REFERENCE, TORCH), ops)


def _is_well_formed(state: State, module: Module) -> bool:
    parameters = {ref for ref, tensor in state.tensors.items() if tensor.parameter}
    kinds = {
        Home.PARAMETERS: parameters,
        Home.BUFFERS: set(state.tensors),
        Home.MODULES: set(state.modules),
    }
    return (
        all(len(_held(module, name)) <= 1 for name in NAMES)
        and all(set(module.homes[home].values()) <= {None, *kind} for home, kind in kinds.items())
        and module.non_persistent <= set(module.homes[Home.BUFFERS])
    )


@exhaustive(
    "route.one-home",
    "route.reads-value",
    "route.deletes",
    "register.name-taken",
    "register.wrong-type",
    cases=_edits,
    up_to="modules of three names, under the reference and torch profiles",
)
def routing_keeps_one_home(twin: bool, before: State, profile: Profile, op: Op) -> bool:
    """From a well-formed module, every edit gives a well-formed one, and a read gives the value."""
    root = ref_of(before, ROOT)
    after, [outcome], *_ = step(profile, before, op)
    if not _is_well_formed(after, after.modules[root]):
        return False
    if outcome.raises and not twin:
        return after == before
    [read] = step(profile, after, GetAttr(ROOT, "b")).outcomes
    if not isinstance(op, SetAttr | Register):
        return read.raises == ("AttributeError",)
    stored = Object(ref_of(before, op.value)) if isinstance(op.value, str) else op.value
    return not read.raises and read.result == stored


@exhaustive(
    "route.keeps-place",
    cases=_edits,
    up_to="modules of three names, under the reference and torch profiles",
)
def an_edit_moves_only_its_own_name(twin: bool, before: State, profile: Profile, op: Op) -> bool:
    """Other names keep their values and order. A name keeps its place, or is last in a new home."""
    root = ref_of(before, ROOT)
    old, new = before.modules[root], step(profile, before, op).state.modules[root]

    def is_in_order(home: Home) -> bool:
        stays = "b" in new.homes[home] and not twin
        kept = [name for name in old.homes[home] if name != "b" or stays]
        added = ["b"] if "b" in new.homes[home] and "b" not in kept else []
        return list(new.homes[home]) == kept + added

    return all(map(is_in_order, Home)) and all(_held(old, n) == _held(new, n) for n in ("a", "c"))
