import pytest

import nnmetal


@pytest.fixture(autouse=True)
def _started_metal_device():
    nnmetal.start_anywhere()
