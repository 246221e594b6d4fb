"""How long the complete checks take on two cores: each float32 sweep, and the proofs."""

import subprocess
import sys
from collections.abc import Iterator

from measuring import Row, best_times

from nncheck.numbers.sweep_targets import GROUPS
from nnspec.numbers.formats import format_name


def seconds(*arguments: str) -> float:
    command = [sys.executable, "-c", "from nncheck.cli import main; main()", *arguments, "--jobs=2"]
    return best_times(lambda: subprocess.run(command, check=True, capture_output=True), rounds=1)[0]


def rows() -> Iterator[Row]:
    names = map(format_name, GROUPS["narrow"])
    times = {name: seconds("sweep", "numpy", "--from=float32", f"--to={name}") for name in names}
    slowest = max(times, key=times.__getitem__)
    work = "sweep of all 2^32 float32 inputs, slowest narrow format"
    yield Row(work, "the clock", times[slowest], "s", at_most=30, detail=slowest)
    yield Row("nnspec prove", "the clock", seconds("prove"), "s", at_most=300)
