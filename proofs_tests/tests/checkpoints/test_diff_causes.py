"""The size of each change, and causes that `diff` says once."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import nnimpl
from nnimpl.files.checkpoint import BLOCK

INF, NAN = math.inf, math.nan


def weights(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


MODEL = {
    f"h.{n}.{name}": weights(3, 3, seed=2 * n + k) for n in range(3) for k, name in enumerate("qv")
}


@pytest.fixture
def diff(nnspec, write):
    def run(a, b, flags=""):
        write("a", a)
        write("b", b)
        ran = nnspec(f"diff a b --json report.json {flags}")
        assert ran.status < 2, ran.err
        found = json.loads(Path("report.json").read_text())["differences"]
        return ran.status, ran.out.splitlines(), found

    return run


def kinds(found):
    return [(difference["key"], difference["kind"]) for difference in found]


def test_sizes_match_numpy_and_the_largest_comes_first(diff):
    a = {"small": weights(BLOCK + 5), "large": weights(4), "phase": np.complex64([3 + 4j])}
    b = {"small": a["small"] * 1.001, "large": -a["large"], "phase": np.complex64([3.6 + 4.8j])}
    _, lines, found = diff(a, b)
    assert [difference["key"] for difference in found] == ["large", "phase", "small"]
    for difference in found:
        old, new = (side[difference["key"]].astype(complex) for side in (a, b))
        assert difference["max_abs"] == pytest.approx(np.abs(new - old).max())
        assert difference["rel_l2"] == pytest.approx(
            np.linalg.norm(new - old) / np.linalg.norm(old)
        )
    assert lines[0].startswith("bits        large: relative L2 2, largest ")


@pytest.mark.parametrize(
    "a, b, max_abs, rel_l2",
    [
        ([0.0], [2.0], 2, None),
        ([1.0], [NAN], None, None),
        ([INF], [-INF], None, None),
        ([NAN, INF, 2], [NAN, INF, 3], 1, 0.5),
        (np.array([1e300]), np.array([2e300]), 1e300, 1),
        (np.array([1e-300]), np.array([2e-300]), 1e-300, 1),
        (np.array([2**60]), np.array([2**60 + 1]), 1, 2.0**-60),
        (np.int8([-128]), np.int8([127]), 255, 255 / 128),
        (np.array([True]), np.array([False]), 1, 1),
    ],
)
def test_sizes_hold_at_the_ends_of_each_dtype(a, b, max_abs, rel_l2, diff):
    [found] = diff({"w": a}, {"w": b})[2]
    assert [found["max_abs"], found["rel_l2"]] == [max_abs, rel_l2]


@pytest.mark.parametrize(
    "a, b, flags, status",
    [
        ([100, 0], [101, 0], "--rtol 0.01", 0),
        ([100, 0], [99, 0], "--rtol 0.01", 0),
        ([99, 0], [100, 0], "--rtol 0.01", 1),
        ([100, 0], [101, 0.5], "--rtol 0.01", 1),
        ([100, 0], [101.5, 0.5], "--rtol 0.01 --atol 0.5", 0),
        ([0.0, NAN], [-0.0, -NAN], "--atol 0", 0),
        ([INF], [1], "--rtol 9 --atol 9", 1),
        ([1], [NAN], "--rtol 9 --atol 9", 1),
        (np.array([5]), np.array([6]), "--atol 9", 1),
        ([1], np.float16([1.25]), "--atol 0.3", 1),
        ([1], np.float16([1.25]), "--atol 0.3 --allow-cast", 0),
        ([1], np.float16([1.25]), "--atol 0.2 --allow-cast", 1),
    ],
)
def test_a_tolerance_accepts_close_floats_and_nothing_else(a, b, flags, status, diff):
    assert diff({"w": a}, {"w": b}, flags)[0] == status


def test_close_tensors_share_a_line(diff):
    moved = {key: value + 1e-4 for key, value in MODEL.items()} | {"h.1.q": -MODEL["h.1.q"]}
    _, lines, _ = diff(MODEL, moved, "--atol 1e-3")
    assert [line.split()[0] for line in lines[:-1]] == ["bits", "close"]
    assert "9 past the tolerance" in lines[0] and lines[-1] == "0 identical, 5 close, 1 different"


@pytest.mark.parametrize("flag", ["--atol -1", "--rtol nan", "--atol inf"])
def test_a_senseless_tolerance_is_refused(flag, nnspec):
    assert "not negative" in nnspec(f"diff a b {flag}").err


@pytest.mark.parametrize(
    "old, new", [("", "module."), ("module._orig_mod.", ""), ("model.", "base/net.")]
)
def test_a_prefix_is_said_once_and_the_tensors_under_it_are_compared(old, new, diff):
    a, b = ({prefix + key: value for key, value in MODEL.items()} for prefix in (old, new))
    b[f"{new}h.2.v"] = MODEL["h.2.v"] + 1
    status, lines, found = diff(a | {"head": [1]}, b | {"head": [1], "extra": [2]})
    assert kinds(found) == [(old, "prefix"), ("extra", "only-in-b"), (f"{old}h.2.v", "bits")]
    assert (status, found[0]["key_in_b"], len(lines)) == (1, new, 4)
    assert lines[-1] == "6 identical, 2 different, apart from the prefix"


def test_a_prefix_alone_fails_and_a_dropped_tie_under_it_is_a_note(diff):
    tied = nnimpl.ones(2)
    status, lines, found = diff({"e": tied, "f": [3], "head": tied}, {"m.e": tied, "m.f": [3]})
    assert (status, kinds(found)) == (1, [("", "prefix")]) and "tied to e" in lines[1]


def test_another_head_is_no_prefix_and_no_rename(diff):
    a = MODEL | {"cls.weight": weights(2), "cls.bias": [1]}
    b = MODEL | {"fc.weight": weights(2, seed=1), "fc.bias": [2]}
    assert {kind for _, kind in kinds(diff(a, b)[2])} == {"only-in-a", "only-in-b"}


@pytest.mark.parametrize("name", ["query", "q.default"])
def test_one_renaming_is_said_once_and_reaches_tensors_that_also_changed(name, diff):
    b = {key.replace("q", name): value for key, value in MODEL.items()}
    b[f"h.1.{name}"] = MODEL["h.1.q"] * 2
    _, lines, found = diff(MODEL, b)
    assert kinds(found) == [*((f"h.{n}.q", "renamed") for n in range(3)), ("h.1.q", "bits")]
    assert lines[0].startswith(f"renamed     h.0.q -> h.0.{name} and 2 more: ")
    assert lines[2:] == ["3 identical, 3 different"]


def test_equal_tensors_are_paired_only_by_their_names(diff):
    a = {"a.gamma": [1], "b.gamma": [1], "c.beta": [0], "d.beta": [0]}
    b = {"b.weight": [1], "a.weight": [1], "x": [0], "y": [0]}
    renamed = {d["key"]: d["key_in_b"] for d in diff(a, b)[2] if d["kind"] == "renamed"}
    assert renamed == {"a.gamma": "a.weight", "b.gamma": "b.weight"}


def test_the_same_values_in_another_order_are_no_rename(diff):
    assert kinds(diff({"x": [1, 2]}, {"y": [2, 1]})[2]) == [("x", "only-in-a"), ("y", "only-in-b")]


def test_a_tensor_is_found_after_a_rename_a_transpose_and_a_cast(diff):
    w = weights(4, 6)
    found = diff({"fc.weight": w}, {"fc.kernel": w.T.astype("f2")}, "--allow-cast")[2]
    assert [d["kind"] for d in found] == ["renamed", "transposed", "dtype"]
    assert found[2]["only_rounded"]


def test_transposes_are_said_once_whatever_the_shape(diff):
    a = {"wide": weights(2, 5), "square": weights(70, 70), "conv": weights(4, 4, 3, 3)}
    a["near"] = np.eye(5, dtype="f4") + weights(5, 5) / 100
    b = {key: value.T for key, value in a.items()} | {"conv": a["conv"].transpose(2, 3, 1, 0)}
    assert diff(a, b)[1] == [
        "transposed  wide and 2 more: B is A transposed",
        "transposed  conv: B has A's axes in the order [2, 3, 1, 0]",
        "0 identical, 4 different",
    ]


def test_a_reshape_or_other_values_are_no_transpose_but_a_small_change_is_one(diff):
    a = {"reshaped": weights(8, 9), "other": weights(9, 9), "tuned": weights(8, 9)}
    b = {"reshaped": weights(9, 8), "other": weights(9, 9, seed=1), "tuned": a["tuned"].T + 0.01}
    assert kinds(diff(a, b)[2]) == [
        ("reshaped", "shape"),
        ("tuned", "transposed"),
        ("other", "bits"),
        ("tuned", "bits"),
    ]


@pytest.mark.parametrize(
    "rounding, how", [("nearest-even", "correctly rounded"), ("toward-zero", "rounded toward zero")]
)
def test_swapped_arguments_are_said_once_and_still_fail(rounding, how, diff):
    narrow = {k: nnimpl.cast(v, ml_dtypes.bfloat16, rounding=rounding) for k, v in MODEL.items()}
    status, lines, found = diff(narrow, MODEL, "--allow-cast")
    assert (status, len(lines)) == (1, 2) and all(d["reversed"] for d in found)
    assert f"A is B {how}" in lines[0] and "swapped" in lines[0]
    assert not any(d["reversed"] for d in diff(MODEL, narrow)[2])
