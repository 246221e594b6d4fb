import json
import struct

import numpy as np
import pytest

import nnimpl
from nnimpl.files import (
    CheckpointError,
    open_checkpoint,
    read_torchlean_json,
    read_torchlean_stream,
    write_checkpoint,
)
from nnimpl.numbers.dtypes import DTYPES

NATIVE32 = "torchlean_state_float32_bits_v1"
NATIVE64 = "torchlean_state_bits_v1"
TF32 = "torchlean_state_binary_8_10_127_ieee_v1"
SAMPLES = {
    "float64": [
        np.array([[0.1, -0.0, np.inf], [np.nan, 2.0**-1074, -2.5]]),
        np.array(3.0),
        np.zeros(0),
    ],
    "float32": [np.array([0.1, -np.inf, np.nan, 2.0**-149], np.float32)],
    "complex128": [np.array([1 - 2j, complex(-0.0, 2.0**-1074)])],
}
STREAM = b"TLSF32B" + struct.pack("<6Q2f", 1, 1, 2, 1, 2, 2, 1.0, -0.0)


def document(values, tag=NATIVE32, shape="[1]"):
    return f'{{"format":"{tag}","state":[{{"shape":{shape},"values":[{values}]}}]}}'.encode()


@pytest.mark.parametrize("name", SAMPLES)
def test_leans_files_have_the_right_bits_and_round_trip(name, samples, tmp_path, contents):
    loaded = nnimpl.load(samples / f"{name}.json")
    expected = {str(n): nnimpl.from_numpy(array) for n, array in enumerate(SAMPLES[name])}
    assert contents(loaded) == contents(expected)
    nnimpl.save(loaded, tmp_path / "again.json", format="torchlean-json")
    again, original = (
        (tmp_path / "again.json").read_bytes(),
        (samples / f"{name}.json").read_bytes(),
    )
    assert json.loads(again) == json.loads(original)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_editors_save_it_reads_the_same(encoding, samples, tmp_path, contents):
    edited = json.loads((samples / "float64.json").read_bytes()) | {"note": "é"}
    text = "\n" * 99 + json.dumps(edited, indent=1, sort_keys=True, ensure_ascii=False)
    (tmp_path / "edited.txt").write_text(text, encoding, newline="\r\n")
    assert contents(nnimpl.load(tmp_path / "edited.txt")) == contents(
        nnimpl.load(samples / "float64.json")
    )


@pytest.mark.parametrize(
    "name",
    [n for n, d in DTYPES.items() if d.is_floating_point and d.itemsize < 4 and "e8m0" not in n],
)
def test_configured_formats_keep_every_word(name, tmp_path, random_tensor, contents):
    state = {"0": random_tensor(DTYPES[name], (50, 40))}
    nnimpl.save(state, tmp_path / "state", format="torchlean-json")
    assert contents(nnimpl.load(tmp_path / "state")) == contents(state)


@pytest.mark.parametrize(
    "tag, value",
    [
        (TF32, "262143"),
        ("torchlean_state_binary_8_23_127_ieee_v1", "4290772993"),
        ("torchlean_state_binary_20_43_9_finite_v1", "18446744073709551615"),
        (f"torchlean_state_complex_v1({NATIVE32})", "[1,2]"),
        (f"torchlean_state_complex_v1({TF32})", "[1,2]"),
        ("torchlean_state_complex_v1(torchlean_state_binary_5_10_15_ieee_v1)", "[1,2]"),
        (f"torchlean_state_complex_v1(torchlean_state_complex_v1({NATIVE64}))", "[[1,2],[3,4]]"),
    ],
)
@pytest.mark.parametrize("shape", ["[1]", "[]"])
def test_a_checkpoint_is_written_back_under_its_own_tag(tag, value, shape, tmp_path):
    (tmp_path / "in").write_bytes(document(value, tag, shape))
    with open_checkpoint(tmp_path / "in") as checkpoint:
        write_checkpoint(checkpoint, tmp_path / "out", "torchlean-json")
    assert (tmp_path / "out").read_bytes() == document(value, tag, shape)


def test_a_format_without_a_dtype_loads_exactly_or_not_at_all(tmp_path):
    (tmp_path / "in").write_bytes(document(127 << 10 | 1, TF32))
    loaded = nnimpl.load(tmp_path / "in")["0"]
    assert (loaded.dtype, loaded.item()) == (nnimpl.float32, 1 + 2**-10)
    (tmp_path / "in").write_bytes(document(1, "torchlean_state_binary_15_10_16383_ieee_v1"))
    with pytest.raises(CheckpointError, match="no dtype holds"):
        nnimpl.load(tmp_path / "in")


def test_the_earlier_tag_keeps_its_tensors_under_params():
    data = document(5, "torchlean_paramlist_bits_v1").replace(b'"state"', b'"params"')
    [(shape, words)] = read_torchlean_json(data, NATIVE64, [(1,)])
    assert (shape, words.tolist(), words.dtype) == ((1,), [5], np.uint64)


@pytest.mark.parametrize(
    "text, word", [("1e2", 100), ("-0", 0), ("1.5E+1", 15), ("0e999999999", 0), ("7e-0", 7)]
)
def test_naturals_are_read_as_lean_reads_them(text, word):
    assert read_torchlean_json(document(text))[0][1].tolist() == [word]


@pytest.mark.parametrize(
    "data",
    [
        *map(document, ["1.0", "100e-2", "true", "-1", "-1e0", "null", '"1"', "NaN", "[1]"]),
        *map(document, [2**32, 0x7FC00001, 0xFFC00000, "1e999999999", "1,2", ""]),
        document(0x7FF8000000000001, NATIVE64),
        document(2**19, TF32),
        document(1, "torchlean_state_bits_v2"),
        document(1, shape="[true]"),
        document(1, shape="1"),
        *(
            document(pair, f"torchlean_state_complex_v1({TF32})")
            for pair in ("1", "[1]", "[1,2,3]")
        ),
        document("", shape="[0]").replace(b',"values":[]', b""),
        b"[]",
    ],
)
def test_malformed_json_is_refused(data):
    with pytest.raises(ValueError):
        read_torchlean_json(data)


@pytest.mark.parametrize(
    "expected", [{"tag": NATIVE64}, {"shapes": []}, {"shapes": [()]}, {"shapes": [(1,), (1,)]}]
)
def test_another_tag_count_or_shape_is_refused(expected):
    assert read_torchlean_json(document(1), NATIVE32, [(1,)])
    with pytest.raises(ValueError):
        read_torchlean_json(document(1), **expected)


def test_the_stream_has_the_documented_layout(tmp_path):
    nnimpl.save({"w": nnimpl.tensor([[1.0, -0.0]])}, tmp_path / "out", format="torchlean-stream")
    assert (tmp_path / "out").read_bytes() == STREAM
    assert nnimpl.load(tmp_path / "out")["0"].numpy().tobytes() == STREAM[-8:]
    [(shape, words)] = read_torchlean_stream(STREAM, [(1, 2)])
    assert (shape, words.tolist()) == ((1, 2), [[0x3F800000, 0x80000000]])


def test_a_stream_that_is_cut_extended_or_miscounted_is_refused():
    damaged = [STREAM[:size] for size in range(len(STREAM))] + [STREAM + b"\0"]
    damaged += [STREAM[:at] + b"\x09" + STREAM[at + 1 :] for at in range(len(STREAM) - 8)]
    for data in damaged:
        with pytest.raises(CheckpointError):
            read_torchlean_stream(data)
    with pytest.raises(CheckpointError, match="shape"):
        read_torchlean_stream(STREAM, [(2, 1)])


@pytest.mark.parametrize(
    "format, state, message",
    [
        ("json", {"a": nnimpl.ones(1), "b": nnimpl.ones(1).half()}, "mixed dtypes: 'a'.*'b'"),
        ("json", {"a": nnimpl.tensor([1])}, "only floats"),
        ("json", {"a": {"step": 1}}, "extra state"),
        ("json", {"a": nnimpl.from_numpy(np.uint32([0x7FC00001]).view("f4"))}, "0x7fc00001"),
        ("json", {"a": nnimpl.from_numpy(np.uint32([0, 0xFFC00000]).view("c8"))}, "0xffc00000"),
        ("stream", {"a": nnimpl.ones(1).double()}, "only float32"),
    ],
)
def test_a_state_that_torchlean_cannot_hold_is_refused(format, state, message, tmp_path):
    with pytest.raises(CheckpointError, match=message):
        nnimpl.save(state, tmp_path / "out", format=f"torchlean-{format}")
    assert not list(tmp_path.iterdir())
