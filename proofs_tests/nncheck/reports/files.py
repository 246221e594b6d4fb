"""Writing a report to a file."""

import json
import os
from pathlib import Path

from nncheck.errors import CannotRun


def require_writable(*paths: Path | None) -> None:
    """Refuse before the work, not after it, a report that could not be written."""
    for path in filter(None, paths):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CannotRun(f"cannot write {path}: it must be a file in a writable folder")


def write_text(path: Path, text: str) -> None:
    """Replace a file whole, so that an interrupted run leaves the last complete report."""
    if path.exists() and not path.is_file():  # a pipe or a device
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")
