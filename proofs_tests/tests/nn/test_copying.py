import copy
import gc
import pickle
import weakref

import pytest

import nnimpl
from nnimpl import nn


def negate(module, args, output):
    return -output


class Forgetful(nn.Module):
    def __getstate__(self):
        return {**super().__getstate__(), "cache": None}


@pytest.fixture(params=["deepcopy", 2, pickle.HIGHEST_PROTOCOL])
def duplicate(request):
    if request.param == "deepcopy":
        return copy.deepcopy
    return lambda value: pickle.loads(pickle.dumps(value, request.param))


def test_a_copy_keeps_ties_and_states_and_shares_nothing(tree, tied, duplicate):
    model = tree(tied=tied, again=tied, lazy=nn.LazyLinear(2), fake=nnimpl.FakeTensor((3,))).eval()
    model.register_buffer("cache", nnimpl.ones(1), persistent=False)
    twin = duplicate(model)
    assert twin.again is twin.tied is not tied
    assert twin.tied[0].weight is twin.tied[1].weight is twin.tied[0]._parameters["weight"]
    assert twin.tied[0].weight.tolist() == tied[0].weight.tolist()
    assert twin.tied[0].weight.data_ptr() != tied[0].weight.data_ptr()
    assert list(twin.state_dict()) == list(model.state_dict())
    assert (twin.fake.is_fake, twin.lazy.training) == (True, False)
    twin.lazy(nnimpl.ones(3))
    assert model.has_uninitialized_parameters()
    assert not twin.has_uninitialized_parameters()


def test_a_copied_handle_removes_only_the_copied_hook(duplicate):
    module = nn.Identity()
    module.handle = module.register_forward_hook(negate)
    twin = duplicate(module)
    assert twin(1) == -1
    twin.handle.remove()
    assert (twin(1), module(1)) == (1, -1)


def test_a_child_decides_its_own_state(tree, duplicate):
    model = tree(child=tree(Forgetful, inner=nn.Linear(1, 1)))
    model.child.cache = (n for n in range(3))
    twin = duplicate(model)
    assert twin.child.cache is None
    assert list(twin.state_dict()) == ["child.inner.weight", "child.inner.bias"]


def test_a_child_copied_before_its_parent_is_still_its_child(tied, duplicate):
    child, parent = duplicate([tied[1], tied])
    assert parent[1] is child


def test_a_shallow_copy_shares_tensors_but_not_registries():
    layer = nn.Linear(1, 1)
    twin = copy.copy(layer)
    del twin.bias
    assert twin.weight is layer.weight
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_a_tree_is_freed_without_the_collector():
    model = nn.Sequential(nn.Linear(1, 1))
    handle = model.register_forward_hook(negate)
    model.load_state_dict(model.state_dict(), assign=True)
    leaf = weakref.ref(model[0])
    gc.disable()
    try:
        del model
        assert leaf() is None
    finally:
        gc.enable()
    handle.remove()


class Guarded(nn.Sequential):
    """PyTorch's idioms: a state taken from `__dict__`, and a value in `__slots__`."""

    __slots__ = ("size",)

    def __getstate__(self):
        state = {**self.__dict__, "size": self.size}
        del state["lock"]
        return state


class Updated(nn.Sequential):
    def __setstate__(self, state):
        self.__dict__.update(state)


class Slotted(nn.Sequential):
    __slots__ = ("size",)


@pytest.mark.parametrize("kind", [Guarded, Updated, Slotted])
@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy])
def test_a_subclass_may_keep_its_state_in_pytorchs_ways(kind, how):
    model = kind(nn.Linear(1, 1))
    model.size, model.lock = 3, None
    model.register_buffer("cache", nnimpl.ones(1), persistent=False)
    twin = how(model)
    assert twin.size == 3 and list(twin.state_dict()) == ["0.weight", "0.bias"]
    del twin[0], twin.cache
    assert len(model) == 1 and list(model.state_dict()) == ["0.weight", "0.bias"]
    assert model.get_buffer("cache").item() == 1


def test_a_module_whose_hooks_were_pickled_without_the_saving_tables_can_be_saved():
    model = nn.Linear(1, 1)
    model.register_forward_hook(print)
    del model._own_hooks.save_pre, model._own_hooks.save_post
    assert list(pickle.loads(pickle.dumps(model)).state_dict()) == ["weight", "bias"]
