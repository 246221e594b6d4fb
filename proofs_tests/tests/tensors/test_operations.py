"""Each operation against PyTorch on every device, and its gradient against finite differences."""

import sys

import numpy as np
import pytest

import nnimpl
import nnimpl.nn.functional

LABELS = [2, 0, -100, 1, 2]
IMAGES = (2, 4, 7, 6)


def library_of(x):
    return sys.modules[type(x).__module__.partition(".")[0]]


def same(x, values):
    """Constants that live where `x` does."""
    made = library_of(x).tensor(values)
    return made.to(x.device, x.dtype if made.is_floating_point() else None)


def join(name, *tensors, dim):
    return getattr(library_of(tensors[0]), name)(tensors, dim)


def updated_in_place(F, a, b):
    c = a * 2
    c += b
    c *= b
    c /= 3
    return F.relu(c - 1, inplace=True)


def partly_assigned(F, a, b):
    c = a * 2
    c[1] = b
    c[[0, 2], [1, 1]] = b[:2] * 3
    return c


def statistics(x):
    return same(x, [0.1, -0.2, 0.3, 0.0]), same(x, [0.5, 1.0, 2.0, 4.0])


# name: (function of the functional namespace and the inputs, the inputs' shapes)
CASES = {
    "add": (lambda F, a, b: a.add(b, alpha=2) + 1, (3, 1, 4), (2, 1)),
    "subtract": (lambda F, a, b: 2 - (a - b), (3, 4), ()),
    "multiply": (lambda F, a, b: 3 * a * -b, (3, 1), (4,)),
    "divide": (lambda F, a, b: a / (b * b + 1) + 2 / (a * a + 1), (3, 4), (4,)),
    "power": (lambda F, a, b: (a * a + 1) ** b + a**2 + 2**b + a**0, (3, 4), (4,)),
    "curves": (lambda F, a: a.exp() + a.tanh() + a.sigmoid(), (5,)),
    "roots and logarithms": (lambda F, a: a.abs().sqrt() + a.abs().log(), (5,)),
    "relu": (lambda F, a: F.relu(a), (3, 4)),
    "gelu": (lambda F, a: F.gelu(a * 3), (3, 4)),
    "gelu by tanh": (lambda F, a: F.gelu(a, approximate="tanh"), (3, 4)),
    "sum": (lambda F, a: a.sum((0, -1)) + a.sum() + a.sum(1, keepdim=True).sum(2), (2, 3, 4)),
    "mean": (lambda F, a: a.mean(0) + a.mean(), (2, 3)),
    "softmax": (lambda F, a: F.softmax(a, 0) + F.log_softmax(a, -1), (3, 4)),
    "matrix products": (lambda F, a, b: a @ b, (2, 1, 3, 4), (3, 4, 2)),
    "vector products": (
        lambda F, a, v, w: (a @ v) @ w + (w @ a) @ v + v @ v,
        (2, 3, 4),
        (4,),
        (3,),
    ),
    "linear": (lambda F, x, w, b: F.linear(x, w, b), (2, 3, 4), (5, 4), (5,)),
    "linear of a vector": (lambda F, x, w: F.linear(x, w), (4,), (5, 4)),
    "reshape": (lambda F, a: a.permute(2, 0, 1).reshape(4, -1).t().flatten(), (2, 3, 4)),
    "squeeze": (lambda F, a: a.squeeze().unsqueeze(-1).transpose(0, 2).clone(), (2, 1, 4)),
    "expand": (lambda F, a: a.expand(2, -1, 4), (3, 1)),
    "slices": (lambda F, a: a[1:, ::2] * a[0, 1] + a[None, ..., -1][:, :2], (3, 4)),
    "index arrays": (lambda F, a: a[[0, 2, 0], 1:] + a[:, same(a, [3, 3, -1])], (3, 4)),
    "mask": (lambda F, a: a[a > 0], (3, 4)),
    "cat": (lambda F, a, b: join("cat", a, b, a, dim=-1), (2, 3), (2, 1)),
    "stack": (lambda F, a, b: join("stack", a, b, dim=1), (2, 3), (2, 3)),
    "in place": (updated_in_place, (3, 4), (4,)),
    "assignment": (partly_assigned, (3, 4), (4,)),
    "embedding": (lambda F, w: F.embedding(same(w, [[1, 3], [1, 0]]), w), (5, 3)),
    "convolution": (lambda F, x, w, b: F.conv2d(x, w, b, 1, 1), IMAGES, (3, 4, 3, 3), (3,)),
    "grouped convolution": (
        lambda F, x, w: F.conv2d(x, w, None, (2, 1), (2, 1), (2, 1), 2),
        IMAGES,
        (6, 2, 3, 2),
    ),
    "unbatched convolution": (
        lambda F, x, w, b: F.conv2d(x, w, b, 2),
        (4, 6, 6),
        (2, 4, 1, 1),
        (2,),
    ),
    "same convolution": (lambda F, x, w: F.conv2d(x, w, padding="same"), IMAGES, (2, 4, 2, 3)),
    "convolution in chunks": (lambda F, x, w: F.conv2d(x, w), (5, 1, 23, 23), (2, 1, 2, 2)),
    "max pooling": (lambda F, x: F.max_pool2d(x, 3, 2, 1), IMAGES),
    "max pooling, rounding up": (lambda F, x: F.max_pool2d(x, 2, 2, 1, (2, 1), True), (2, 8, 5)),
    "average pooling": (lambda F, x: F.adaptive_avg_pool2d(x, (3, 4)), IMAGES),
    "global pooling": (lambda F, x: F.adaptive_avg_pool2d(x, (1, None)), IMAGES),
    "batch norm": (lambda F, x, w, b: F.batch_norm(x, None, None, w, b, True), IMAGES, (4,), (4,)),
    "frozen batch norm": (
        lambda F, x, w, b: F.batch_norm(x, *statistics(x), w, b),
        (3, 4),
        (4,),
        (4,),
    ),
    "layer norm": (lambda F, x, w, b: F.layer_norm(x, (3, 4), w, b), (2, 3, 4), (3, 4), (3, 4)),
    "plain layer norm": (lambda F, x: F.layer_norm(x, (4,)), (3, 4)),
    "squared error": (lambda F, a, b: F.mse_loss(a, b), (3, 4), (3, 4)),
    "cross entropy": (lambda F, x: F.cross_entropy(x, same(x, LABELS)), (5, 3)),
    "weighted cross entropy": (
        lambda F, x: F.cross_entropy(x, same(x, LABELS), same(x, [0.5, 1, 2]), label_smoothing=0.2),
        (5, 3),
    ),
    "cross entropy of a map": (
        lambda F, x: F.cross_entropy(x, same(x, [LABELS, LABELS]), reduction="none"),
        (2, 3, 5),
    ),
    "cross entropy of one sample": (lambda F, x: F.cross_entropy(x, same(x, 1)), (3,)),
    "cross entropy of probabilities": (
        lambda F, x, t: F.cross_entropy(x, t.softmax(1), label_smoothing=0.1),
        (5, 3),
        (5, 3),
    ),
}


def inputs(name, dtype):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(dtype) for shape in CASES[name][1:]]


def evaluate(library, function, arrays, device="cpu"):
    """The result, and the gradient of a fixed weighted sum of it for each input."""
    leaves = [library.tensor(array, device=device, requires_grad=True) for array in arrays]
    result = function(library.nn.functional, *leaves)
    weights = np.cos(np.arange(result.numel())).reshape(result.shape)
    result.backward(library.tensor(weights, dtype=result.dtype, device=device))
    return [x.detach().cpu().numpy() for x in (result, *(leaf.grad for leaf in leaves))], weights


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name, device, torch):
    arrays = inputs(name, np.float32)
    ours, _ = evaluate(nnimpl, CASES[name][0], arrays, device)
    theirs, _ = evaluate(torch, CASES[name][0], arrays)
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    function, arrays = CASES[name][0], inputs(name, np.float64)
    (_, *gradients), weights = evaluate(nnimpl, function, arrays)
    random = np.random.default_rng(1)
    for array, gradient in zip(arrays, gradients, strict=True):
        for place in random.permutation(array.size)[:24]:
            middle, sides = array.flat[place], []
            for step in (1e-6, -1e-6):
                array.flat[place] = middle + step
                result = function(nnimpl.nn.functional, *map(nnimpl.tensor, arrays))
                sides.append((result.numpy() * weights).sum())
            array.flat[place] = middle
            assert gradient.flat[place] == pytest.approx((sides[0] - sides[1]) / 2e-6, 1e-5, 1e-6)


@pytest.mark.parametrize("name", CASES)
def test_narrow_floats_keep_their_dtype_and_stay_close(name):
    arrays = inputs(name, np.float16)
    narrow, _ = evaluate(nnimpl, CASES[name][0], arrays)
    wide, _ = evaluate(nnimpl, CASES[name][0], [array.astype(np.float64) for array in arrays])
    for got, expected in zip(narrow, wide, strict=True):
        assert got.dtype == np.float16
        np.testing.assert_allclose(got, expected, atol=0.01 * np.abs(expected).max())


def test_complex_gradients_follow_pytorchs_convention(device, torch):
    a, b = np.array([[1 + 2j, -1j], [0.5, 3 - 1j]], np.complex64), np.array([2, -1], np.float32)

    def function(F, a, b):
        return ((a @ a) * b / (a + 5)).abs()

    ours, _ = evaluate(nnimpl, function, [a, b], device)
    for got, expected in zip(ours, evaluate(torch, function, [a, b])[0], strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda F, x: F.conv2d(x, same(x, np.ones((3, 2, 3, 3)))),
        lambda F, x: F.max_pool2d(x, 2),
        lambda F, x: F.adaptive_avg_pool2d(x, 1),
        lambda F, x: F.linear(x, same(x, np.ones((3, 4)))),
        lambda F, x: F.layer_norm(x, (4,)),
        lambda F, x: F.batch_norm(x, None, None, training=True),
        lambda F, x: F.gelu(x).softmax(-1),
    ],
)
def test_an_empty_batch_goes_forward_and_back(function, device, torch):
    arrays = [np.zeros((0, 2, 4, 4), np.float32)]
    ours, theirs = evaluate(nnimpl, function, arrays, device), evaluate(torch, function, arrays)
    assert [x.shape for x in ours[0]] == [x.shape for x in theirs[0]]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_gelu_is_accurate_over_the_whole_line(dtype, tolerance, torch):
    x = np.concatenate([np.linspace(-10, 10, 4001), [-1e30, 1e30, 1e-30]]).astype(dtype)
    expected = torch.nn.functional.gelu(torch.tensor(x, dtype=torch.float64))
    got = nnimpl.nn.functional.gelu(nnimpl.tensor(x)).numpy()
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def test_result_dtypes_are_pytorchs(torch):
    names = ["bool", "uint8", "int8", "int64", "float16", "bfloat16", "float32", "float64"]
    operands = [(name, shape) for name in [*names, "complex128"] for shape in [(), (2,)]]

    def product(library, first, second):
        made = [
            library.ones(x[1], dtype=getattr(library, x[0])) if isinstance(x, tuple) else x
            for x in (first, second)
        ]
        return str((made[0] * made[1]).dtype).partition(".")[2]

    for first in operands:
        for second in [*operands, True, 2, 2.5]:
            if "complex128" in str((first, second)) and "'float16" in str((first, second)):
                continue  # PyTorch answers with its experimental complex32
            assert product(nnimpl, first, second) == product(torch, first, second), (first, second)


@pytest.mark.filterwarnings("ignore:.*uint8")
@pytest.mark.parametrize(
    "index",
    [
        lambda fw: (0, slice(None), [1, 2]),
        lambda fw: (fw.tensor(1), ..., fw.tensor([0, 3])),
        lambda fw: (None, fw.tensor([True, False]), slice(None), -1),
        lambda fw: (fw.ones(2, 3) > 0, 2),
        lambda fw: fw.tensor([0, 1], dtype=fw.uint8),
    ],
)
def test_integers_masks_and_lists_mix_in_an_index_as_in_pytorch(index, device, torch):
    results = []
    for fw, place in ((torch, "cpu"), (nnimpl, device)):
        x = fw.arange(24.0).reshape(2, 3, 4).to(place).requires_grad_()
        chosen = x[index(fw)]
        (chosen * chosen).sum().backward()
        y = fw.zeros(2, 3, 4, device=place)
        y[index(fw)] = chosen.detach()
        results.append([chosen.tolist(), x.grad.tolist(), y.tolist()])
    assert results[0] == results[1]


def test_an_index_of_one_integer_tensor_gives_a_view(grid):
    grid[nnimpl.tensor(1)].zero_()
    assert grid[1].tolist() == [0] * 4


def test_a_comparison_with_an_array_is_refused_rather_than_false(grid):
    with pytest.raises(TypeError, match="ndarray"):
        _ = grid == grid.numpy()


def test_a_long_sum_keeps_its_digits(device):
    x = nnimpl.full((500_003, 2), 0.1, device=device)
    assert x.sum(0).tolist() == pytest.approx([50_000.3] * 2, rel=2e-5)
    assert x.T.mean(1).tolist() == pytest.approx([0.1] * 2, rel=2e-5)
