import numpy as np
import pytest

import nnimpl
import nnmetal


@pytest.fixture(params=["cpu", "metal"])
def device(request):
    """Each device. Without an Apple GPU, "metal" is MLX's CPU back end."""
    if request.param == "metal":
        nnmetal.start_anywhere()
    nnimpl.manual_seed(0)
    return request.param


@pytest.fixture
def grid(device):
    """The float32 numbers from 0 to 11, in three rows."""
    return nnimpl.tensor(np.arange(12, dtype=np.float32).reshape(3, 4), device=device)
