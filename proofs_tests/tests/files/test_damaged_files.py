import contextlib
import io
import json
import os
import pickle
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors
from hypothesis import given, settings
from hypothesis import strategies as st

import nnimpl
from nnimpl.files import CheckpointError, open_checkpoint

LEAN = b'{"format":"torchlean_state_bits_v1","state":[{"shape":%b,"values":[%b]}]}'
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 46807446\n"


def tensor(begin, end, shape=None, dtype="U8"):
    shape = [end - begin] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npz_claiming(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w") as archive,
        archive.open("w.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


def refusal(path):
    """The message, which must be one short line that cost little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(CheckpointError) as caught:
            nnimpl.load(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
    message = str(caught.value).replace(str(path), "")
    assert message.isprintable() and len(message) < 500
    return message


HEADERS = {
    "truncated": ({"w": tensor(0, 8)}, b"1234"),
    "trailing bytes": ({"w": tensor(0, 2)}, b"1234"),
    "overlap": ({"a": tensor(0, 3), "b": tensor(2, 4)}, b"1234"),
    "hole": ({"a": tensor(0, 1), "b": tensor(2, 4)}, b"1234"),
    "impossible offsets": ({"w": tensor(4, 0, [4])}, b"1234"),
    "offsets claim 1,000,000,000,000": ({"w": tensor(0, 10**12)}, b"1234"),
    "does not fit": ({"w": tensor(0, 4, [10**6, 10**6])}, b"1234"),
    "too large": ({"w": tensor(0, 0, [0, 2**62, 2**62])}, b""),
    "dimensions": ({"w": tensor(0, 1, [1] * 1000)}, b"1"),
    "natural numbers": ({"w": tensor(0, 1, [-1, -1])}, b"1"),
    "unknown dtype": ({"\x1b[2J\n" * 9999: tensor(0, 1, dtype=["F3"])}, b"1"),
    "needs a dtype": ({"w": 1}, b""),
    "strings to strings": ({"__metadata__": {"a": 1}}, b""),
    "metadata is damaged": ({"__metadata__": {"nnspec": "[]"}}, b""),
    "duplicate key 'w'": (b'{"w":1,"w":2}', b""),
    "nested too deeply": (b'{"w":' + b"[" * 10**6, b""),
    "too many digits": (b'{"w":' + b"9" * 10**6 + b"}", b""),
    "damaged or truncated JSON": (b'{"\xff":1}', b""),
}
FILES = {
    "empty": b"",
    "Git LFS pointer": POINTER,
    "web page": b"<!DOCTYPE html><title>Sign in</title>",
    "bare pickle": pickle.dumps({"w": 1}),
    "not a safetensors": bytes(range(1, 100)),
    "header claims 4,000,000,000": struct.pack("<Q", 4 * 10**9) + b"{}",
    "truncated: the header": struct.pack("<Q", 99_000_000) + b"{}",
    "no format tag": b'{"model_type": "gpt2"}',
    "no 'state' list": b'{"format": "torchlean_state_bits_v1", "params": []}',
    "nested too deeply": b"[" * 10**6,
    "too many digits": LEAN % (b"[1]", b"9" * 10**6),
    "natural number": LEAN % (b"[1]", b"9" * 10**6 + b"e1"),
    "there are 1 values": LEAN % (b"[1000000,1000000]", b"1"),
    "truncated JSON": (LEAN % (b"[1]", b"1"))[:-3],
    "64": LEAN.replace(b"bits", b"binary_15_112_16383_ieee") % (b"[1]", b"1"),
    "truncated: the file claims": b"TLSF32B" + struct.pack("<5Q", 1, 1, 1, 2**40, 2**40),
    "is a pickle": npz(w=np.array([{}], object)),
    "not a number": npz(w=np.array(["text"])),
    "damaged zip": npz(w=np.ones(9))[:-30],
    "does not fit its size": npz_claiming((10**6, 10**6)),
}


@pytest.mark.parametrize("cause", HEADERS)
def test_a_bad_header_is_refused_with_its_cause(cause, tmp_path, container):
    (tmp_path / "file").write_bytes(container(*HEADERS[cause]))
    assert cause in refusal(tmp_path / "file")


@pytest.mark.parametrize("cause", FILES)
def test_a_bad_file_is_refused_with_its_cause(cause, tmp_path):
    (tmp_path / "file").write_bytes(FILES[cause])
    assert cause in refusal(tmp_path / "file")


def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")


def test_a_file_that_shrinks_while_open_is_refused(tmp_path):
    nnimpl.save({"w": nnimpl.ones(1000)}, tmp_path / "file")
    with open_checkpoint(tmp_path / "file") as checkpoint:
        os.truncate(tmp_path / "file", 500)
        with pytest.raises(CheckpointError, match="truncated while"):
            checkpoint.entries["w"].read()


@pytest.mark.parametrize("kind", ["safetensors", "json", "stream", "npz", "index"])
def test_random_damage_gives_a_state_or_a_refusal(kind, tmp_path, samples):
    path, state = (
        tmp_path / "model.safetensors.index.json",
        {"a": nnimpl.ones(2), "b": nnimpl.ones(1)},
    )
    if kind == "stream":
        nnimpl.save(state, path, format="torchlean-stream")
    elif kind == "index":
        nnimpl.save(state, tmp_path, shard_size=4)
    elif kind == "npz":
        with path.open("wb") as file:
            np.savez_compressed(file, a=np.ones((2, 2)).T, b=np.arange(3))
    else:
        name = "complex128.json" if kind == "json" else "version-1.safetensors"
        path.write_bytes((samples / name).read_bytes())
    sound, chance, refused = path.read_bytes(), random.Random(kind), 0
    with path.open("r+b", buffering=0) as file:
        for _ in range(1000):
            data = bytearray(sound)
            for _ in range(chance.randint(1, 2)):
                at = chance.randrange(len(data))
                new = chance.choice([chance.randbytes(1), bytes([chance.choice(b'019-e[]{}",\0')])])
                data[at : at + chance.choice([1, 1, 1, 1, 0, 5])] = new
            file.truncate(os.pwrite(file.fileno(), data, 0))
            try:
                nnimpl.load(path)
            except CheckpointError:
                refused += 1
    assert 300 < refused < 1000


SMALL = st.integers(-1, 4)
DECLARATION = st.builds(
    lambda begin, size, shape, dtype: tensor(begin, begin + size, shape, dtype),
    st.sampled_from([0, 0, 0, 1, 2, -1]),
    SMALL,
    st.none() | st.lists(SMALL | st.sampled_from([1.0, True]), max_size=2),
    st.sampled_from(["U8", "U8", "F16", "F4", "F6_E3M2", "u8"]),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from("ab"), DECLARATION), st.sampled_from([0, 0, 0, 1, -1]))
def test_we_accept_exactly_what_the_library_accepts(tmp_path_factory, container, header, slack):
    size = max([entry["data_offsets"][1] for entry in header.values()], default=0) + slack
    path = tmp_path_factory.getbasetemp() / "compared.safetensors"
    path.unlink(missing_ok=True)
    path.write_bytes(container(header, bytes(max(size, 0))))
    ours = theirs = None
    with contextlib.suppress(CheckpointError):
        ours = {key: list(value.shape) for key, value in nnimpl.load(path).items()}
    with contextlib.suppress(safetensors.SafetensorError):
        theirs = {key: value["shape"] for key, value in safetensors.deserialize(path.read_bytes())}
    assert ours == theirs


@pytest.mark.parametrize(
    "shard, cause",
    [
        ("absent.safetensors", "'absent.safetensors' is missing"),
        ("../outside.safetensors", "outside the index's folder"),
        ("inner/../../outside.safetensors", "outside the index's folder"),
        ("..\\outside.safetensors", "outside the index's folder"),
        ("{parent}/outside.safetensors", "outside the index's folder"),
        ("a\0b", "not a file name"),
        ("model.safetensors.index.json", "a shard must be"),
        ("other.safetensors", "lacks it"),
        ("pointer.safetensors", "Git LFS"),
    ],
)
def test_a_bad_shard_is_refused_with_its_cause(shard, cause, tmp_path):
    (folder := tmp_path / "model").mkdir()
    nnimpl.save({"w": nnimpl.ones(1)}, tmp_path / "outside.safetensors")
    nnimpl.save({"v": nnimpl.ones(1)}, folder / "other.safetensors")
    (folder / "pointer.safetensors").write_bytes(POINTER)
    index = {"weight_map": {"w": shard.format(parent=tmp_path)}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert cause in refusal(folder)
