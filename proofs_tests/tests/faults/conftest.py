import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2]


@pytest.fixture
def python():
    """Runs a new Python, since a test's own process may hold threads that a fork would lose."""

    def run(*arguments):
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=FOLDER, env=environment, capture_output=True, text=True)

    return run
