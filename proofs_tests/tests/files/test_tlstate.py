"""`TLSTATE` in nnimpl beside the spec, and both beside bytes worked out by hand."""

import math
import random
import struct

import numpy as np
import pytest

import nnimpl
from nnimpl.files import (
    CheckpointError,
    open_checkpoint,
    read_torchlean_state,
    write_checkpoint,
)
from nnimpl.files.checkpoint import BLOCK
from nnspec.numbers import encodings, tlstate
from nnspec.numbers.container import Stored

NATIVE32 = "torchlean_state_float32_bits_v1"
FLOAT4, FLOAT6, TF32, ODD = (
    f"torchlean_state_binary_{fields}_v1"
    for fields in ("2_1_1_finite", "3_2_3_finite", "8_10_127_ieee", "11_28_1023_ieee")
)
REALS = [NATIVE32, "torchlean_state_bits_v1", FLOAT4, FLOAT6, TF32, ODD]
REALS += [f"torchlean_state_binary_{fields}_ieee_v1" for fields in ("5_10_15", "8_23_127")]


def pair(tag):
    return f"torchlean_state_complex_v1({tag})"


TAGS = [*REALS, *map(pair, REALS), pair(pair(FLOAT6)), pair(pair(NATIVE32))]
SHAPES = ((2, 3), (), (0, 2), (1,))


def file_of(tag, words):
    """One vector."""
    counts = struct.pack("<4Q", 1, 1, len(words), len(words))
    head = b"TLSTATE" + struct.pack("<2Q", 1, len(tag)) + tag.encode()
    return head + counts + bytes.fromhex("".join(words))


def drawn(scalar_type, draw):
    if isinstance(scalar_type, encodings.Complex):
        return drawn(scalar_type.inner, draw), drawn(scalar_type.inner, draw)
    width = scalar_type.format.width
    return draw.choice([draw.getrandbits(width), draw.getrandbits(width), 2**width - 1])


def random_file(tag):
    scalar_type, draw = encodings.parse_tag(tag)[0], random.Random(tag)
    values = [[drawn(scalar_type, draw) for _ in range(math.prod(shape))] for shape in SHAPES]
    return tlstate.write(tuple(map(Stored, SHAPES, map(tuple, values))), scalar_type)[0]


def both(data, tag, shapes):
    """What the spec and nnimpl read, as flat words; None for a refusal."""
    tensors, _ = tlstate.read(data, encodings.parse_tag(tag)[0], shapes)
    refused = isinstance(tensors, encodings.Refusal)
    expected = None if refused else [np.array(t.values, object).ravel().tolist() for t in tensors]
    try:
        found = [words.ravel().tolist() for _, words in read_torchlean_state(data, tag, shapes)]
    except CheckpointError:
        found = None
    return expected, found


@pytest.mark.parametrize(
    "tag, words, coordinates",
    [
        (NATIVE32, ["0000803f", "0000c07f"], [0x3F800000, 0x7FC00000]),
        (TF32, ["01fc07"], [0x7FC01]),
        (FLOAT4, ["0f", "02"], [15, 2]),
        (pair(FLOAT4), ["a3"], [3, 10]),
        (pair(FLOAT6), ["c10f"], [1, 63]),
        (pair(NATIVE32), ["0000803f000000c0"], [0x3F800000, 0xC0000000]),
        (FLOAT4, ["10"], None),
        (pair(FLOAT6), ["0010"], None),
        (TF32, ["000008"], None),
        (NATIVE32, ["0100c07f"], None),
        (pair(NATIVE32), ["000000000000c0ff"], None),
    ],
)
def test_words_have_the_documented_bytes(tag, words, coordinates):
    expected = coordinates and [coordinates]
    assert both(file_of(tag, words), tag, ((len(words),),)) == (expected, expected)


@pytest.mark.parametrize("tag", TAGS)
def test_what_the_spec_writes_is_read_and_written_back_bit_for_bit(tag, tmp_path):
    data = random_file(tag)
    expected, found = both(data, tag, SHAPES)
    assert found == expected is not None
    (tmp_path / "0").write_bytes(data)
    for step, format in enumerate(("torchlean-json", "torchlean-state", "torchlean-state")):
        with open_checkpoint(tmp_path / str(step)) as checkpoint:
            write_checkpoint(checkpoint, tmp_path / str(step + 1), format)
    assert (tmp_path / "3").read_bytes() == data


@pytest.mark.parametrize("tag", [NATIVE32, TF32, pair(FLOAT6)])
def test_every_cut_and_changed_byte_gets_the_specs_answer(tag):
    data = random_file(tag)
    for damaged in [*(data[:size] for size in range(len(data))), data + b"\0"]:
        assert both(damaged, tag, SHAPES) == (None, None)
    for at in range(len(data)):
        for bit in (1, 128):
            expected, found = both(
                data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :], tag, SHAPES
            )
            assert found == expected


def test_another_tag_is_refused_and_the_earlier_json_tag_is_no_tag():
    assert both(file_of(FLOAT4, ["01"]), FLOAT6, ((1,),)) == (None, None)
    earlier = file_of("torchlean_paramlist_bits_v1", ["00" * 8])
    assert both(earlier, "torchlean_state_bits_v1", ((1,),)) == (None, None)


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "float4_e2m1fn"])
def test_a_state_of_several_blocks_round_trips(dtype, tmp_path, contents):
    values = np.random.default_rng(0).standard_normal(BLOCK + 3, np.float32)
    state = {"0": nnimpl.from_numpy(nnimpl.cast(values, dtype))}
    nnimpl.save(state, tmp_path / "state", format="torchlean-state")
    assert contents(nnimpl.load(tmp_path / "state")) == contents(state)


def test_a_nan_that_a_native_tag_lacks_is_neither_written_nor_loaded(tmp_path):
    state = {"w": nnimpl.from_numpy(np.uint32([0x7FC00001]).view("f4"))}
    with pytest.raises(CheckpointError, match="0x7fc00001"):
        nnimpl.save(state, tmp_path / "state", format="torchlean-state")
    (tmp_path / "state").write_bytes(file_of(NATIVE32, ["0100c07f"]))
    with pytest.raises(CheckpointError, match="not the canonical NaN"):
        nnimpl.load(tmp_path / "state")
