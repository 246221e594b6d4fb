"""Installing a release in an environment of its own, and running things there."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from nncheck.errors import CannotRun

RELEASES: dict[str, dict[str, list[str]]] = tomllib.loads(
    Path(__file__).with_name("releases.toml").read_text()
)
SETTINGS = {"KERAS_BACKEND": "numpy", "CACHELEVEL": "0"}
# Pickle looks for a script's classes in __main__.
RUN_SCRIPTS = """
import json, sys, warnings
warnings.simplefilter("ignore")
for script in json.load(sys.stdin):
    sys.modules["__main__"] = main = type(sys)("__main__")
    try:
        exec(compile(script, "script", "exec"), vars(main))
        ending = ""
    except Exception as error:
        ending = f"{type(error).__name__}: {error}"[:200]
    print("\\nended " + json.dumps(ending), flush=True)
"""


def _is_here(release: str) -> bool:
    name, _, version = RELEASES[release].get("pip", [""])[0].partition("==")
    try:
        return bool(name) and metadata.version(name.partition("[")[0]).partition("+")[0] == version
    except metadata.PackageNotFoundError:
        return False


def python_of(release: str, folder: Path) -> str:
    """Installs it if need be."""
    home, how = folder.resolve() / release, RELEASES[release]
    python, done = str(home / "bin" / "python"), home / "installed"
    if _is_here(release):
        return sys.executable
    if not done.exists():
        shutil.rmtree(home, ignore_errors=True)
        if "conda" in how:
            create = [
                "micromamba",
                "create",
                "--quiet",
                "--yes",
                "--channel",
                "conda-forge",
                "python=3.11",
            ]
            _run([*create, *how["conda"], "--prefix", str(home)])
        else:
            _run([sys.executable, "-m", "venv", "--without-pip", str(home)])
        if "pip" in how:
            _run([sys.executable, "-m", "pip", "--python", python, "install", "-q", *how["pip"]])
        done.touch()
    return python


def _run(command: Sequence[str]) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise CannotRun(f"this release needs {command[0]}") from None
    except subprocess.CalledProcessError as error:
        raise CannotRun(f"{' '.join(command)} failed: {error.stderr[-500:]}") from None


def _settings(release: str) -> dict[str, str]:
    own = (setting.partition("=") for setting in RELEASES[release].get("settings", ()))
    return {**os.environ, **SETTINGS, **{name: value for name, _, value in own}}


def endings(release: str, folder: Path, scripts: Sequence[str]) -> list[str]:
    """The error that ends each script, or "" if it passes."""
    found: list[str] = []
    while len(found) < len(scripts):
        ran = subprocess.run(
            [python_of(release, folder), "-I", "-c", RUN_SCRIPTS],
            input=json.dumps(scripts[len(found) :]),
            capture_output=True,
            text=True,
            env=_settings(release),
        )
        lines = ran.stdout.splitlines()
        found += [json.loads(line[6:]) for line in lines if line.startswith("ended ")]
        found += [f"the process ended with status {ran.returncode}"] * (len(found) < len(scripts))
    return found


def findings(release: str, folder: Path, reuses: bool) -> list[dict[str, Any]]:
    """Those of the default check that have a script. The report stays in the folder."""
    report, python = folder.resolve() / f"{release}.json", python_of(release, folder)
    if not (reuses and report.exists()):
        report.unlink(missing_ok=True)
        check = [str(Path(sys.executable).with_name("nnspec")), "check", release.partition("-")[0]]
        ran = subprocess.run(
            [*check, "--python", python, "--json", str(report)],
            capture_output=True,
            text=True,
            env=_settings(release),
        )
        if not report.exists():
            print(f"{release}: the check did not run: {ran.stderr.strip()[-300:]}")
            return []
    document = json.loads(report.read_text())
    checks = (*document["clauses"], *document["cases"])
    if errors := [check["id"] for check in checks if check["verdict"] == "error"]:
        print(f"{release}: the check could not judge {', '.join(errors)}")
    found = (one | {"clause": check["id"]} for check in checks for one in check.get("findings", ()))
    return [one for one in found if one["repro"]]
