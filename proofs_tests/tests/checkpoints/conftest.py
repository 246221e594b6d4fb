import sys
from types import SimpleNamespace

import numpy as np
import pytest

import nnimpl
from nncheck import cli


@pytest.fixture
def nnspec(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["nnspec", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run


@pytest.fixture
def write(tmp_path):
    """Saves arrays as tensors, lists as float32 tensors, and anything else as extra state."""

    def entry(value):
        value = np.array(value, np.float32) if isinstance(value, list) else value
        return nnimpl.from_numpy(value) if isinstance(value, np.ndarray) else value

    def save(name, state, **options):
        nnimpl.save({key: entry(value) for key, value in state.items()}, tmp_path / name, **options)

    return save
