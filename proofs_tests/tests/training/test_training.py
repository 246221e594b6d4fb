"""Training follows PyTorch's, step for step."""

import numpy as np
import pytest

import nnimpl
from nnimpl.optim import SGD


def network(nn):
    features = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.LazyLinear(12), nn.BatchNorm1d(12), nn.GELU(), nn.LayerNorm(12), nn.Linear(12, 3)]
    return nn.Sequential(*features, nn.Flatten(), *head)


def train(library, model, optimizer, images, labels):
    losses = []
    for step in range(50):
        batch = slice(step % 4 * 16, step % 4 * 16 + 16)
        optimizer.zero_grad()
        loss = library.nn.CrossEntropyLoss()(model(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_fifty_steps_give_pytorchs_losses_and_weights(device, torch):
    random = np.random.default_rng(0)
    images, labels = random.standard_normal((64, 2, 6, 6), np.float32), random.integers(0, 3, 64)
    options = {"lr": 0.02, "momentum": 0.9, "weight_decay": 1e-3, "nesterov": True}
    nnimpl.manual_seed(0)
    ours, theirs = network(nnimpl.nn).to(device), network(torch.nn)
    with pytest.warns(UserWarning, match="lazy layer"):
        optimizer = SGD(ours.parameters(), **options)  # before the lazy weights have a shape
    data = [nnimpl.tensor(array, device=device) for array in (images, labels)]
    ours.eval()(data[0])
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})

    losses = train(nnimpl, ours.train(), optimizer, *data)
    reference = torch.optim.SGD(theirs.parameters(), **options)
    expected = train(torch, theirs, reference, torch.tensor(images), torch.tensor(labels))

    assert losses[-1] < losses[0] / 3
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    for name, value in theirs.state_dict().items():
        got = ours.state_dict()[name].numpy()
        np.testing.assert_allclose(got, value.numpy(), atol=1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize(
    "options", [{}, {"weight_decay": 0.1}, {"momentum": 0.5, "dampening": 0.25}]
)
def test_each_option_of_sgd_and_its_groups_follow_pytorch(options, torch):
    def descend(library):
        a, b, idle = (library.tensor([1.0, -2.0], requires_grad=True) for _ in range(3))
        groups = [{"params": [a, idle]}, {"params": b, "lr": 0.3}]
        optimizer = library.optim.SGD(groups, lr=0.1, **options)
        for _ in range(4):
            optimizer.zero_grad(set_to_none=False)
            (a * a * b).sum().backward()
            optimizer.step()
        return [a.tolist(), b.tolist(), idle.tolist()]

    np.testing.assert_allclose(descend(nnimpl), descend(torch), rtol=1e-5)


def test_momentum_follows_a_cast_and_a_move(metal):
    layer = nnimpl.nn.Linear(1, 1, bias=False)
    layer.weight.data.zero_()
    optimizer = SGD([layer.weight, layer.weight], lr=1, momentum=0.5)
    layer.weight.sum().backward()
    optimizer.step()
    layer.to("metal", nnimpl.float16)
    optimizer.step()
    assert layer.weight.item() == -2.5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda p: SGD([]), "no parameters"),
        (lambda p: SGD([p], lr=-1), "lr"),
        (lambda p: SGD([p], nesterov=True), "momentum"),
        (lambda p: SGD([p * 2]), "leaf"),
        (lambda p: SGD([{"params": [p]}, {"params": [p]}]), "two groups"),
    ],
)
def test_sgd_refuses_settings_that_cannot_train(make, words):
    with pytest.raises(ValueError, match=words):
        make(nnimpl.ones(1, requires_grad=True))
