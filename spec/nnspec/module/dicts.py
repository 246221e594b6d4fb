"""`ModuleDict` and `ParameterDict`: Python's dict, kept in one registry."""

from nnspec.clauses import Source, clause
from nnspec.machine import operations as ops
from nnspec.machine.heap import Ref
from nnspec.machine.world import World, require, rule
from nnspec.module.members import Members, as_member, container, new_like, set_members
from nnspec.module.registration import name_fault

BUILDS = clause(
    "dict.construct",
    Source.PYTORCH,
    "A new dict container, `copy` and `|` hold the very same members under the same keys.",
)
READS = clause(
    "dict.reads",
    Source.PYTORCH,
    "`len`, iteration, `keys`, `values`, `items`, `in` and a key see the registry, in its order.",
)
MISSING_KEY = clause(
    "dict.missing-key", Source.PYTORCH, "Reading or removing a key that is absent is a KeyError."
)
SETS = clause(
    "dict.set",
    Source.PYTORCH,
    "A new key comes last, and an old one keeps its place; `setdefault` keeps its member too.",
)
BAD_KEY = clause(
    "dict.bad-key",
    Source.PYTORCH,
    "A key that could not be registered as a name is refused as that is, and nothing changes.",
)
REMOVES = clause(
    "dict.remove",
    Source.PYTORCH,
    "`del` and `pop` remove one key, `popitem` the last, and `clear` all. The rest stay in order.",
)
UPDATES = clause(
    "dict.update",
    Source.PYTORCH,
    "`update` sets each key of a mapping, of another such container or of pairs, in their order.",
)


def updated(members: Members, more: Members) -> Members:
    return {**members, **more}


def without(members: Members, key: str) -> Members:
    return {name: member for name, member in members.items() if name != key}


def _dict(world: World, handle: str, method: str = "") -> tuple[Ref, Members]:
    return container(world, handle, "dict", method)


def _given(world: World, handle: str, ref: Ref, form: str) -> Members:
    other, members = _dict(world, handle)
    kind = world.modules[ref].kind
    require(world.modules[other].kind == kind, "members of another kind")
    is_open = kind == "ParameterDict" and form == "dict" and list(members) != sorted(members)
    require(not is_open, "PyTorch does not promise a plain dict's order here")
    return members


@rule
def dict_items(world: World, op: ops.DictItems) -> object:
    _, members = _dict(world, op.module)
    world.fire(READS)
    keys, values = tuple(members), tuple(map(world.give, members.values()))
    return len(members), keys, keys, values, tuple(zip(keys, values, strict=True))


@rule
def has_key(world: World, op: ops.HasKey) -> bool:
    _, members = _dict(world, op.module)
    world.fire(READS)
    return op.key in members


@rule
def get_key(world: World, op: ops.GetKey) -> object:
    _, members = _dict(world, op.module)
    if op.key not in members:
        raise world.refusal(MISSING_KEY, "KeyError")
    world.fire(READS)
    return world.give(members[op.key])


@rule
def set_key(world: World, op: ops.SetKey) -> None:
    ref, members = _dict(world, op.module)
    module = world.modules[ref]
    require(module.home_of(str(op.key)) in (None, module.members_home), "a taken name")
    world.fire(SETS)
    member = as_member(world, ref, op.value)
    if fault := name_fault(module, op.key, module.members_home):
        raise world.refusal(BAD_KEY, fault[1])
    set_members(world, ref, updated(members, {str(op.key): member}))


@rule
def set_default(world: World, op: ops.SetDefault) -> object:
    ref, members = _dict(world, op.module, "whole dict")
    world.fire(SETS)
    if op.key not in members:
        set_key(world, ops.SetKey(op.module, op.key, op.value))
    world.value(op.value)
    return world.give(world.modules[ref].members[op.key])


@rule
def pop_key(world: World, op: ops.PopKey) -> object:
    ref, members = _dict(world, op.module)
    if op.key not in members:
        raise world.refusal(MISSING_KEY, "KeyError")
    world.fire(REMOVES)
    set_members(world, ref, without(members, op.key))
    return world.give(members[op.key])


@rule
def del_key(world: World, op: ops.DelKey) -> None:
    pop_key(world, ops.PopKey(op.module, op.key))


@rule
def pop_item(world: World, op: ops.PopItem) -> object:
    _, members = _dict(world, op.module, "whole dict")
    key = next(reversed(list(members)), "")
    return key, pop_key(world, ops.PopKey(op.module, key))


@rule
def clear(world: World, op: ops.Clear) -> None:
    ref, _ = _dict(world, op.module)
    world.fire(REMOVES)
    set_members(world, ref, {})


@rule
def update(world: World, op: ops.Update) -> None:
    ref, members = _dict(world, op.module)
    world.fire(UPDATES)
    set_members(world, ref, updated(members, _given(world, op.other, ref, op.form)))


@rule
def union(world: World, op: ops.Union) -> object:
    ref, members = _dict(world, op.module, "whole dict")
    world.fire(BUILDS)
    more = _given(world, op.other, ref, "container")
    return new_like(world, ref, updated(members, more), op.into)


@rule
def copy_dict(world: World, op: ops.CopyDict) -> object:
    ref, members = _dict(world, op.module, "whole dict")
    world.fire(BUILDS)
    return new_like(world, ref, members, op.into)


@rule
def rebuild_dict(world: World, op: ops.RebuildDict) -> object:
    ref, _ = _dict(world, op.module)
    world.fire(BUILDS)
    return new_like(world, ref, _given(world, op.module, ref, op.form), op.into)
