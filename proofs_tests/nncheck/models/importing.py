"""From `module:name`, as typed on the command line, to the function that it names."""

import importlib.util
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from nncheck.errors import CannotRun


def import_callable(reference: str) -> Callable[..., Any]:
    """The module may be installed, in the current folder, or given as the path of a `.py` file."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise CannotRun(f"{reference} is not of the form module:function")
    sys.path.insert(0, str(Path.cwd()))
    is_path = module.endswith(".py")
    if is_path and not Path(module).is_file():
        raise CannotRun(f"there is no file {module}")
    try:
        source = (
            _import_file(Path(module).absolute()) if is_path else importlib.import_module(module)
        )
        found: Callable[..., Any] = attrgetter(name)(source)
    except (Exception, SystemExit) as error:
        raise CannotRun(f"cannot import {reference}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise CannotRun(f"{reference} is a {type(found).__name__}, not a class or a function")
    return found


def _import_file(file: Path) -> ModuleType:
    """This very file, even if another module has its name."""
    name = file.stem.replace(".", "_")
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    sys.path.insert(0, str(file.parent))
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
