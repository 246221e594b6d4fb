import json
from pathlib import Path

import numpy as np
import pytest

import nnimpl


@pytest.fixture
def samples():
    """The JSON files were printed by Lean 4.33. `version-1.safetensors` must open for ever."""
    return Path(__file__).with_name("samples")


@pytest.fixture(scope="session")
def contents():
    """A state as plain values that `==` compares bit for bit, in order."""

    def of(state):
        return [
            (key, value.dtype.name, value.shape, value.detach().numpy().tobytes())
            if isinstance(value, nnimpl.Tensor)
            else (key, repr(value))
            for key, value in state.items()
        ]

    return of


@pytest.fixture(scope="session")
def random_tensor():
    """Any words that the dtype has, NaN payloads included."""

    def make(dtype, shape, seed=0):
        limit = {"bool": 2, "float4": 16, "float6": 64}.get(dtype.name.partition("_")[0], 256)
        size = dtype.itemsize * int(np.prod(shape))
        data = np.random.default_rng(seed).integers(0, limit, size, np.uint8)
        return nnimpl.from_numpy(data.view(dtype.numpy).reshape(shape))

    return make


@pytest.fixture(scope="session")
def container():
    """The bytes of a safetensors file with any header at all."""

    def make(header, data=b""):
        text = header if isinstance(header, bytes) else json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + data

    return make
