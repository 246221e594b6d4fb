"""The default check on nnimpl with faults planted in it.

The campaign, judge and shrinker are the real ones. Only the worker is replaced, by a fork.
"""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

from faults import suite
from faults.planting import Change, Died, in_child, watchdog
from nncheck.backends import Target
from nncheck.judging.judge import Judge
from nncheck.running import dispatch, jobs
from nncheck.running.campaign import Campaign, Plan
from nncheck.running.results import Results
from nnspec.profiles import REFERENCE


class _Enough(Exception):
    pass


class _InProcess(Executor):
    """Runs a job only when the campaign asks for its result, so that none runs past the end."""

    def __init__(self, backend: str) -> None:
        self.backend = suite.new_backend(backend)
        self.before_batch: Callable[[], None] = lambda: None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Any = Future()
        future.result = lambda: self._result(fn, *args[1:])
        return future  # type: ignore[no-any-return]

    def _result(self, function: object, job: Any = None, avoid: Any = ()) -> object:
        judge = Judge(self.backend, REFERENCE)
        judge.pulse, judge.avoid = watchdog, avoid
        if function is not dispatch.run_batch:
            return (job or jobs.Introduce()).run(judge)
        self.before_batch()
        return job.run(judge), frozenset()


def check(
    changes: Sequence[Change],
    plan: Plan,
    is_enough: Callable[[Results], bool] = lambda results: False,
    backend: str = "numpy",
) -> Results | Died:
    """It ends early, between two batches, once the results are enough."""

    def run() -> Results:
        executor = _InProcess(backend)
        campaign = Campaign(dispatch.Setting(Target(backend)), plan, executor)

        def stop_if_enough() -> None:
            if is_enough(campaign.results):
                raise _Enough

        executor.before_batch = stop_if_enough
        with contextlib.suppress(_Enough):
            campaign.run()
        return campaign.results

    return in_child(changes, run)
