"""How two tensors differ: in shape, dtype or bits."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nncheck.checkpoints.losses import Loss, may_hide_extremes, measure, recast
from nncheck.checkpoints.roundings import CORRECT, methods, mismatches
from nncheck.checkpoints.underflow import Underflow
from nnimpl.files import Stored
from nnimpl.files.checkpoint import Array, Scalar, name_of, storage_of, widened
from nnimpl.numbers.dtypes import DType, float8_e8m0fnu, float32, float64


@dataclass
class Difference:
    """`kind` is only-in-a, only-in-b, shape, dtype, bits, extra-state or uncompared."""

    key: str
    kind: str
    detail: str = ""
    # How many values differ from A's, or from the correctly rounded A's.
    values: int | None = None
    correctly_rounded: bool | None = None
    # Every way of rounding that gives B, the likeliest first.
    roundings: list[str] = field(default_factory=list)
    # What `--allow-cast` accepts: correct rounding, with no overflow and no change of kind.
    only_rounded: bool = False


def compare_tensors(
    key: str, a: Stored, b: Stored, advance: Callable[[float], None]
) -> Difference | None:
    dtypes = f"{name_of(a.scalar)} -> {name_of(b.scalar)}"
    if a.shape != b.shape:
        advance(a.count)
        also = f", {dtypes}" if a.scalar != b.scalar else ""
        return Difference(key, "shape", f"{list(a.shape)} -> {list(b.shape)}{also}")
    recast_ = a.scalar != b.scalar
    if _kind(a.scalar) != _kind(b.scalar):
        advance(a.count)
        return Difference(key, "dtype", f"{dtypes}, from {_kind(a.scalar)} to {_kind(b.scalar)}")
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
    if not wrong and not recast_:
        return None
    if not wrong:
        harm = _beyond_rounding(a, b)
        detail = f"{dtypes}, but {harm}" if harm else f"{dtypes}, {CORRECT}"
        return Difference(key, "dtype", detail, 0, True, [CORRECT], only_rounded=not harm)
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


def _kind(scalar: Scalar) -> str:
    if not isinstance(scalar, DType) or scalar.is_floating_point:
        return "floating"
    return "complex" if scalar.is_complex else "bool" if scalar.name == "bool" else "integer"


def _beyond_rounding(a: Stored, b: Stored) -> str | None:
    """What the cast from A to B destroyed, though it followed the rules."""
    if _kind(a.scalar) == "integer":
        limits = np.iinfo(storage_of(b.scalar))
        wrapped = sum(int(((old < limits.min) | (old > limits.max)).sum()) for old in a.blocks())
        return f"{wrapped:,} values wrap around" if wrapped else None
    if a.scalar is float8_e8m0fnu:  # It is no format that can be measured, and float32 holds it.
        scales = a
        a = Stored(
            float32,
            a.shape,
            lambda n: (recast(s, scales.scalar, float32) for s in scales.pieces(n)),
        )
    total, underflow = Loss(), Underflow(a.scalar, b.scalar)
    for old, new in zip(a.blocks(), b.blocks(), strict=True):
        underflow.add(old, new)
        if may_hide_extremes(new, b.scalar):
            total.add(measure(old, a.scalar, b.scalar))
    if total.overflow:
        return f"{total.overflow:,} values overflow"
    if total.special_lost:
        return f"{total.special_lost:,} Infs or NaNs are lost"
    if share := underflow.excess(a.blocks()):
        return f"{underflow.count:,} values become zero, which is {share:.1%} of the norm"
    return None


def agree_on_roundings(differences: list[Difference]) -> None:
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
