import importlib
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def host():
    """The module `host_shaders`, which needs MLX."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        return importlib.import_module("host_shaders")


@pytest.fixture(scope="session")
def build(host, tmp_path_factory):
    """Compile shaders with the checks for undefined behaviour on. They report on stderr."""
    flags = ["-fsanitize=undefined", "-Werror=conversion"]
    return lambda launches: host.HostShaders(launches, tmp_path_factory.mktemp("shaders"), flags)
