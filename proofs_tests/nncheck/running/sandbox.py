"""A process of its own for a backend, so that a crash or a hang ends only that process.

The child keeps its current program and step in a small shared file. The parent reads that only to
notice a hang, and to say what was running when the child died.
"""

import contextlib
import mmap
import os
import pickle
import queue
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nncheck.backends.base import Lost
from nncheck.errors import CannotRun
from nncheck.programs.format import MOST_BYTES, Program

STARTUP_SECONDS = 180
# A count that grows with each step, the step's index or IDLE, and the size of the program after it.
HEADER = struct.Struct("<QqQ")
IDLE = -1


@dataclass
class Crash(Exception):
    cause: str
    program: Program  # up to the operation that was running; empty if none was


class Pulse:
    """The shared file."""

    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)
        self.count = self.size = 0

    def announce(self, program: Program) -> None:
        data = pickle.dumps(program)
        self.size = len(data)
        self.memory[HEADER.size : HEADER.size + self.size] = data

    def beat(self, index: int | None) -> None:
        self.count += 1
        HEADER.pack_into(self.memory, 0, self.count, IDLE if index is None else index, self.size)

    def read(self) -> tuple[int, bool]:
        count, index, _ = HEADER.unpack_from(self.memory)
        return count, count > 0 and index != IDLE

    def running(self) -> Program:
        _, index, size = HEADER.unpack_from(self.memory)
        if not self.read()[1]:
            return ()
        program: Program = pickle.loads(self.memory[HEADER.size : HEADER.size + size])
        return program[: index + 1]


class Sandbox:
    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="nnspec-", ignore_cleanup_errors=True)
        pulse, self.output = Path(self.folder.name, "pulse"), Path(self.folder.name, "output")
        with pulse.open("wb") as file:
            file.truncate(HEADER.size + 4 * MOST_BYTES)
        self.pulse = Pulse(pulse)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        with self.output.open("ab") as output:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "nncheck.running.worker", str(pulse)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env={**threads, **os.environ, "TMPDIR": self.folder.name},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self.answers: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.child.stdout is not None
        try:
            with self.child.stdout, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self.answers.put((pickle.load(self.child.stdout),))
        finally:
            self.answers.put(None)

    def ask(self, request: object, patience: float, starting: bool = False) -> Any:
        """`patience` is the seconds that one operation may take; when starting, the whole call."""
        assert self.child.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # a dead child is noticed below
            self.child.stdin.write(pickle.dumps(request))
            self.child.stdin.flush()
        last, since = self.pulse.read(), time.monotonic()
        while True:
            try:
                answer = self.answers.get(timeout=0.2)
                break
            except queue.Empty:
                now = self.pulse.read()
            if self.output.stat().st_size > 2**24:  # only the last lines are ever shown
                os.truncate(self.output, 0)
            if now != last:
                last, since = now, time.monotonic()
            elif (starting or now[1]) and time.monotonic() - since > patience:
                raise self._crash(f"hangs: no answer in {patience:g} s{self._last_words()}")
        if answer is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(5)
            self._kill()
            raise self._crash(f"crashes: {_ending(self.child.returncode)}{self._last_words()}")
        if isinstance(answer[0], Lost):
            raise self._crash(f"{answer[0]}{self._last_words()}")
        if isinstance(answer[0], CannotRun):
            raise answer[0]
        return answer[0]

    def _last_words(self) -> str:
        lines = self.output.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
        return f"; its last output was: {lines[-1][:300]}" if lines else ""

    def _crash(self, cause: str) -> Crash:
        self._kill()
        crash = Crash(cause, self.pulse.running())
        self.close()
        return crash

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.child.pid, signal.SIGKILL)  # with whatever the backend started
        self.child.wait()

    def close(self) -> None:
        self._kill()
        assert self.child.stdin is not None
        with contextlib.suppress(OSError):
            self.child.stdin.close()
        self.folder.cleanup()


def _ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or "a signal"
