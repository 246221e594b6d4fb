"""A long-lived process that answers each line of JSON with one line of JSON.

It shares its parent's standard error and process group. So the sandbox that notices a hang has its
last output, and ends it together with everything that it started.
"""

import contextlib
import json
import subprocess
import threading
from collections.abc import Sequence
from typing import Any

from nncheck.backends.base import Lost
from nncheck.errors import CannotRun

MOST_ANSWER_BYTES = 16 * 2**20


class Child:
    def __init__(self, command: Sequence[str]) -> None:
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise CannotRun(f"cannot start {command[0]}: {error.strerror}") from None
        self.count = 0
        self.turn = threading.Lock()  # the threads of a Dask worker share one backend

    def ask(self, **request: object) -> dict[str, Any]:
        """The answer must repeat the request's `id`, so a stray line is never taken for one."""
        assert self.process.stdin is not None and self.process.stdout is not None
        with self.turn:
            number = self.count = self.count + 1
            with contextlib.suppress(OSError):  # a dead child is noticed below
                self.process.stdin.write(json.dumps({"id": number, **request}).encode() + b"\n")
                self.process.stdin.flush()
            line = self.process.stdout.readline(MOST_ANSWER_BYTES)
        if not line:
            with contextlib.suppress(subprocess.TimeoutExpired):
                raise self.lost(f"crashes: exit status {self.process.wait(2)}")
            raise self.lost("closes its standard output")
        start = line[:200].decode(errors="replace").strip()
        if len(line) == MOST_ANSWER_BYTES:
            raise self.lost(f"floods: a line of over {MOST_ANSWER_BYTES >> 20} MiB, from {start!r}")
        with contextlib.suppress(ValueError, RecursionError):
            answer = json.loads(line)
            if isinstance(answer, dict) and answer.get("id") == number:
                return answer
        raise self.lost(f"answers with no JSON object that has the request's id: {start!r}")

    def lost(self, cause: str) -> Lost:
        self.process.kill()
        self.process.wait()
        return Lost(cause)
