import pytest

import nnmetal


@pytest.fixture(autouse=True)
def _started_device():
    """The Apple GPU on a Mac; MLX's CPU back end elsewhere."""
    nnmetal.start_anywhere()
