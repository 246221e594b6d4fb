import shutil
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

    def write(lines=""):
        (tmp_path / "mine.py").write_text(PACKAGE + textwrap.dedent(lines))
        # Python would take a file of the same size, written in the same second, as unchanged.
        shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)

    return write
