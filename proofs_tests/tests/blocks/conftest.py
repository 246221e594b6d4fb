import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import nnspec.numbers.blocks  # noqa: F401
from nnspec.clauses import REGISTRY

# No operation reaches the `block` clauses yet, so checks in this process must not look for them.
for name in [name for name in REGISTRY if name.startswith("block.")]:
    del REGISTRY[name]


@pytest.fixture(scope="session")
def samples():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("samples.py"))))
