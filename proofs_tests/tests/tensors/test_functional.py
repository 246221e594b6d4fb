"""What the layers' functions do besides their formula, and what they refuse."""

import math

import numpy as np
import pytest

import nnimpl
import nnimpl.nn.functional as F
from nnimpl import ones, tensor


def test_training_batch_norm_moves_the_running_statistics(device):
    mean, variance = nnimpl.zeros(1, device=device), ones(1, device=device)
    F.batch_norm(tensor([[1.0], [5.0]], device=device), mean, variance, training=True, momentum=0.5)
    assert (mean.item(), variance.item()) == (1.5, 4.5)


def test_the_padding_row_of_an_embedding_gets_no_gradient(device):
    table = ones(3, 1, device=device, requires_grad=True)
    F.embedding(tensor([0, 2, 0], device=device), table, padding_idx=-1).sum().backward()
    assert table.grad.tolist() == [[2], [0], [0]]


def test_dropout_keeps_the_mean_and_passes_gradients_only_where_it_kept(device):
    x = ones(4000, device=device, requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.1)
    assert x.grad.tolist() == y.tolist()
    assert F.dropout(x, 0.75, training=False) is x
    assert not F.dropout(x, 1).any()


def test_the_first_of_equal_maxima_gets_the_gradient(device):
    x = ones(1, 2, 2, device=device, requires_grad=True)
    F.max_pool2d(x, 2).backward()
    assert x.grad.tolist() == [[[1, 0], [0, 0]]]


def test_nan_survives_relu_and_pooling(device):
    x = tensor([[[1, math.nan], [2, 3]]], device=device)
    assert math.isnan(F.max_pool2d(F.relu(x), 2).item())


def test_cross_entropy_is_stable_and_never_looks_at_an_ignored_sample(device):
    logits = tensor([[1000, 0, -math.inf], [-math.inf, 0, 0]], device=device)
    assert F.cross_entropy(logits, tensor([1, -100], device=device)).item() == 1000
    assert math.isnan(F.cross_entropy(logits, tensor([-100, -100], device=device)).item())


@pytest.mark.parametrize("pooling", [lambda x: F.max_pool2d(x, 1), lambda x: F.max_pool2d(x, 2)])
def test_results_are_contiguous_and_their_own(pooling):
    x = ones(2, 3, 4, 4)
    for y in (pooling(x), F.conv2d(x, ones(3, 3, 1, 1)), F.adaptive_avg_pool2d(x, 2)):
        assert y.is_contiguous()
        assert not np.shares_memory(y.numpy(), x.numpy())


def test_comparisons_round_a_number_as_the_tensor_was_rounded(device):
    x = tensor([0.1, 0.2], dtype=nnimpl.float16, device=device)
    assert (x == 0.1).tolist() == [True, False]
    assert x.argmax().item() == 1
    assert nnimpl.equal(x, x.clone()) and not nnimpl.equal(x, -x)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ones(2) + ones(3), RuntimeError, r"\(2,\) and \(3,\)"),
        (lambda: ones(2) + "1", TypeError, "number"),
        (lambda: ones(2) * np.ones(2), TypeError, "ndarray"),
        (lambda: ones(2, 3) @ ones(2, 3), RuntimeError, "cannot multiply"),
        (lambda: F.linear(ones(2, 3), ones(4, 2)), RuntimeError, "does not fit"),
        (lambda: F.linear(ones(2), ones(4, 2).half()), RuntimeError, "float32.*float16"),
        (lambda: F.linear(np.ones(2), ones(4, 2)), TypeError, "ndarray"),
        (lambda: F.conv2d(ones(1, 3, 4, 4), ones(2, 2, 1, 1)), RuntimeError, "3 channels"),
        (lambda: F.conv2d(ones(1, 1, 2, 2), ones(1, 1, 3, 3)), RuntimeError, "does not fit"),
        (lambda: F.conv2d(ones(1, 2, 2), ones(1, 1, 1, 1), stride=0), RuntimeError, "stride"),
        (lambda: F.max_pool2d(ones(1, 4, 4), 2, padding=2), RuntimeError, "half"),
        (lambda: F.embedding(tensor([-1]), ones(2, 2)), IndexError, "-1"),
        (lambda: F.embedding(tensor([1.0]), ones(2, 2)), RuntimeError, "integers"),
        (lambda: F.cross_entropy(ones(1, 3), tensor([3])), IndexError, "target 3"),
        (lambda: F.cross_entropy(ones(2, 3), tensor([1])), ValueError, "shape"),
        (lambda: F.mse_loss(ones(2), ones(2), reduction="max"), ValueError, "max"),
        (lambda: F.batch_norm(ones(1, 3), None, None, training=True), ValueError, "several"),
        (lambda: F.batch_norm(ones(2, 3), ones(1), ones(1)), RuntimeError, "shape"),
        (lambda: F.layer_norm(ones(2, 3), 2), RuntimeError, "does not end"),
        (lambda: F.dropout(ones(2), 1.5), ValueError, "1.5"),
        (lambda: ones(2).sum(1), IndexError, "dimension 1"),
        (lambda: tensor([1]).div_(2), RuntimeError, "does not fit"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dim", [0, -1])
def test_softmax_keeps_its_digits_beside_large_and_special_values(device, dim):
    inf, nan = np.inf, np.nan
    rows = [[1e4, 1e4 + 1, 1e4 - 80], [0, -inf, 1], [-inf] * 3, [inf, 0, 1], [nan, 0, 1]]
    x = nnimpl.tensor(rows, device=device)
    with np.errstate(invalid="ignore"):
        shifted = np.array(rows) - np.max(rows, axis=1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    x, logs = (x, logs) if dim else (x.T, logs.T)
    np.testing.assert_allclose(x.log_softmax(dim).numpy(), logs, rtol=2e-6)
    np.testing.assert_allclose(x.softmax(dim).numpy(), np.exp(logs), rtol=1e-5)
    assert (x[0, 0].softmax(dim).item(), x[0, 0].log_softmax(dim).item()) == (1, 0)


@pytest.mark.parametrize("width", [64, 100_000])
def test_layer_norm_keeps_a_small_spread_around_a_large_mean(device, width):
    x = (np.random.default_rng(0).standard_normal((2, width)) + 1000).astype(np.float32)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    got = F.layer_norm(nnimpl.tensor(x, device=device), width, eps=0)
    np.testing.assert_allclose(got.numpy(), expected, atol=1e-3)


def test_layer_norms_input_and_result_may_be_overwritten_before_backward(grid):
    gradients = []
    for overwrite in (False, True):
        leaf = (grid * grid).requires_grad_()
        x = leaf * 1
        y = F.layer_norm(x, 4)
        loss = (y * grid.exp()).sum()
        if overwrite:
            x.detach().zero_(), y.detach().zero_()
        loss.backward()
        gradients.append(leaf.grad.tolist())
    assert gradients[0] == gradients[1]


def test_mse_loss_does_not_compare_every_input_with_every_target():
    with pytest.raises(RuntimeError, match="does not fit"):
        nnimpl.nn.functional.mse_loss(nnimpl.ones(3, 1), nnimpl.ones(3))
    assert nnimpl.nn.functional.mse_loss(nnimpl.ones(3, 1), nnimpl.zeros(1)).item() == 1
