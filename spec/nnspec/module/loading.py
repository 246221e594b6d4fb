"""`load_state_dict`: which key goes to which slot, and when the load fails.

What a slot does with its value is in `binding.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nnspec.clauses import Aspect, Source, clause
from nnspec.machine.heap import Home, Ref, Value
from nnspec.machine.operations import AddHook, Load
from nnspec.machine.outcomes import ANY_REFUSAL, Refusal
from nnspec.machine.world import World, require, rule
from nnspec.module.binding import HAZARDS, Offer, accept, bind, conflicts
from nnspec.module.hooks import hooks_of
from nnspec.module.saving import EXTRA_KEY, saved_slots
from nnspec.module.tree import CYCLE_HAS_NO_KEYS, has_cycle
from nnspec.tensors import ARGUMENTS_UNCHANGED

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
        raise world.refusal(NEEDS_MAPPING, "TypeError")
    checkpoint = world.checkpoints[world.checkpoint(op.checkpoint)]
    if has_cycle(world, root):
        partly = world.profile.failed_load_keeps_copies and checkpoint.entries
        require(not partly, "what a load keeps when it meets a cycle")
        world.log_is_open = True
        raise world.refusal(CYCLE_HAS_NO_KEYS, *ANY_REFUSAL, "HookError")

    world.fire(ARGUMENTS_UNCHANGED)
    world.fire(REPORTS_KEYS)
    progress = Progress(checkpoint.versions or {}, bool(op.assign))
    raises: list[str] = []
    try:
        _visit(world, progress, root, "", dict(checkpoint.entries))
        incompatible = progress.missing or progress.unexpected
        if progress.has_errors or (incompatible and op.strict is not False):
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
        world.fire(FAILURE, progress.offers or EXTRA_STATE in reasons)
    world.stress(*(HAZARDS if keep or not raises else ()), USES_EVERY_KEY)
    if raises:
        raise Refusal(tuple(sorted(set(raises))), keep)
    return tuple(sorted(progress.missing)), tuple(sorted(progress.unexpected))


def _visit(world: World, progress: Progress, ref: Ref, prefix: str, entries: Entries) -> None:
    """Load one module from its own copy of the keys under its prefix, then its children."""
    module = world.modules[ref]
    version = progress.versions.get(prefix[:-1])
    if module.kind == "Migrating":
        world.fire(MIGRATES, prefix + "b" in entries)
        if version is None or version < module.version:
            _rename(entries, prefix + "b", prefix + "a")
    for hook in hooks_of(module, "load_state_dict_pre"):
        world.fire(PRE_HOOK)
        keys = tuple(sorted(entries))
        world.log.append((hook.into, world.give(ref), prefix, version, progress.assign, keys))
        _pre_hook(world, progress, hook, prefix, entries)

    for name, slot in saved_slots(module):
        if _take(world, progress, entries, prefix + name):
            offer = accept(world, slot, entries.pop(prefix + name), progress.assign)
            progress.offers += [offer] if offer else []
            progress.has_errors |= offer is None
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
    for name, child in children.items():
        below = f"{prefix}{name}."
        theirs = {key: value for key, value in entries.items() if key.startswith(below)}
        _visit(world, progress, child, below, theirs)

    for hook in hooks_of(module, "load_state_dict_post"):
        _post_hook(world, progress, hook, ref)


def _take(world: World, progress: Progress, entries: Entries, key: str) -> bool:
    if key not in entries:
        world.fire(MISSING)
        progress.missing.append(key)
    return key in entries


def _rename(entries: Entries, old: str, new: str) -> None:
    if old in entries:
        entries[new] = entries.pop(old)


def _pre_hook(
    world: World, progress: Progress, hook: AddHook, prefix: str, entries: Entries
) -> None:
    match hook.action:
        case "raise":
            raise world.refusal(HOOK_RAISES, "HookError")
        case "rename":
            _rename(entries, prefix + "b", prefix + "a")
        case "missing":
            progress.missing.append(prefix + "lost")
        case "unexpected":
            progress.unexpected.append(prefix + "stray")
        case "error":
            progress.has_errors = True
        case _:  # "scrawl" writes in the hook's own copy of the metadata, which nothing reads
            return
    world.fire(PRE_HOOK_EDITS)


def _post_hook(world: World, progress: Progress, hook: AddHook, ref: Ref) -> None:
    world.fire(POST_HOOK)
    lists = tuple(sorted(progress.missing)), tuple(sorted(progress.unexpected))
    world.log.append((hook.into, world.give(ref), *lists))
    if hook.action == "raise":
        raise world.refusal(HOOK_RAISES, "HookError")
    if hook.action == "replace":
        world.fire(POST_HOOK_EDITS, any(lists))
        progress.missing, progress.unexpected = [], []
