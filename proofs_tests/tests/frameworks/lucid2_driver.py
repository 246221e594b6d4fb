"""lucid-dl 2.16, the last release on numpy, with only what the manual's page on drivers offers."""

# ruff: noqa: E402
import sys
from unittest.mock import Mock

# Its one compiled function is off by default, so its source runs without a build.
sys.modules["lucid._backend._C.runtime.core"] = Mock()

import copy

import lucid
import numpy as np
from lucid import nn

DTYPES = {"float16", "float32"}  # a Parameter narrows float64 by design
CHOICES = {"state_dict_copies": True}
UNJUDGED = {"state.detaches": "a checkpoint of tensors, which the driver makes"}


def from_bits(words, dtype, shape):
    data = np.array(words, f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(shape)
    return lucid.Tensor(data)


def to_bits(t):
    return np.ravel(t.data).view(f"u{t.data.itemsize}")


def from_values(values, dtype):
    return lucid.Tensor(np.array(values, dtype))


def to_values(t):
    return np.ravel(t.data).tolist()


def is_tensor(x):
    return isinstance(x, lucid.Tensor)


def dtype_of(t):
    return t.data.dtype.name


def shape_of(t):
    return t.shape


def parameter(t):
    return nn.Parameter(t, dtype=t.dtype)


def is_parameter(t):
    return isinstance(t, nn.Parameter)


def new_module():
    return nn.Module()


def is_module(x):
    return isinstance(x, nn.Module)


def own_parameters(module):
    return module._parameters


def own_children(module):
    return module._modules


def is_training(module):
    return module.training


def parameters(module, recurse=True):
    return list(module.parameters(recurse))


def modules(module):
    return list(module.modules())


def children(module):
    return list(module.children())


def state_dict(module, prefix=""):
    return {key: lucid.Tensor(np.array(a)) for key, a in module.state_dict(prefix=prefix).items()}


def load(module, checkpoint, strict=True) -> None:
    arrays = {key: t.data if is_tensor(t) else t for key, t in checkpoint.items()}
    module.load_state_dict(arrays, strict)


def eval_(module):
    return module.eval()


def deepcopy(module):
    return copy.deepcopy(module)


def new_sequential():
    return nn.Sequential()


def new_modulelist():
    return nn.ModuleList()


def append(module, value) -> None:
    module.append(value)


def get_item(module, index):
    return module[index]


def set_item(module, index, value):
    module[index] = value


def del_item(module, index):
    del module[index]
