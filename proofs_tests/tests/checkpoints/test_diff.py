import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import nnimpl
from nnimpl.files.checkpoint import BLOCK

WEIGHTS = np.random.default_rng(0).standard_normal(500).astype(np.float32)
NEAR_A_TIE = np.array([1 + 2**-11 + 2**-30, 1 + 2**-10 - 2**-20, -1 - 2**-10 + 2**-20, 1 + 2**-12])


def differences(nnspec):
    assert nnspec("diff a b --json report.json").status == 1
    return json.loads(Path("report.json").read_text())["differences"]


def test_equal_files_pass_whatever_their_order_and_ties(nnspec, write):
    tied = nnimpl.tensor([math.nan])
    write("a", {"x": tied, "y": tied, "extra": {"loss": math.nan, "n": (1, [2])}})
    write("b", {"extra": {"n": (1, [2]), "loss": math.nan}, "y": [math.nan], "x": [math.nan]})
    result = nnspec("diff a b")
    assert result.status == 0
    assert "another order" in result.out and "tie different keys" in result.out


def test_keys_shapes_bits_and_extra_state_are_told_apart(nnspec, write):
    nans = [np.uint32([word]).view("f4") for word in (0x7FC00000, 0x7FC00001)]
    write("a", {"old\x1b": [1], "shape": [1, 2], "zero": [0.0], "nan": nans[0], "x": {"on": 1}})
    write("b", {"new": [2], "shape": [[1, 2]], "zero": [-0.0], "nan": nans[1], "x": {"on": True}})
    assert [(found["key"], found["kind"]) for found in differences(nnspec)] == [
        ("old\x1b", "only-in-a"),
        ("new", "only-in-b"),
        ("shape", "shape"),
        ("x", "extra-state"),
        ("zero", "bits"),
        ("nan", "bits"),
    ]
    assert "old\\x1b" in nnspec("diff a b").out


def test_the_first_differing_value_is_located(nnspec, write):
    before = np.zeros((3, BLOCK), np.complex64)
    after = before.copy()
    after[1, 7], after[2, 0] = 1 + 1j, 1j
    write("a", {"w": before})
    write("b", {"w": after})
    [found] = differences(nnspec)
    assert found["values"] == 2 and "at [1, 7] A has 0j and B has (1+1j)" in found["detail"]


def test_a_correct_rounding_differs_unless_casts_are_allowed(nnspec, write):
    write("a", {"w": np.append(WEIGHTS, np.float32("nan")), "ids": np.array([1, -2])})
    rounded = np.append(WEIGHTS, np.float32("-nan")).astype(ml_dtypes.bfloat16)
    write("b", {"w": rounded, "ids": np.array([1, -2], np.int8)})
    assert [found["correctly_rounded"] for found in differences(nnspec)] == [True, True]
    assert nnspec("diff a b --allow-cast").status == 0


def chopped(values, carry=0):
    return (values.view("u4") + carry >> 16).astype("u2").view(ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    "before, after, how",
    [
        (WEIGHTS, chopped(WEIGHTS), "rounded toward zero (truncated)"),
        (
            ties := np.float32([1 + 2**-8, -1 - 2**-8]),
            chopped(ties, 0x8000),
            "rounded to nearest, ties away from zero",
        ),
        (NEAR_A_TIE, NEAR_A_TIE.astype("f4").astype("f2"), "rounded twice, through float32"),
        (
            WEIGHTS,
            WEIGHTS.astype("f2").astype(ml_dtypes.bfloat16),
            "rounded twice, through float16",
        ),
        ([1e9, 0.3], np.float16([65504, 0.3]), "rounded to nearest even, saturating"),
        (
            [-1e-6, 0.3],
            np.float16([-0.0, 0.3]),
            "rounded to nearest even, with subnormals flushed to zero",
        ),
        (WEIGHTS, (WEIGHTS * 1.01).astype("f2"), None),
    ],
    ids=range(7),
)
def test_a_wrong_rounding_is_named(before, after, how, nnspec, write):
    write("a", {"w": before})
    write("b", {"w": after})
    [found] = differences(nnspec)
    assert (found["correctly_rounded"], next(iter(found["roundings"]), None)) == (False, how)
    result = nnspec("diff a b --allow-cast")
    assert result.status == 1 and (how or "No known rounding") in result.out


def test_a_small_tensor_takes_the_explanation_that_fits_the_file(nnspec, write):
    state = {"bias": np.float32([1 + 3 * 2**-9]), "w": WEIGHTS}
    write("a", state)
    write("b", {k: nnimpl.cast(v, "bfloat16", rounding="down") for k, v in state.items()})
    assert [found["roundings"][0] for found in differences(nnspec)] == ["rounded down"] * 2


def test_a_file_without_names_is_matched_by_position(nnspec, write):
    write("a", {"first": [1], "second": [2]})
    write("b", {"0": [1], "1": [3], "2": [4]}, format="torchlean-json")
    assert [(found["key"], found["kind"]) for found in differences(nnspec)] == [
        ("#2", "only-in-b"),
        ("second", "bits"),
    ]


@pytest.mark.parametrize(
    "before, dtype, cause",
    [
        (np.float32([0, 1]), "bool", "from floating to bool"),
        (np.float32([2.75]), "int64", "from floating to integer"),
        (np.int64([2]), "float32", "from integer to floating"),
        (np.complex64([1]), "float32", "from complex to floating"),
        (np.int64([1, 300]), "uint8", "1 values wrap"),
        (np.int8([-1]), "uint64", "1 values wrap"),
        (np.float32([1, 1e9]), "float16", "1 values overflow"),
        (np.float32([1, 1e9]), "float8_e4m3fn", "1 values overflow"),
        (np.float32([1, 1e9]), "float4_e2m1fn", "1 values overflow"),
        (np.complex128([1e300j]), "complex64", "1 values overflow"),
        (np.array([2.0**100], ml_dtypes.float8_e8m0fnu), "float16", "1 values overflow"),
        (np.float32([1, math.inf]), "float8_e4m3fn", "1 Infs or NaNs are lost"),
        (np.float32([0.000183]), "float8_e4m3fn", "100.0% of the norm"),
    ],
)
def test_allowing_casts_accepts_nothing_beyond_rounding(before, dtype, cause, nnspec, write):
    write("a", {"w": before})
    write("b", {"w": nnimpl.cast(before, dtype)})
    ran = nnspec("diff a b --allow-cast")
    assert ran.status == 1 and cause in ran.out
