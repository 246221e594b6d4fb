import textwrap

import pytest

PACKAGE = """
import nnimpl
from nnimpl import *
from nnimpl import nn


def __getattr__(name):
    return getattr(nnimpl, name)

"""


@pytest.fixture
def framework(tmp_path):
    """Writes the package `mine`: nnimpl under another name, and then these lines."""
    return lambda lines="": (tmp_path / "mine.py").write_text(PACKAGE + textwrap.dedent(lines))
