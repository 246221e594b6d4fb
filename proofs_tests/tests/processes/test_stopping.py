"""A command that is stopped by a signal never exits 0, and leaves no process."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
HANGS = "import subprocess, time; subprocess.Popen(['sleep', '600']); time.sleep(600)"
EXEC = shlex.quote(shlex.join([sys.executable, "-Sc", HANGS]))


def parents():
    """Of each live process."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid, table):
    children = {child for child, parent in table.items() if parent == pid}
    return children.union(*(descendants(child, table) for child in children))


def eventually(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def stopped(tmp_path):
    """Starts a command, and signals it once it has `count` processes below it."""
    (tmp_path / "hanging.py").write_text(HANGS)
    (tmp_path / "tmp").mkdir()

    def stop(line, count, *signals, ignoring=()):
        def set_signals():
            for each in SIGNALS:
                signal.signal(each, signal.SIG_IGN if each in ignoring else signal.SIG_DFL)

        with subprocess.Popen(
            [Path(sys.executable).with_name("nnspec"), *shlex.split(line)],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=set_signals,
        ) as process:
            try:
                eventually(lambda: len(descendants(process.pid, parents())) >= count, 90)
                below = descendants(process.pid, parents())
                for each in signals:
                    assert process.poll() is None
                    process.send_signal(each)
                    time.sleep(0.5 if each in ignoring else 0)
                said = process.communicate(timeout=60)[1]
            finally:
                process.kill()
        eventually(lambda: below.isdisjoint(parents()), 10)
        return process.returncode, said

    return stop


@pytest.mark.parametrize(
    ("line", "count", "sent"),
    [
        (f"check --exec {EXEC} --jobs 2", 6, signal.SIGTERM),
        (f"check hanging --python {sys.executable} --jobs 1", 3, signal.SIGINT),
        (f"sweep --exec {EXEC} --from half --to float32 --jobs 1", 3, signal.SIGHUP),
        ("prove --jobs 2", 2, signal.SIGTERM),
    ],
    ids=["exec", "python", "sweep", "prove"],
)
def test_a_stopped_command_exits_2_and_leaves_nothing(stopped, tmp_path, line, count, sent):
    status, said = stopped(line, count, sent)
    assert (status, "Traceback" in said, os.listdir(tmp_path / "tmp")) == (2, False, [])


def test_workers_do_not_outlive_a_command_that_is_killed(stopped):
    assert stopped(f"check --exec {EXEC} --jobs 1", 3, signal.SIGKILL)[0] == -signal.SIGKILL


def test_a_command_under_nohup_outlives_a_hangup(stopped):
    status, _ = stopped("prove --jobs 1", 1, signal.SIGHUP, signal.SIGINT, ignoring=[signal.SIGHUP])
    assert status == 2
