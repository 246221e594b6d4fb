"""From `module:name`, as typed on the command line, to the function that it names."""

import importlib
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

from nncheck.errors import CannotRun


def import_callable(reference: str) -> Callable[..., Any]:
    """The module may be installed, in the current folder, or given as the path of a `.py` file."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise CannotRun(f"{reference} is not of the form module:function")
    sys.path.insert(0, str(Path.cwd()))
    if module.endswith(".py"):
        file = Path(module).absolute()
        if not file.is_file():
            raise CannotRun(f"there is no file {module}")
        sys.path.insert(0, str(file.parent))
        module = file.stem
    try:
        found: Callable[..., Any] = attrgetter(name)(importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise CannotRun(f"cannot import {reference}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise CannotRun(f"{reference} is a {type(found).__name__}, not a class or a function")
    return found
