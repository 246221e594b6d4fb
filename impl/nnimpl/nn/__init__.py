"""Modules, layers and losses."""

from nnimpl.nn import functional, parameter
from nnimpl.nn.core.hooks import RemovableHandle
from nnimpl.nn.core.module import Module
from nnimpl.nn.layers.containers import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from nnimpl.nn.layers.declaring import storage_free
from nnimpl.nn.layers.images import AdaptiveAvgPool2d, Conv2d, MaxPool2d
from nnimpl.nn.layers.linear import Embedding, LazyLinear, Linear
from nnimpl.nn.layers.losses import CrossEntropyLoss, MSELoss
from nnimpl.nn.layers.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from nnimpl.nn.layers.pointwise import GELU, Dropout, Flatten, Identity, ReLU
from nnimpl.nn.parameter import Parameter, UninitializedParameter
from nnimpl.nn.state.init_spec import InitSpec

__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "InitSpec",
    "LayerNorm",
    "LazyLinear",
    "Linear",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "ReLU",
    "RemovableHandle",
    "Sequential",
    "UninitializedParameter",
    "functional",
    "parameter",
    "storage_free",
]
