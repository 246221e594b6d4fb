"""Phrases: short runs of operations on modules, from which programs are put together."""

import struct
from collections.abc import Callable
from typing import Any, get_args

from nncheck.programs.building import COMMON_DTYPES, Builder
from nncheck.programs.format import field_types
from nnspec.machine import operations as ops
from nnspec.machine.heap import Home, Ref
from nnspec.machine.world import World
from nnspec.module import hooks, moving, traversal
from nnspec.module.routing import METHOD_NAMES
from nnspec.module.tree import TENSOR_HOMES, all_paths, join

Phrase = Callable[[Builder], object]


def any_of(b: Builder, kind: type, field: str) -> Any:
    """One of the values that an operation's field lists."""
    return b.pick(*get_args(field_types(kind)[field]))


def paths_in(b: Builder, module: str, *homes: Home) -> list[str]:
    if b.ref(module) not in b.state.modules:
        return []
    found = all_paths(World(b.profile, b.state), b.ref(module))
    homes_of = ((path, b.state.modules[ref].homes) for path, ref in found)
    return [join(path, name) for path, held in homes_of for home in homes for name in held[home]]


# Building trees


def add_parameter(b: Builder) -> None:
    module, name, value = b.module(), b.name(), b.tensor(parameter=True)
    by_method = ops.Register(module, "register_parameter", name, value)
    b.do(by_method if b.chance(0.2) else ops.SetAttr(module, name, value))


def add_buffer(b: Builder) -> None:
    module = b.module()
    b.do(ops.Register(module, "register_buffer", b.name(), b.tensor(False, 0.4), b.flag()))


def add_child(b: Builder) -> None:
    parent = b.module()
    child, name = b.child_for(parent), b.name()
    by_method = ops.Register(parent, "add_module", name, child)
    b.do(by_method if b.chance(0.2) else ops.SetAttr(parent, name, child))


def add_chain(b: Builder) -> None:
    """Depth, with something to find at the bottom."""
    parent = b.root()
    while b.has_room() and b.chance(0.8):
        child = b.new_module()
        b.do(ops.SetAttr(parent, b.name(), child))
        parent = child
    b.do(ops.SetAttr(parent, b.name(), b.tensor(parameter=True)))


def add_layer(b: Builder) -> None:
    parent, inputs = b.module(), b.pick(None, None, 2)
    sizes = b.pick(1, 2), b.chance(0.8), b.device()
    b.do(
        ops.SetAttr(parent, b.name(), b.make("m", lambda into: ops.NewLinear(into, inputs, *sizes)))
    )


# Names


def _any_value(b: Builder, module: str) -> ops.Operand:
    kind = b.pick("parameter", "tensor", "module", "none", "plain")
    if kind == "module":
        return b.child_for(module)
    return (
        {"none": None, "plain": b.pick(0, 7)}[kind]
        if kind in ("none", "plain")
        else b.tensor(kind == "parameter", 0.5)
    )


def assign(b: Builder) -> None:
    module = b.module()
    b.do(ops.SetAttr(module, b.name(), _any_value(b, module)))


def register(b: Builder) -> None:
    module, method = b.module(), any_of(b, ops.Register, "method")
    awkward: tuple[str | int, ...] = ("", "a.b", ".", 3, *METHOD_NAMES)
    name = b.pick(*awkward) if b.chance(0.15) else b.name()
    persistent = b.flag() if method == "register_buffer" else None
    b.do(ops.Register(module, method, name, _any_value(b, module), persistent))


def read_or_delete(b: Builder) -> None:
    module, name = b.module(), b.name()
    if b.chance(0.5):
        b.do(ops.DelAttr(module, name))
    elif b.chance(0.9):
        b.make("x", lambda into: ops.GetAttr(module, name, into))
    else:
        b.do(ops.TryName(b.pick("a.b", "a.", ".a", *METHOD_NAMES), b.chance(0.5)))


def walk(b: Builder) -> None:
    method = any_of(b, ops.Walk, "method")
    drawn = {
        "prefix": b.pick(None, None, "", "top", "a.b"),
        "recurse": b.flag(),
        "remove_duplicate": b.pick(None, True, False, False),
        "memo": b.module() if b.chance(0.2) else None,
    }
    given: Any = {name: drawn[name] for name in traversal.ARGUMENTS.get(method, ())}
    b.do(ops.Walk(b.root(), method, **given))


def look_up(b: Builder) -> None:
    module, method = b.root(), any_of(b, ops.Lookup, "method")
    home = {"get_submodule": Home.MODULES, "get_parameter": Home.PARAMETERS}.get(
        method, Home.BUFFERS
    )
    paths = paths_in(b, module, *([home] if b.chance(0.7) else Home))
    path = (
        b.pick(*paths)
        if paths and b.chance(0.85)
        else b.pick("", b.name(), f"{b.name()}.{b.name()}")
    )
    b.make("x", lambda into: ops.Lookup(module, method, path, into))


# Checkpoints


def _checkpoint(b: Builder, module: str) -> str:
    old = b.handles(b.state.checkpoints)
    if old and (b.chance(0.3) or len(old) > 2):
        return b.pick(*old)
    keep_vars = b.pick(None, None, None, True)
    return b.make("c", lambda into: ops.StateDict(module, into, keep_vars=keep_vars))


def save(b: Builder) -> None:
    old, destination = b.handles(b.state.checkpoints), None
    if len(old) > 2 or b.chance(0.3):
        destination = b.pick(*old) if old and b.chance(0.7) else b.make("c", ops.NewCheckpoint)
    module, prefix, keep_vars = b.root(), b.pick(None, None, "a.", "b.a.", "top_"), b.flag()
    b.make("c", lambda into: ops.StateDict(module, into, destination, prefix, keep_vars))


def _edit(b: Builder, checkpoint: str, module: str) -> None:
    found = b.state.checkpoints.get(b.ref(checkpoint))
    entries = found.entries if found else {}
    key = b.pick(*entries) if entries else b.name()
    old = b.state.tensors.get(Ref(str(entries.get(key))))
    match b.pick(
        "new", "new", "new", "tied", "old", "drop", "stray", "swap", "turn", "bad", "rename"
    ):
        case "new" if old is None:
            b.do(ops.SetEntry(checkpoint, key, b.pick(0, 11, 12)))
        case "new" | "tied" as how:
            value = b.new_tensor(b.chance(0.2), like=old)
            for other, held in entries.items():
                twin = b.state.tensors.get(Ref(str(held)))
                tied = how == "tied" and old and twin and twin.storage == old.storage
                if other == key or tied:
                    b.do(ops.SetEntry(checkpoint, other, value))
        case "old":
            b.do(ops.SetEntry(checkpoint, key, b.tensor(b.chance(0.3), reuse=1)))
        case "drop":
            b.do(ops.DropEntry(checkpoint, key))
        case "stray":
            path = b.pick(b.name(), *paths_in(b, module, *Home))
            stray = b.pick(
                path, f"{path}.{b.name()}", f"{path}_", "_extra_state", f"{path}._extra_state"
            )
            b.do(ops.SetEntry(checkpoint, stray, b.tensor(False, reuse=0.7)))
        case "swap" if entries:
            b.do(ops.SwapEntries(checkpoint, key, b.pick(*entries)))
        case "turn":
            entry = b.make("x", lambda into: ops.GetEntry(checkpoint, key, into))
            b.do(
                ops.SetEntry(checkpoint, key, b.make("t", lambda into: ops.View(entry, into, True)))
            )
        case "bad":
            shape = (1,) if old and old.shape == () else b.pick((), (1,), (4,), (3, 2), (1, 2))
            wrong = b.literal(old.dtype if old else "float32", shape, False, b.chance(0.1))
            b.do(ops.SetEntry(checkpoint, key, wrong if b.chance(0.8) else b.pick(None, 7)))
        case "rename" if key.endswith("a"):
            entry = b.make("x", lambda into: ops.GetEntry(checkpoint, key, into))
            b.do(ops.DropEntry(checkpoint, key))
            b.do(ops.SetEntry(checkpoint, key[:-1] + "b", entry))


def load(b: Builder) -> None:
    module = b.root()
    checkpoint = _checkpoint(b, module)
    for _ in range(b.pick(0, 1, 1, 1, 2, 3)):
        _edit(b, checkpoint, module)
    if b.chance(0.25):  # the module moves on between the save and the load
        b.pick(assign, convert, read_or_delete, _empty_child)(b)
    for _ in range(b.pick(1, 1, 1, 2)):
        b.do(ops.Load(module, checkpoint if b.chance(0.99) else 7, b.flag(), b.flag()))


def _empty_child(b: Builder) -> None:
    module = b.root()
    if children := [path for path in paths_in(b, module, Home.MODULES) if "." not in path]:
        name = b.pick(*children)
        b.do(
            b.pick(ops.SetAttr(module, name, None), ops.Register(module, "add_module", name, None))
        )


def load_plain_dict(b: Builder) -> None:
    """A checkpoint without metadata, and with values that the module never held."""
    module, checkpoint = b.root(), b.make("c", ops.NewCheckpoint)
    for path in paths_in(b, module, *TENSOR_HOMES)[:3]:
        key = path[:-1] + "b" if path.endswith("a") and b.chance(0.2) else path
        b.do(ops.SetEntry(checkpoint, key, b.new_tensor(b.chance(0.2))))
    b.do(ops.Load(module, checkpoint, b.pick(None, False, False), b.flag()))


def through_file(b: Builder) -> None:
    module = b.root()
    saved = _checkpoint(b, module)
    if b.chance(0.3):
        _edit(b, saved, module)
    if b.chance(0.15):
        b.do(ops.SaveTwice(saved))
    loaded = b.make("c", lambda into: ops.ThroughFile(saved, into))
    if b.chance(0.5):
        b.do(ops.Load(module, loaded, b.flag(), b.flag()))


# Casts, modes and gradients


def convert(b: Builder) -> None:
    module, dtype = b.root(), b.dtype()
    device = b.pick("cpu", b.backend.device)
    match b.pick("to", "to", "shorthand", "shorthand", "type", "like", "empty", "bad"):
        case "to":
            form = b.pick(
                (dtype, None), (dtype, None), (dtype, device), (None, device), (None, None)
            )
            b.do(ops.To(module, *form, None, b.chance(0.4), b.pick(None, None, None, True)))
        case "shorthand":
            b.do(ops.Shorthand(module, any_of(b, ops.Shorthand, "method")))
        case "type":
            b.do(
                ops.Type(
                    module, dtype, any_of(b, ops.Type, "spelling") if b.chance(0.6) else "dtype"
                )
            )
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
    b.do(b.pick(*(rare if b.chance(0.2) else common)))


def differentiate(b: Builder) -> None:
    module, trained = b.root(), b.tensors(lambda tensor: tensor.requires_grad)
    if trained and b.chance(0.75):
        handle = b.pick(*trained)
        tensor = b.state.tensors[b.ref(handle)]
        if b.chance(0.6):
            b.do(ops.Backward(handle))
        else:
            b.do(ops.SetGrad(handle, b.literal(tensor.dtype, tensor.shape, False)))
    if b.chance(0.5):
        b.do(b.pick(ops.ZeroGrad(module, b.flag()), ops.RequiresGrad(module, b.flag())))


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


def copy(b: Builder) -> None:
    module, method = b.root(), any_of(b, ops.Copy, "method")
    if b.has_room():
        twin = b.make("m", lambda into: ops.Copy(module, into, method))
        if b.chance(0.4):
            b.do(ops.Load(twin, _checkpoint(b, module), b.flag(), b.flag()))
        elif b.chance(0.4):
            b.do(ops.Call(twin, device=b.device()))


# Hooks and calls


def _add_hook(b: Builder, module: str, *kinds: str) -> None:
    kind: Any = b.pick(*kinds)
    options, actions = hooks.VOCABULARY[kind]
    action: Any = b.pick(*actions) if b.chance(0.75) else "log"
    given: Any = {option: b.pick(None, True, True, False) for option in options}
    # A hook may remove an earlier one, itself, or the one that comes next.
    removable = (*b.state.hook_owners, b.peek("h"), b.peek("h", 1), b.peek("h", 1))
    removes = b.pick(*removable) if action == "remove" else None
    b.make("h", lambda into: ops.AddHook(module, into, kind, action, removes, **given))


def _remove_hook(b: Builder) -> None:
    if b.state.hook_owners and b.chance(0.3):
        b.do(ops.RemoveHook(b.pick(*b.state.hook_owners)))


def call(b: Builder) -> None:
    module = b.root()
    forward, backward = (
        ("forward_pre", "forward", "forward"),
        ("full_backward_pre", "full_backward", "backward"),
    )
    kinds = b.pick(forward, forward[:1], forward[1:], backward, backward[:2], forward + backward)
    for _ in range(b.pick(0, 1, 2, 2, 3)):
        _add_hook(b, module if b.chance(0.7) else b.module(), *kinds)
    for _ in range(b.pick(1, 1, 2)):
        _remove_hook(b)
        fail = True if b.chance(0.2) else None
        b.do(ops.Call(module, b.pick(None, 3), fail, b.chance(0.7), b.device()))
    if b.chance(0.1):
        several = ops.CallSeveral(
            b.chance(0.5), b.chance(0.7), any_of(b, ops.CallSeveral, "answer")
        )
        b.do(b.pick(ops.CallBase(), several, several))


def load_with_hooks(b: Builder) -> None:
    for _ in range(b.pick(1, 1, 2)):
        _add_hook(b, b.root(), "load_state_dict_pre", "load_state_dict_pre", "load_state_dict_post")
    _remove_hook(b)
    b.pick(load, load, load_plain_dict)(b)


def use_lazy(b: Builder) -> None:
    lazy = [m for m in b.handles(b.state.modules) if b.state.modules[b.ref(m)].kind == "LazyLinear"]
    if not lazy:
        add_layer(b)
    elif b.chance(0.4):
        b.do(ops.CallLinear(b.pick(*lazy), 2))
    b.do(b.pick(ops.HasUninitialized(b.root()), ops.Walk(b.root(), "parameters", recurse=b.flag())))


# Weight initialisation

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
    kind = any_of(b, ops.InitSpec, "kind")
    if kind == "normal":
        deviation = b.pick(1.0, 1.0, 0.02, 2.0, 0.0) if b.chance(0.95) else b.pick(-1.0, -1e-9)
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
