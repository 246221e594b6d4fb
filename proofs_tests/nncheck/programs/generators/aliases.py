"""Phrases that load into slots which are one tensor, or are on one storage."""

from functools import partial

from nncheck.programs.building import NAMES, Builder
from nnspec.machine import operations as ops
from nnspec.numbers.formats import NAMED


def load_into_tie(b: Builder) -> None:
    """Two values for one tensor. Some are equal only as numbers, as bits, or once cast."""
    module, checkpoint = b.root(), b.make("c", ops.NewCheckpoint)
    dtype, is_free = b.pick("float32", "float16"), b.chance(0.15)
    slot = b.literal(b.pick(dtype, dtype, "float16"), (1,), True, is_free)
    sign = 1 << NAMED[dtype].width - 1
    zeros, nans, neighbours = (0, sign), (sign - 1, sign - 1), (sign // 2, sign // 2 + 1)
    words = b.pick(zeros, nans, neighbours, b.words(dtype, dtype, 1) * 2, b.words(dtype, dtype, 2))
    for name, word in zip(b.pick(NAMES, NAMES[3:]), words, strict=False):
        b.do(ops.SetAttr(module, name, slot))
        given = None if is_free and b.chance(0.5) else (word,)
        value = b.make("t", partial(ops.NewTensor, dtype=dtype, shape=(1,), words=given))
        b.do(ops.SetEntry(checkpoint, name, value))
    b.do(ops.Load(module, checkpoint, False, b.flag()))


def _views(b: Builder, matrix: str, turns: list[bool]) -> list[str]:
    return [b.make("t", partial(ops.View, matrix, transposed=turn)) for turn in turns]


def load_into_views(b: Builder) -> None:
    """Buffers that are views of one matrix, or of two, and values that are views too."""
    module, checkpoint = b.module(), b.make("c", ops.NewCheckpoint)
    dtype, turns = b.pick(*b.dtypes), [b.chance(0.5) for _ in range(b.pick(2, 2, 3))]
    first, second = (b.literal(dtype, (2, 2), False) for _ in range(2))
    slots = _views(b, first, turns)
    match b.pick("agreeing", "agreeing", "differing", "crossed"):
        case "agreeing":
            values = _views(b, b.literal(b.pick(dtype, *b.dtypes), (2, 2), False), turns)
        case "differing":
            values = [*_views(b, second, turns[:-1]), b.literal(dtype, (2, 2), False)]
        case _:  # the second slot is read from what the first is written to
            slots, values = [first, second], [b.literal(dtype, (2, 2), False), slots[0]]
    for name, slot, value in zip(("left", "right", "third"), slots, values, strict=False):
        b.do(ops.Register(module, "register_buffer", name, slot))
        b.do(ops.SetEntry(checkpoint, name, value))
    b.do(ops.Load(module, checkpoint, b.pick(False, False, None)))
