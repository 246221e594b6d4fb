import copy

import pytest

import nnimpl
import nnimpl as lucid
from nnimpl import nn

VALUES = {
    "parameter": lambda: nn.Parameter(nnimpl.ones(1)),
    "module": nn.ReLU,
    "tensor": lambda: nnimpl.ones(1),
    "none": lambda: None,
    "number": lambda: 3,
}


def homes(module, name):
    return [h for h in ("_parameters", "_buffers", "_modules") if name in getattr(module, h)]


@pytest.fixture
def full(tree):
    module = tree(parameter=VALUES["parameter"](), module=nn.ReLU(), buffer=nnimpl.ones(1))
    module.plain = 1
    return module


def test_the_example_of_the_lucid_document_runs():
    class MLP(lucid.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1 = lucid.nn.Linear(10, 20)
            self.fc2 = lucid.nn.Linear(20, 1)

        def forward(self, x):
            return self.fc2(lucid.relu(self.fc1(x)))

    assert MLP()(lucid.randn(4, 10)).shape == (4, 1)
    assert lucid.nn.Linear(2, 2).type("lucid.HalfTensor").weight.dtype is lucid.float16


@pytest.mark.parametrize("name", ["parameter", "module", "buffer", "plain", "free"])
@pytest.mark.parametrize("kind", VALUES)
def test_an_assigned_name_has_one_home(full, name, kind):
    value = VALUES[kind]()
    setattr(full, name, value)
    expected = {"parameter": ["_parameters"], "module": ["_modules"]}.get(kind, [])
    if name == "buffer" and kind in ("tensor", "none"):
        expected = ["_buffers"]
    assert homes(full, name) == expected
    assert getattr(full, name) is value
    delattr(full, name)
    assert not homes(full, name)
    assert not hasattr(full, name)


def test_a_name_that_stays_in_its_home_keeps_its_place():
    layer = nn.Linear(1, 1)
    layer.weight = nn.Parameter(nnimpl.ones(1, 1))
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_persistence_lasts_as_long_as_the_buffer():
    module = nn.Module()
    module.register_buffer("b", nnimpl.ones(1), persistent=False)
    module.b = nnimpl.zeros(1)
    assert not module.state_dict()
    module.b = nn.Parameter(nnimpl.zeros(1))
    module.load_state_dict({"b": nnimpl.ones(1)})
    assert module.b.tolist() == [1]


@pytest.mark.parametrize("name", ["", "a.b", "train", "_parameters"])
@pytest.mark.parametrize("kind", ["parameter", "module"])
def test_assignment_refuses_a_name_that_could_not_be_read_or_loaded(full, picture, name, kind):
    before = picture(full)
    with pytest.raises(KeyError, match=repr(name)):
        setattr(full, name, VALUES[kind]())
    assert picture(full) == before


@pytest.mark.parametrize(
    ("method", "own"),
    [("register_parameter", "parameter"), ("register_buffer", "buffer"), ("add_module", "module")],
)
def test_registration_refuses_other_homes_and_wrong_types(full, picture, method, own):
    before, register = picture(full), getattr(full, method)
    for name in {"parameter", "buffer", "module", "plain", "eval", "", "a.b"} - {own}:
        with pytest.raises(KeyError, match=repr(name)):
            register(name, None)
    for arguments in ((3, None), (own, 3)):
        with pytest.raises(TypeError, match="int"):
            register(*arguments)
    assert picture(full) == before
    register(own, None)
    assert homes(full, own)
    assert getattr(full, own) is None


def test_a_child_cannot_take_the_name_of_a_weight():
    with pytest.raises(KeyError, match="weight"):
        nn.Linear(1, 1).add_module("weight", nn.ReLU())


def test_the_registries_cannot_be_written_behind_the_attributes():
    with pytest.raises(TypeError):
        nn.Linear(1, 1)._parameters["weight"] = None


def test_a_forgotten_super_init_is_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.size = 3
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"'layer' before Module.__init__"):
        Forgetful()


def test_likely_private_names_are_free_for_a_subclass():
    module = nn.Identity()
    module._hooks = module._layout = module._children = ["mine"]
    twin = copy.deepcopy(module)
    assert (twin(1), twin._layout) == (1, ["mine"])
