import numpy as np
import pytest

import nnimpl
from nnimpl import nn

IMAGES = (3, 4, 7, 6)
LAYERS = [
    (lambda nn: nn.Linear(6, 2), IMAGES),
    (lambda nn: nn.Linear(6, 2, False), (6,)),
    (lambda nn: nn.LazyLinear(2), (3, 6)),
    (lambda nn: nn.Conv2d(4, 2, 3), IMAGES),
    (lambda nn: nn.Conv2d(4, 6, (3, 2), 2, 1, 2, 2, False), IMAGES),
    (lambda nn: nn.Conv2d(4, 2, 3, padding="same"), IMAGES),
    (lambda nn: nn.BatchNorm1d(4, momentum=None), (5, 4)),
    (lambda nn: nn.BatchNorm1d(4, affine=False, track_running_stats=False), (5, 4, 2)),
    (lambda nn: nn.BatchNorm2d(4, 1e-3, 0.3), IMAGES),
    (lambda nn: nn.LayerNorm((7, 6)), IMAGES),
    (lambda nn: nn.LayerNorm(6, bias=False), IMAGES),
    (lambda nn: nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGES),
    (lambda nn: nn.AdaptiveAvgPool2d((3, 2)), IMAGES),
    (lambda nn: nn.Sequential(nn.GELU("tanh"), nn.Flatten(), nn.ReLU(inplace=True)), IMAGES),
    (lambda nn: nn.Sequential(nn.GELU(), nn.Dropout(0.0), nn.Identity(3), nn.ReLU()), IMAGES),
]


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-4, 1e-4)


def copy_weights(ours, theirs):
    ours.load_state_dict({k: nnimpl.tensor(v.numpy()) for k, v in theirs.state_dict().items()})


@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_a_layer_agrees_with_pytorch(make, shape, torch):
    torch.manual_seed(0)
    rng, ours, theirs = np.random.default_rng(0), make(nn), make(torch.nn)
    assert repr(ours) == repr(theirs)
    theirs.eval()(torch.zeros(shape))  # a lazy layer now has weights
    copy_weights(ours, theirs)
    for training in (True, True, False):
        values = rng.standard_normal(shape, np.float32)
        x, y = (library.tensor(values, requires_grad=True) for library in (nnimpl, torch))
        our_output, their_output = ours.train(training)(x), theirs.train(training)(y)
        assert_close(our_output, their_output)
        gradient = rng.standard_normal(our_output.shape, np.float32)
        our_output.backward(nnimpl.tensor(gradient))
        their_output.backward(torch.tensor(gradient))
        assert_close(x.grad, y.grad)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert ours.state_dict()._metadata == theirs.state_dict()._metadata
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value)
    for name, parameter in theirs.named_parameters():
        assert_close(ours.get_parameter(name).grad, parameter.grad)


def test_embedding_and_losses_agree_with_pytorch(torch):
    torch.manual_seed(0)
    ours, theirs = nn.Embedding(4, 3, -1), torch.nn.Embedding(4, 3, -1)
    assert (repr(ours), ours.weight[3].tolist()) == (repr(theirs), [0, 0, 0])
    copy_weights(ours, theirs)
    losses = []
    for library, table in ((nnimpl, ours), (torch, theirs)):
        logits = table(library.tensor([0, 3, 1, 1]))
        entropy = library.nn.CrossEntropyLoss(
            library.tensor([1.0, 2, 3]), ignore_index=1, reduction="sum", label_smoothing=0.1
        )
        losses.append(entropy(logits, library.tensor([2, 0, 1, 0])))
        losses[-1] = losses[-1] + library.nn.MSELoss()(logits, library.ones(4, 3))
        losses[-1].backward()
    assert_close(*losses)
    assert_close(ours.weight.grad, theirs.weight.grad)


def test_dropout_follows_the_mode():
    layer, ones = nn.Dropout(0.75), nnimpl.ones(4000)
    dropped = layer(ones).numpy()
    assert set(dropped.tolist()) == {0, 4}
    assert abs(dropped.mean() - 1) < 0.1
    assert layer.eval()(ones) is ones


def test_default_weights_have_the_spread_of_pytorch():
    for layer, fan_in in ((nn.Linear(100, 50), 100), (nn.Conv2d(8, 64, 5, groups=2), 100)):
        assert 0.99 < np.abs(layer.weight.detach().numpy()).max() * fan_in**0.5 <= 1
    assert abs(nn.Embedding(100, 50).weight.detach().numpy().std() - 1) < 0.05


def test_batch_norm_needs_its_counter_only_from_version_two():
    layer = nn.BatchNorm1d(2)
    checkpoint = layer.state_dict()
    del checkpoint["num_batches_tracked"]
    assert layer.load_state_dict(dict(checkpoint)) == ([], [])
    with pytest.raises(RuntimeError, match="num_batches_tracked"):
        layer.load_state_dict(checkpoint)


def test_repr_folds_repeats_as_pytorch_does(torch):
    def build(nn):
        blocks = [nn.Sequential(nn.Linear(2, 2), nn.ReLU()) for _ in range(3)]
        return nn.ModuleDict({"blocks": nn.ModuleList([*blocks, nn.ReLU()]), "none": None})

    assert repr(build(nn)) == repr(build(torch.nn))


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: nn.Conv2d(3, 4, 1, groups=2), "groups"),
        (lambda: nn.Conv2d(1, 1, 1, padding_mode="reflect"), "reflect"),
        (lambda: nn.Embedding(2, 2, 2), "padding_idx"),
        (lambda: nn.Dropout(1.5), "1.5"),
        (lambda: nn.BatchNorm2d(2)(nnimpl.ones(3, 2)), "4 dimensions"),
    ],
)
def test_bad_arguments_are_named(build, named):
    with pytest.raises(ValueError, match=named):
        build()
