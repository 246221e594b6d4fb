import numpy as np
import pytest

import nnimpl
from nnimpl.numbers import FloatFormat, encodings
from nnimpl.numbers.dtypes import DTYPES, FORMATS
from nnspec.numbers.formats import NAMED

FLOAT32, HALF = encodings.native("float32"), encodings.configured("float16")
PAIRS = encodings.complex_of(FLOAT32)


def test_nnimpl_has_the_spec_s_dtypes_and_exports_each():
    assert DTYPES.keys() | FORMATS.keys() == NAMED.keys() - {"float128"}
    assert DTYPES.keys() - set(nnimpl.__all__) == {"bool"}
    for name, dtype in DTYPES.items():
        assert getattr(nnimpl, name) is dtype
        assert (dtype.itemsize, dtype.is_floating_point) == (dtype.numpy.itemsize, "float" in name)


def test_the_usual_bias_is_one_more_without_a_negative_zero():
    assert FloatFormat(4, 3) == FloatFormat(4, 3, 7, "ieee")
    assert FloatFormat(4, 3, encoding="finite-unsigned-zero").bias == 8
    assert FloatFormat(4, 3, 15, "finite").bias == 15


@pytest.mark.parametrize(
    "fields",
    [
        (1, 3),
        (4, 0),
        (11, 53),
        (10**9, 1),
        (4, 3, 0),
        (4, 3, 15),
        (4, 3, 16, "finite"),
        (4, 3, 7, ""),
    ],
)
def test_a_format_outside_the_family_is_refused(fields):
    with pytest.raises(ValueError, match=r"must be from|unknown encoding"):
        FloatFormat(*fields)


@pytest.mark.parametrize("fields", [(4.0, 3), (4, True), (4, 3, "7")])
def test_a_format_is_made_of_integers(fields):
    with pytest.raises(TypeError, match="integer"):
        FloatFormat(*fields)


def test_tags_are_torchleans():
    assert encodings.native("float64").tag == "torchlean_state_bits_v1"
    assert PAIRS.tag == "torchlean_state_complex_v1(torchlean_state_float32_bits_v1)"
    tag = encodings.configured("float8_e4m3fn").tag
    assert tag == "torchlean_state_binary_4_3_7_finite-max-nan_v1"


def test_each_encoding_has_its_own_tag_and_is_found_by_it():
    known = [encodings.configured(f) for f in FORMATS.values() if isinstance(f, FloatFormat)]
    known += [FLOAT32, encodings.native("float64"), PAIRS]
    known += [encodings.complex_of(each) for each in known if each is not FLOAT32]
    assert len({each.tag for each in known}) == len(known)
    assert [encodings.from_tag(each.tag) for each in known] == known


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        (None, "string"),
        ("torchlean_state_bits_v2", "unknown"),
        ("torchlean_state_binary_05_10_15_ieee_v1", "unknown"),
        ("torchlean_state_binary_5_10_15_ieee_v1\n", "unknown"),
        ("torchlean_state_binary_5_10_31_ieee_v1", "bias"),
        ("torchlean_state_binary_15_112_16383_ieee_v1", "at most 64 bits"),
        ("torchlean_state_complex_v1()", "unknown"),
        pytest.param("torchlean_state_complex_v1(" * 5000 + ")" * 5000, "nest", id="deep"),
    ],
)
def test_a_tag_that_no_encoding_writes_is_refused(tag, cause):
    with pytest.raises(ValueError, match=cause):
        encodings.from_tag(tag)


@pytest.mark.parametrize("value", [-1, 1 << 16, 1.0, True, None, "1", [1]])
def test_a_checked_word_never_wraps_or_coerces(value):
    assert encodings.checked_word(16, 65535) == 65535
    with pytest.raises(ValueError, match="word"):
        encodings.checked_word(16, value)
    with pytest.raises(ValueError, match="word"):
        HALF.decode([0, value])


def test_a_native_encoding_writes_and_reads_only_the_canonical_nan():
    words = np.array([0xFFC00000, 0x7F800001, 0xFF800000, 0x80000000], np.uint32)
    written = FLOAT32.encode(words)
    assert written == [0x7FC00000, 0x7FC00000, 0xFF800000, 0x80000000]
    assert FLOAT32.decode(written).tolist() == written
    with pytest.raises(ValueError, match="canonical"):
        FLOAT32.decode([0xFFC00000])
    with pytest.raises(ValueError, match="canonical"):
        encodings.native("float64").decode([0x7FF8000000000001])


def test_a_configured_encoding_keeps_every_word():
    words = np.arange(1 << 16, dtype=np.uint16)
    assert HALF.decode(HALF.encode(words)).tobytes() == words.tobytes()
    assert encodings.configured("float64").decode([2**64 - 1]).tolist() == [2**64 - 1]


def test_complex_values_are_pairs():
    words = np.arange(8, dtype=np.uint32).reshape(2, 2, 2)
    assert PAIRS.encode(words) == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert PAIRS.decode([[0, 1]]).tolist() == [[0, 1]]
    assert PAIRS.encode(PAIRS.decode([])) == []
    assert encodings.complex_of(PAIRS).decode(words.tolist()).tolist() == words.tolist()


@pytest.mark.parametrize("values", [[1], [[1]], [[1, 2, 3]], [[1, [2]]], [[0, 0x7F800001]], "ab"])
def test_a_malformed_pair_is_refused(values):
    with pytest.raises(ValueError, match=r"pair|word|canonical|list"):
        PAIRS.decode(values)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [(HALF, np.ones(2, "f2")), (HALF, np.array([1 << 16], "u4")), (PAIRS, np.ones(4, "u4"))],
)
def test_only_words_of_the_right_width_and_shape_are_encoded(encoding, words):
    with pytest.raises(ValueError, match="word"):
        encoding.encode(words)
