import math

import numpy as np
import pytest

import nnimpl
from nnimpl import FakeTensor, nn
from nnimpl.nn import InitSpec


def spec_with(*rows, base=None):
    spec = base or InitSpec.zeros()
    spec.overrides = list(rows)
    return spec


def values(model):
    return {key: slot.item() for key, slot in model.state_dict().items()}


@pytest.fixture
def model(tree):
    inner = tree(w=nn.Parameter(FakeTensor((1,))), n=FakeTensor((1,), nnimpl.int8))
    return tree(a=inner, a_w=FakeTensor((1,)))


def test_the_first_row_that_matches_a_whole_name_wins(model):
    weight = model.a.w
    rows = (
        ("w+", InitSpec.constant(9)),
        (r"a\..*", InitSpec.constant(-2.5)),
        (".*", InitSpec.ones()),
    )
    assert model.init_weights(spec_with(*rows)) is model
    assert values(model) == {"a_w": 1, "a.w": -2.5, "a.n": -2}
    assert model.a.w is weight


def test_an_exact_name_is_not_also_a_pattern(model):
    model.init_weights(spec_with(("a.w", InitSpec.ones())))
    assert values(model) == {"a_w": 0, "a.w": 1, "a.n": 0}


@pytest.mark.parametrize(
    ("key", "row"),
    [
        ("a.typo", InitSpec.ones()),
        ("(", InitSpec.ones()),
        ("(?=a).*", InitSpec.ones()),  # Python's own re takes this
        ("unused.*", InitSpec.normal(0, -1)),
        ("a.w", InitSpec.normal(0, math.nan)),
        ("a.*", InitSpec.normal(0, 1)),
        ("a.n", InitSpec.constant(128)),
        ("a.n", InitSpec.constant(math.nan)),
        ("a.w", InitSpec.constant(10**400)),
        ("a.n", "zeros"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_filled(model, picture, capfd, key, row):
    before = picture(model)
    with pytest.raises(ValueError, match="row 1") as refusal:
        model.init_weights(spec_with(("a_w", InitSpec.ones()), (key, row)))
    assert repr(key) in str(refusal.value)
    assert picture(model) == before
    assert capfd.readouterr().err == ""


def test_filled_slots_are_kept_unless_asked_and_then_filled_in_place(tree):
    model = tree(real=nnimpl.zeros(1))
    model.register_buffer("cache", FakeTensor((1,)), persistent=False)
    view = model.real.view(-1)
    model.init_weights(InitSpec.ones())
    assert (view.item(), model.cache.item()) == (0, 1)
    model.init_weights(InitSpec(InitSpec.Kind.Constant, 3, reinit_materialized=True))
    assert view.item() == 3


def test_a_constant_rounds_once(tree):
    model = tree(h=FakeTensor((), nnimpl.float16), flag=FakeTensor((), nnimpl.bool))
    model.init_weights(InitSpec.constant(1 + 2**-11 + 2**-30))
    assert values(model) == {"h": 1.0009765625, "flag": True}


def test_a_tied_slot_takes_the_first_row_that_matches_any_of_its_names(tied):
    base = InitSpec(reinit_materialized=True)
    rows = ("1.weight", InitSpec.ones()), ("0.weight", InitSpec.constant(2))
    tied.init_weights(spec_with(*rows, base=base))
    assert tied[0].weight is tied[1].weight
    assert tied[0].weight.tolist() == [[1, 1], [1, 1]]


def test_a_draw_depends_only_on_the_seed_and_the_name(tree):
    def drawn(seed, *names):
        model = tree(**{name: FakeTensor((4,)) for name in names})
        return getattr(model.init_weights(InitSpec.normal(0, 1), seed=seed), names[-1]).tolist()

    assert drawn(1, "w") == drawn(1, "other", "w")
    assert drawn(2, "w") != drawn(1, "w") != drawn(1, "v")
    assert drawn(None, "w") != drawn(None, "w")


def test_each_coordinate_is_drawn_and_integers_get_zeros(tree):
    model = tree(c=FakeTensor((70_000,), nnimpl.complex64), n=FakeTensor((2,), nnimpl.int64))
    drawn = model.init_weights(InitSpec.normal(3, 0.5), seed=0).c.numpy()
    for part in (drawn.real, drawn.imag):
        assert np.allclose([part.mean(), part.std()], [3, 0.5], atol=0.01)
    assert model.n.tolist() == [0, 0]


def test_fills_do_not_depend_on_the_device(metal):
    results = []
    for device in ("cpu", "metal"):
        with nn.storage_free():
            layer = nn.Linear(3, 2, device=device)
        spec = spec_with(("bias", InitSpec.constant(0.1)), base=InitSpec.normal(0, 1))
        layer.init_weights(spec, seed=0)
        assert layer.weight.device == device
        results.append((layer.weight.tolist(), layer.bias.tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("dtype", "whole", "right"),
    [
        (nnimpl.float32, 2**64 + 2**40 + 1, 2**64 + 2**41),
        (nnimpl.float32, 2**64 + 2**40, 2**64),
        (nnimpl.float64, 2**70 + 1, 2**70),
    ],
)
def test_an_integer_beyond_64_bits_rounds_once(tree, dtype, whole, right, sign):
    module = tree(slot=nnimpl.FakeTensor((), dtype))
    assert module.init_weights(nn.InitSpec.constant(sign * whole)).slot.item() == sign * right


def test_an_integer_just_below_int64_is_refused(tree):
    module = tree(slot=nnimpl.FakeTensor((), nnimpl.int64))
    with pytest.raises(ValueError, match="cannot hold"):
        module.init_weights(nn.InitSpec.constant(-(2**63) - 1))
