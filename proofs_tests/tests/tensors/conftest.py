import numpy as np
import pytest

import nnimpl


@pytest.fixture
def grid(device):
    """The float32 numbers from 0 to 11, in three rows."""
    return nnimpl.tensor(np.arange(12, dtype=np.float32).reshape(3, 4), device=device)
