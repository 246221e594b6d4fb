"""The real `nnspec check`, on a changed copy of nnimpl."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from faults.planting import Change, environment_with


def check(change: Change, *arguments: str) -> tuple[int, list[dict[str, Any]]]:
    """The exit status, and the report of each clause that has a finding."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report = folder / "report.json"
        start = [sys.executable, "-c", "from nncheck.cli import main; main()"]
        status = subprocess.run(
            [*start, "check", "--jobs", "1", "--json", str(report), *arguments],
            env=environment_with(change, folder),
            cwd=folder,
            capture_output=True,
            check=False,
        ).returncode
        clauses = json.loads(report.read_text())["clauses"] if report.exists() else []
        return status, [clause for clause in clauses if clause.get("findings")]
