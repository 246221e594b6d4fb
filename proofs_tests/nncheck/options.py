"""Command-line options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nncheck.backends import SHIPPED, Target
from nncheck.errors import CannotRun

if TYPE_CHECKING:
    from nncheck.running.dispatch import Setting

BACKEND_HELP = f"{', '.join(SHIPPED)}, any package with PyTorch's names, or module:Class."
BackendName = Annotated[str, typer.Argument(metavar="BACKEND", help=BACKEND_HELP)]
ProfileName = Annotated[
    str | None,
    typer.Option("--profile", help="reference, torch or lucid. By default the backend's own."),
]
Device = Annotated[str | None, typer.Option("--device", help="The device that the backend uses.")]
Timeout = Annotated[
    float, typer.Option("--timeout", min=0.1, help="Seconds before one operation counts as a hang.")
]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Write the report here as JSON.")]
Seed = Annotated[int, typer.Option("--seed", help="The same seed gives the same report.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", min=1, max=1024, help="Processes; by default up to 4.")
]

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise CannotRun(f"{text!r} is no duration: write it like 90s, 20m or 6h")
    return float(found[1]) * SECONDS[found[2]]


def default_jobs() -> int:
    return min(os.cpu_count() or 1, 4)


def setting_for(target: Target, profile: str | None, timeout: float) -> "Setting":
    from nncheck.running.dispatch import Setting
    from nncheck.selection import profile_named

    return Setting(target, None if profile is None else profile_named(profile), timeout)
