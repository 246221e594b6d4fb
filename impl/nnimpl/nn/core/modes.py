"""Training mode, and the switches for gradients."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from nnimpl.nn.core.overriding import overrides
from nnimpl.nn.core.traversal import distinct
from nnimpl.tensors.autograd import differentiable

if TYPE_CHECKING:
    from nnimpl.nn.core.module import Module

# The modules whose `train` is waiting for a descendant's override. This is what ends a cycle that
# runs through overrides, each of which starts a walk of its own.
_waiting: ContextVar[frozenset[int]] = ContextVar("waiting", default=frozenset())


def set_training(root: Module, mode: bool) -> None:
    """Set the mode of a tree. A descendant that overrides `train` decides for its own subtree."""
    if not isinstance(mode, bool):
        raise ValueError(f"the training mode must be True or False, not {mode!r}")
    waiting = _waiting.get() - {id(root)}
    token = _waiting.set(waiting | {id(root)})
    try:
        for _, module in distinct(root, seen=set(waiting), unless_overriding="train"):
            if module is not root and overrides(module, "train"):
                module.train(mode)
            else:
                module.training = mode
    finally:
        _waiting.reset(token)


def set_requires_grad(root: Module, wanted: bool) -> None:
    named = list(root.named_parameters())
    for name, parameter in named:
        if wanted and not differentiable(parameter.dtype):
            raise RuntimeError(f"{name!r} is {parameter.dtype}, which cannot require a gradient")
    for _, parameter in named:
        parameter.requires_grad_(wanted)


def clear_gradients(root: Module, set_to_none: bool) -> None:
    for _, parameter in root.named_parameters():
        if set_to_none:
            parameter.grad = None
        elif parameter.grad is not None:
            parameter.grad.detach().zero_()
