"""The spec's TorchLean encodings, on files that Lean wrote and on what Lean refuses."""

import json
import struct
from decimal import Decimal
from pathlib import Path

import pytest

from nnspec.numbers.container import (
    Stored,
    read_document,
    read_stream,
    write_document,
    write_stream,
)
from nnspec.numbers.encodings import Complex, Configured, Native, Refusal, decode, parse_tag, tag
from nnspec.numbers.formats import FLOAT32, FLOAT64, NAMED

SAMPLES = Path(__file__).parent.parent / "files" / "samples"
DOUBLE, SINGLE = Native(FLOAT64), Native(FLOAT32)


def parsed(text):
    return json.loads(text, parse_float=Decimal)


def doubles(*numbers):
    return struct.unpack(f"{len(numbers)}Q", struct.pack(f"{len(numbers)}d", *numbers))


@pytest.mark.parametrize(
    ("name", "scalar_type", "state"),
    [
        (
            "float64.json",
            DOUBLE,
            (
                Stored((2, 3), (*doubles(0.1, -0.0, 1e999), 0x7FF8 << 48, *doubles(5e-324, -2.5))),
                Stored((), doubles(3.0)),
                Stored((0,), ()),
            ),
        ),
        ("float32.json", SINGLE, (Stored((4,), (0x3DCCCCCD, 0xFF800000, 0x7FC00000, 1)),)),
        (
            "complex128.json",
            Complex(DOUBLE),
            (Stored((2,), (doubles(1, -2), doubles(-0.0, 5e-324))),),
        ),
    ],
)
def test_files_that_lean_wrote_are_read_and_written(name, scalar_type, state):
    document = parsed((SAMPLES / name).read_text())
    assert read_document(document, scalar_type, tuple(t.shape for t in state))[0] == state
    assert write_document(state, scalar_type)[0] == document


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("1e2", 100),
        ("-0", 0),
        ("1.5e1", 15),
        ("1.0", Refusal.NOT_NATURAL),
        ("100e-2", Refusal.NOT_NATURAL),
        ("-1", Refusal.NOT_NATURAL),
        ("true", Refusal.NOT_NATURAL),
        ('"1"', Refusal.NOT_NATURAL),
        ("NaN", Refusal.NOT_NATURAL),
        ("4294967296", Refusal.OUT_OF_RANGE),
        ("1e999999999", Refusal.OUT_OF_RANGE),
        (str(0xFFC00000), Refusal.NONCANONICAL_NAN),
    ],
)
def test_a_word_is_read_as_lean_reads_it(text, right):
    assert decode(SINGLE, parsed(text))[0] == right


def test_a_tag_spells_out_its_format():
    assert tag(Complex(Configured(NAMED["float8_e4m3fnuz"])))[0] == (
        "torchlean_state_complex_v1(torchlean_state_binary_4_3_8_finite-unsigned-zero_v1)"
    )


@pytest.mark.parametrize(
    "text",
    [
        "torchlean_state_binary_05_2_15_ieee_v1",
        "torchlean_state_binary_5_2_31_ieee_v1",
        "torchlean_state_bits_v1\n",
        "torchlean_state_complex_v1()",
    ],
)
def test_a_near_tag_is_refused(text):
    assert parse_tag(text)[0] is Refusal.UNKNOWN_TAG


def test_the_earlier_tag_is_binary64_only():
    document = {"format": "torchlean_paramlist_bits_v1", "params": [{"shape": [], "values": [7]}]}
    assert read_document(document, DOUBLE, ((),))[0] == (Stored((), (7,)),)
    assert read_document(document, SINGLE, ((),))[0] is Refusal.OTHER_FORMAT


@pytest.mark.parametrize(
    ("state", "refusal"),
    [
        ({}, Refusal.MALFORMED),
        ([[1]], Refusal.MALFORMED),
        ([{"shape": 1, "values": [1]}], Refusal.MALFORMED),
        ([], Refusal.TENSOR_COUNT),
        ([{"shape": [True], "values": [1]}], Refusal.SHAPE),
        ([{"shape": [1], "values": [1, 2]}], Refusal.VALUE_COUNT),
        ([{"shape": [1], "values": [[1, 2]]}], Refusal.NOT_NATURAL),
    ],
)
def test_a_faulty_document_is_refused(state, refusal):
    assert read_document({"format": tag(DOUBLE)[0], "state": state}, DOUBLE, ((1,),))[0] is refusal


def test_a_stream_has_torchleans_layout():
    data = b"TLSF32B" + struct.pack("<6Q2I", 1, 1, 2, 1, 2, 2, 0x3F800000, 0x7F800001)
    state = (Stored((1, 2), (0x3F800000, 0x7F800001)),)
    assert write_stream(state)[0] == data
    assert read_stream(data, ((1, 2),))[0] == state
    assert read_stream(data, ((2, 1),))[0] is Refusal.SHAPE
    assert read_stream(data[:-1], ((1, 2),))[0] is Refusal.TRUNCATED
    assert read_stream(data + b"\0", ((1, 2),))[0] is Refusal.TRAILING_BYTES
