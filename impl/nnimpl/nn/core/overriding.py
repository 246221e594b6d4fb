"""Walks do a module's work themselves, with no recursion, unless it overrides the method."""

from __future__ import annotations

from nnimpl.nn.core import module as base


def overrides(module: base.Module, method: str) -> bool:
    """Whether the module's class, or the instance itself, replaces one of Module's methods."""
    return method in module.__dict__ or getattr(type(module), method) is not getattr(
        base.Module, method
    )
