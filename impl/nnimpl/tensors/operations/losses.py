"""Loss functions."""

import numpy as np

from nnimpl.tensors import creation
from nnimpl.tensors.core import Tensor
from nnimpl.tensors.devices import Array, Backend
from nnimpl.tensors.operations import dispatch, indexing


def _require_reduction(reduction: str) -> None:
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    dispatch.require_tensors("mse_loss", input, target)
    if dispatch.broadcast_shapes(input.shape, target.shape) != input.shape:
        # (n, 1) against (n,) would compare every input with every target.
        raise RuntimeError(f"a target of {target.shape} does not fit an input of {input.shape}")
    dtype = dispatch.result_dtype([input, target])
    dispatch.require_floating("mse_loss", dtype)
    _require_reduction(reduction)

    def kernel(backend: Backend, x: Array, y: Array) -> dispatch.Computed:
        error = x - y
        losses, mass = error * error, error.size if reduction == "mean" else 1
        if reduction != "none":
            losses = backend.total(losses, tuple(range(error.ndim))) / mass
        slope = 2 / max(mass, 1)
        return losses, [lambda g: g * slope * error, lambda g: g * -slope * error]

    return dispatch.apply(kernel, (input, target), dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Logits (n, classes, ...) or (classes,), against class numbers or probabilities."""
    dispatch.require_tensors("cross_entropy", input, target, weight)
    _require_reduction(reduction)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must lie from 0 to 1, not {label_smoothing}")
    if not input.ndim:
        raise RuntimeError("cross_entropy needs a dimension of classes")
    along = min(input.ndim - 1, 1)
    classes_last = [*range(along), *range(along + 1, input.ndim), along]
    logs = input.to(dispatch.working(input.dtype)).log_softmax(along).permute(classes_last)
    if weight is not None:
        dispatch.same_dtype("cross_entropy", input, weight)
        if weight.shape != logs.shape[-1:]:
            raise RuntimeError(f"weights of shape {weight.shape} do not fit logits {input.shape}")
        weight = weight.to(logs.dtype)
        logs = logs * weight
    mass: Tensor | int
    if target.is_floating_point() and target.shape == input.shape:
        shares = target.to(logs.dtype).permute(classes_last)
        losses = -(logs * (shares * (1 - label_smoothing) + label_smoothing / logs.shape[-1])).sum(
            -1
        )
        mass = losses.numel()
    else:
        losses, mass = _against_classes(logs, target, weight, ignore_index, label_smoothing)
    if reduction != "none":
        losses = losses.sum() / mass if reduction == "mean" else losses.sum()
    return losses.to(input.dtype)


def _against_classes(
    logs: Tensor, target: Tensor, weight: Tensor | None, ignored: int, smoothing: float
) -> tuple[Tensor, Tensor | int]:
    """Each sample's loss, and the total weight of the samples that count."""
    if target.shape != logs.shape[:-1]:
        raise ValueError(f"expected targets of shape {logs.shape[:-1]}, not {target.shape}")
    classes, labels = logs.shape[-1], indexing.whole_numbers("the targets", target).reshape(-1)
    (counted,) = np.nonzero(labels != ignored)
    kept = labels[counted]
    indexing.require_within("the target", kept, classes)
    rows = logs.reshape(labels.size, classes)
    losses = -rows[counted, kept]
    if smoothing:
        losses = losses * (1 - smoothing) - rows[counted].mean(1) * smoothing
    # An ignored sample takes a zero from the end, since its logits times zero could be NaN.
    places = np.full(labels.size, kept.size)
    places[counted] = np.arange(kept.size)
    zero = creation.zeros(1, dtype=logs.dtype, device=logs.device)
    losses = indexing.take_rows(indexing.cat([losses, zero]), places.reshape(target.shape))
    return losses, kept.size if weight is None else indexing.take_rows(weight, kept).sum()
