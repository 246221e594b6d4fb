"""Whether a model has its parameters in the same order in the process that resumes its training."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from nncheck.models.instances import Problems
from nncheck.models.slots import slots
from nncheck.models.tensors import driver_for

MOST_SECONDS = 600


def parameter_names(model: Any) -> list[str]:
    return [path for path, slot in slots(driver_for(model), model).items() if slot.is_parameter]


def names_in_a_new_process(reference: str) -> list[str] | None:
    """Under another hash seed, which reorders sets of strings. None if the build fails there."""
    settings = {
        "PYTHONHASHSEED": str(1 + secrets.randbelow(2**32 - 1)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "names.json")
        try:
            subprocess.run(
                [sys.executable, "-Pm", "nncheck.models.list_parameters", reference, file],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=MOST_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError:
            return None
        names: list[str] = json.loads(file.read_text())
        return names


def reordered(here: list[str], there: list[str]) -> Problems:
    for name, other in zip(here, there, strict=False):
        if name != other:
            problem = (
                f"in a new process {other} takes its place, and an optimizer's state goes by "
                "position; if the layers come from a set, sort it"
            )
            yield name, problem
            return
