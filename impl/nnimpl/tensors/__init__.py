"""Tensors: their storage on each device, their operations and their gradients."""

# `core` comes first: the operations that become its methods refer back to it when they run.
from nnimpl.tensors.core import Tensor
from nnimpl.tensors.kinds import FakeTensor, Parameter, UninitializedParameter

__all__ = ["FakeTensor", "Parameter", "Tensor", "UninitializedParameter"]
