"""A checkpoint cast by the Module rules, a block at a time as its writer asks."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nncheck.checkpoints.keeping import Keep, cast_tensors
from nncheck.checkpoints.losses import (
    TAG_PREFIX,
    may_hide_extremes,
    measure,
    parse_target,
    range_of,
    recast,
)
from nncheck.checkpoints.underflow import Underflow
from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint, Stored
from nnimpl.files.checkpoint import Array, Scalar, coordinate_of, name_of, quote, storage_of
from nnimpl.files.torchlean import TAG_NOTE
from nnimpl.numbers.formats import word_dtype


@dataclass
class Conversion:
    """Refuses what goes beyond rounding, unless it is allowed, and then counts it."""

    to: str | None
    keep: Keep
    advance: Callable[[float], None]
    saturate: bool = False
    allow_underflow: bool = False
    allow_loss: bool = False
    # By tensor, since a writer may read one twice. Complete once the result has been written.
    _zeroed: dict[Stored, int] = field(default_factory=dict)
    _altered: dict[Stored, Counter[str]] = field(default_factory=dict)

    @property
    def zeroed(self) -> int:
        return sum(self._zeroed.values())

    @property
    def altered(self) -> Counter[str]:
        return sum(self._altered.values(), Counter())

    def of(self, checkpoint: Checkpoint) -> Checkpoint:
        entries, notes = dict(checkpoint.entries), dict(checkpoint.notes)
        target = parse_target(self.to) if self.to else None
        old_tag = notes.pop(TAG_NOTE, "") if self.to else ""
        pairs = 0
        if self.to and self.to.startswith(TAG_PREFIX):
            notes[TAG_NOTE] = self.to
            pairs = self.to.count("(")
        following = set(cast_tensors(checkpoint, self.keep))
        for stored, keys in checkpoint.names().items():
            follows = stored in following
            # Most complex tags have no dtype, so under any of them the coordinates are cast.
            if pairs and target:
                stored = _coordinates(keys[0], stored, pairs, old_tag.count("("))
                target = coordinate_of(target)
            wanted = target if target and follows else stored.scalar
            entries.update(dict.fromkeys(keys, self._converted(keys[0], stored, wanted)))
        return replace(checkpoint, entries=entries, notes=notes)

    def _converted(self, key: str, stored: Stored, target: Scalar) -> Stored:
        source = stored.scalar

        def copied(size: int) -> Iterator[Array]:
            for block in stored.pieces(size):
                yield block
                self.advance(block.size)

        def cast(size: int) -> Iterator[Array]:
            self._altered[stored], underflow = Counter(), Underflow(source, target)
            for block in copied(size):
                result = self._cast(key, block, source, target, self._altered[stored])
                underflow.add(block, result)
                yield result
            self._zeroed[stored] = underflow.count
            if not self.allow_underflow and (share := underflow.excess(stored.blocks())):
                raise CannotRun(
                    f"{underflow.count:,} of the values of {quote(key)}, {share:.1%} of its norm, "
                    f"would become zero in {name_of(target)}; nothing was written. "
                    "--keep spares a tensor, --allow-underflow writes the zeros, "
                    "and `nnspec audit` lists such tensors"
                )

        return Stored(target, stored.shape, copied if target == source else cast)

    def _cast(
        self, key: str, block: Array, source: Scalar, target: Scalar, altered: Counter[str]
    ) -> Array:
        limits, _ = range_of(target), range_of(source)
        result = recast(block, source, target, saturate=self.saturate)
        if coordinate_of(source) is not source and coordinate_of(target) is target:
            altered += self._lose(key, "imaginary parts", target, int((block.imag != 0).sum()))
            block, source = np.ascontiguousarray(block.real), coordinate_of(source)
        if may_hide_extremes(result, target):
            loss = measure(block, source, target)
            if loss.overflow and not self.saturate:
                raise CannotRun(
                    f"{quote(key)} holds {loss.largest:.6g} in magnitude, which would overflow "
                    f"{name_of(target)} (largest {limits.largest:.6g}); nothing was written. "
                    "--keep spares a tensor, --saturate clamps such values, "
                    "and `nnspec audit` lists them"
                )
            altered[f"finite values clamped to {limits.largest:.6g}"] += loss.overflow
            if self.saturate:
                altered["infinities clamped"] += _infinities(block, source)
            elif limits.format.encoding != "ieee":
                altered += self._lose(key, "infinities", target, _infinities(block, source))
            if limits.format.nan is None:
                altered += self._lose(key, "NaNs", target, loss.nan)
        return result

    def _lose(self, key: str, what: str, target: Scalar, count: int) -> Counter[str]:
        if count and not self.allow_loss:
            raise CannotRun(
                f"{quote(key)} holds {what}, which {name_of(target)} lacks; nothing was written. "
                + "--saturate clamps them, and " * (what == "infinities")
                + "--allow-loss casts them anyway"
            )
        return Counter({f"{what} that {name_of(target)} lacks": count})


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


def _infinities(block: Array, source: Scalar) -> int:
    format = range_of(source).format
    words = block.view(word_dtype(format.width))
    return int((words & format.sign_bit - 1 == format.beyond).sum()) * (format.encoding == "ieee")
