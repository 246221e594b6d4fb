import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from nncheck import cli


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def nnspec(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a scratch folder: one line, or separate arguments."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = shlex.split(arguments[0]) if len(arguments) == 1 else map(str, arguments)
        monkeypatch.setattr(sys, "argv", ["nnspec", *words])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def check(nnspec):
    """Runs `nnspec check`, and gives what it printed and its clauses by slug."""

    def run(line):
        ran = nnspec(f"check --json report.json {line}")
        assert Path("report.json").exists(), ran.err
        return ran, {c["id"]: c for c in json.loads(Path("report.json").read_text())["clauses"]}

    return run


@pytest.fixture
def quick(check):
    """A check without generated programs, unless the line gives a duration."""
    return lambda line: check(f"--jobs 1 --duration 0.000001 {line}")
