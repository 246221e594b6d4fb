"""Where PyTorch and Lucid keep the parameter classes."""

from nnimpl.tensors import Parameter, UninitializedParameter

__all__ = ["Parameter", "UninitializedParameter"]
