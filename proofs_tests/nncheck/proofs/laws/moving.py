"""Laws of `to` and its shorthands."""

from collections.abc import Iterator
from itertools import product

from nncheck.proofs.law import Arguments, exhaustive, symbolic
from nncheck.proofs.states import (
    LOOSE,
    ROOT,
    TIED,
    TREE_BOUND,
    placing,
    run,
    slots,
    tensor_at,
    ties,
    trees,
    with_words,
    words_at,
)
from nnspec.machine.heap import State
from nnspec.machine.operations import NewTensor, Op, Shorthand, To, Type
from nnspec.module.moving import dtype_after_to
from nnspec.tensors import TENSOR_DTYPES

SINGLE = run(TIED, Shorthand(ROOT, "float"))  # Metal has no float64
DTYPES = sorted(TENSOR_DTYPES)
WHOLE = [name for name in DTYPES if "int" in name or name == "bool"]
CASTS: tuple[Op, ...] = (
    *(To(ROOT, dtype) for dtype in ("float64", "bfloat16", "float8_e4m3fn", "complex64")),
    Shorthand(ROOT, "half"),
    To(ROOT, "float32", "metal"),
)


@exhaustive(
    "to.spares-integers",
    "to.casts-tree",
    cases=lambda: product(DTYPES, [name for name in DTYPES if name not in WHOLE]),
    up_to="every pair of tensor dtypes",
)
def to_retypes_exactly_the_inexact_slots(twin: bool, current: str, asked: str) -> bool:
    """`to` gives a floating or complex slot the dtype asked for, and no other slot."""
    spared = current in WHOLE or (twin and current.startswith("complex"))
    return dtype_after_to(current, asked) == (current if spared else asked)


def _with_buffer(dtype: str) -> State:
    return run(LOOSE, NewTensor("whole", dtype, (1,), (0,)), *placing(ROOT, "a", "buffer whole"))


@symbolic(
    "to.spares-integers",
    "to.shorthands",
    each=list(product(map(_with_buffer, WHOLE), CASTS[:-1])),
    within="one buffer of each integer or bool dtype, with any word; five casts",
)
def to_spares_integers(twin: bool, state: State, call: Op, word: int) -> bool:
    """Casting a module leaves an integer or bool slot's object, dtype and word as they were."""
    before = with_words(state, whole=word)
    if twin:
        return not 0 <= word < 128 or run(before, Type(ROOT, "int16")) == before
    return run(before, call) == before


@symbolic("device.move-keeps-bits", within="one tree with a tie, with any words")
def a_move_keeps_every_bit(twin: bool, weight: int, count: int) -> bool:
    """Moving a tree to another device and back changes no word."""
    there = run(with_words(SINGLE, weight=weight, count=count), To(ROOT, device="metal"))
    back = run(there, To(ROOT, device="cpu"))
    return tensor_at(there, "ab.ab").device == ("cpu" if twin else "metal") and all(
        (words_at(state, "ab.a"), words_at(state, "ab.ab")) == ((weight,), (count,))
        for state in (there, back)
    )


def _casts_of_trees() -> Iterator[Arguments]:
    return product(trees(), CASTS)


@exhaustive("to.keeps-parameters", "to.keeps-ties", cases=_casts_of_trees, up_to=TREE_BOUND)
def to_keeps_identity(twin: bool, before: State, call: Op) -> bool:
    """After a cast, each parameter is the same object with the same flag, and ties are the same."""
    after = run(before, call)
    return ties(after) == ties(before) and all(
        (path, old, before.tensors[old].requires_grad)
        == (same, new, after.tensors[new].requires_grad)
        for (path, old), (same, new) in zip(slots(before), slots(after), strict=True)
        if before.tensors[old].parameter or twin
    )


@exhaustive("to.no-change-no-copy", "to.casts-tree", cases=_casts_of_trees, up_to=TREE_BOUND)
def to_is_idempotent(twin: bool, before: State, call: Op) -> bool:
    """Repeating a cast changes nothing: no word, no object and no storage."""
    once = run(before, call)
    return run(run(once, Shorthand(ROOT, "bfloat16")) if twin else once, call) == once
