"""PyTorch."""

from typing import Any

import torch

PACKAGE = torch
PROFILE = "torch"


def always_warn() -> None:
    """By default PyTorch gives some warnings only once in a process."""
    torch.set_warn_always(True)


def unsaved_buffers(module: Any) -> set[str]:
    return set(module._non_persistent_buffers_set)


def built_on_meta(make: Any, **options: Any) -> Any:
    with torch.device("meta"):
        return make(**options)


def is_storage_free(t: Any) -> Any:
    return t.is_meta
