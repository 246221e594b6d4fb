import json
import textwrap
from pathlib import Path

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


@pytest.fixture
def check(nnspec):
    """Runs `nnspec check`, and gives what it printed and its clauses by slug."""

    def run(line):
        ran = nnspec(f"check {line} --json report.json")
        assert Path("report.json").exists(), ran.err
        return ran, {c["id"]: c for c in json.loads(Path("report.json").read_text())["clauses"]}

    return run
