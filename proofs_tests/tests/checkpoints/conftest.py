import numpy as np
import pytest

import nnimpl


@pytest.fixture
def write(tmp_path):
    """Saves arrays as tensors, lists as float32 tensors, and anything else as extra state."""

    def entry(value):
        value = np.array(value, np.float32) if isinstance(value, list) else value
        return nnimpl.from_numpy(value) if isinstance(value, np.ndarray) else value

    def save(name, state, **options):
        nnimpl.save({key: entry(value) for key, value in state.items()}, tmp_path / name, **options)

    return save
