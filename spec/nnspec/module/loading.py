"""`load_state_dict`: which key goes to which slot, and when the load fails.

What a slot does with its value is in `binding.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nnspec.clauses import Aspect, Source, clause
from nnspec.machine.heap import Home, Ref, Tensor, Value
from nnspec.machine.operations import AddHook, Load, LoadOwn
from nnspec.machine.outcomes import ANY_REFUSAL, Refusal
from nnspec.machine.world import World, require, rule
from nnspec.module.binding import HAZARDS, Offer, accept, bind, conflicts
from nnspec.module.hooks import hooks_of
from nnspec.module.messages import NAMES_ARGUMENT, NAMES_CYCLE, NAMES_KEY
from nnspec.module.routing import Kind, home_for
from nnspec.module.saving import EXTRA_KEY, saved_slots
from nnspec.module.tree import CYCLE_HAS_NO_KEYS, all_paths, cycle_refusal, has_cycle
from nnspec.tensors import ARGUMENTS_UNCHANGED, word_count

KEYS = Aspect.OUTCOME | Aspect.RESULT

REPORTS_KEYS = clause(
    "load.reports-keys",
    Source.LUCID,
    "A load that succeeds returns the missing keys and the unexpected keys.",
)
MISSING = clause(
    "load.missing-keys",
    Source.LUCID,
    "A saved slot without a key is missing: it is left alone, and a strict load raises.",
    KEYS,
)
UNEXPECTED = clause(
    "load.unexpected-keys",
    Source.LUCID,
    "A key without a saved slot is unexpected, and a strict load raises.",
    KEYS,
)
USES_EVERY_KEY = clause(
    "load.uses-every-key",
    Source.LAW,
    "A key below an empty child slot is unexpected too: a strict load that succeeds has used "
    "every key.",
    KEYS,
)
NEEDS_MAPPING = clause(
    "load.needs-mapping", Source.PYTORCH, "Loading anything but a mapping is a TypeError."
)
ANY_MAPPING = clause(
    "load.any-mapping",
    Source.PYTORCH,
    "A mapping that is no dict, and is read-only, loads as a dict does.",
    Aspect.OUTCOME,
)
OWN_ONLY = clause(
    "load.own-slots",
    Source.PYTORCH,
    "Called directly, `_load_from_state_dict` loads one module's own slots under a prefix, and "
    "lists what is wrong in place of raising.",
)
FAILURE = clause(
    "load.failure-changes-nothing",
    Source.DECISION,
    "A failed load leaves every slot and all extra state as they were, or keeps what it copied by "
    "profile.",
    Aspect.SLOTS | Aspect.IDENTITY | Aspect.SHARING | Aspect.TYPE | Aspect.VALUES | Aspect.FLAGS,
)
EXTRA_STATE = clause(
    "load.extra-state",
    Source.LUCID,
    "The key `_extra_state` goes to the module's `set_extra_state`.",
    KEYS | Aspect.VALUES,
)
MIGRATES = clause(
    "load.override-sees-version",
    Source.LUCID,
    "Each module's `_load_from_state_dict` is called with the version that the checkpoint records "
    "for it, and may rename keys.",
    KEYS,
)
PATCHED = clause(
    "load.override-on-instance",
    Source.PYTORCH,
    "A `_load_from_state_dict` that is set on one instance is called like one of its class.",
    KEYS,
)
PRE_HOOK = clause(
    "load.pre-hook",
    Source.LUCID,
    "A load pre-hook runs before its module loads, and sees its prefix, keys, recorded version "
    "and `assign_to_params_buffers`.",
    Aspect.RESULT,
)
PRE_HOOK_EDITS = clause(
    "load.pre-hook-edits",
    Source.LUCID,
    "What a pre-hook does to the keys, the missing and unexpected lists and the errors counts.",
    KEYS,
)
PRE_HOOK_RESHAPES = clause(
    "load.pre-hook-changes-tree",
    Source.DECISION,
    "A load goes on with the tree as a pre-hook leaves it: a new parameter is loaded, and the keys "
    "of a child that has gone are unexpected.",
    KEYS | Aspect.VALUES,
)
POST_HOOK = clause(
    "load.post-hook",
    Source.LUCID,
    "A load post-hook runs after its module and children, and sees the incompatible keys so far.",
    Aspect.RESULT,
)
POST_HOOK_EDITS = clause(
    "load.post-hook-edits",
    Source.PYTORCH,
    "Keys that a post-hook removes from those lists no longer fail a strict load.",
    KEYS,
)
HOOK_RAISES = clause(
    "load.hook-raises",
    Source.PYTORCH,
    "An exception in a load hook ends the load and reaches the caller.",
    Aspect.OUTCOME,
)

Entries = dict[str, Value]


@dataclass
class Progress:
    root: Ref
    versions: Mapping[str, int]
    assign: bool
    offers: list[Offer] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)
    has_errors: bool = False


@rule
def load(world: World, op: Load) -> object:
    root = world.module(op.module)
    if not isinstance(op.checkpoint, str):
        require(not op.wrapped, "nothing to wrap")
        world.cause(NAMES_ARGUMENT, type(op.checkpoint).__name__)
        raise world.refusal(NEEDS_MAPPING, "TypeError")
    checkpoint = world.checkpoints[world.checkpoint(op.checkpoint)]
    if has_cycle(world, root):
        partly = world.profile.failed_load_keeps_copies and checkpoint.entries
        require(not partly, "what a load keeps when it meets a cycle")
        raise cycle_refusal(world, root, "", *_errors_on_a_cycle(world))

    world.fire(ARGUMENTS_UNCHANGED)
    world.fire(REPORTS_KEYS)
    world.fire(ANY_MAPPING, op.wrapped)
    progress = Progress(root, {} if op.wrapped else checkpoint.versions or {}, bool(op.assign))
    raises: list[str] = []
    try:
        _visit(world, progress, root, "", dict(checkpoint.entries))
        incompatible = progress.missing + progress.unexpected if op.strict is not False else []
        for key in incompatible:
            world.cause(NAMES_KEY, key)
        if progress.has_errors or incompatible:
            raises.append("RuntimeError")
    except Refusal as stopped:
        raises += stopped.kinds
    if conflicts(world, progress.offers, progress.assign):
        world.log_is_open = True
        raises += ANY_REFUSAL

    keep, reasons = world.profile.failed_load_keeps_copies, list(world.fired)
    if keep or not raises:
        bind(world, root, progress.offers, progress.assign)
    if raises:
        world.stress(*reasons)
        world.fire(FAILURE, progress.offers or {EXTRA_STATE, PRE_HOOK_RESHAPES} & set(reasons))
    world.stress(*(HAZARDS if keep or not raises else ()), USES_EVERY_KEY)
    if raises:
        raise Refusal(tuple(sorted(set(raises))), keep)
    return tuple(sorted(progress.missing)), tuple(sorted(progress.unexpected))


@rule
def load_own(world: World, op: LoadOwn) -> object:
    ref, checkpoint = world.module(op.module), world.checkpoints[world.checkpoint(op.checkpoint)]
    module = world.modules[ref]
    require(module.is_node and not has_cycle(world, ref), "not a tree of nodes")
    require(not hooks_of(module, "load_state_dict_pre"), "hooks, outside a whole load")
    world.fire(OWN_ONLY)
    progress = Progress(ref, {}, assign=False)
    entries = {key: value for key, value in checkpoint.entries.items() if key.startswith(op.prefix)}
    _load_own(world, progress, ref, op.prefix, entries)
    # The laws about ties and aliases are kept by `load_state_dict`, which sees the whole load.
    slots = [world.tensors[slot].storage for _, slot in saved_slots(module)]
    sources = {
        tensor.storage for tensor in map(world.as_tensor, checkpoint.entries.values()) if tensor
    }
    require(len(set(slots) - sources) == len(slots), "slots that share memory")
    bind(world, ref, progress.offers, assign=False)
    world.stress(OWN_ONLY)
    return tuple(sorted(progress.missing)), tuple(sorted(progress.unexpected)), progress.has_errors


def _errors_on_a_cycle(world: World) -> tuple[str, ...]:
    """Any of the hooks may run before the cycle is noticed."""
    actions = {hook.action for module in world.modules.values() for hook in module.hooks}
    require("prune" not in actions, "a hook that may open the cycle")
    if "raise" in actions:
        world.cause()
    return *ANY_REFUSAL, "HookError"


def _visit(world: World, progress: Progress, ref: Ref, prefix: str, entries: Entries) -> None:
    """Load one module from its own copy of the keys under its prefix, then its children."""
    _load_own(world, progress, ref, prefix, entries)
    for name, child in world.modules[ref].filled(Home.MODULES):
        below = f"{prefix}{name}."
        theirs = {key: value for key, value in entries.items() if key.startswith(below)}
        if (name, child) in world.modules[ref].filled(Home.MODULES):
            _visit(world, progress, child, below, theirs)
        else:  # an earlier child's hook has removed it
            world.fire(USES_EVERY_KEY, theirs and name in world.modules[ref].homes[Home.MODULES])
            progress.unexpected += theirs
    for hook in hooks_of(world.modules[ref], "load_state_dict_post"):
        _post_hook(world, progress, hook, ref)


def _load_own(world: World, progress: Progress, ref: Ref, prefix: str, entries: Entries) -> None:
    module = world.modules[ref]
    version = progress.versions.get(prefix[:-1])
    if module.kind in ("Migrating", "Patched"):
        world.fire(MIGRATES if module.kind == "Migrating" else PATCHED, prefix + "b" in entries)
        if module.kind == "Patched" or version is None or version < module.version:
            _rename(entries, prefix + "b", prefix + "a")
    for hook in hooks_of(module, "load_state_dict_pre"):
        world.fire(PRE_HOOK)
        keys = tuple(sorted(entries))
        world.log.append((hook.into, world.give(ref), prefix, version, progress.assign, keys))
        _pre_hook(world, progress, hook, ref, prefix, entries)

    module = world.modules[ref]
    for name, slot in saved_slots(module):
        if _take(world, progress, entries, key := prefix + name):
            value = entries.pop(key)
            if offer := accept(world, key, slot, value, progress.assign):
                progress.offers.append(offer)
            else:
                world.cause(NAMES_KEY, key, *["int"] * isinstance(value, int))
                progress.has_errors = True
    if module.kind == "Stateful" and _take(world, progress, entries, prefix + EXTRA_KEY):
        extra = entries.pop(prefix + EXTRA_KEY)
        require(isinstance(extra, int), "extra state that is not a number")
        world.fire(EXTRA_STATE)
        world.modules[ref] = module._replace(extra=int(extra or 0))

    children = dict(module.filled(Home.MODULES))
    for key in entries:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if not (dot and name in children):
            world.fire(USES_EVERY_KEY if dot and name in module.homes[Home.MODULES] else UNEXPECTED)
            progress.unexpected.append(key)


def _take(world: World, progress: Progress, entries: Entries, key: str) -> bool:
    if key not in entries:
        world.fire(MISSING)
        progress.missing.append(key)
    return key in entries


def _rename(entries: Entries, old: str, new: str) -> None:
    if old in entries:
        entries[new] = entries.pop(old)


def _pre_hook(
    world: World, progress: Progress, hook: AddHook, ref: Ref, prefix: str, entries: Entries
) -> None:
    match hook.action:
        case "raise":
            world.cause()
            raise world.refusal(HOOK_RAISES, "HookError")
        case "rename":
            _rename(entries, prefix + "b", prefix + "a")
        case "missing":
            progress.missing.append(prefix + "lost")
        case "unexpected":
            progress.unexpected.append(prefix + "stray")
        case "error":
            world.cause()
            progress.has_errors = True
        case "renew":
            return _renew(world, ref, entries.get(prefix + "a"))
        case "prune":
            return _prune(world, progress, world.module(str(hook.parent)), prefix)
        case "loop":
            require(not world.profile.failed_load_keeps_copies, "what a load keeps of a cycle")
            world.log_is_open = True
            world.cause(NAMES_CYCLE, prefix + "loop")
            raise world.refusal(CYCLE_HAS_NO_KEYS, *_errors_on_a_cycle(world))
        case _:  # "scrawl" writes in the hook's own copy of the metadata, which nothing reads
            return
    world.fire(PRE_HOOK_EDITS)


def _renew(world: World, ref: Ref, entry: Value) -> None:
    source = world.as_tensor(entry)
    if source is not None:
        require(not source.placeholder, "the shape of a placeholder")
        world.fire(PRE_HOOK_RESHAPES)
        tensor = Tensor("float32", source.shape, None, parameter=True, requires_grad=True)
        fresh = world.new_tensor(world.stored(tensor, (0,) * word_count("float32", source.shape)))
        require(world.modules[ref].home_of("a") is not Home.MODULES, "a parameter for a child")
        world.modules[ref] = world.modules[ref].holding("a", Home.PARAMETERS, fresh)


def _prune(world: World, progress: Progress, parent: Ref, prefix: str) -> None:
    """Only a child that the load has yet to reach: the hook's own, or a later sibling."""
    module = world.modules[parent]
    places = [
        path + "." * bool(path) for path, ref in all_paths(world, progress.root) if ref == parent
    ]
    require(
        len(places) == 1 and prefix.startswith(places[0]), "a module that is not above the hook"
    )
    children = [name for name, _ in module.filled(Home.MODULES)]
    current = prefix.removeprefix(places[0]).partition(".")[0]
    require("b" in children and not progress.assign, "no child to remove, or one that is assigned")
    require(current not in children[children.index("b") :], "a child that has begun to load")
    world.fire(PRE_HOOK_RESHAPES)
    home, _ = home_for(world.profile, Kind.NONE, Home.MODULES)
    world.modules[parent] = module.holding("b", home or Home.MODULES, None)


def _post_hook(world: World, progress: Progress, hook: AddHook, ref: Ref) -> None:
    world.fire(POST_HOOK)
    lists = tuple(sorted(progress.missing)), tuple(sorted(progress.unexpected))
    world.log.append((hook.into, world.give(ref), *lists))
    if hook.action == "raise":
        world.cause()
        raise world.refusal(HOOK_RAISES, "HookError")
    if hook.action == "replace":
        world.fire(POST_HOOK_EDITS, any(lists))
        progress.missing, progress.unexpected = [], []
