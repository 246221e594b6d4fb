"""Running picklable calls in other processes, where a crash or a hang is an error with a name."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import TypeVar

from nncheck.errors import CannotRun

T = TypeVar("T")
PATIENCE_SECONDS = 900.0


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    os.setpgid(0, 0)  # so that what a backend starts can be ended with it
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a pool in each worker would fight for the cores


@contextmanager
def processes(jobs: int) -> Iterator[Executor]:
    """Fresh processes. None outlives an error or an interrupt."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), _prepare_worker
    ) as executor:
        try:
            yield executor
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                assert worker.pid is not None
                with suppress(ProcessLookupError):  # it may not have its own group yet
                    os.killpg(worker.pid, signal.SIGKILL)
                worker.kill()
            raise


def results_of(
    calls: Sequence[Callable[[], T]], executor: Executor, on_each: Callable[[], None] = lambda: None
) -> list[T]:
    """The calls' results, in order. The first exception is raised as soon as it is known."""
    try:
        futures = [executor.submit(call) for call in calls]
        pending = set(futures)
        while pending:
            done, pending = wait(pending, PATIENCE_SECONDS, FIRST_COMPLETED)
            if not done:
                raise CannotRun(f"no worker finished anything in {PATIENCE_SECONDS:g} seconds")
            for future in done:
                future.result()
                on_each()
    except BrokenExecutor:
        raise CannotRun("a worker process crashed or was killed, so there is no verdict") from None
    return [future.result() for future in futures]
