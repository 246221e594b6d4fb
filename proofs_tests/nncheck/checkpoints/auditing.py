"""What a cast would do to a whole checkpoint."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from nncheck.checkpoints.losses import Loss, measure
from nncheck.checkpoints.quantized import cast_tensors
from nncheck.output.terminal import printable, progress
from nnimpl.files import Checkpoint
from nnimpl.files.checkpoint import Scalar, Shape, name_of

VERSION = 1


@dataclass(frozen=True)
class Audited:
    name: str
    tied: list[str]
    dtype: str
    shape: Shape
    loss: Loss

    @property
    def severity(self) -> tuple[float, ...]:
        loss = self.loss
        return loss.overflow + loss.special_lost, loss.to_zero, loss.nan, loss.max_rel_error


@dataclass(frozen=True)
class Audit:
    source: str
    target: Scalar
    tensors: list[Audited]
    untouched: list[str]
    totals: Loss

    def document(self) -> dict[str, object]:
        tensors = [asdict(tensor) for tensor in self.tensors]
        return {
            "version": VERSION,
            "source": self.source,
            "to": name_of(self.target),
            "totals": asdict(self.totals),
            "tensors": [_flattened(**tensor) for tensor in tensors],
            "untouched": self.untouched,
        }

    def lines(self, top: int) -> Iterator[str]:
        yield f"{printable(self.source)} -> {name_of(self.target)}"
        yield ""
        shown = self.tensors[: top or None]
        rows = [(tensor.loss, printable(tensor.name)) for tensor in shown]
        rows.append((self.totals, f"TOTAL ({len(self.tensors):,} tensors)"))
        table = [_HEADINGS, *((*_cells(loss), name) for loss, name in rows)]
        widths = [max(len(row[column]) for row in table) for column in range(len(_HEADINGS) - 1)]
        for *cells, name in table:
            yield "  ".join((*map(str.rjust, cells, widths), name))
        yield ""
        if hidden := len(self.tensors) - len(shown):
            yield f"The worst tensors come first; --top 0 lists the other {hidden:,}."
        if self.untouched:
            yield f"Integer, bool and quantized tensors left as they are: {len(self.untouched):,}."
        yield self.verdict()

    def verdict(self) -> str:
        totals = self.totals
        harms = [
            f"{count:,} {harm}"
            for count, harm in (
                (totals.overflow, "overflow"),
                (totals.to_zero, "become zero"),
                (totals.special_lost, "are an Inf or NaN that the target lacks"),
            )
            if count
        ]
        if not totals.inexact:
            return "The cast is exact: no value changes."
        return (
            f"{totals.inexact:,} of {totals.values:,} values change; "
            f"{', '.join(harms) or 'none overflows or becomes zero'}."
        )


_HEADINGS = ("values", "change", "to zero", "overflow", "NaN", "abs error", "rel error", "tensor")


def _cells(loss: Loss) -> list[str]:
    counts = (loss.values, loss.inexact, loss.to_zero, loss.overflow, loss.nan)
    return [*(f"{n:,}" for n in counts), f"{loss.max_abs_error:.3g}", f"{loss.max_rel_error:.3g}"]


def _flattened(loss: dict[str, object], **tensor: object) -> dict[str, object]:
    return tensor | loss


def audit_checkpoint(source: str, checkpoint: Checkpoint, target: Scalar) -> Audit:
    """A tied tensor counts once."""
    names = checkpoint.names()
    floating = dict.fromkeys(cast_tensors(checkpoint))
    tensors, totals = [], Loss()
    with progress("Auditing", sum(stored.count for stored in floating)) as advance:
        for stored in floating:
            loss = Loss()
            for block in stored.blocks():
                loss.add(measure(block, stored.scalar, target))
                advance(block.size)
            name, *tied = names[stored]
            tensors.append(Audited(name, tied, name_of(stored.scalar), stored.shape, loss))
            totals.add(loss)
    tensors.sort(key=lambda tensor: tensor.severity, reverse=True)
    untouched = [keys[0] for stored, keys in names.items() if stored not in floating]
    return Audit(source, target, tensors, untouched, totals)
