"""The layers as functions, with PyTorch's signatures."""

from nnimpl.tensors import Tensor, creation, randomness
from nnimpl.tensors.operations import dispatch, elementwise, indexing
from nnimpl.tensors.operations.elementwise import gelu
from nnimpl.tensors.operations.images import adaptive_avg_pool2d, conv2d, max_pool2d
from nnimpl.tensors.operations.losses import cross_entropy, mse_loss
from nnimpl.tensors.operations.matrices import linear
from nnimpl.tensors.operations.normalization import batch_norm, layer_norm
from nnimpl.tensors.operations.reductions import log_softmax, softmax
from nnimpl.tensors.writing import in_place

__all__ = [
    "adaptive_avg_pool2d",
    "batch_norm",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "relu",
    "softmax",
]

_relu_in_place = in_place(elementwise.relu)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _relu_in_place(input) if inplace else elementwise.relu(input)


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` numbers. The row `padding_idx` gets no gradient."""
    dispatch.require_tensors("embedding", input, weight)
    if weight.ndim != 2:
        raise RuntimeError(f"an embedding table has 2 dimensions, not the shape {weight.shape}")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise IndexError(f"padding_idx {padding_idx} is outside a table of {len(weight)} rows")
    rows = indexing.whole_numbers("the indices", input)
    indexing.require_within("the index", rows, len(weight))
    return indexing.take_rows(weight, rows, frozen_row=padding_idx)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each value with probability `p`, and scale the rest so that the mean stays."""
    if not 0 <= p <= 1:
        raise ValueError(f"a probability lies from 0 to 1, not at {p}")
    if not training or p == 0:
        return input
    dispatch.require_floating("dropout", input.dtype)
    kept = creation.tensor(randomness.generator().random(input.shape) >= p, device=input.device)
    factors = kept.to(dispatch.working(input.dtype)) * (1 / (1 - p) if p < 1 else 0.0)
    return input.mul_(factors) if inplace else (input * factors).to(input.dtype)
