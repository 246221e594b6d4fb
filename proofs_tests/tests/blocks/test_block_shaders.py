"""The block shaders' exact text, compiled as C++, against the spec. This does not run Metal."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nnimpl
from nnimpl.numbers.block_formats import BLOCK_FORMATS
from nnimpl.numbers.block_kernel import Quantization
from nnmetal.block_shaders import dequantize_shader, quantize_shader

HEADER = Path(__file__).parents[1] / "shaders" / "metal_stand_in.h"
TYPES = {"words": "uint", "tensor_scale": "uint", "scales": "uchar", "data": "uchar"}
FORMATS = [format for format in BLOCK_FORMATS.values() if format.size]
EVERY_RULE = [Quantization(format, rule) for format in FORMATS for rule in format.scale_rules]


def launcher(shader):
    arrays = [f"const {TYPES[name]}* {name}" for name in shader.input_names]
    arrays += [f"{TYPES[name]}* {name}" for name in shader.output_names]
    return (
        f'extern "C" void {shader.name}({", ".join(arrays)}, uint count) {{\n'
        "for (uint thread = 0; thread < count; ++thread) {\n"
        "const uint3 thread_position_in_grid = {thread, 0, 0};\n"
        f"{shader.source}}}}}\n"
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("block_shaders")
    shaders = [*map(quantize_shader, EVERY_RULE), *map(dequantize_shader, FORMATS)]
    (folder / "blocks.cpp").write_text("".join(map(launcher, shaders)))
    command = [os.environ.get("CXX", "c++"), "-std=c++14", "-shared", "-fPIC", "-include", HEADER]
    checks = ["-fsanitize=undefined", "-Werror=conversion"]
    subprocess.run([*command, *checks, "blocks.cpp", "-o", "blocks.so"], check=True, cwd=folder)
    return ctypes.CDLL(str(folder / "blocks.so"))


@pytest.mark.external
@pytest.mark.parametrize("how", EVERY_RULE, ids=lambda how: f"{how.format.name} {how.scale_rule}")
def test_shaders_match_the_spec_with_no_undefined_behaviour(library, samples, capfd, how):
    format, count = how.format, 100
    tensor_scale = float(np.float32(0.3)) if format.takes_tensor_scale else None
    array = samples.hard_blocks(format.name, count, tensor_scale=tensor_scale or 1)
    factor, decoded = np.array([tensor_scale or 1], np.float32), np.empty_like(array)
    scales = np.empty((count, 1), np.uint8)
    data = np.empty((count, format.size * format.element.width // 8), np.uint8)
    for shader, arrays in (
        (quantize_shader(how), (array, factor, scales, data)),
        (dequantize_shader(format), (scales, data, factor, decoded)),
    ):
        library[shader.name](*[x.ctypes for x in arrays], count)
    quantized = nnimpl.Quantized(format.name, array.shape, data, scales, tensor_scale)
    samples.assert_follows_the_spec(array, quantized, decoded, how.scale_rule)
    assert capfd.readouterr().err == ""


def test_plain_scaling_has_no_shader():
    with pytest.raises(ValueError, match="scaled_int8 has no shader"):
        dequantize_shader(BLOCK_FORMATS["scaled_int8"])
