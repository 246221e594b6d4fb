"""Laws of whole trees of any size, apart from loads.

Each runs the real `step` on a heap of which it tracks a few slots. Those are arbitrary, so what
holds for them holds for all.
"""

from typing import Any

from nncheck.proofs.heaps import (
    PATHS,
    REWRITTEN,
    Heap,
    Slot,
    any_result,
    any_words,
    cast_of,
    held,
    is_complex,
    is_inexact,
    key_of,
    other_tensor,
    words_of,
)
from nncheck.proofs.law import inductive
from nncheck.proofs.symbolic.collections import Many, Rest, Table
from nncheck.proofs.symbolic.induction import begin_step, is_same
from nncheck.proofs.symbolic.paths import Excluded, assume, check, current, either, flag, pick
from nncheck.proofs.symbolic.runtime import opened, replaced
from nncheck.proofs.symbolic.unknowns import (
    ANY_PROFILE,
    ANYTHING,
    Other,
    Unknown,
    is_untracked,
    other,
)
from nnspec.machine.heap import Home, State
from nnspec.machine.heap import words_of as spec_words_of
from nnspec.machine.operations import (
    GetAttr,
    InitSpec,
    InitWeights,
    Op,
    Shorthand,
    StateDict,
    ThroughFile,
    To,
    Walk,
)
from nnspec.machine.outcomes import Object, Step, Unspecified
from nnspec.machine.world import World
from nnspec.module import copying, init, moving, saving, traversal, tree
from nnspec.tensors import META

REPLACEMENTS = Rest(lambda: (other(), other()), lambda entry: is_untracked(entry[1]))


def check_spared(heap: Heap, after: Any, *tensors: str) -> None:
    """The caller's tensors, their words and the checkpoints are as they were."""
    for ref in tensors:
        tensor = heap.tensors[ref]
        check(after.tensors[ref] is tensor, "a caller's tensor is unchanged")
        if tensor.storage is not None and not is_untracked(tensor.storage):
            words = heap.storages[tensor.storage]
            check(after.storages[tensor.storage] is words, "a caller's words are unchanged")
    for ref, checkpoint in heap.checkpoints.known:
        check(after.checkpoints[ref] is checkpoint, "a checkpoint is unchanged")


@inductive()
def a_walk_reaches_every_path(twin: bool) -> None:
    """The walk below a module gives that module first, and then the walk below each child that is
    no ancestor, under the child's name. By induction on depth, it gives every path."""
    heap, prefix = Heap(), pick("prefix", ("", "p"))
    heap.put(("root", Home.MODULES, "v"), pick("v", ("first", None, "second", "root")))
    above: Any = (other(), "second")
    walk, found = tree.paths, []

    def below(_: object, child: str, path: str, ancestors: tuple[str, ...]) -> Any:
        check(is_same(ancestors, (*above, "root")), "the ancestors are handed down")
        return [("below", path, child)]

    with opened(*REWRITTEN), replaced({walk: below}):
        for entry in walk(World(ANY_PROFILE, heap.state()), "root", prefix, above):  # type: ignore[arg-type]
            if current().steps:
                check(is_untracked(entry[-2]), "another child has another path")
            else:
                found.append(entry)
    check(not current().steps, "the walk goes on past every child")
    is_entered = twin or held(heap.state(), ("root", Home.MODULES, "v")) == "first"
    path = f"{prefix}.v" if prefix else "v"
    check(found == [(prefix, "root"), *[("below", path, "first")] * is_entered], "it is listed")


def _one_slot(heap: Heap) -> Slot:
    """The name `w` of the root or of a module at any depth, with any home and content."""
    slot = pick("module", ("root", "first")), pick("home", list(Home)), "w"
    heap.put(slot, pick("content", ("second" if slot[1] is Home.MODULES else "tensor", None)))
    is_slot = slot[1] in tree.TENSOR_HOMES and held(heap.state(), slot)
    heap.tensor("tensor", pick("storage", ("storage", None)) if is_slot else "storage")
    if slot[1] is Home.BUFFERS and flag("non-persistent"):
        heap.modules[slot[0]].non_persistent.add("w")
    return slot


@inductive()
def traversal_lists_what_a_name_reads(twin: bool) -> None:
    """With duplicates kept, `named_parameters` and `named_buffers` list a name exactly when it is
    a filled slot of that kind, under its dotted path, with the object that reading it gives."""
    heap = Heap(["tensor"], ["storage"])
    slot = _one_slot(heap)
    [read] = heap.step(GetAttr(slot[0], "w")).outcomes
    home = pick("listed", tree.TENSOR_HOMES)
    call = Walk("root", f"named_{home}", remove_duplicate=False)  # type: ignore[arg-type]
    listed: Any = heap.step(call, any_result(traversal.first_names, lambda _: Many()))
    listed = listed.outcomes[0].result
    if either(True, False):
        with opened(*REWRITTEN):
            check(is_untracked(listed.sample()[0]), "another slot has another name")
        raise Excluded
    is_listed = slot[1] is home and (twin or read.result is not None)
    check(listed.known == [(key_of(slot), read.result)] * is_listed, "the slot is listed once")


def _saving() -> dict[Any, Any]:
    """Induction on depth: saving below an untracked path changes nothing that is tracked."""
    real: Any = saving._save
    record: Any = saving.Saving
    is_below: list[bool] = []

    def save(world: Any, progress: Any, ref: str, prefix: str) -> None:
        if not is_untracked(prefix):
            real(world, progress, ref, prefix)
        elif is_below:  # the hypothesis
            for each in world.tensors, world.storages, *vars(progress).values():
                if isinstance(each, Many | Table):
                    each.changed()
        elif end := begin_step("saving._save", lambda: (world, progress)):
            is_below.append(True)
            real(world, progress, Other("?module"), "?path.")
            end()

    return {real: save, record: lambda *fields: record(*fields, slots=Many(is_open=False))}


@inductive()
def state_dict_lists_what_a_name_reads(twin: bool) -> None:
    """`state_dict` lists a name exactly when it is a filled parameter or persistent buffer, under
    the prefix and its dotted path. The entry is what reading the name gives, or a detached tensor
    with its words. No slot changes."""
    heap = Heap(["tensor"], ["storage"])
    slot = _one_slot(heap)
    [read] = heap.step(GetAttr(slot[0], "w")).outcomes
    prefix, keep_vars = pick("prefix", (None, "x")), flag("keep_vars")
    heap.put(("root", Home.MODULES, "p"), "first")  # a prefix makes the root stand for any parent
    after: Any = heap.step(StateDict("root", "saved", None, prefix, keep_vars), _saving()).state
    entries = after.checkpoints[after.handles["saved"]].entries
    check(is_same(after.modules, heap.modules), "no module changes")
    check_spared(heap, after, "tensor")
    is_saved = slot[1] in tree.TENSOR_HOMES and read.result is not None
    is_saved &= twin or "w" not in heap.modules[slot[0]].non_persistent
    key = (prefix or "") + key_of(slot)
    check(entries.keys().known == [key] * is_saved, "exactly the saved slots are listed")
    if is_saved:
        check((Object(entries[key]) == read.result) == keep_vars, "`keep_vars` gives the object")
        entry, own = after.tensors[entries[key]], heap.tensors["tensor"]
        check(keep_vars or not (entry.parameter or entry.requires_grad), "the entry is detached")
        check(is_same(entry[:2], own[:2]) and entry.device is own.device, "it has the slot's type")
        words = words_of(entry, after.storages), words_of(own, heap.storages)
        check(is_same(*words), "it has the slot's words")


@inductive()
def substitution_reaches_every_slot(twin: bool) -> None:
    """Putting new tensors for old ones gives each slot the one new tensor for its old one, if there
    is one, and changes no other name. Casts and assigned loads end with this."""
    heap = Heap(["tensor"], ["storage"])
    heap.tensor("tensor", "storage")
    old = pick("content", ("tensor", None))
    heap.put(slot := (pick("module", ("root", "first")), pick("home", list(Home)), "w"), old)
    new = Table([("tensor", "new tensor")] * flag("it is replaced"), REPLACEMENTS)
    real: Any = tree.substitute
    contracts = heap.contracts()
    with opened(*REWRITTEN), replaced(contracts):
        worlds: Any = [World(ANY_PROFILE, heap.state()) for _ in "12"]
        for world, substitute in zip(worlds, (real, contracts[real]), strict=True):
            modules = Many(PATHS, Rest(other))  # each module comes once
            substitute(world, modules, new)
    check(not current().steps, "the loops go on past every member")
    check(is_same(*worlds), "the contract says what the function does")
    is_replaced = old and new.known and (twin or slot[1] in tree.TENSOR_HOMES)
    check(held(worlds[0], slot) == ("new tensor" if is_replaced else old), "it is replaced")


def _converted(heap: Heap, call: Op) -> Step:
    """Converting an untracked tensor gets a step of its own, which then serves every loop's."""
    real: Any = moving._converted

    def converted(world: World, *arguments: Any) -> Any:
        if not current().steps:
            return real(world, *arguments)
        if end := begin_step("moving._converted", lambda: (world, arguments[3:])):
            asked = Unknown("any dtype"), Unknown("any device")
            new = real(world, other_tensor(heap.aliased), *asked, *arguments[3:])
            check(new.storage is None or is_untracked(new.storage), "it has new storage or none")
            end()
        return other_tensor()

    return heap.step(call, {real: converted}, replaced=REPLACEMENTS)


def _cast() -> tuple[Op, Any, Any, str]:
    """A call, the dtype and device that it asks for, and the choice that spares complex slots."""
    dtype: Any = Unknown("argument.dtype")
    device: Any = Unknown("argument.device")
    calls = {
        "dtype": (To("root", dtype), dtype, None),
        "device": (To("root", None, device), None, device),
        "both": (To("root", dtype, device), dtype, device),
        "like": (To("root", like="argument"), dtype, device),
        "half": (Shorthand("root", "half"), "float16", None),
    }
    form = pick("call", list(calls))
    return *calls[form], "shorthands_spare_complex" if form == "half" else "to_spares_complex"


@inductive()
def to_casts_each_slot_once(twin: bool) -> None:
    """After `to` or `half`, away from `meta`, a floating slot has the dtype asked for, and its
    words and gradient are one cast of the old ones. An integer or bool slot has its old dtype and
    words. Each is on the device asked for, a Parameter is the same object, and the call's argument
    is unchanged."""
    heap = Heap(["tensor"], ["storage"])
    old = heap.tensor("tensor", pick("storage", ("storage", None)))
    grad = pick("grad", (None, any_words("grad"))) if old.storage else None
    heap.tensors["tensor"] = old = old._replace(grad=grad)
    heap.tensor("argument", "storage")
    heap.put(slot := ("first", pick("home", tree.TENSOR_HOMES), "w"), "tensor")
    call, dtype, device, spares = _cast()
    assume(META not in (old.device, device))  # it holds no values
    taken = _converted(heap, call)
    after: Any = taken.state
    check_spared(heap, after, "argument")
    assume(not taken.outcomes[0].raises)
    is_spared = is_complex(old.dtype) and flag(spares)
    if dtype is None or is_spared or not (twin or is_inexact(old.dtype)):
        dtype = old.dtype
    new = after.tensors[held(after, slot)]
    check(new.dtype == dtype and new.device == (device or old.device), "it has the type asked for")
    for was, now in (words_of(old, heap.storages), words_of(new, after.storages)), (grad, new.grad):
        check(is_same(now, was if was is None else cast_of(was, old.dtype, dtype)), "one cast")
    check(is_same((new.shape, *new[4:6]), (old.shape, *old[4:6])), "shape, class and flag stay")
    check(held(after, slot) == "tensor" or not old.parameter, "a Parameter is the same object")


def check_tied(twin: bool, before: Any, after: State, slots: tuple[Slot, Slot]) -> None:
    first, second = (held(after, slot) for slot in slots)
    check(first is not None and is_same(first, before if twin else second), "the slots are tied")


@inductive()
def to_keeps_every_tie(twin: bool) -> None:
    """Any two slots that are one object are one object after a cast or a move."""
    heap = Heap(["tensor"], ["storage"])
    heap.tensor("tensor", "storage")
    slots = heap.tie("tensor")
    asked: Any = Unknown("dtype"), Unknown("device")
    check_tied(twin, "tensor", _converted(heap, To("root", *asked)).state, slots)


def _initialised(heap: Heap, reinit: bool) -> Any:
    """Under any rows. The laws of the topic `init` say which words a row gives."""

    def fill(*arguments: Any) -> Any:
        return any_words("another fill" if current().steps else f"fill {current().fresh()}")

    contracts = {
        **any_result(init._checked_rows, lambda *_: ANYTHING),
        **any_result(init.matching_rows, lambda *_: either([], [0])),
        **any_result(init._fill, fill),
    }
    spec = InitSpec(reinit_materialized=reinit, overrides=(("any key", InitSpec()),))
    names = Rest(lambda: (other(), Many()))
    return heap.step(InitWeights("root", spec), contracts, slots=names).state


@inductive()
def init_keeps_every_tie(twin: bool) -> None:
    """`init_weights` puts no other object in any slot, so it splits no tie, and it changes no
    tensor that is neither a slot nor on a slot's storage."""
    heap, tensor = Heap(), other()
    heap.tensor("argument", "own storage")
    slots = heap.tie(tensor)
    after = _initialised(heap, flag("reinit"))
    check_spared(heap, after, "argument")
    check(is_same([held(after, slot) for slot in slots], [tensor, twin or tensor]), "slots stay")


@inductive()
def init_fills_the_slots_without_storage(twin: bool) -> None:
    """Of the slots that share their tensor and storage with no other, `init_weights` fills those
    without storage. It fills the rest only on `reinit_materialized`, in their own storage."""
    heap, reinit = Heap(), flag("reinit")
    heap.repeated = ()
    old = heap.tensor("tensor", pick("storage", ("storage", None)))
    heap.put((pick("module", ("root", "first")), pick("home", tree.TENSOR_HOMES), "w"), "tensor")
    after = _initialised(heap, reinit)
    new = after.tensors["tensor"]
    check(is_same(new._replace(storage=old.storage, layout=old.layout), old), "its type stays")
    check(new.storage is not None and old.storage in (None, new.storage), "its storage stays")
    is_filled = repr(words_of(new, after.storages)).startswith("fill")
    check(is_filled == (old.storage is None or reinit or twin), "it is filled")
    check(is_filled or after.storages["storage"] is heap.storages["storage"], "it is spared")


@inductive()
def a_file_keeps_every_tie(twin: bool) -> None:
    """Through a file, an entry keeps its dtype, shape and words, any later entry for the same
    tensor comes back as the same object, and the checkpoint does not change."""
    heap = Heap()
    old = heap.tensor("tensor", "storage")
    is_past_the_first: list[bool] = []

    def words(tensor: Any, storages: Any) -> Any:
        is_past_the_first.append(not current().steps)
        return words_of(tensor, storages)

    def values() -> Any:
        return either(7, other(), *["tensor"] * any(is_past_the_first))

    heap.checkpoint({"first key": "tensor", "later key": "tensor"}, values)
    taken = heap.step(ThroughFile("checkpoint", "loaded"), {spec_words_of: words})
    after: Any = taken.state
    check_spared(heap, after, "tensor")
    assume(not taken.outcomes[0].raises)
    first, later = after.checkpoints[after.handles["loaded"]].entries.values().known
    check(first == ("tensor" if twin else later), "the entries are tied")
    new = after.tensors[first]
    check(is_same(new[:2], old[:2]) and new.storage != "storage", "it is a copy of that type")
    check(is_same(words_of(new, after.storages), words_of(old, heap.storages)), "with its words")


@inductive()
def a_copy_keeps_every_tie(twin: bool) -> None:
    """Copying an object records its copy, changes no earlier record, and puts under each of a
    module's names the recorded copy of what was there. By induction on the objects not yet copied,
    slots that were one object are one in the copy."""
    heap = Heap(["tensor"])
    heap.tensor("tensor", "storage")
    heap.put(slot := ("root", pick("home", list(Home)), "w"), "tensor")
    value, real = pick("copied", ("root", "tensor")), copying._copy
    earlier = [(value, "its copy")] * flag("it has been copied")
    copies = Table([*earlier, ("second", "an earlier copy")])

    def hypothesis(_: object, member: Any, given: object) -> Any:
        check(given is copies and value in copies, "the record is handed down, with this object")
        copies.changed()
        return other() if current().steps else ("the recorded copy of", member)

    contracts = {**heap.contracts(), real: hypothesis}
    with opened(*REWRITTEN), replaced(contracts):
        world: Any = World(ANY_PROFILE, heap.state())
        try:
            result = real(world, value, copies)  # type: ignore[arg-type]
        except Unspecified:
            raise Excluded from None
    check(copies.get(value) == result != value, "the result is the recorded copy")
    check(all(entry in copies.known for entry in earlier), "an earlier record stays")
    check(copies["second"] == "an earlier copy", "another's record stays")
    check(world.modules["root"] is heap.modules["root"], "the original stays")
    check_spared(heap, world, "tensor")
    if value == "root" and not earlier:
        wanted = "tensor" if twin else ("the recorded copy of", "tensor")
        check(held(world, (str(result), *slot[1:])) == wanted, "a member is its recorded copy")
