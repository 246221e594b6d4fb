"""Reading PyTorch's files without PyTorch. Its release 2.13 wrote the samples."""

import contextlib
import io
import pickle
import random
import struct
import sys
import zipfile
from collections import Counter, OrderedDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nnimpl
from nnimpl.files import CheckpointError, open_checkpoint, pickles

WEIGHT = struct.pack("<4f", 1, 2, 3, 4)


def parse(data):
    return pickles.parse(io.BytesIO(data), pickles.Resolver())


@pytest.mark.parametrize("name", ["protocol-2.pt", "protocol-4.pt", "legacy.pt"])
def test_a_training_checkpoint_loads_in_every_form(name, samples, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    loaded = nnimpl.load(samples / name)
    assert loaded["0.weight"].tolist() == [[1, 2], [3, 4]]
    assert loaded["1.weight"] is loaded["0.weight"] and loaded._metadata[""] == {"version": 1}
    assert nnimpl.load(samples / name, key="ema")["column"].tolist() == [1, 3, 5]
    with pytest.raises(CheckpointError, match="one of 'state_dict', 'ema'"):
        nnimpl.load(samples / name, key="epoch")


@pytest.mark.parametrize("old", [WEIGHT, b"hyper_parameters", struct.pack("<H", 0x40A0)])
def test_a_failed_checksum_is_refused_wherever_it_is(old, samples, tmp_path):
    data = (samples / "protocol-2.pt").read_bytes()
    assert data.count(old) == 1
    (tmp_path / "file").write_bytes(data.replace(old, bytes(len(old))))
    with pytest.raises(CheckpointError, match="fails its checksum"):
        nnimpl.load(tmp_path / "file")


def test_a_failed_checksum_in_an_npz_is_refused(tmp_path):
    np.savez(tmp_path / "file.npz", w=np.float32([0] * 5000 + [1, 2, 3, 4]))
    data = (tmp_path / "file.npz").read_bytes()
    (tmp_path / "file.npz").write_bytes(data.replace(WEIGHT, bytes(16)))
    with pytest.raises(CheckpointError, match="fails its checksum"):
        nnimpl.load(tmp_path / "file.npz")


def test_a_big_endian_or_recompressed_archive_gives_the_same_values(samples, tmp_path):
    with (
        zipfile.ZipFile(samples / "protocol-2.pt") as old,
        zipfile.ZipFile(tmp_path / "file", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        swapped = {b"little": b"big", WEIGHT: struct.pack(">4f", 1, 2, 3, 4)}
        for name in old.namelist():
            new.writestr(name, swapped.get(old.read(name), old.read(name)))
    assert nnimpl.load(tmp_path / "file")["0.weight"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["protocol-4.pt", "legacy.pt"])
def test_random_damage_gives_a_state_or_a_refusal(name, samples, tmp_path):
    sound, chance, refused = (samples / name).read_bytes(), random.Random(name), 0
    for trial in range(300):
        data = bytearray(sound)
        data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / str(trial)).write_bytes(data)
        refused += 1
        with (
            contextlib.suppress(CheckpointError),
            open_checkpoint(tmp_path / str(trial)) as checkpoint,
        ):
            for stored in checkpoint.names():
                stored.read()
            refused -= 1
    assert 50 < refused < 300


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=3)
    | st.binary(max_size=3)
)
VALUES = st.recursive(
    SCALARS | st.frozensets(SCALARS, max_size=2) | st.sets(SCALARS, max_size=2),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.dictionaries(SCALARS, inner, max_size=3)
        | st.dictionaries(SCALARS, inner, max_size=3).map(OrderedDict)
    ),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES)
def test_plain_values_are_read_as_pickle_reads_them(value):
    value = [value, value, 1j, Counter("a"), np.float32(0.5), bytearray(b"a")]
    for protocol in range(1, 6):
        assert parse(pickle.dumps(value, protocol)) == value


def test_a_key_that_would_take_for_ever_to_hash_is_refused():
    doubled = b")" + b"2\x86" * 80
    with pytest.raises(CheckpointError, match="a key of more than"):
        parse(b"}" + doubled + b"Ns.")
