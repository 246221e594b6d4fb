import warnings

import pytest

import nnimpl
from nnimpl import nn, tensor


@pytest.fixture
def model(tree):
    return tree(
        p=nn.Parameter(nnimpl.ones(2)), b=nnimpl.ones(2), n=tensor([2049, 70000]), m=tensor([True])
    )


@pytest.mark.parametrize(
    ("cast", "dtype"),
    [
        (nn.Module.half, nnimpl.float16),
        (nn.Module.bfloat16, nnimpl.bfloat16),
        (nn.Module.double, nnimpl.float64),
        (lambda m: m.half().float(), nnimpl.float32),
        (lambda m: m.to("cpu", nnimpl.float16), nnimpl.float16),
        (lambda m: m.to(dtype=nnimpl.complex64, non_blocking=True), nnimpl.complex64),
        (lambda m: m.to(nnimpl.ones(1).double()), nnimpl.float64),
    ],
)
def test_casts_keep_parameter_objects_and_leave_integers_alone(model, cast, dtype):
    parameter, buffer, counter = model.p, model.b, model.n
    parameter.grad = nnimpl.ones(2)
    assert cast(model) is model
    assert model.p is parameter
    assert model.n is counter
    assert (model.p.dtype, model.p.grad.dtype, model.b.dtype) == (dtype,) * 3
    assert (counter.tolist(), model.m.dtype) == ([2049, 70000], nnimpl.bool)
    assert buffer.dtype is nnimpl.float32


def test_a_tensor_in_two_buffers_stays_one(tree):
    shared = nnimpl.ones(1)
    model = tree(a=shared, child=tree(b=shared)).half()
    assert model.a is model.child.b is not shared


def test_parameters_get_gradients_after_a_cast():
    layer = nn.Linear(2, 1).double()
    layer(nnimpl.ones(2).double()).sum().backward()
    assert (layer.weight.grad.tolist(), layer.weight.grad.dtype) == ([[1, 1]], nnimpl.float64)


def test_when_nothing_changes_objects_and_storage_stay(model, picture):
    before = picture(model)
    model.float().cpu().to().to_empty().to_empty(device="cpu").share_memory().compile(1, mode=2)
    assert picture(model) == before


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda m: m.to(nnimpl.int32), TypeError),
        (lambda m: m.to(tensor([1])), TypeError),
        (lambda m: m.to(nnimpl.float16, "cpu"), TypeError),
        (lambda m: m.to(nnimpl.float16, copy=True), TypeError),
        (lambda m: m.type("float64"), ValueError),
        (lambda m: m.type(float), ValueError),
        (lambda m: m.type(3), TypeError),
        (lambda m: m.type(nnimpl.int32), RuntimeError),
    ],
)
def test_a_refused_cast_changes_nothing(model, picture, call, error):
    before = picture(model)
    with pytest.raises(error):
        call(model)
    assert picture(model) == before


def test_type_casts_every_slot(model):
    for name, dtype in (("nnimpl.DoubleTensor", nnimpl.float64), ("lucid.IntTensor", nnimpl.int32)):
        model.requires_grad_(False).type(name)
        assert {slot.dtype for slot in model.state_dict().values()} == {dtype}


def test_losing_an_imaginary_part_warns_before_anything_changes(model, picture):
    model.register_buffer("c", tensor([1 + 2j]))
    before = picture(model)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="imaginary"):
        model.to(nnimpl.float16)
    assert picture(model) == before
    with pytest.warns(UserWarning, match="imaginary"):
        assert model.to(nnimpl.float16).c.tolist() == [1]


def test_moves_keep_ties_and_refuse_as_a_whole(tree, metal):
    shared = nnimpl.ones(1)
    model = tree(a=shared, child=tree(b=shared, wide=nnimpl.ones(1).double()))
    with pytest.raises(TypeError, match="float64"):
        model.metal()
    assert model.a is shared
    model.to_empty("metal", recurse=False)
    assert model.a is model.child.b
    assert (str(model.a.device), str(model.child.wide.device)) == ("metal", "cpu")
    assert model.cpu().a.tolist() == [1]
