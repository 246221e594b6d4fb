"""Sending a job to a sandbox, and going on after a crash.

These are plain functions of picklable arguments, so any `concurrent.futures.Executor` can run them.
Each of its threads keeps one sandbox.
"""

import atexit
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nncheck.backends import Target
from nncheck.backends.base import Backend
from nncheck.errors import CannotRun
from nncheck.judging.findings import Finding
from nncheck.judging.judge import Divergence
from nncheck.programs.format import name_of
from nncheck.running.jobs import Batch, Introduce, Introduction, Tally, WriteUp, crashed
from nncheck.running.sandbox import STARTUP_SECONDS, Crash, Sandbox
from nnspec.profiles import Profile

THIS_RUN = uuid.uuid4().hex


@dataclass(frozen=True)
class Setting:
    target: Target
    profile: Profile | None = None  # None for the backend's own
    timeout: float = 20  # seconds for one operation
    run: str = THIS_RUN  # a cluster's workers outlive a run, and must not keep its backend

    def profile_for(self, backend: Backend) -> Profile:
        return self.profile or backend.own_profile


_sandboxes: dict[threading.Thread, tuple[Setting, Sandbox, Introduction]] = {}
_stopped: set[threading.Thread] = set()


def _open(setting: Setting) -> tuple[Sandbox, Introduction]:
    thread = threading.current_thread()
    if thread in _stopped:
        raise CannotRun("the run was stopped")
    if thread not in _sandboxes or _sandboxes[thread][0] != setting:
        _close(thread)
        sandbox = Sandbox()
        try:
            introduction = sandbox.ask((setting, Introduce(), ()), STARTUP_SECONDS, starting=True)
        except Crash as crash:
            raise CannotRun(f"{setting.target.name} does not start; it {crash.cause}") from None
        except BaseException:
            sandbox.close()
            raise
        _sandboxes[thread] = setting, sandbox, introduction
    return _sandboxes[thread][1:]


def _close(thread: threading.Thread) -> None:
    if entry := _sandboxes.pop(thread, None):
        entry[1].close()


@atexit.register
def close_sandboxes(run: str | None = None) -> None:
    """Those of one run, or all."""
    for thread, (setting, *_) in list(_sandboxes.items()):
        if run in (None, setting.run):
            _close(thread)


@contextmanager
def local_executor(jobs: int) -> Iterator[Executor]:
    """Leaving it stops the jobs that are still running, and their sandboxes."""
    threads: list[threading.Thread] = []
    executor = ThreadPoolExecutor(
        jobs, initializer=lambda: threads.append(threading.current_thread())
    )
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        _stopped.update(threads)
        while alive := [thread for thread in threads if thread.is_alive()]:
            for thread in alive:
                _close(thread)
                thread.join(0.05)
        for thread in threads:
            _close(thread)
        _stopped.difference_update(threads)


def ask(setting: Setting, job: object, avoid: frozenset[str] = frozenset()) -> Any:
    sandbox, _ = _open(setting)
    try:
        return sandbox.ask((setting, job, avoid), setting.timeout)
    except Crash as crash:
        _close(threading.current_thread())
        if not crash.program:
            raise CannotRun(f"the harness stopped between operations; it {crash.cause}") from None
        raise


def introduce(setting: Setting) -> Introduction:
    return _open(setting)[1]


def run_batch(
    setting: Setting, batch: Batch, avoid: frozenset[str]
) -> tuple[Tally, frozenset[str]]:
    """After a crash the batch runs again, without the steps that fire the clause it was blamed on.

    If the same operation crashes once more it is avoided altogether, so a backend that always hangs
    costs two timeouts and not one for each clause. Also gives all that is to be avoided now.
    """
    crashes: list[Divergence] = []
    while True:
        try:
            tally: Tally = ask(setting, batch, avoid)
        except Crash as crash:
            crashes.append(crashed(introduce(setting).profile, crash.program, crash.cause))
            op = name_of(crash.program[-1])
            avoid |= {op if f"{op} once" in avoid else f"{op} once", crashes[-1].clause.id}
        else:
            tally.divergences[:0] = crashes
            return tally, avoid


def finding_for(setting: Setting, divergence: Divergence, shrinks: bool) -> Finding:
    try:
        finding: Finding = ask(setting, WriteUp(divergence, shrinks))
    except Crash:  # a smaller program crashed the backend, so keep this one whole
        finding = ask(setting, WriteUp(divergence, shrinks=False))
    return finding
