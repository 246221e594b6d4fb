"""Two checkpoints side by side: keys, shapes, dtypes and bits."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

import numpy as np

from nncheck.checkpoints.losses import recast
from nncheck.checkpoints.roundings import CORRECT, methods, mismatches
from nncheck.reports.terminal import printable, progress
from nnimpl.files import Checkpoint, Stored
from nnimpl.files.checkpoint import Array, Scalar, name_of, quote, widened
from nnimpl.numbers.dtypes import DType, float64

VERSION = 1


@dataclass
class Difference:
    """`kind` is only-in-a, only-in-b, shape, dtype, bits or extra-state."""

    key: str
    kind: str
    detail: str = ""
    # How many values differ from A's, or from the correctly rounded A's.
    values: int | None = None
    correctly_rounded: bool | None = None
    # Every way of rounding that gives B, the likeliest first.
    roundings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    identical: int
    differences: list[Difference]
    # What differs without changing any value.
    notes: list[str]

    def document(self) -> dict[str, object]:
        return {"version": VERSION, **asdict(self)}

    def lines(self) -> Iterator[str]:
        rounded: dict[str, list[str]] = {}
        for found in self.differences:
            if found.correctly_rounded:
                rounded.setdefault(found.detail, []).append(found.key)
            else:
                detail = f": {found.detail}" if found.detail else ""
                yield printable(f"{found.kind:<11} {found.key}{detail}")
        for detail, keys in rounded.items():
            subject = keys[0] if len(keys) == 1 else f"{len(keys):,} tensors"
            yield printable(f"{'dtype':<11} {subject}: {detail}")
        for note in self.notes:
            yield f"{'note':<11} {note}"
        yield f"{self.identical:,} identical, {len(self.differences):,} different"


def compare(first: Checkpoint, second: Checkpoint) -> Comparison:
    notes = list(_notes(first, second))
    a, b = first.entries, second.entries
    if first.named != second.named:
        names = list(a if first.named else b)
        a, b = (_by_position(entries, names) for entries in (a, b))
    differences = [Difference(key, "only-in-a") for key in a if key not in b]
    differences += [Difference(key, "only-in-b") for key in b if key not in a]
    common = [key for key in a if key in b]
    total = sum(entry.count for key in common if isinstance(entry := a[key], Stored))
    with progress("Comparing", total) as advance:
        changed = [found for key in common if (found := _compare(key, a[key], b[key], advance))]
    _agree_on_roundings(changed)
    return Comparison(len(common) - len(changed), differences + changed, notes)


def _by_position(entries: dict[str, object], names: list[str]) -> dict[str, object]:
    return {names[n] if n < len(names) else f"#{n}": v for n, v in enumerate(entries.values())}


def _notes(first: Checkpoint, second: Checkpoint) -> Iterator[str]:
    if first.named != second.named:
        yield "one file has no names, so tensors are matched by position"
    elif first.entries.keys() == second.entries.keys():
        if list(first.entries) != list(second.entries):
            yield "the keys come in another order"
        if {*map(frozenset, first.names().values())} != {*map(frozenset, second.names().values())}:
            yield "the files tie different keys"
        if not _same(first.module_metadata, second.module_metadata):
            yield "the modules' _metadata differs"


def _same(first: object, second: object) -> bool:
    """Equality for extra state, in which NaN equals NaN and True is not 1."""
    pending = [(first, second)]
    while pending:
        match pending.pop():
            case dict(a), dict(b) if a.keys() == b.keys():
                pending += [(a[key], b[key]) for key in a]
            case (list(a), list(b)) | (tuple(a), tuple(b)) if len(a) == len(b):
                pending += zip(a, b, strict=True)
            case a, b:
                nested = isinstance(a, dict | list | tuple)
                if nested or type(a) is not type(b) or (a != b and repr(a) != repr(b)):
                    return False
    return True


def _compare(key: str, a: object, b: object, advance: Callable[[float], None]) -> Difference | None:
    if not (isinstance(a, Stored) and isinstance(b, Stored)):
        shown = ["a tensor" if isinstance(side, Stored) else quote(side) for side in (a, b)]
        return None if _same(a, b) else Difference(key, "extra-state", " -> ".join(shown))
    dtypes = f"{name_of(a.scalar)} -> {name_of(b.scalar)}"
    if a.shape != b.shape:
        advance(a.count)
        also = f", {dtypes}" if a.scalar != b.scalar else ""
        return Difference(key, "shape", f"{list(a.shape)} -> {list(b.shape)}{also}")
    recast_ = a.scalar != b.scalar
    ways = methods(a.scalar, b.scalar) if recast_ else {CORRECT: lambda block: block}
    if not ways:
        advance(a.count)
        return Difference(key, "dtype", f"{dtypes}; no cast is defined between these")
    wrong, example = 0, ""
    start = 0
    for old, new in zip(a.blocks(), b.blocks(), strict=True):
        expected = ways[CORRECT](old)
        differs = mismatches(expected, new, b.scalar, any_nan=recast_)
        if differs.any():
            at = int(differs.argmax())
            example = example or (
                f"at {list(map(int, np.unravel_index(start + at, a.shape)))} A has "
                f"{_show(old, at, a.scalar)} and B has {_show(new, at, b.scalar)}"
                + f", not {_show(expected, at, b.scalar)}"
                * recast_
            )
            wrong += int(differs.sum())
        start += old.size
        advance(old.size)
    if not wrong:
        return (
            Difference(key, "dtype", f"{dtypes}, {CORRECT}", 0, True, [CORRECT])
            if recast_
            else None
        )
    summary = f"{wrong:,} of {a.count:,} values differ; {example}"
    if not recast_:
        return Difference(key, "bits", summary, wrong)
    for old, new in zip(a.blocks(), b.blocks(), strict=True):
        # A short look first, since most ways fail within a few values.
        for part in (slice(2048), slice(None)):
            ways = {
                name: way
                for name, way in ways.items()
                if not mismatches(way(old[part]), new[part], b.scalar, any_nan=True).any()
            }
        if not ways:
            break
    return Difference(key, "dtype", f"{dtypes}, not {CORRECT}: {summary}", wrong, False, list(ways))


def _agree_on_roundings(differences: list[Difference]) -> None:
    """A small tensor fits many ways of rounding, so one that fits the whole file comes first."""
    wrong = [found for found in differences if found.correctly_rounded is False]
    explained = [set(found.roundings) for found in wrong if found.roundings]
    common = set.intersection(*explained) if explained else set()
    for found in wrong:
        found.roundings.sort(key=lambda way: way not in common)
        how = f"It was {found.roundings[0]}" if found.roundings else "No known rounding gives it"
        found.detail += f". {how}"


def _show(values: Array, at: int, scalar: Scalar) -> str:
    one = values[at : at + 1]
    if isinstance(scalar, DType) and not scalar.is_floating_point:
        return str(one.item())
    word = int(one.view(f"u{one.itemsize}")[0])
    if not widened(scalar):
        return f"{word:#x}"
    return f"{recast(one, scalar, float64).item()!r} ({word:#x})"
