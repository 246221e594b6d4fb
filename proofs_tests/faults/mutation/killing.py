"""Judging mutants by the default check's programs, without running those that cannot matter."""

import os
import sys
import threading
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from random import Random
from types import FrameType
from typing import Any

from faults import suite
from faults.mutation.mutants import Mutant, files_in_scope
from faults.planting import Died, in_child, path_of, watchdog
from nncheck.errors import CannotRun
from nncheck.judging.judge import Judge
from nncheck.running.jobs import Batch
from nnspec.machine.scenes import InterruptedLoad
from nnspec.profiles import REFERENCE

Line = tuple[str, int]
AT_IMPORT = -1


class Trial:
    """The check's programs, and the lines of nnimpl that each of them runs."""

    def __init__(self, searches: Iterable[Batch]) -> None:
        drawn = [trace for batch in searches for trace in suite.traces_of(batch)]
        Random(0).shuffle(drawn)  # so that the first few programs to reach a line are varied
        directed = [trace for batch in suite.directed() for trace in suite.traces_of(batch)]
        self.traces, self.directed = directed + drawn, len(directed)
        reached = in_child(None, self._lines_reached)
        if isinstance(reached, Died | str):
            raise CannotRun(f"nnimpl fails the check with no mutant: {reached}")
        self.reached = reached
        # This scene sets a tracer of its own, which hides its lines from ours.
        self.untraced = {
            number
            for number, trace in enumerate(self.traces)
            if any(isinstance(op, InterruptedLoad) for op in trace.program)
        }
        self._sound: set[int] = set()

    def _lines_reached(self) -> dict[Line, set[int]] | str:
        reached: dict[Line, set[int]] = defaultdict(set)
        files = {str(path_of(file)): file for file in files_in_scope()}
        running = AT_IMPORT

        def on_line(frame: FrameType, event: str, argument: object) -> Callable[..., Any]:
            reached[files[frame.f_code.co_filename], frame.f_lineno].add(running)
            return on_line

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            code = frame.f_code
            is_function = code.co_flags & 1  # not the body of a module or of a class
            return on_line if is_function and code.co_filename in files else None

        sys.settrace(on_call)
        threading.settrace(on_call)
        judge = Judge(suite.new_backend(), REFERENCE)
        for running, trace in enumerate(self.traces):  # noqa: B007 (`on_line` reads it)
            # A cached plan would hide that this program depends on the kernel.
            sys.modules["nnimpl.numbers.casting"]._plan.cache_clear()
            if found := judge.run(trace):
                return f"{found[0].clause.id}: {found[0].wrong}"
        return dict(reached)

    def reaching(self, mutant: Mutant) -> list[int]:
        found = set[int]().union(*(self.reached.get((mutant.file, n), ()) for n in mutant.lines))
        if mutant.file.startswith("nnimpl/nn/state/"):
            found |= self.untraced
        return list(range(len(self.traces))) if AT_IMPORT in found else sorted(found)

    def killer(self, mutant: Mutant, most_drawn: int | None = None) -> str | None:
        """The clause of the first divergence, or how the backend broke; None for a survivor."""
        numbers = self.reaching(mutant)
        if most_drawn is not None:
            del numbers[bisect_left(numbers, self.directed) + most_drawn :]
        outcome = in_child(mutant.change, lambda: self._first_wrong(numbers)) if numbers else None
        if outcome is None or isinstance(outcome, Died):
            return outcome.cause if outcome else None
        number, clause = outcome
        # Leaving out the programs before it must not be what makes a program fail.
        if number not in self._sound:
            if in_child(None, lambda: self._first_wrong([number])) is not None:
                raise CannotRun(f"run alone, a program breaks {clause} with no mutant")
            self._sound.add(number)
        return clause

    def _first_wrong(self, numbers: list[int]) -> tuple[int, str] | None:
        # Some mutants make RE2 or numpy print. Python's own stream keeps the old file.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
        try:
            judge = Judge(suite.new_backend(), REFERENCE)
        except CannotRun:
            return numbers[0], "does not start"
        judge.pulse = watchdog
        for number in numbers:
            if found := judge.run(self.traces[number]):
                return number, found[0].clause.id
        return None
