"""Laws of `state_dict` and `load_state_dict`."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import chain, combinations, product

from nncheck.proofs.law import Arguments, exhaustive, symbolic
from nncheck.proofs.states import (
    LOOSE,
    ROOT,
    TIED,
    TREE_BOUND,
    placing,
    ref_of,
    run,
    slots,
    ties,
    trees,
    with_words,
    words_at,
)
from nnspec.machine.heap import Ref, State, words_of
from nnspec.machine.operations import (
    DropEntry,
    InitSpec,
    InitWeights,
    Load,
    NewTensor,
    Op,
    SetEntry,
    StateDict,
    SwapEntries,
    ThroughFile,
    To,
    Type,
)
from nnspec.module.routing import is_ordinary
from nnspec.module.tree import join
from nnspec.profiles import PROFILES, REFERENCE, Profile
from nnspec.stepping import step

SAVE = StateDict(ROOT, "saved")
# A file's tensors share nothing with the module, so what a load restores came from the checkpoint.
SAVE_A_COPY = (StateDict(ROOT, "live"), ThroughFile("live", "saved"))
ASSIGN = [(False,), (True,)]
TIED_TREE = "one tree with a tie, with any words"
# Built once, here, so that CrossHair does not follow their making on every path.
WITH_RIVAL = run(TIED, NewTensor("rival", "float32", (1,), (0,)))
PAIR = run(
    LOOSE,
    NewTensor("other", "int64", (1,), (0,)),
    *placing(ROOT, "a", "buffer count"),
    *placing(ROOT, "b", "buffer other"),
)


@symbolic("state.lists-slots", "register.bad-name", within="paths of 3 characters, names of 2")
def a_key_has_one_reading(twin: bool, path: str, name: str, other_path: str, other: str) -> bool:
    """Two dotted keys are equal only if their paths and their names are."""
    if max(len(path), len(other_path)) > 3 or max(len(name), len(other)) > 2:
        return True
    if not twin and not (is_ordinary(name) and is_ordinary(other)):
        return True
    return join(path, name) != join(other_path, other) or (path == other_path and name == other)


def _keys(state: State, saved_only: bool = True) -> list[str]:
    return [".".join(path) for path, _ in slots(state, saved_only)]


@exhaustive(
    "state.lists-slots",
    "state.order",
    "state.every-name",
    "state.skips-non-persistent",
    "state.skips-empty-slots",
    cases=lambda: product(trees()),
    up_to=TREE_BOUND,
)
def every_saved_slot_has_its_own_key(twin: bool, state: State) -> bool:
    """`state_dict` lists each saved slot once, in order, with that slot's words."""
    after = run(state, SAVE)
    entries = after.checkpoints[ref_of(after, "saved")].entries
    found = [words_of(after.tensors[Ref(str(ref))], after.storages) for ref in entries.values()]
    keys = _keys(state, saved_only=not twin)
    return list(entries) == keys and found == [words_at(state, key) for key in keys]


@symbolic("load.copies-values", "load.assign", "load.keeps-ties", each=ASSIGN, within=TIED_TREE)
def a_load_restores_every_bit(
    twin: bool, assign: bool, saved: tuple[int, int, int], later: tuple[int, int, int]
) -> bool:
    """Whatever the slots have held since, loading a saved copy gives each its saved word."""
    state = with_words(TIED, weight=saved[0], count=saved[1], mean=saved[2])
    state = run(state, *((SAVE,) if twin else SAVE_A_COPY))
    state = with_words(state, weight=later[0], count=later[1], mean=later[2])
    state = run(state, Load(ROOT, "saved", assign=assign))
    found = [words_at(state, key) for key in ("a", "ab.a", "ab.ab", "b")]
    return found == [(saved[0],), (saved[0],), (saved[1],), (saved[2],)]


@exhaustive(
    "load.copies-values",
    "load.in-place",
    "load.keeps-ties",
    "tensor.arguments-unchanged",
    cases=lambda: product(trees(), PROFILES.values(), (False, True)),
    up_to=TREE_BOUND,
)
def saving_then_loading_is_the_identity(
    twin: bool, state: State, profile: Profile, assign: bool
) -> bool:
    """Under each profile, a tree loads its own `state_dict` strictly, and keeps words and ties."""
    before = run(state, SAVE)
    after, [outcome], *_ = step(profile, before, Load(ROOT, "saved", assign=assign))
    if outcome.raises or outcome.result != ((), ()):
        return False
    if twin or not assign:
        return after == before
    keys = _keys(before, saved_only=False)
    return (
        (after.checkpoints, ties(after)) == (before.checkpoints, ties(before))
        and _keys(after, saved_only=False) == keys
        and all(words_at(after, key) == words_at(before, key) for key in keys)
    )


@symbolic("load.values-from-the-start", each=ASSIGN, within="two buffers, with any words")
def a_load_reads_before_it_writes(twin: bool, assign: bool, first: int, second: int) -> bool:
    """Loading a module's own tensors under each other's keys swaps their values."""
    state = run(with_words(PAIR, count=first, other=second), SAVE, SwapEntries("saved", "a", "b"))
    state = run(state, Load(ROOT, "saved", assign=assign))
    return (words_at(state, "a"), words_at(state, "b")) == ((second,), (second if twin else first,))


@symbolic("load.tie-conflict", "load.failure-changes-nothing", each=ASSIGN, within=TIED_TREE)
def tied_slots_take_one_value(twin: bool, assign: bool, word: int, other: int) -> bool:
    """A load fails, and changes nothing, exactly when it gives tied slots different words."""
    before = run(with_words(WITH_RIVAL, weight=word, rival=other), *SAVE_A_COPY)
    before = run(before, SetEntry("saved", "ab.a", "rival"))
    after, [outcome], *_ = step(REFERENCE, before, Load(ROOT, "saved", assign=assign))
    if word == other or twin:
        return not outcome.raises
    return bool(outcome.raises) and after == before


STRAYS = ("a", "a.a", "ab.a.b")


def _edited_checkpoints() -> Iterator[Arguments]:
    """Each tree with each subset of its own keys and of some that it may not have."""
    for tree in trees():
        own = _keys(tree)
        strays = [key for key in STRAYS if key not in own]
        full = run(tree, SAVE, *(SetEntry("saved", key, "count") for key in strays))
        every = own + strays
        for dropped in chain.from_iterable(combinations(every, n) for n in range(len(every) + 1)):
            yield (run(full, *(DropEntry("saved", key) for key in dropped)),)


@exhaustive(
    "load.reports-keys",
    "load.missing-keys",
    "load.unexpected-keys",
    "load.uses-every-key",
    cases=_edited_checkpoints,
    up_to=f"{TREE_BOUND}; every subset of their keys and of three others",
)
def incompatible_keys_are_the_two_differences(twin: bool, state: State) -> bool:
    """Missing and unexpected keys are the set differences; a strict load needs both empty."""
    own = set(_keys(state, saved_only=not twin))
    given = set(state.checkpoints[ref_of(state, "saved")].entries)
    [lenient] = step(REFERENCE, state, Load(ROOT, "saved", strict=False)).outcomes
    [strict] = step(REFERENCE, state, Load(ROOT, "saved")).outcomes
    differences = tuple(sorted(own - given)), tuple(sorted(given - own))
    return lenient.result == differences and bool(strict.raises) == (own != given)


def _calls_that_may_fail() -> Iterator[Arguments]:
    refill = InitSpec("constant", 0x7FE << 52, reinit_materialized=True)  # too large for an integer
    calls = (
        To(ROOT, device="metal"),
        To(ROOT, "int8"),
        Type(ROOT, "int32"),
        InitWeights(ROOT, refill),
    )
    wide = NewTensor("wide", "float32", (2,), (0, 0))
    for tree in trees():
        yield from ((tree, call) for call in calls)
        stale = with_words(run(tree, wide, *SAVE_A_COPY), weight=1, frozen=2, mean=3, count=4)
        for key, assign in product([*_keys(tree), "stray"], (False, True)):
            yield run(stale, SetEntry("saved", key, "wide")), Load(ROOT, "saved", assign=assign)


@exhaustive(
    "load.failure-changes-nothing",
    "load.wrong-shape",
    "to.needs-floating-dtype",
    "type.integer-with-grad",
    "device.no-float64",
    "init.constant-out-of-range",
    cases=_calls_that_may_fail,
    up_to=TREE_BOUND,
)
def a_failed_call_changes_nothing(twin: bool, state: State, call: Op) -> bool:
    """A load, `to`, `type` or `init_weights` that raises leaves the whole state as it was."""
    snapshot = deepcopy(state)
    profile = replace(REFERENCE, failed_load_keeps_copies=twin)
    after, [outcome], *_ = step(profile, state, call)
    return state == snapshot and (not outcome.raises or after == snapshot)
