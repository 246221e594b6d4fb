"""The harness's own speed, and what it costs to start."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measuring import NNSPEC, Row, best_times, command_seconds


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def rows() -> Iterator[Row]:
    yield Row("nnspec check", "the clock", command_seconds("check", "--jobs=2"), "s", at_most=30)

    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        seconds = command_seconds("check", "--jobs=2", "--duration=60s", f"--json={report}")
        steps = json.loads(report.read_text())["steps"]
    detail = "two jobs for a minute, with start-up, generation and the spec"
    yield Row(
        "Differential steps",
        "none",
        steps / seconds / 2,
        "a second on each core",
        4000,
        None,
        detail,
    )

    starts = ("-c", "import numpy"), ("-c", "import nnimpl"), (*NNSPEC, "--help")
    numpy, *ours = best_times(*(partial(_python, *start) for start in starts))
    for work, seconds in zip(("import nnimpl", "nnspec --help"), ours, strict=True):
        yield Row(work, "import numpy", seconds - numpy, "s more", at_most=0.3)
