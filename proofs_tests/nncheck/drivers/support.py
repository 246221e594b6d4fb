"""The little that a driver or a case shares with the harness."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

log: list[Any] = []  # what hooks and overrides saw during one operation
handles: dict[str, Any] = {}  # the program's objects, by name
binding: list[Any] = []  # the package that the file being loaded is to use


def package() -> Any:
    """The framework, in a file that is loaded afresh for each package with PyTorch's names."""
    return binding[-1]


def requires(*paths: str) -> Callable[[F], F]:
    """The function counts only if the release has all these.

    A path starts at the `PACKAGE`, as `nn.Module.zero_grad` does, or without one at a name that
    the driver imports. It may end with a keyword, as `nn.Module.update(strict=)` does.
    """

    def mark(function: F) -> F:
        vars(function)["requires"] = paths
        return function

    return mark


def number(tensor: Any) -> int | None:
    return None if tensor is None else int(tensor.item())


def same(a: Any, b: Any) -> bool:
    """For scripts: equality of plain values and identity of objects, in lists and tuples alike."""
    if isinstance(b, list):
        return isinstance(a, list | tuple) and len(a) == len(b) and all(map(same, a, b))
    return type(a) is type(b) and a == b if isinstance(b, int | str) else a is b


def nested(path: tuple[Any, ...], value: Any) -> Any:
    """Dicts that hold only the value, at the end of the path."""
    return {path[0]: nested(path[1:], value)} if path else value


def ramp(*shape: int) -> Any:
    """An input for a layer, with a different value in each place."""
    return np.sin(np.arange(1, 1 + int(np.prod(shape)))).astype("float32").reshape(shape)


def unpacked(data: Any, width: int) -> Any:
    """The elements in rows of bytes that they fill from the lowest bit upward, one in each byte."""
    if width == 4:
        return np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], -1)
    if width == 8:
        return data
    bits = np.unpackbits(data, -1, data.shape[-1] * 8 // width * width, "little")
    return np.packbits(bits.reshape(*data.shape[:-1], -1, width), -1, "little")[..., 0]


def packed(elements: Any, width: int) -> Any:
    bits = np.unpackbits(elements[..., None], -1, width, "little")
    return np.packbits(bits.reshape(*elements.shape[:-1], -1), -1, "little")


class ForwardError(Exception):
    pass


class HookError(Exception):
    pass
