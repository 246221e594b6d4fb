"""Small states of the spec, built by its own operations, for the laws to start from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from nnspec.machine.heap import Home, Ref, State, Tensor, Words, words_of
from nnspec.machine.operations import NewModule, NewTensor, Op, Register, SetAttr
from nnspec.profiles import REFERENCE
from nnspec.stepping import step

ROOT = "root"
# One name begins with the other, which a careless test for a key's prefix would confuse.
NAMES = ("a", "ab")
TREE_BOUND = "trees three modules deep with two names each, with ties and shared children"

TENSORS = (
    NewTensor("weight", "float32", (1,), (0x3DCCCCCD,), parameter=True, requires_grad=True),
    NewTensor("frozen", "float16", (1,), (0x7E01,), parameter=True),
    NewTensor("mean", "float64", (1,), (0x3FF0020000400000,)),
    NewTensor("count", "int64", (1,), (70000,)),
)


def run(state: State, *ops: Op) -> State:
    """The state after operations that must all succeed."""
    for op in ops:
        state, outcomes, *_ = step(REFERENCE, state, op)
        if outcomes[0].raises:
            raise AssertionError(f"{op} raised")
    return state


# Three empty modules and the tensors, none yet holding another.
LOOSE = run(State(), *(NewModule(name) for name in (ROOT, "child", "leaf")), *TENSORS)


def placing(module: str, name: str, content: str) -> tuple[Op, ...]:
    """The operations that put one kind of content under a name."""
    match content.split():
        case ["nothing"]:
            return ()
        case ["buffer", tensor]:
            return (Register(module, "register_buffer", name, tensor),)
        case ["unsaved", tensor]:
            return (Register(module, "register_buffer", name, tensor, persistent=False),)
        case ["no", "parameter"]:
            return (Register(module, "register_parameter", name, None),)
        case ["no", "buffer"]:
            return (Register(module, "register_buffer", name, None),)
        case ["no", "child"]:
            return (Register(module, "add_module", name, None),)
    return (SetAttr(module, name, content),)


def fillings(
    state: State, module: str, names: Sequence[str], contents: Sequence[str]
) -> Iterator[State]:
    """The state with each way to give the names those contents."""
    for choice in product(contents, repeat=len(names)):
        ops = (placing(module, name, content) for name, content in zip(names, choice, strict=True))
        yield run(state, *(op for some in ops for op in some))


@cache
def trees() -> tuple[State, ...]:
    shared = ("nothing", "weight", "buffer mean", "buffer count")
    start = run(LOOSE, SetAttr("leaf", "a", "frozen"))
    found: list[State] = []
    for top in fillings(start, ROOT, NAMES, (*shared, "unsaved mean", "no child", "child", "mean")):
        has_child = top.modules[ref_of(top, ROOT)].filled(Home.MODULES)
        found += fillings(top, "child", NAMES, (*shared, "leaf")) if has_child else [top]
    return tuple(found)


# A weight at `a` and `ab.a`, a counter at `ab.ab`, and a float buffer at `b`.
TIED = run(
    LOOSE,
    SetAttr(ROOT, "a", "weight"),
    SetAttr(ROOT, "ab", "child"),
    SetAttr("child", "a", "weight"),
    *placing("child", "ab", "buffer count"),
    *placing(ROOT, "b", "buffer mean"),
)


def ref_of(state: State, handle: str) -> Ref:
    return Ref(str(state.handles[handle]))


def slots(state: State, saved_only: bool = False) -> list[tuple[tuple[str, ...], Ref]]:
    """Each tensor slot below the root, by its path. The laws' own walk, not the spec's."""

    def below(ref: Ref, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Ref]]:
        module = state.modules[ref]
        for name, tensor in module.filled(Home.PARAMETERS) + module.filled(Home.BUFFERS):
            if not (saved_only and name in module.non_persistent):
                yield (*path, name), tensor
        for name, child in module.filled(Home.MODULES):
            yield from below(child, (*path, name))

    return list(below(ref_of(state, ROOT), ()))


def tensor_at(state: State, key: str) -> Tensor:
    return state.tensors[dict(slots(state))[tuple(key.split("."))]]


def words_at(state: State, key: str) -> Words | None:
    return words_of(tensor_at(state, key), state.storages)


def ties(state: State) -> list[int]:
    """For each slot, the first slot that is the same object."""
    refs = [ref for _, ref in slots(state)]
    return [refs.index(ref) for ref in refs]


def with_words(state: State, **words: int) -> State:
    """The state with another word in each of these one-element tensors, named by handle."""
    storages = dict(state.storages)
    for handle, word in words.items():
        storages[Ref(str(state.tensors[ref_of(state, handle)].storage))] = (word,)
    return replace(state, storages=storages)
