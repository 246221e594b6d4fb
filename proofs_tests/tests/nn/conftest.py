import pytest

import nnimpl
from nnimpl import nn


@pytest.fixture(autouse=True)
def seeded():
    nnimpl.manual_seed(0)


@pytest.fixture
def tree():
    """Builds a module: Parameters and Modules are assigned, and other tensors become buffers."""

    def build(base=nn.Module, **slots):
        module = base()
        for name, value in slots.items():
            if isinstance(value, nn.Parameter | nn.Module):
                setattr(module, name, value)
            else:
                module.register_buffer(name, value)
        return module

    return build


@pytest.fixture
def picture():
    """All that a user can see of a tree's slots, to compare before and after a refused call."""

    def of_tensor(tensor):
        bits = None if tensor.is_fake else tensor.detach().numpy().tobytes()
        kind = type(tensor), tensor.dtype, tensor.shape, tensor.requires_grad
        return tensor.data_ptr(), kind, bits

    def take(root):
        return [
            (path, name, id(value), isinstance(value, nnimpl.Tensor) and of_tensor(value))
            for path, module in root.named_modules()
            for home in (module._parameters, module._buffers, module._modules)
            for name, value in home.items()
            if getattr(module, name) is value
        ]

    return take


@pytest.fixture
def tied():
    """Two layers with one weight."""
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    return model
