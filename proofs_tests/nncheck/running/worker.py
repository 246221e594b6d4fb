"""The child in a sandbox: starts the backend, then runs the jobs that it is sent."""

import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from nncheck.backends.base import Lost
from nncheck.errors import CannotRun
from nncheck.judging.judge import Judge
from nncheck.running.sandbox import Pulse


def _die_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    # The pipes are ours alone: the backend prints to the log, and reads nothing.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_die_with_parent, args=(os.getppid(),), daemon=True).start()
    pulse = Pulse(Path(sys.argv[1]))
    backend = None
    while requests.peek(1):
        setting, job, avoid = pickle.load(requests)
        try:
            backend = backend or setting.target.load()
            judge = Judge(backend, setting.profile_for(backend))
            judge.announce, judge.pulse, judge.avoid = pulse.announce, pulse.beat, avoid
            answer = job.run(judge)
        except (CannotRun, Lost) as error:
            answer = error
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    main()
