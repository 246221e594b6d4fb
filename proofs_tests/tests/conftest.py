import shlex
import sys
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
