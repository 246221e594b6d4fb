"""Generators of hooks, calls and lazy layers."""

from dataclasses import replace
from functools import partial
from typing import Any

from nncheck.programs.building import NAMES, Builder
from nncheck.programs.generators.checkpoints import load, load_new_values, load_plain_dict, save
from nncheck.programs.generators.tensors import convert
from nncheck.programs.generators.trees import add_layer
from nnspec.fixtures import HOOKS, RESHAPING
from nnspec.machine import operations as ops


def _add_hook(b: Builder, module: str, *kinds: str) -> None:
    offered: list[Any] = list(kinds)
    offered = [kind for kind in offered if b.backend.can(ops.AddHook(module, "h0", kind))]
    if not offered:
        return
    kind = b.pick(*offered)
    options, actions = HOOKS[kind]
    action: Any = b.pick(*(a for a in actions if a != "garble")) if b.chance(0.75) else "log"
    action = action if b.backend.can(ops.AddHook(module, "h0", kind, action)) else "log"
    given: Any = {option: b.pick(None, True, True, False) for option in options}
    # A hook may remove an earlier one, itself, or the one that comes next.
    removable = (*b.state.hook_owners, b.peek("h"), b.peek("h", 1), b.peek("h", 1))
    removes = b.pick(*removable) if action == "remove" else None
    plain = ops.AddHook(module, "h0", kind)  # a backend with fewer options still gets its hooks
    given = {o: value for o, value in given.items() if b.backend.can(replace(plain, **{o: value}))}
    given["parent"] = module if action == "prune" else None
    b.make("h", lambda into: ops.AddHook(module, into, kind, action, removes, **given))


def add_any_hook(b: Builder) -> None:
    _add_hook(b, b.root(), "forward", *HOOKS)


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
        strictly = bool(fail) and b.chance(0.3)
        backward_too = b.backend.supports("gradients") and b.chance(0.7) and not strictly
        b.do(ops.Call(module, b.pick(None, 3), fail, backward_too, b.device(), strictly))
    if b.chance(0.1):
        b.pick(_call_base, _garble)(b)


def _call_base(b: Builder) -> None:
    b.do(ops.CallBase())


def _garble(b: Builder) -> None:
    """Alone on its module, where its RuntimeError cannot pass for another hook's."""
    if b.backend.can(ops.AddHook("m0", "h0", "forward_pre", "garble", with_kwargs=True)):
        module = b.make("m", ops.NewModule)
        garble = partial(ops.AddHook, module, kind="forward_pre", action="garble", with_kwargs=True)
        hook = b.make("h", garble)
        b.do(ops.Call(module, device=b.device()))
        b.do(ops.RemoveHook(hook))


def load_with_hooks(b: Builder) -> None:
    for _ in range(b.pick(1, 1, 2)):
        _add_hook(b, b.root(), "load_state_dict_pre", "load_state_dict_pre", "load_state_dict_post")
    _remove_hook(b)
    b.pick(load, load, load_plain_dict)(b)


def save_with_hooks(b: Builder) -> None:
    for _ in range(b.pick(1, 2)):
        _add_hook(b, b.module(), "state_dict_pre", "state_dict_post", "state_dict_post")
    _remove_hook(b)
    b.pick(save, save, load_new_values)(b)


def load_while_the_tree_changes(b: Builder) -> None:
    """A hook of the first child removes the second, renews a parameter, or closes a cycle."""
    if not (
        b.backend.can(ops.AddHook("m0", "h0", "load_state_dict_pre", "renew")) and b.has_room()
    ):
        return
    parent, children = b.new_module(), (b.new_module(), b.new_module())
    for name, child in zip(NAMES, children, strict=False):
        b.do(ops.SetAttr(parent, name, child))
        b.do(ops.SetAttr(child, "a", b.tensor(parameter=True)))
    checkpoint = b.make("c", lambda into: ops.StateDict(parent, into))
    if b.chance(0.5):
        b.do(ops.SetEntry(checkpoint, "a.a", b.new_tensor()))
    action: Any = b.pick(*RESHAPING)
    owner, above = b.pick(parent, children[0], children[0]), parent if action == "prune" else None
    b.make("h", lambda into: ops.AddHook(owner, into, "load_state_dict_pre", action, parent=above))
    b.do(ops.Load(parent, checkpoint, b.flag(), b.flag()))


def _load_weight(b: Builder, layer: str) -> None:
    checkpoint = b.make("c", ops.NewCheckpoint)
    b.do(ops.SetEntry(checkpoint, "weight", b.literal(b.pick(*b.dtypes), (b.pick(1, 2), 2), False)))
    b.do(ops.Load(layer, checkpoint, False, b.flag()))


def use_lazy(b: Builder) -> None:
    lazy = b.of_kind("LazyLinear")
    if not lazy:
        add_layer(b)
    elif b.chance(0.3):
        convert(b, b.pick(*lazy))
    elif b.chance(0.4):
        b.do(ops.CallLinear(b.pick(*lazy), 2))
    elif b.chance(0.3):
        _load_weight(b, b.pick(*lazy))
    elif b.chance(0.3):  # its placeholders, for a layer that has weights
        layer, built = b.pick(*lazy), b.make("m", lambda into: ops.NewLinear(into, 2))
        b.do(ops.Load(built, b.make("c", lambda into: ops.StateDict(layer, into)), False))
    if lazy and b.chance(0.5):
        b.do(ops.LayerSizes(b.pick(*lazy)))
    b.do(b.pick(ops.HasUninitialized(b.root()), ops.Walk(b.root(), "parameters", recurse=b.flag())))
