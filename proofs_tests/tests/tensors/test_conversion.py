"""Numbers into tensors, and tensors into other dtypes."""

import math

import numpy as np
import pytest

import nnimpl
from nnimpl import bfloat16, float16, float32, float64, tensor


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1 + 2**-11 + 2**-30, float16, 1.0009765625),
        (1 + 2**-8 + 2**-40, bfloat16, 1.0078125),
        (2**24 + 2**16 + 1, bfloat16, 16908288),
        (2**60 + 2**36 + 1, float32, 2**60 + 2**37),
        (-(2**100 + 2**76 + 1), float32, -(2**100 + 2**77)),
        (2**53 + 1, float64, 2**53),
        (10**400, float32, math.inf),
        (2**63 - 1, nnimpl.int64, 2**63 - 1),
        (2**64 - 1, nnimpl.uint64, 2**64 - 1),
        (-2.9, nnimpl.int8, -2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_python_number_is_rounded_once(value, dtype, expected):
    assert tensor([value, 0.5], dtype=dtype).tolist()[0] == expected
    assert nnimpl.full((), value, dtype=dtype).item() == expected
    assert nnimpl.zeros(1, dtype=dtype).fill_(value).item() == expected


def test_the_widest_kind_of_number_decides_the_dtype():
    samples = [[], [True], [True, 2], [1, 2.5], [1j, 2], np.zeros(1), [tensor(1), np.int8(2)]]
    names = ["float32", "bool", "int64", "float32", "complex64", "float64", "int64"]
    assert [tensor(sample).dtype.name for sample in samples] == names
    assert [nnimpl.arange(*x).dtype.name for x in [(3,), (0, 1, 0.5)]] == ["int64", "float32"]


def test_to_takes_each_of_its_forms(device):
    x, model = tensor([1.5]), nnimpl.zeros(1, dtype=float16, device=device)
    for y in (
        x.to(device, float16),
        x.to(dtype=float16, device=nnimpl.device(device), non_blocking=True),
        x.to(float16, False).to(device),
        x.to(model),
        x.type(model.type()),
    ):
        assert (y.dtype, str(y.device), y.tolist()) == (float16, device, [1.5])
    assert model.to(device) is model.half() is model.to(model) is model.to() is model
    assert model.to(device, copy=True).data_ptr() != model.data_ptr()


def test_casts_and_copies_across_devices_round_once(device):
    source = tensor([1 + 2**-11 + 2**-30], dtype=float64)
    target = nnimpl.zeros(1, dtype=float16, device=device)
    assert target.copy_(source).item() == source.to(target).item() == 1.0009765625
    assert target.to("cpu", float64).item() == 1.0009765625


def test_complex_to_real_warns(device):
    with pytest.warns(UserWarning, match="imaginary"):
        assert tensor([1 + 2j], device=device).float().tolist() == [1]


@pytest.mark.parametrize(
    "write",
    [
        lambda target, value: target.__setitem__([0], value),
        lambda target, value: target.copy_(value),
        lambda target, value: target.fill_(value[0]),
        lambda target, value: target.add_(value),
        lambda target, value: tensor(value, dtype=target.dtype),
    ],
)
def test_only_a_cast_drops_an_imaginary_part(write):
    target = tensor([5.0])
    with pytest.raises(RuntimeError, match=r"imaginary|does not fit"):
        write(target, tensor([1 + 2j]))
    assert target.tolist() == [5]


def test_a_seed_gives_the_same_draws_on_every_device(device):
    draws = nnimpl.randn(2000, device=device)
    nnimpl.manual_seed(0)
    assert draws.tolist() == nnimpl.randn(2000).tolist()
    assert draws.cpu().numpy().std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.to("cuda"), RuntimeError),
        (lambda x: x.to(5), TypeError),
        (lambda x: x.to(float16, float32), TypeError),
        (lambda x: x.to(float16, dtype=float32), TypeError),
        (lambda x: x.to(colour=1), TypeError),
        (lambda x: x.type("float64"), ValueError),
        (lambda x: x.type(float), ValueError),
        (lambda x: x.type(3), TypeError),
        (lambda x: x.long().requires_grad_(), RuntimeError),
        (lambda x: x.item(), RuntimeError),
        (lambda x: setattr(x, "grad", x.half()), RuntimeError),
        (lambda x: tensor([[1], [2, 3]]), ValueError),
        (lambda x: tensor(["1"]), TypeError),
        (lambda x: tensor(300, dtype=nnimpl.int8), RuntimeError),
        (lambda x: tensor(math.nan, dtype=nnimpl.int64), RuntimeError),
        (lambda x: nnimpl.zeros(-1), RuntimeError),
        (lambda x: nnimpl.zeros(1, dtyp=float16), TypeError),
    ],
)
def test_bad_requests_raise(call, error):
    with pytest.raises(error):
        call(nnimpl.ones(2))


def test_the_simulated_device_shares_nothing_with_the_cpu_and_trains():
    here = nnimpl.ones(2)
    there = here.to("simulated")
    here.zero_()
    assert not there.numpy().flags.writeable
    assert (there.device, there.tolist()) == ("simulated", [1, 1])
    with pytest.raises(RuntimeError, match="simulated"):
        here + there
    layer = nnimpl.nn.Linear(2, 1).to("simulated")
    layer(there).sum().backward()
    assert (layer.weight.grad.device, layer.weight.grad.tolist()) == ("simulated", [[1, 1]])
