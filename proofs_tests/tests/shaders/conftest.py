import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile shaders with the checks for undefined behaviour on. They report on stderr."""
    shaders = runpy.run_path(str(Path(__file__).with_name("host_shaders.py")))["HostShaders"]
    flags = ["-fsanitize=undefined", "-Werror=conversion"]
    return lambda conversions, **options: shaders(
        conversions, tmp_path_factory.mktemp("shaders"), flags, **options
    )
