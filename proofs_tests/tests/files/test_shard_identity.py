"""A folder loads as one whole save, or not at all."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import nnimpl
from nnimpl.files import CheckpointError, open_checkpoint, reading, shards

SECOND = "model-00002-of-00002.safetensors"


def state(value, count=2):
    return {f"w{n}": nnimpl.full((1,), float(value)) for n in range(count)}


@pytest.mark.parametrize("name", [SECOND, shards.USUAL.index])
@pytest.mark.parametrize("change", [{"w0": nnimpl.zeros(1)}, {"step": 2}])
def test_a_file_copied_from_another_save_is_refused(name, change, tmp_path):
    nnimpl.save(state(1), tmp_path / "a", shard_size=4)
    nnimpl.save(state(1) | change, tmp_path / "b", shard_size=4)
    shutil.copy(tmp_path / "b" / name, tmp_path / "a")
    with pytest.raises(CheckpointError, match="from another save"):
        nnimpl.load(tmp_path / "a")


def test_shards_must_agree_under_an_index_that_another_tool_wrote(tmp_path):
    for value in (1, 2):
        nnimpl.save(state(value), tmp_path / str(value), shard_size=4)
    index = tmp_path / "1" / shards.USUAL.index
    index.write_text(json.dumps({"weight_map": json.loads(index.read_text())["weight_map"]}))
    assert list(nnimpl.load(index)) == ["w0", "w1"]
    shutil.copy(tmp_path / "2" / SECOND, tmp_path / "1")
    with pytest.raises(CheckpointError, match="from another save"):
        nnimpl.load(index)


def test_a_folder_of_the_first_release_opens_but_mixes_with_no_later_save(
    samples, tmp_path, contents
):
    old = Path(shutil.copytree(samples / "shards-0.1.0", tmp_path / "old"))
    loaded, expected = nnimpl.load(old), nnimpl.load(samples / "version-1.safetensors")
    assert contents(loaded) == contents(expected) and loaded._metadata == expected._metadata
    assert loaded["a.weight"] is loaded["z.weight"]
    nnimpl.save(loaded, tmp_path / "new", shard_size=16)
    shutil.copy(tmp_path / "new" / "model-00001-of-00004.safetensors", old)
    with pytest.raises(CheckpointError, match="from another save"):
        nnimpl.load(old)


def test_shards_without_an_identity_are_refused_if_their_index_changes(tmp_path, monkeypatch):
    safetensors.numpy.save_file({"w": np.ones(1)}, tmp_path / "w.safetensors")
    index, read = tmp_path / shards.USUAL.index, shards.read
    index.write_text('{"weight_map": {"w": "w.safetensors"}}')

    def during_a_save(*arguments):
        os.replace(shutil.copy(index, tmp_path / "draft"), index)
        return read(*arguments)

    monkeypatch.setattr(shards, "read", during_a_save)
    with pytest.raises(CheckpointError, match="changed while"):
        nnimpl.load(tmp_path)


def test_a_save_after_opening_reaches_no_reader(tmp_path):
    count = reading.MAX_OPEN_FILES + 2
    nnimpl.save(state(1, count), tmp_path, shard_size=4)
    with open_checkpoint(tmp_path) as checkpoint:
        nnimpl.save(state(2, count), tmp_path, shard_size=4)
        assert checkpoint.entries[f"w{count - 1}"].read() == 1
        with pytest.raises(CheckpointError, match="changed while"):
            checkpoint.entries["w0"].read()


def test_a_file_that_is_rewritten_in_place_while_open_is_refused(tmp_path):
    nnimpl.save(state(2), tmp_path / "new")
    nnimpl.save(state(1), tmp_path / "file")
    os.utime(tmp_path / "file", (0, 0))
    with open_checkpoint(tmp_path / "file") as checkpoint:
        shutil.copyfile(tmp_path / "new", tmp_path / "file")
        with pytest.raises(CheckpointError, match="changed while"):
            checkpoint.entries["w0"].read()


def test_300_shards_load_under_a_limit_of_256_open_files(tmp_path, contents):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        nnimpl.save(state(1, 300), tmp_path, shard_size=4)
        assert contents(nnimpl.load(tmp_path)) == contents(state(1, 300))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.slow
def test_processes_that_save_and_load_at_once_never_give_a_mixture():
    script = Path(__file__).parents[2] / "benchmarks" / "concurrent_saves.py"
    ran = subprocess.run([sys.executable, script, "20"], capture_output=True, check=True)
    writers, readers = json.loads(ran.stdout).values()
    assert (writers["whole"], writers["failed saves"]) == (20, 0)
    assert (readers["mixed"], readers["failed saves"]) == (0, 0) and readers["whole"]
