"""Running nnimpl with files changed, while the files on disk stay as they are."""

import gc
import importlib.machinery
import os
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PACKAGES = ("nnimpl", "nnmetal")
HANG_SECONDS = 3  # of CPU time, for one operation; the slowest takes under a tenth of that
MOST_BYTES = 6 << 30


class Change(NamedTuple):
    file: str  # such as "nnimpl/nn/core/routing.py"
    source: str


@dataclass(frozen=True)
class Died:
    cause: str


@cache
def folder_of(package: str) -> Path:
    spec = importlib.machinery.PathFinder.find_spec(package)
    assert spec is not None and spec.origin is not None, f"{package} is not installed"
    return Path(spec.origin).parent


def path_of(file: str) -> Path:
    package, _, rest = file.partition("/")
    return folder_of(package) / rest


@cache
def sources() -> dict[str, str]:
    """Every file as it was at the first call, so an edit during a run cannot reach the run."""
    return {
        path.relative_to(folder.parent).as_posix(): path.read_text()
        for folder in map(folder_of, PACKAGES)
        for path in sorted(folder.rglob("*.py"))
    }


@cache
def _compiled(file: str, source: str) -> CodeType:
    return compile(source, str(path_of(file)), "exec", dont_inherit=True)


class _Importer:
    """Imports nnimpl from text held in memory."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        stem = name.replace(".", "/")
        for file in (f"{stem}.py", f"{stem}/__init__.py"):
            if file in self.files:
                loader: Any = self
                return importlib.machinery.ModuleSpec(
                    name, loader, loader_state=file, is_package=file != f"{stem}.py"
                )
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        file = module.__spec__.loader_state
        exec(_compiled(file, self.files[file]), vars(module))


def in_child(changes: Sequence[Change], work: Callable[[], T]) -> T | Died:
    """What `work` gives in a forked process, in which importing nnimpl gives the changed one."""
    for file, source in sources().items():
        _compiled(file, source)
    reading, writing = os.pipe()
    gc.freeze()  # or the child's collector would copy every page of the parent
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGPROF, signal.SIG_DFL)  # a parent may have a handler
            if sys.platform == "linux":  # macOS refuses this limit
                resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
            for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
                del sys.modules[name]
            sys.meta_path.insert(0, _Importer(sources() | dict(changes)))
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    gc.unfreeze()
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        raise RuntimeError("the measuring code failed in a child process; its traceback is above")
    if status:
        return Died("hangs" if -status == signal.SIGPROF else "crashes")
    result: T = pickle.loads(answer)
    return result


def watchdog(step: int | None) -> None:
    """For `Judge.pulse` in a child: ends the process if one operation does not end."""
    signal.setitimer(signal.ITIMER_PROF, 0 if step is None else HANG_SECONDS)
