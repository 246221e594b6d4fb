"""Lazy evaluation: when the host waits, and what a program can still count on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import nnimpl
import nnimpl.nn.functional as F
from nnimpl import nn

pytestmark = pytest.mark.usefixtures("metal")


@pytest.fixture
def mx():
    import mlx.core

    nnimpl.tensors.devices.synchronize()
    return mlx.core


@pytest.fixture
def waits(mx):
    with mock.patch.object(mx, "eval", wraps=mx.eval) as evaluate:
        yield evaluate


def training_step(**options):
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 8)).metal()
    optimizer = nnimpl.optim.SGD(model.parameters(), lr=0.01, **options)
    x = nnimpl.randn(4, 8, device="metal")

    def step():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_a_training_step_waits_once(waits):
    training_step(momentum=0.9, weight_decay=0.1)()
    assert waits.call_count == 1


def test_only_a_read_waits(waits):
    x = nnimpl.ones(4, 4).metal()
    x[1:3, 1] = 5
    x[[0, 3]] = 2
    y = (x.T @ x).half().softmax(0).clone()
    assert waits.call_count == 0
    y.tolist()
    assert waits.call_count == 1


def test_ten_thousand_steps_hold_steady_memory(mx):
    step, sizes = training_step(), []
    for _ in range(10):
        for _ in range(1000):
            step()
        mx.synchronize(step()._storage.backend._stream)  # the stream frees its last inputs late
        sizes.append(mx.get_active_memory())
    # A few scalars are freed later still. The smallest leak, one for each step, would be 36,000.
    assert max(sizes) - sizes[0] < 100


@pytest.mark.parametrize(("size", "rounds"), [(1, 3000), (1 << 16, 200)])
@pytest.mark.parametrize("update", [lambda total, x: total + x, lambda total, x: total.add_(x)])
def test_a_loop_that_reads_nothing_holds_bounded_memory(mx, monkeypatch, size, rounds, update):
    monkeypatch.setattr("nnmetal.evaluation.MOST_RESULTS", 64)
    monkeypatch.setattr("nnmetal.evaluation.MOST_BYTES", 1 << 21)
    total, batch, sizes = nnimpl.zeros(size).metal(), nnimpl.ones(size), []
    for _ in range(rounds):
        total = update(total, batch.metal())
        sizes.append(mx.get_active_memory())
    assert max(sizes) - sizes[0] < (sizes[1] - sizes[0]) * rounds / 8
    assert total[0].item() == rounds


def test_a_result_keeps_the_values_that_its_operands_had():
    host = nnimpl.ones(3)
    x = host.metal()
    doubled, twin = x * 2, x.clone()
    host.zero_()
    x[1] = 7
    x += 1
    assert (doubled.tolist(), twin.tolist(), x.tolist()) == ([2, 2, 2], [1, 1, 1], [2, 8, 2])


def test_a_thread_reads_what_a_finished_thread_left_pending():
    results = []
    thread = threading.Thread(target=lambda: results.append(nnimpl.ones(3).metal() * 2))
    thread.start()
    thread.join()
    assert (results[0][1:] + 1).tolist() == [3, 3]


def test_threads_write_parts_of_one_pending_tensor_and_read_them():
    shared = nnimpl.zeros(4, 64).metal() + 1

    def work(row):
        for count in range(2, 40):
            shared[row] += 1
            assert shared[row].sum().item() == 64 * count

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (shared == 39).all()


def test_the_device_leaves_mlxs_default_stream_alone(mx):
    before = mx.default_stream(mx.default_device())
    training_step()()
    assert mx.default_stream(mx.default_device()) == before


def address(tensor):
    return np.asarray(tensor._values()).ctypes.data


@pytest.mark.parametrize("dtype", [nnimpl.int16, nnimpl.int32, nnimpl.float32, nnimpl.complex64])
@pytest.mark.parametrize("start", [1, 2, 4])
def test_bytes_from_an_odd_offset_are_aligned_for_a_wider_dtype(dtype, start):
    host = nnimpl.arange(40, dtype=nnimpl.uint8)
    part = host.metal()[start : start + 32]
    filled, wide = nnimpl.zeros_like(part).copy_(part), part.clone().view(dtype).clone().zero_()
    wide.view(nnimpl.uint8).copy_(part)
    for tensor in (part.clone().view(dtype), filled.view(dtype), wide):
        assert tensor.numpy().tobytes() == host[start : start + 32].numpy().tobytes()
        assert address(tensor) % dtype.itemsize == 0


def test_a_clone_of_a_small_part_lets_the_whole_go(mx):
    before = mx.get_active_memory()
    part = nnimpl.ones(1 << 20).metal()[5:9].clone()
    nnimpl.tensors.devices.synchronize()
    mx.synchronize(part._storage.backend._stream)
    assert mx.get_active_memory() - before < 1 << 20
