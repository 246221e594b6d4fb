"""What is particular to the Metal device. Tests of tensors and training also run on it."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import nnimpl
import nnimpl.nn.functional as F
import nnmetal
from nnimpl import nn
from nnimpl.numbers.dtypes import DTYPES
from nnimpl.tensors.cpu import CpuBackend

pytestmark = pytest.mark.usefixtures("metal")
HELD = [dtype for dtype in DTYPES.values() if dtype not in (nnimpl.float64, nnimpl.complex128)]


def in_a_new_process(choice):
    script = "import nnimpl, nnmetal; nnimpl.ones(1).metal(); print(nnmetal.describe())"
    environment = {**os.environ, nnmetal.DEVICE_VARIABLE: choice}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=60
    )


def test_the_cpu_stands_in_only_when_asked():
    unasked = in_a_new_process("")
    if nnmetal.has_gpu():
        assert "on the Apple GPU" in unasked.stdout
    else:
        assert "RuntimeError: the metal device needs an Apple GPU" in unasked.stderr
    assert "CPU back end" in in_a_new_process("cpu").stdout
    assert "must be 'gpu' or 'cpu'" in in_a_new_process("tpu").stderr


def test_the_device_does_not_start_on_rounded_products_unless_they_were_asked_for(monkeypatch):
    import mlx.core as mx

    monkeypatch.setattr(mx, "matmul", lambda a, b: a.astype(mx.float16) @ b)
    monkeypatch.setenv("MLX_ENABLE_TF32", "0")
    with pytest.raises(RuntimeError, match="TF32"):
        nnmetal.open_backend()
    monkeypatch.setenv("MLX_ENABLE_TF32", "1")
    assert not nnmetal.open_backend().keeps_float32()


@pytest.mark.filterwarnings("ignore:.*imaginary")
@pytest.mark.parametrize("source", HELD, ids=str)
def test_every_cast_gives_the_bits_that_the_cpu_gives(source):
    random = np.random.default_rng(0)
    raw = random.integers(0, 256, (1024, source.itemsize), np.uint8)
    raw[256:768] *= random.integers(0, 2, (512, source.itemsize), np.uint8)  # zeros, ties, small
    raw[:256, -1] = np.arange(256)
    x = nnimpl.from_numpy(raw).view(source).view(32, 32).T
    for target in HELD:
        for part in (x, x[0, 0], x[:0]):
            got, expected = part.metal().to(target), part.to(target)
            assert got.shape == part.shape
            assert got.numpy().tobytes() == expected.numpy().tobytes(), target


@pytest.mark.parametrize(
    "operation", [lambda a, b: a + b, F.linear, F.mse_loss, lambda a, b: nnimpl.cat([a, b])]
)
def test_mixing_devices_raises_and_names_both(operation):
    for pair in itertools.permutations([nnimpl.ones(2, 2), nnimpl.ones(2, 2).metal()]):
        with pytest.raises(RuntimeError, match=r"cpu and metal|metal and cpu"):
            operation(*pair)


def test_a_move_copies_in_both_directions():
    host = nnimpl.ones(4096)
    moved = host.metal()
    host.zero_()
    moved.cpu().zero_()
    assert moved.sum().item() == 4096
    with pytest.raises(ValueError, match="read-only"):
        moved.numpy()[0] = 0


def test_a_model_with_a_float64_slot_stays_where_it_was():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).double())
    with pytest.raises(TypeError, match="float64"):
        model.metal()
    assert {str(p.device) for p in model.parameters()} == {"cpu"}


def test_a_detached_state_dict_sees_a_load():
    model, other = nn.Linear(2, 2).metal(), nn.Linear(2, 2).double()
    state = model.state_dict()
    model.load_state_dict(other.state_dict())
    assert state["weight"].tolist() == other.weight.float().tolist()


def test_a_training_step_brings_no_floats_back_to_numpy(monkeypatch):
    from nnmetal.backend import MetalBackend

    features = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.GELU(), nn.MaxPool2d(2), nn.ReLU()]
    head = [nn.AdaptiveAvgPool2d(2), nn.LayerNorm(2), nn.Dropout(), nn.Linear(2, 2)]
    model = nn.Sequential(nn.Embedding(5, 8), *features, *head).half().metal()
    optimizer = nnimpl.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    tokens = nnimpl.tensor(np.arange(16).reshape(2, 1, 8) % 5, device="metal")
    before, download, fetched = model[0].weight.tolist(), MetalBackend.download, set()

    def watched(backend, values, dtype):
        fetched.add(dtype)
        return download(backend, values, dtype)

    with monkeypatch.context() as patch:
        patch.setattr(MetalBackend, "download", watched)
        patch.setattr(CpuBackend, "computing", lambda _: pytest.fail("arithmetic ran on numpy"))
        F.cross_entropy(model(tokens).flatten(1), tokens[:, 0, 0]).backward()
        optimizer.step()
    assert fetched == {nnimpl.int64}  # indices, whose bounds MLX does not check
    assert model[0].weight.tolist() != before


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float4_e2m1fn", "complex64", "bool"])
def test_views_on_the_device_are_saved_as_on_the_cpu(dtype, tmp_path):
    for device in ("cpu", "metal"):
        x = nnimpl.arange(12.0).reshape(3, 4).to(device, DTYPES[dtype])
        views = [x, x.detach(), x.T, x[1, 1], x[:0], x[:, 1], x[:1].expand(2, 4)]
        nnimpl.save({str(n): view for n, view in enumerate(views)}, tmp_path / device)
    assert (tmp_path / "metal").read_bytes() == (tmp_path / "cpu").read_bytes()
    loaded = nnimpl.load(tmp_path / "metal")
    assert loaded["0"] is loaded["1"] and loaded["2"].tolist() == x.T.tolist()
