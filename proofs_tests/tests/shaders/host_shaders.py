"""The source that MLX generates for a shader, built as C++ on the host. Metal never runs."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from nnimpl.numbers.dtypes import as_format
from nnimpl.numbers.formats import word_dtype
from nnimpl.numbers.kernel import Conversion
from nnmetal.casts import run_shader

HEADER = Path(__file__).with_name("metal_stand_in.h")


class Launch(NamedTuple):
    name: str
    source: str  # the whole function, with the signature that MLX writes
    grid: tuple[int, int, int]
    threadgroup: tuple[int, int, int]


def launch_of(function, *arrays):
    """What MLX would hand to Metal for a function's one shader. Exporting it needs no GPU."""
    events = []
    mx.export_function(events.append, function, *arrays)
    (found,) = (event["arguments"] for event in events if event.get("name") == "CustomKernel")
    name, source, _, *sizes = found[:9]
    return Launch(name, source, tuple(sizes[:3]), tuple(sizes[3:]))


def cast_launch(how, count=1024):
    words = mx.array(np.zeros(count, word_dtype(how.source.width)))
    return launch_of(functools.partial(run_shader, how), words)


def _with_entry(launch):
    """The source, unchanged, and a loop that stands for the grid of threads."""
    buffers = "".join(f"buffers[{at}], " for at in range(launch.source.count("[[buffer(")))
    return (
        f"namespace {{\n{launch.source}}}\n"
        f'extern "C" void run_{launch.name}(const Buffer* __restrict buffers, uint count) {{\n'
        f"for (uint at = 0; at < count; ++at) {launch.name}({buffers}uint3{{at, 0, 0}});\n}}\n"
    )


class HostShaders:
    """One library that holds many shaders. `launches` gives each a key, such as its conversion."""

    def __init__(self, launches, folder, flags):
        source, library = Path(folder, "shaders.cpp"), Path(folder, "shaders.so")
        source.write_text("".join(map(_with_entry, launches.values())))
        command = [os.environ.get("CXX", "c++"), "-std=c++14", "-shared", "-fPIC", *flags]
        options = ["-Wno-attributes", "-include", HEADER]
        subprocess.run([*command, *options, source, "-o", library], check=True)
        loaded = ctypes.CDLL(str(library))
        self._functions = {key: loaded[f"run_{each.name}"] for key, each in launches.items()}

    def dispatch(self, key, threads, *arrays):
        """Run a shader on the memory of numpy arrays: its inputs, then its outputs."""
        buffers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        self._functions[key](buffers, threads)

    def run(self, how, words):
        words = np.ascontiguousarray(words, word_dtype(how.source.width))
        results = np.empty(words.size, word_dtype(how.target.width))
        self.dispatch(how, words.size, words, results)
        return results

    def load(self):
        """So that a sweep can take this as its backend."""
        return self

    def cast_array(self, words, source, target, rounding, saturate):
        """What a sweep asks of a backend."""
        how = Conversion(as_format(source), as_format(target), str(rounding), saturate)
        return self.run(how, words)
