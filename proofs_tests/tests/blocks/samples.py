"""Hard blocks, and what the spec makes of whole arrays."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

import nnimpl
from nnspec.numbers import blocks
from nnspec.numbers.block_formats import BLOCK_FORMATS, blocks_of, pack
from nnspec.numbers.formats import FLOAT32, FLOAT64
from nnspec.numbers.scales import ScaleRule, choose_scale, rules_for
from nnspec.numbers.words import Finite, decode, matches


def values_of(array):
    words = array.ravel().view(f"u{array.itemsize}").tolist()
    return [decode(word, FLOAT64 if array.itemsize == 8 else FLOAT32) for word in words]


def hard_blocks(name, count, dtype=np.float32, tensor_scale=1.0, seed=0):
    """Rows of one block each: ties and their neighbours at every size, and special values."""
    format, random = BLOCK_FORMATS[name], np.random.default_rng(seed)
    size = format.extent[0] if isinstance(format.extent, tuple) else 8
    levels = (decode(word, format.element) for word in range(1 << format.element.width - 1))
    levels = np.array([float(x.fraction * format.unit) for x in levels if isinstance(x, Finite)])
    marks = np.concatenate([levels, (levels[1:] + levels[:-1]) / 2])
    top = 2.0 ** np.floor(np.log2(levels[-1]))
    maxima = [top, levels[-1], levels[-1], 2 * top, 2 * top - (levels[-1] - levels[-2]) / 2]
    rows = random.choice(marks, (count, size)) * random.choice([-1, 1], (count, size))
    rows[np.arange(count), random.integers(0, size, count)] = random.choice(maxima, count)
    rows[::5] = random.standard_normal(rows[::5].shape) * top
    if name == "nvfp4":
        factors = random.integers(16, 32, count) * 2.0 ** random.integers(-16, 6, count)
    else:
        ends = [*range(-152, -120), *range(110, 129), *[-3, 0, 5] * 8]
        factors = 2.0 ** random.choice([*ends, *[-1070, -400, 400] * (dtype == np.float64)], count)
        if name.startswith("scaled"):
            factors *= random.integers(64, 128, count) / 64
    with np.errstate(over="ignore"):
        rows = (rows * factors[:, None] * tensor_scale).astype(dtype)
        nudged = np.nextafter(rows, random.choice([-np.inf, np.inf], rows.shape).astype(dtype))
    rows = np.where(random.random(rows.shape) < 0.4, nudged, rows)
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    rows[:3] = [[0.0], [-0.0], [tiny]]
    rows[3:9, 1] = [np.nan, -np.nan, np.inf, -np.inf, huge, -huge]
    return rows


def _stored_blocks(quantized):
    """The format, the tensor scale, the elements, and each block's positions with its scale."""
    format = BLOCK_FORMATS[quantized.format]
    format = replace(format, extent=quantized.block or format.extent)
    scales = quantized.scales.view(f"u{quantized.scales.itemsize}").ravel().tolist()
    stored = zip(blocks_of(quantized.shape, format.extent), scales, strict=True)
    return (
        format,
        Fraction(quantized.tensor_scale or 1),
        quantized.elements.ravel().tolist(),
        stored,
    )


def assert_decodes_as_the_spec(quantized, decoded=None):
    decoded = nnimpl.dequantize(quantized) if decoded is None else decoded
    assert (decoded.shape, decoded.dtype) == (quantized.shape, np.float32)
    format, factor, elements, stored = _stored_blocks(quantized)
    results = decoded.view("u4").ravel().tolist()
    for positions, scale in stored:
        for at in positions:
            wanted, _ = blocks.dequantize(elements[at], scale, format, factor)
            assert matches(wanted, results[at], FLOAT32), (elements[at], scale)
    rows = quantized.elements.reshape(-1, quantized.shape[-1]).tolist()
    assert quantized.data.tobytes() == b"".join(pack(row, format.element.width) for row in rows)


def assert_follows_the_spec(array, quantized, decoded, rule=None):
    format, factor, elements, stored = _stored_blocks(quantized)
    values, rule = values_of(array), ScaleRule(rule or rules_for(format)[0])
    for positions, scale in stored:
        wanted, _ = choose_scale([values[at] for at in positions], format, rule, factor)
        assert matches(wanted, scale, format.scale), (array.ravel()[positions], wanted, scale)
        for at in positions:
            wanted, _ = blocks.round_element(values[at], scale, format, factor)
            assert matches(wanted, elements[at], format.element), (array.ravel()[at], scale)
    assert_decodes_as_the_spec(quantized, decoded)
