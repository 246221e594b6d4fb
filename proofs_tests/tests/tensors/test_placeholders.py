"""Tensors without storage, and lazy parameters."""

import copy
import pickle
import tracemalloc

import pytest

import nnimpl
from nnimpl.tensors import FakeTensor, Parameter, Tensor, UninitializedParameter, kinds, slots


def test_a_fake_tensor_takes_no_memory_through_casts_moves_and_copies(device):
    tracemalloc.start()
    try:
        slot = Parameter(FakeTensor((70_000, 100_000), nnimpl.float32))
        twins = [slot.detach(), slot.half().to(device), copy.deepcopy(slot), slot.T.contiguous()]
        twins.append(pickle.loads(pickle.dumps(slot)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000
    assert all(twin.is_fake and twin.numel() == 7 * 10**9 for twin in twins)


@pytest.mark.parametrize(
    "use",
    [
        Tensor.tolist,
        Tensor.numpy,
        Tensor.sum,
        lambda x: x.half()[0].item(),
        lambda x: x.detach().view(nnimpl.uint8),
        lambda x: x.detach().zero_(),
        lambda x: nnimpl.ones(2).copy_(x),
        lambda x: nnimpl.ones(2) @ pickle.loads(pickle.dumps(x)),
    ],
)
def test_using_a_fake_tensors_values_names_its_slot(use):
    declared = FakeTensor((2,), nnimpl.float32)
    slot, other = Parameter(declared), Parameter(declared)
    slots.label(slot, "fc.bias")
    slots.label(other, "head.bias")
    with pytest.raises(RuntimeError, match=r"'fc\.bias'"):
        use(slot)


def test_binding_keeps_the_object_and_a_snapshot_undoes_it():
    for placeholder, bound in [(FakeTensor(2), Tensor), (UninitializedParameter(), Parameter)]:
        kind, shape, before = type(placeholder), placeholder.shape, slots.Snapshot(placeholder)
        kinds.bind(placeholder, nnimpl.ones(2))
        assert (type(placeholder), placeholder.tolist()) == (bound, [1, 1])
        before.restore()
        assert (type(placeholder), placeholder.shape) == (kind, shape)


def test_a_lazy_parameter_keeps_its_dtype_device_and_flag(device):
    lazy = UninitializedParameter(False, device, nnimpl.float16)
    for slot in (copy.deepcopy(lazy), pickle.loads(pickle.dumps(lazy)), lazy):
        assert (type(slot), slot.shape) == (UninitializedParameter, (0,))
        slot.materialize((2, 3))
        assert (type(slot), slot.shape, slot.dtype) == (Parameter, (2, 3), nnimpl.float16)
        assert (str(slot.device), slot.requires_grad) == (device, False)
