"""Lazy layers and storage-free slots."""

import tracemalloc

import pytest

import nnimpl
from nnimpl import nn


def test_an_optimizer_built_before_the_first_call_moves_the_weights():
    layer = nn.LazyLinear(2).double()
    with pytest.warns(UserWarning, match="'weight' belongs to a lazy layer"):
        optimizer = nnimpl.optim.SGD(layer.parameters(), lr=1.0)
    weight = layer.weight
    assert weight.shape == (0,)
    layer(nnimpl.ones(3).double()).sum().backward()
    before = weight.detach().clone()
    optimizer.step()
    assert layer.weight is weight
    assert weight.tolist() == (before - 1).tolist()
    assert (type(weight), weight.dtype) == (nn.Parameter, nnimpl.float64)
    assert repr(layer) == "Linear(in_features=3, out_features=2, bias=True)"


@pytest.mark.filterwarnings("error")
def test_a_lazy_layer_stays_lazy_and_quiet_until_it_has_values():
    layer = nn.LazyLinear(2)
    layer.requires_grad_().half().init_weights(nn.InitSpec(reinit_materialized=True)).zero_grad()
    assert layer.state_dict()["weight"] is layer.weight
    layer.load_state_dict(layer.state_dict())
    assert layer.has_uninitialized_parameters()


def test_a_checkpoint_fills_the_placeholders_themselves():
    layer, trained = nn.LazyLinear(2), nn.Linear(3, 2)
    weight = layer.weight
    layer.load_state_dict(trained.state_dict())
    assert layer.weight is weight
    assert weight.data_ptr() != trained.weight.data_ptr()
    assert layer(nnimpl.ones(3)).tolist() == trained(nnimpl.ones(3)).tolist()


def test_seven_billion_parameters_take_no_tensor_memory():
    tracemalloc.start()
    try:
        with nn.storage_free():
            model = nn.Sequential(*(nn.Linear(16384, 16384) for _ in range(27)))
        model.bfloat16().load_state_dict(model.state_dict())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(parameter.numel() for parameter in model.parameters()) > 7e9
    assert peak < 2**20
    assert not nn.Linear(1, 1).weight.is_fake


def test_a_load_binds_the_same_objects_to_storage_of_their_own():
    with nn.storage_free():
        layer = nn.BatchNorm1d(2, dtype=nnimpl.float16)
    slots, checkpoint = layer.state_dict(keep_vars=True), nn.BatchNorm1d(2).state_dict()
    assert all(slot.is_fake for slot in layer.state_dict().values())
    layer.load_state_dict(checkpoint)
    for key, slot in slots.items():
        assert getattr(layer, key) is slot
        assert slot.tolist() == checkpoint[key].tolist()
        assert slot.data_ptr() != checkpoint[key].data_ptr()
    assert layer.weight.dtype is nnimpl.float16


def test_using_a_storage_free_slot_names_it(tree):
    with nn.storage_free():
        model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Linear(1, 1, bias=False)))
    with pytest.raises(RuntimeError, match=r"'Linear\.weight'"):
        model[1][0].weight.sum()
    with pytest.raises(RuntimeError, match=r"'1\.0\.weight'"):
        model(nnimpl.ones(1))
