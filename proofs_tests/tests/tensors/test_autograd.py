"""The graph: what it accumulates, what it refuses, and how long it may be."""

import threading

import pytest

import nnimpl
from nnimpl.tensors import Parameter, autograd


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
@pytest.mark.parametrize("dtype", [nnimpl.float16, nnimpl.bfloat16, nnimpl.float32])
def test_gradients_accumulate_in_place_in_the_parameters_dtype(shape, dtype, device):
    p = Parameter(nnimpl.zeros(shape, dtype=dtype, device=device))
    p.sum().backward()
    first = p.grad
    p.sum().backward()
    assert p.grad is first and (first.shape, first.dtype) == (shape, dtype)
    assert first.reshape(-1).tolist() == [2] * p.numel()


def test_a_gradient_follows_a_cast_made_between_forward_and_backward():
    p = Parameter(nnimpl.ones(2))
    p.sum().backward()
    loss = (p * 3).sum()
    p.data = p.data.double()
    loss.backward()
    assert (p.grad.dtype, p.grad.tolist()) == (nnimpl.float64, [4, 4])


def test_gradients_return_through_moves_and_casts(device):
    p = Parameter(nnimpl.ones(2, dtype=nnimpl.float64))
    (p.to(device, nnimpl.bfloat16) * 3).sum().backward()
    assert (p.grad.dtype, str(p.grad.device), p.grad.tolist()) == (nnimpl.float64, "cpu", [3, 3])


def test_two_leaves_never_share_a_gradient(grid):
    a, b = Parameter(grid.clone()), Parameter(grid.clone())
    (a + b).backward(grid)
    a.grad.zero_()
    assert b.grad[0].tolist() == grid[0].tolist() == [0, 1, 2, 3]


def test_a_long_chain_is_walked_and_freed_without_recursion():
    x = y = Parameter(nnimpl.ones(1))
    for _ in range(30_000):
        y = y.view(-1)
    y.backward()
    del y
    assert x.grad.item() == 1


def test_each_node_runs_once_however_many_paths_lead_to_it():
    x = y = Parameter(nnimpl.ones(()))
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda p: p.detach().copy_(nnimpl.ones(4)),
        lambda p: p.data.T[1].zero_(),
        lambda p: p.detach().view(nnimpl.uint8).__setitem__(([0], [0]), 1),
        lambda p: nnimpl.optim.SGD([p], lr=1).step(),
    ],
)
def test_backward_refuses_overwritten_values_before_changing_any_gradient(grid, overwrite):
    p, other = Parameter(grid), Parameter(grid.clone())
    p.sum().backward()
    loss = (p * p).sum() + other.sum()
    overwrite(p)
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()
    assert other.grad is None


def test_overwriting_what_backward_does_not_need_is_fine(grid):
    p = Parameter(grid.clone())
    loss = (p * grid).sum()
    p.data.zero_()
    loss.backward()
    assert p.grad.tolist() == grid.tolist()


def test_a_second_backward_needs_the_graph_retained():
    p = Parameter(nnimpl.ones(()))
    loss = p * p
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert p.grad.item() == 4


def test_writes_that_would_make_gradients_wrong_are_refused():
    p = Parameter(nnimpl.ones(2))
    with pytest.raises(RuntimeError, match="no_grad"):
        p.add_(1)
    with pytest.raises(RuntimeError, match="no_grad"):
        p.view(2, 1)[0].add_(1)
    with pytest.raises(RuntimeError, match="constant"):
        nnimpl.zeros(2, 2)[0].copy_(p)
    result = p * 2
    result[0].mul_(3)
    with pytest.raises(RuntimeError, match="views"):
        result.sum()
    assert p.tolist() == [1, 1]


def test_a_view_of_a_result_can_be_updated_in_place():
    p = Parameter(nnimpl.tensor([1.0, 2.0]))
    column = (p * 2).view(2, 1)
    column *= column
    column.sum().backward()
    assert p.grad.tolist() == [8, 16]


def test_no_grad_nests_decorates_and_stays_in_its_thread():
    p, seen = Parameter(nnimpl.ones(1)), []

    def look():
        seen.append((p * 2).requires_grad)

    with nnimpl.no_grad():
        nnimpl.enable_grad()(look)()
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    look()
    assert seen == [True, False, True, True]


def test_an_interceptor_sees_all_gradients_at_once_and_may_replace_them():
    a, unused, constant = Parameter(nnimpl.ones(())), Parameter(nnimpl.ones(())), nnimpl.ones(())
    calls = []

    def callback(*gradients):
        calls.append([None if g is None else g.item() for g in gradients])
        return gradients[0] * 10, None, None

    x, _, same = autograd.intercept([a, unused, constant], callback)
    (x * 2 + x).backward()
    assert same is constant and calls == [[3, None, None]]
    assert (a.grad.item(), unused.grad) == (30, None)


def test_no_grad_covers_a_generator_and_not_its_caller():
    @nnimpl.no_grad()
    def modes():
        sent = yield nnimpl.is_grad_enabled()
        try:
            yield sent
        except KeyError:
            yield nnimpl.is_grad_enabled()

    running = modes()
    assert (next(running), nnimpl.is_grad_enabled(), running.send(5)) == (False, True, 5)
    assert (running.throw(KeyError()), list(running)) == (False, [])


def test_threads_lose_none_of_each_others_gradients(device):
    weight = Parameter(nnimpl.zeros(50_000, device=device))

    def work():
        for _ in range(25):
            weight.sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (weight.grad == 100).all()


def test_a_gradient_that_a_hook_keeps_or_two_leaves_get_is_copied(grid):
    a, b, kept = Parameter(grid.clone()), Parameter(grid.clone()), []
    (watched,) = autograd.intercept([a], lambda gradient: kept.append(gradient) or [gradient])
    ((watched * 2).sum() + ((b + b.detach()).clone() * 3).sum()).backward()
    a.grad.zero_()
    assert (kept[0] == 2).all() and (b.grad == 3).all()
    a.grad = b.grad = None
    ((a + b) * 5).sum().backward()
    a.grad.zero_()
    assert (b.grad == 5).all()
