"""Shaders built by the host's C++ compiler. This checks their text; it does not run Metal."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np

from nnimpl.numbers.dtypes import as_format
from nnimpl.numbers.formats import word_dtype
from nnimpl.numbers.kernel import Conversion
from nnmetal.shaders import TYPES, shader_for

HEADER = Path(__file__).with_name("metal_stand_in.h")


def launcher(how, shader):
    """The shader's body, unchanged, in a loop that stands for the grid of threads."""
    given = f"const {TYPES[how.source_bits]}* __restrict {shader.input_names[0]}"
    made = f"{TYPES[how.target_bits]}* __restrict {shader.output_names[0]}"
    return (
        f'extern "C" void {shader.name}({given}, {made}, uint count) {{\n'
        "for (uint thread = 0; thread < count; ++thread) {\n"
        "const uint3 thread_position_in_grid = {thread, 0, 0};\n"
        f"{shader.source}}}}}\n"
    )


class HostShaders:
    """One library that holds the shaders of many conversions."""

    def __init__(self, conversions, folder, flags, printer=shader_for):
        shaders = {how: printer(how) for how in conversions}
        source, library = Path(folder, "shaders.cpp"), Path(folder, "shaders.so")
        source.write_text("".join(launcher(*item) for item in shaders.items()))
        command = [os.environ.get("CXX", "c++"), "-std=c++14", "-shared", "-fPIC", *flags]
        subprocess.run([*command, "-include", HEADER, source, "-o", library], check=True)
        loaded = ctypes.CDLL(str(library))
        self._functions = {how: loaded[shader.name] for how, shader in shaders.items()}

    def run(self, how, words):
        words = np.ascontiguousarray(words, word_dtype(how.source.width))
        results = np.empty(words.size, word_dtype(how.target.width))
        self._functions[how](words.ctypes, results.ctypes, words.size)
        return results

    def load(self):
        """So that a sweep can take this as its backend."""
        return self

    def cast_array(self, words, source, target, rounding, saturate):
        """What a sweep asks of a backend."""
        how = Conversion(as_format(source), as_format(target), str(rounding), saturate)
        return self.run(how, words)
