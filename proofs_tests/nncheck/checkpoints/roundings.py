"""Whether one tensor is the correctly rounded other, and if not, how it was made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from nncheck.checkpoints.losses import range_of, recast
from nnimpl.files.checkpoint import Array, Scalar, coordinate_of, storage_of, widened
from nnimpl.numbers import FloatFormat
from nnimpl.numbers.dtypes import (
    DType,
    as_format,
    bfloat16,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
)

CORRECT = "correctly rounded"
_MODES = {
    "nearest-even": "rounded to nearest even",
    "toward-zero": "rounded toward zero (truncated)",
    "nearest-away": "rounded to nearest, ties away from zero",
    "up": "rounded up",
    "down": "rounded down",
}

Method = Callable[[Array], Array]


@dataclass(frozen=True)
class _Recipe:
    rounding: str = "nearest-even"
    through: DType | None = None
    saturate: bool = False
    flush: bool = False

    def __str__(self) -> str:
        if self == _Recipe():
            return CORRECT
        how = (
            f"rounded twice, through {self.through.name}" if self.through else _MODES[self.rounding]
        )
        return (
            how + ", saturating" * self.saturate + ", with subnormals flushed to zero" * self.flush
        )

    def run(self, source: Scalar, target: Scalar, block: Array) -> Array:
        if self.through:
            block, source = recast(block, source, self.through), self.through
        result = recast(block, source, target, rounding=self.rounding, saturate=self.saturate)
        if self.flush:
            format = range_of(target).format
            words = words_of(result, target)
            tiny = words & format.sign_bit - 1 < 1 << format.fraction_bits
            unsigned = format.encoding == "finite-unsigned-zero"
            words[tiny & (words != format.sign_bit)] &= 0 if unsigned else format.sign_bit
        return result


def methods(source: Scalar, target: Scalar) -> dict[str, Method]:
    """The ways in which a cast may have been made, the likeliest first."""
    formats = [as_format(coordinate_of(scalar)) for scalar in (source, target)]
    if not all(widened(format) for format in formats if isinstance(format, FloatFormat)):
        return {}
    recipes = [_Recipe()]
    if isinstance(formats[1], FloatFormat):
        steps = [
            step for step in (float32, float16, bfloat16, float64) if step not in (source, target)
        ]
        ways = [(mode, None) for mode in _MODES] + [("nearest-even", step) for step in steps]
        ways.insert(1, ways.pop(len(_MODES)))  # Through float32 is what most frameworks do.
        recipes = [
            _Recipe(mode, step, saturate, flush)
            for flush, (mode, step), saturate in product((False, True), ways, (False, True))
        ]
    elif target is float8_e8m0fnu:
        return {}
    return {str(recipe): partial(recipe.run, source, target) for recipe in recipes}


def mismatches(expected: Array, found: Array, scalar: Scalar, any_nan: bool) -> Array:
    """Which values differ in their bits. With `any_nan`, one NaN is as good as another."""
    part = coordinate_of(scalar)
    first, second = words_of(expected, scalar), words_of(found, scalar)
    differs: Array = first != second
    if any_nan and differs.any() and isinstance(as_format(part), FloatFormat):
        nans = [np.isnan(recast(w.view(storage_of(part)), part, float32)) for w in (first, second)]
        differs &= ~(nans[0] & nans[1])
    return differs if part is scalar else differs[0::2] | differs[1::2]


def words_of(values: Array, scalar: Scalar) -> Array:
    if not isinstance(scalar, DType):
        return values
    return values.view(f"u{storage_of(coordinate_of(scalar)).itemsize}")
