import sys

import pytest

from nncheck.cli import main


@pytest.fixture
def nnspec(monkeypatch, capsys):
    """Run the command in this process. Gives its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nnspec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return stopped.value.code, printed.out + printed.err

    return run
