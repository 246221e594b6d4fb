"""A checkpoint cast by the Module rules, a block at a time as its writer asks."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from nncheck.checkpoints.losses import (
    TAG_PREFIX,
    follows_casts,
    measure,
    parse_target,
    range_of,
    recast,
)
from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint, Stored
from nnimpl.files.checkpoint import Array, Scalar, coordinate_of, name_of, quote, storage_of
from nnimpl.files.torchlean import TAG_NOTE
from nnimpl.numbers import FloatFormat
from nnimpl.numbers.formats import word_dtype


@dataclass
class Conversion:
    """`altered` counts what went beyond rounding, once the result has been written."""

    to: str | None
    saturate: bool
    advance: Callable[[float], None]
    altered: Counter[str] = field(default_factory=Counter)

    def of(self, checkpoint: Checkpoint) -> Checkpoint:
        entries, notes = dict(checkpoint.entries), dict(checkpoint.notes)
        target = parse_target(self.to) if self.to else None
        old_tag = notes.pop(TAG_NOTE, "") if self.to else ""
        pairs = 0
        if self.to and self.to.startswith(TAG_PREFIX):
            notes[TAG_NOTE] = self.to
            pairs = self.to.count("(")
        for stored, keys in checkpoint.names().items():
            # Most complex tags have no dtype, so under any of them the coordinates are cast.
            if pairs and target:
                stored = _coordinates(keys[0], stored, pairs, old_tag.count("("))
                target = coordinate_of(target)
            entries.update(dict.fromkeys(keys, self._converted(keys[0], stored, target)))
        return replace(checkpoint, entries=entries, notes=notes)

    def _converted(self, key: str, stored: Stored, wanted: Scalar | None) -> Stored:
        source = stored.scalar
        target = wanted if wanted and follows_casts(source) else source

        def pieces(size: int) -> Iterator[Array]:
            for block in stored.pieces(size):
                yield block if target == source else self._cast(key, block, source, target)
                self.advance(block.size)

        return Stored(target, stored.shape, pieces)

    def _cast(self, key: str, block: Array, source: Scalar, target: Scalar) -> Array:
        limits, _ = range_of(target), range_of(source)
        result = recast(block, source, target, saturate=self.saturate)
        if coordinate_of(source) is not source and coordinate_of(target) is target:
            self.altered["values that lost an imaginary part"] += int((block.imag != 0).sum())
        # A format without NaN turns it into zero, where no look at the result would find it.
        if limits.format.nan is None or _reaches_the_top(result, limits.format):
            loss = measure(block, source, target)
            if loss.overflow and not self.saturate:
                raise CannotRun(
                    f"{quote(key)} holds {loss.largest:.6g} in magnitude, which would overflow "
                    f"{name_of(target)} (largest {limits.largest:.6g}); nothing was written. "
                    "--saturate clamps such values, and `nnspec audit` lists them"
                )
            self.altered[f"finite values clamped to {limits.largest:.6g}"] += loss.overflow
            self.altered[f"Infs and NaNs that {name_of(target)} lacks"] += loss.special_lost
            if self.saturate and limits.format.encoding == "ieee":
                self.altered["infinities clamped"] += _infinities(block, source)
        return result


def _coordinates(key: str, stored: Stored, pairs: int, stored_pairs: int) -> Stored:
    """A complex tensor as real values, with an axis of 2 for each level of pairs."""
    part = coordinate_of(stored.scalar)
    if pairs != (stored_pairs or part is not stored.scalar):
        raise CannotRun(f"{quote(key)} does not hold the pairs that this complex tag needs")
    if part is stored.scalar:
        return stored
    return Stored(
        part,
        (*stored.shape, 2),
        lambda size: (block.view(storage_of(part)) for block in stored.pieces(size // 2)),
    )


def _reaches_the_top(result: Array, format: FloatFormat) -> bool:
    """Whether any word is the largest value, Inf or NaN. Few blocks have one."""
    words = result.view(word_dtype(format.width))
    if format.encoding == "finite-unsigned-zero" and (words == format.sign_bit).any():
        return True
    if format.width < 8 * words.itemsize:
        return bool((words & format.sign_bit - 1).max() >= format.largest)
    # The most positive word and the most negative one, found without a temporary array.
    positive, negative = int(words.view(f"i{words.itemsize}").max()), int(words.max())
    return positive >= format.largest or negative >= format.sign_bit | format.largest


def _infinities(block: Array, source: Scalar) -> int:
    format = range_of(source).format
    words = block.view(word_dtype(format.width))
    return int((words & format.sign_bit - 1 == format.beyond).sum()) * (format.encoding == "ieee")
