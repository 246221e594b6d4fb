import copy
import pickle
import random

import pytest

import nnimpl
from nnimpl import nn


def random_graph(library, seed):
    """Shared children, tied slots and empty slots, but no cycle."""
    rng = random.Random(seed)
    parameters = [library.nn.Parameter(library.ones(1)) for _ in range(4)]
    buffers = [library.ones(1) for _ in range(3)]
    modules = []
    for number in range(6):
        module = library.nn.Module()
        module.number = number
        for name in rng.sample("abc", 2):
            module.register_parameter(f"p{name}", rng.choice([None, *parameters]))
            module.register_buffer(f"b{name}", rng.choice([None, *buffers]), rng.random() < 0.7)
            module.add_module(f"m{name}", rng.choice([None, *modules[-2:]]))
        modules.append(module)
    return modules[-1]


def listings(model):
    found = [list(model.state_dict(prefix="p.")), dict(model.state_dict()._metadata), repr(model)]
    model.apply(lambda module: found.append(module.number))
    found.append([name for name, _ in model.named_children()])
    for prefix in ("", "top"):
        for once in (True, False):
            found.append([name for name, _ in model.named_modules(None, prefix, once)])
            for method in (model.named_parameters, model.named_buffers):
                found += [[name for name, _ in method(prefix, deep, once)] for deep in (0, 1)]
    return found


@pytest.mark.parametrize("seed", range(20))
def test_every_listing_agrees_with_pytorch(seed, torch):
    assert listings(random_graph(nnimpl, seed)) == listings(random_graph(torch, seed))


@pytest.mark.parametrize("once", [True, False])
def test_the_memo_hides_whole_subtrees(tree, once):
    model = tree(a=tree(inner=nn.ReLU()), ab=nn.ReLU())
    assert [name for name, _ in model.named_modules({id(model.a)}, "", once)] == ["", "ab"]


def test_dotted_paths_find_slots_and_name_what_is_missing(tree):
    model = tree(a=nn.Sequential(nn.BatchNorm1d(2)))
    assert model.get_submodule("") is model
    assert model.get_parameter("a.0.weight") is model.a[0].weight
    assert model.get_buffer("a.0.running_mean") is model.a[0].running_mean
    for get, path in (
        (model.get_submodule, "a.1"),
        (model.get_submodule, "a.0.weight"),
        (model.get_parameter, "a.0.running_mean"),
        (model.get_buffer, "a.0.weight"),
    ):
        with pytest.raises(AttributeError, match=path):
            get(path)


def test_walks_end_on_a_cycle_and_saving_names_it(tree):
    model = tree(child=nn.Linear(1, 1))
    model.child.back = model
    for once in (True, False):
        assert [name for name, _ in model.named_modules(None, "", once)] == ["", "child"]
    visited = []
    model.apply(visited.append).eval().half().init_weights(nn.InitSpec()).zero_grad()
    assert visited == [model.child, model]
    assert not model.child.training
    assert "(back): Module(...)" in repr(model)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.child.back is twin is not model
    with pytest.raises(RuntimeError, match=r"'child\.back'"):
        model.state_dict()
    with pytest.raises(RuntimeError, match=r"'child\.back'"):
        model.load_state_dict({}, strict=False)


def test_an_override_of_train_decides_for_its_subtree_even_in_a_cycle(tree):
    class Frozen(nn.Module):
        def train(self, mode=True):
            return super().train(False)

    model = tree(frozen=tree(Frozen, inner=nn.ReLU(), other=Frozen()), free=nn.ReLU())
    model.frozen.other.back = model.frozen
    model.train()
    assert [name for name, module in model.named_modules() if module.training] == ["", "free"]
    with pytest.raises(ValueError, match="True or False"):
        model.train(1)


def test_gradient_switches(tree):
    layer = nn.Linear(2, 1)
    layer(nnimpl.ones(2)).sum().backward()
    gradient = layer.weight.grad
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad is gradient
    assert gradient.tolist() == [[0, 0]]
    layer.zero_grad()
    assert layer.weight.grad is None
    layer.requires_grad_(False).steps = nn.Parameter(nnimpl.tensor([1]), requires_grad=False)
    with pytest.raises(RuntimeError, match="'steps'"):
        layer.requires_grad_()
    assert not layer.weight.requires_grad


def test_every_operation_works_on_a_tree_2000_deep():
    class Migrating(nn.Sequential):
        def _load_from_state_dict(self, *arguments):
            super()._load_from_state_dict(*arguments)

    def chain(container):
        model = nn.Linear(1, 1)
        for _ in range(2000):
            model = container(model)
        return model

    model, key = chain(nn.Sequential), "0." * 2000 + "weight"
    weights = {key: nnimpl.full((1, 1), 2.0), key[:-6] + "bias": nnimpl.ones(1)}
    model.apply(id).eval().double().float().init_weights(nn.InitSpec()).load_state_dict(weights)
    overriding = chain(Migrating)
    overriding.load_state_dict(weights)
    assert model(nnimpl.ones(1)).tolist() == [3]
    assert repr(model).count("\n") == 4000
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), overriding):
        assert twin.state_dict()[key].tolist() == twin.get_parameter(key).tolist() == [[2]]
