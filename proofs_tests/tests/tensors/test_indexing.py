"""Reads and writes through random views and indices, against numpy."""

import numpy as np
import pytest

import nnimpl
import nnimpl.nn.functional as F


def random_slice(random, size):
    start = int(random.integers(0, size))
    return slice(start, int(random.integers(start + 1, size + 1)), int(random.integers(1, 4)))


def random_views(random, model, tensor):
    """The same chain of slices, permutations and reshapes of both."""
    for _ in range(random.integers(1, 5)):
        kind = random.integers(3)
        if kind == 0:
            index = tuple(random_slice(random, size) for size in model.shape)
            model, tensor = model[index], tensor[index]
        elif kind == 1:
            order = random.permutation(model.ndim).tolist()
            model, tensor = model.transpose(order), tensor.permute(order)
        elif model.flags.c_contiguous:
            columns = int(random.integers(1, 8))
            start = int(random.integers(0, model.size % columns + 1))
            if count := model.size // columns * columns:
                model = model.reshape(-1)[start : start + count].reshape(-1, columns)
                tensor = tensor.view(-1)[start : start + count].view(-1, columns)
    return model, tensor


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64, np.complex64])
def test_a_write_through_any_view_changes_that_view_alone(device, dtype):
    random = np.random.default_rng(0)
    for _ in range(150):
        whole = np.arange(210).astype(dtype).reshape(5, 6, 7)
        tensor = nnimpl.tensor(whole, device=device)
        model, view = random_views(random, whole, tensor)
        assert (view + view).tolist() == (model + model).tolist()
        model[...] = random.integers(0, 100, model.shape)
        view.copy_(nnimpl.tensor(model))
        assert tensor.tolist() == whole.tolist()


def random_index(random, shape):
    """Without integers, beside which numpy and PyTorch place an array's dimensions differently."""
    parts = []
    for size in shape[: random.integers(1, 5)]:
        mask = random.permutation(size) < 3
        choices = [
            [random_slice(random, size)],
            [None, slice(None)],
            [random.integers(-size, size, 3)],
            [random.integers(-size, size, (2, 1)).tolist()],
            [mask],
            [True, slice(None)],
        ]
        parts += choices[random.integers(len(choices))]
    return tuple(parts)


def test_arrays_and_masks_read_write_and_carry_gradients_as_in_numpy(device):
    random = np.random.default_rng(0)
    for _ in range(200):
        model = np.arange(360, dtype=np.float32).reshape(3, 4, 5, 6)
        tensor, index = nnimpl.tensor(model, device=device), random_index(random, model.shape)
        leaf = tensor.clone().requires_grad_()
        assert leaf[index].tolist() == model[index].tolist()
        values = random.integers(0, 100, model[index].shape).astype(np.float32)
        leaf[index].backward(nnimpl.tensor(values, device=device))
        np.add.at(gradient := np.zeros_like(model), index, values)
        assert leaf.grad.tolist() == gradient.tolist()
        model[index], tensor[index] = values, nnimpl.tensor(values)
        assert tensor.tolist() == model.tolist()


@pytest.mark.parametrize("index", [[], False, np.s_[:, []], np.s_[:0, [1]], np.s_[..., [0, 0]]])
def test_an_index_may_select_nothing_or_one_place_twice(grid, index):
    model = grid.cpu().numpy().copy()
    assert grid[index].shape == model[index].shape
    grid[index] = model[index] = -1
    assert grid.tolist() == model.tolist()


@pytest.mark.parametrize(
    "index", [[3], [-4], np.s_[:, [4]], [True], [0.5], "a", ([0, 1], [0, 1, 2]), ([0], [0], [0])]
)
def test_a_bad_index_is_refused_before_anything_is_written(grid, index):
    with pytest.raises(IndexError):
        grid[index]
    with pytest.raises(IndexError):
        grid[index] = 0
    assert grid.sum().item() == 66


def test_the_padding_row_gets_no_gradient(grid):
    F.embedding(
        nnimpl.tensor([2, 0, 2], device=grid.device), grid.requires_grad_(), -1
    ).sum().backward()
    assert grid.grad[:, 0].tolist() == [1, 0, 0]
