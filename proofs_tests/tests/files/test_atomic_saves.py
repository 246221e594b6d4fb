import errno
import itertools
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

import nnimpl


def state(value, count=3):
    return {f"w{n}": nnimpl.full((1000,), float(value)) for n in range(count)}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_kill_in_the_middle_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "state"
    nnimpl.save(state(1), path)
    before = path.read_bytes()
    script = """
import os, signal, sys, numpy, nnimpl
from nnimpl.files import Checkpoint, Stored, write_checkpoint
def pieces(size):
    yield numpy.zeros(size, "f4")
    os.kill(os.getpid(), signal.SIGKILL)
write_checkpoint(Checkpoint({"w": Stored(nnimpl.float32, (10**6,), pieces)}), sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    assert any(draft.stat().st_size for draft in tmp_path.glob(".*.partial"))


@pytest.mark.parametrize("shard_size", [None, 4000])
def test_running_out_of_room_leaves_the_old_state_and_no_draft(shard_size, tmp_path, contents):
    nnimpl.save(state(1), tmp_path / "state", shard_size=shard_size)
    files = sorted(tmp_path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    larger = state(2) | {"large": nnimpl.zeros(2**21)}
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            nnimpl.save(larger, tmp_path / "state", shard_size=shard_size)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert contents(nnimpl.load(tmp_path / "state")) == contents(state(1))
    assert sorted(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("old, new", [(1, 1), (1, 2), (2, 1), (2, 2), (2, 3), (3, 2)])
def test_a_folder_holds_one_whole_state_at_every_step(old, new, tmp_path, contents, monkeypatch):
    nnimpl.save(state(1, old), tmp_path, shard_size=4000)
    seen = []

    def watched(operation):
        def run(*arguments, **options):
            operation(*arguments, **options)
            seen.append(contents(nnimpl.load(tmp_path)))

        return run

    for name in ("replace", "unlink", "link", "fsync"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    nnimpl.save(state(2, new), tmp_path, shard_size=4000)
    monkeypatch.undo()
    runs = [found for found, _ in itertools.groupby(seen)]
    assert runs[-1] == contents(state(2, new))
    assert runs[:-1] in ([], [contents(state(1, old))])
    assert len(list(tmp_path.iterdir())) == new + (new > 1)


@pytest.mark.parametrize("shard_size", [None, 4000])
def test_a_replaced_file_keeps_its_permissions(shard_size, tmp_path):
    nnimpl.save(state(1, 2), tmp_path / "state", shard_size=shard_size)
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        path.chmod(0o640)
    nnimpl.save(state(2, 3), tmp_path / "state", shard_size=shard_size)
    assert set(map(mode, filter(os.path.isfile, tmp_path.rglob("*")))) == {0o640}


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "plain").touch()
    nnimpl.save({}, tmp_path / "state")
    assert mode(tmp_path / "state") == mode(tmp_path / "plain")


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_replaced_and_the_file_behind_it_stays(exists, tmp_path):
    if exists:
        (tmp_path / "step-1").write_text("old")
    (tmp_path / "latest").symlink_to("step-1")
    nnimpl.save(state(1), tmp_path / "latest")
    assert not (tmp_path / "latest").is_symlink() and list(nnimpl.load(tmp_path / "latest"))
    assert [path.read_text() for path in tmp_path.glob("step-1")] == ["old"] * exists


def test_a_pipe_is_left_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        nnimpl.save(state(1), tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_missing_folder_is_reported_under_the_name_given(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/state'"):
        nnimpl.save({}, tmp_path / "absent" / "state")
