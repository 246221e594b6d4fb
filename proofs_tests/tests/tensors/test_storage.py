"""Sharing, writing and copying mean the same on every device."""

import copy
import pickle

import numpy as np
import pytest

import nnimpl
from nnimpl.numbers.dtypes import DTYPES
from nnimpl.tensors import Parameter, slots

COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[1],
    lambda x: x[1, 2, ...],
    lambda x: x[::2, 1:],
    lambda x: x[:0],
    lambda x: x.reshape(2, 6).T[1:4],
]


def bits(tensor):
    return tensor.detach().cpu().contiguous().reshape(-1).view(nnimpl.uint8).numpy().tobytes()


def test_from_numpy_shares_memory_and_tensor_does_not():
    array = np.zeros(2, nnimpl.bfloat16.numpy)
    shared, copied = nnimpl.from_numpy(array), nnimpl.tensor(array)
    array[0] = 1
    assert (shared.tolist(), copied.tolist()) == ([1, 0], [0, 0])
    assert shared.dtype is nnimpl.bfloat16


def test_read_only_and_byte_swapped_arrays_give_writable_tensors():
    for array in (np.frombuffer(b"\1\0", "<i2"), np.array([1], ">i2")):
        assert nnimpl.from_numpy(array).add_(1).tolist() == [2]
        assert array.tolist() == [1]


@pytest.mark.parametrize("written", VIEWS)
def test_every_view_sees_a_write_through_any_other(grid, written):
    model, views = grid.cpu().numpy().copy(), [view(grid.detach()) for view in VIEWS]
    values = -1 - np.arange(written(model).size, dtype=np.float32).reshape(written(model).shape)
    written(grid).copy_(nnimpl.tensor(values))
    written(model)[...] = values
    assert [view.tolist() for view in views] == [view(model).tolist() for view in VIEWS]


@pytest.mark.parametrize(
    ("target", "source"),
    [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]), (np.s_[::2], np.s_[1:7]), (np.s_[:], 5)],
)
def test_an_overlapping_copy_takes_the_old_values(grid, target, source):
    flat, model = grid.view(-1), np.arange(12)
    flat[target].copy_(flat[source])
    model[target] = model[source].copy()
    assert flat.tolist() == model.tolist()


def test_assignment_through_index_arrays_and_masks(device):
    x = nnimpl.arange(5, device=device)
    x[[0, 1]] = nnimpl.tensor([2**60 + 1, 7])
    x[x == 3] = -1
    assert x.tolist() == [2**60 + 1, 7, 2, -1, 4]
    with pytest.raises(IndexError):
        x[[5]]


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_no_view_copy_or_move_changes_a_bit(dtype, device):
    if device == "metal" and dtype in (nnimpl.float64, nnimpl.complex128):
        with pytest.raises(TypeError, match=dtype.name):
            nnimpl.zeros(1, dtype=dtype, device=device)
        return
    # Every top half: NaNs of both kinds, subnormals and both zeros.
    raw = np.zeros((65536, dtype.itemsize), np.uint8)
    raw[:, 0] = np.arange(65536) % (2 if dtype is nnimpl.bool else 3)
    if dtype is not nnimpl.bool:
        raw[:, -2:] = (
            np.arange(65536, dtype="<u2").view(np.uint8).reshape(-1, 2)[:, -raw.shape[1] :]
        )
    x = nnimpl.from_numpy(raw.reshape(256, -1)).view(dtype).to(device)
    turned = nnimpl.zeros(256, 256, dtype=dtype, device=device)
    turned.T.copy_(x)
    for twin in (
        x,
        x.clone(),
        turned.T,
        x.view(nnimpl.uint8).view(dtype),
        *(f(x) for f in COPIERS),
    ):
        assert bits(twin) == raw.tobytes()
    assert bits(x[:0]) == b""
    assert nnimpl.zeros(0, dtype=nnimpl.uint8, device=device).view(dtype).shape == (0,)


def test_a_view_as_another_dtype_writes_the_same_bytes(device):
    x = nnimpl.ones(2, device=device)
    x.view(nnimpl.uint8)[7] = 0xBF
    assert x.tolist() == [1, -1]


def test_data_ptr_tells_where_a_view_starts(grid):
    assert grid.data_ptr() == grid.T.data_ptr() == grid.detach()[0].data_ptr()
    assert grid[1].data_ptr() == grid.data_ptr() + 16
    assert grid.clone().data_ptr() != grid.data_ptr()


def test_sharing_is_found_whichever_way_it_arose(grid):
    array = np.zeros(4)
    first, second = nnimpl.from_numpy(array[:3]), nnimpl.from_numpy(np.frombuffer(array.data)[2:])
    assert slots.storage_key(first) == slots.storage_key(second) and slots.overlap(first, second)
    assert slots.storage_key(grid[0]) == slots.storage_key(grid[1])
    assert not slots.overlap(grid[0], grid[1])
    assert slots.storage_key(grid.clone()) != slots.storage_key(grid)


def test_view_refuses_what_reshape_copies(grid):
    with pytest.raises(RuntimeError, match="cannot view"):
        grid.T.view(-1)
    assert grid.T.reshape(-1).tolist()[:4] == [0, 4, 8, 1]
    with pytest.raises(RuntimeError, match="expanded"):
        grid[0].expand(2, 4).zero_()
    with pytest.raises(RuntimeError, match="do not fit"):
        grid[0].copy_(grid)


def test_a_snapshot_undoes_a_write_and_a_rebinding(grid):
    slot, row = Parameter(grid), grid[0]
    loss, before = (slot * slot).sum(), slots.Snapshot(slot)
    slot.data.zero_()
    slots.rebind(slot, grid.half())
    before.restore()
    loss.backward()
    assert (slot.dtype, row.tolist()) == (nnimpl.float32, [0, 1, 2, 3])
    assert slot.grad[0].tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_parameters_copy_stands_alone_without_its_gradient(grid, copier):
    original = Parameter(grid.half())
    original.note = [original]
    original.sum().backward()
    twin = copier(original)
    original.data.zero_()
    assert (type(twin), twin.dtype, twin.device) == (Parameter, nnimpl.float16, grid.device)
    assert (twin.requires_grad, twin.grad, twin.tolist()) == (True, None, grid.tolist())
    assert twin.note[0] is twin


@pytest.mark.parametrize("copier", COPIERS)
def test_a_result_is_copied_as_a_leaf(grid, copier):
    twin = copier(grid.requires_grad_() * 2)
    assert twin.is_leaf and twin.requires_grad and twin[0].tolist() == [0, 2, 4, 6]


def test_deep_copies_of_views_share_with_each_other_only(grid):
    whole, column = copy.deepcopy([grid, grid[:, 1]])
    whole.zero_()
    assert (column.tolist(), grid[:, 1].tolist()) == ([0, 0, 0], [1, 5, 9])
