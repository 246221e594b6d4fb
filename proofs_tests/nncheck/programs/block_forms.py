"""The forms of an operation on blocks: what each needs of a backend, and which are plainer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from nncheck.programs.format import Program
from nnspec.machine.operations import Dequantize, Quantize
from nnspec.numbers.block_formats import BLOCK_FORMATS, blocks_of
from nnspec.numbers.casts import cast
from nnspec.numbers.formats import FLOAT32, NAMED, FloatFormat
from nnspec.numbers.scales import ScaleRule
from nnspec.numbers.words import Loose
from nnspec.quantizing import SOURCES

BlockOp = Quantize | Dequantize
# What a backend declares. Without these it is given whole blocks of float32, and no option.
CAPABILITIES = (
    *BLOCK_FORMATS,
    *(f"from-{source}" for source in SOURCES[1:]),
    *(f"rule-{rule}" for rule in ScaleRule),
    *("short-blocks", "tensor-scale", "auto-tensor-scale"),
)
QUIET_NAN = 0x7FC00000


def block_needs(op: BlockOp) -> set[str]:
    found = {op.format}
    extent = BLOCK_FORMATS[op.format].extent if op.format in BLOCK_FORMATS else None
    if isinstance(extent, tuple) and op.shape and op.shape[-1] % extent[0]:
        found.add("short-blocks")
    if op.tensor_scale is not None:
        found.add("auto-tensor-scale" if op.tensor_scale == "auto" else "tensor-scale")
    if isinstance(op, Quantize):
        found |= {f"from-{op.source}", f"rule-{op.scale_rule}"} - {"from-float32", "rule-None"}
    return found


def tags_of(op: BlockOp) -> frozenset[str]:
    """A fault's trigger. Shrinking leaves only the options that the fault needs."""
    return frozenset(block_needs(op) | ({"block"} if op.block else set()))


def plainer_blocks(program: Program) -> Iterator[Program]:
    *rest, op = program
    if isinstance(op, BlockOp):
        forms = _plainer_values(op) if isinstance(op, Quantize) else _plainer_words(op)
        yield from ((*rest, form) for form in forms if form != op)


def _as_rows(
    op: BlockOp, words: Sequence[int]
) -> Iterator[tuple[int, dict[str, Any], tuple[int, ...]]]:
    """Each block alone and whole; and then beside a block of zeros, for backends that need two."""
    format = BLOCK_FORMATS[op.format]
    for rows in (1, 2):
        for number, positions in enumerate(blocks_of(op.shape, op.block or format.extent)):
            size = format.extent[0] if isinstance(format.extent, tuple) else len(positions)
            own = (*(words[at] for at in positions), *[0] * (rows * size - len(positions)))
            if len(own) < len(words) or (rows == 1 and len(own) == size):
                yield number, {"shape": (rows, size), "block": None}, own


def _with_fewer(words: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """With halves, quarters and so on of the words made zero; and with the rest at the front."""
    used = [at for at, word in enumerate(words) if word]
    size = len(used)
    while size:
        for start in range(0, len(used), size):
            dropped = set(used[start : start + size])
            yield tuple(0 if at in dropped else word for at, word in enumerate(words))
        size //= 2
    yield (*(words[at] for at in used), *[0] * (len(words) - len(used)))


def _plainer_values(op: Quantize) -> Iterator[Quantize]:
    source = NAMED[op.source]
    assert isinstance(source, FloatFormat)
    for _, layout, words in _as_rows(op, op.words):
        yield replace(op, words=words, **layout)
    yield from (replace(op, words=words) for words in _with_fewer(op.words))
    narrow = (cast(word, source, FLOAT32)[0] for word in op.words)
    words = tuple(QUIET_NAN if isinstance(word, Loose) else word for word in narrow)
    yield replace(op, source="float32", words=words)
    yield replace(op, words=tuple(word % source.sign_bit for word in op.words))
    if op.source == "float32":
        yield replace(op, words=tuple(QUIET_NAN if w % 2**31 > 0x7F800000 else w for w in op.words))


def _plainer_words(op: Dequantize) -> Iterator[Dequantize]:
    for number, layout, words in _as_rows(op, op.elements):
        scales = (op.scales[number],) * layout["shape"][0]
        yield replace(op, scales=scales, elements=words, **layout)
    yield from (replace(op, elements=words) for words in _with_fewer(op.elements))
