"""What an index selects. Its bounds are checked here, on the host, since a GPU would not."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnimpl.tensors import core
from nnimpl.tensors.devices import Layout, Shape
from nnimpl.tensors.operations import dispatch

if TYPE_CHECKING:
    from nnimpl.tensors.core import Tensor

_WHOLE = slice(None)


def parse(tensor: Tensor, index: Any) -> tuple[tuple[Any, ...], bool]:
    """An index with one ellipsis and no tensors or lists, and whether it selects a view."""
    parts, is_view = [], True
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, core.Tensor):
            if part.device != "cpu":
                dispatch.common_backend([tensor, part])
            part = part._host_values()
            # As in PyTorch, bytes are a mask, and one integer selects a view.
            if part.dtype == np.uint8:
                part = part != 0
            elif not part.ndim and part.dtype.kind in "iu":
                part = part.item()
        if isinstance(part, slice) and part.step is not None and part.step <= 0:
            raise ValueError("the step of a slice must be positive")
        if not (type(part) in (int, slice, type(None), type(...)) or isinstance(part, np.integer)):
            part, is_view = _as_array(part), False
        parts.append(part)
    # The ellipsis makes numpy answer with a 0-d view where it would have read a scalar.
    return (*parts, *([] if any(part is ... for part in parts) else [...])), is_view


def _as_array(part: Any) -> Layout:
    array = np.array(part)  # a copy, since backward may use it after its owner has changed it
    if not array.size and not isinstance(part, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(f"an index holds integers, slices and masks, not {array.dtype} values")
    return array


class Selection(NamedTuple):
    """An index with arrays: a view, of which the arrays pick whole rows.

    As in PyTorch, integers select first. numpy would count them as arrays, and move axes.
    """

    view: tuple[Any, ...]  # the index with a whole slice in place of each array
    order: Shape  # the view's axes, with those that the arrays index first
    coordinates: tuple[Layout, ...]  # along those axes; in range, and all of one shape
    result_order: Shape  # from the coordinates' axes, then a row's, to the result's


def select(layout: Layout, parts: tuple[Any, ...]) -> Selection:
    view: list[Any] = []
    arrays: dict[int, Layout] = {}
    skipped = layout.ndim - sum(map(_dimensions_taken, parts))
    axis = 0
    for part in parts:
        if not isinstance(part, np.ndarray):
            view.append(part)
            axis += skipped if part is ... else part is None or isinstance(part, slice)
        else:
            arrays[axis] = part if part.ndim or part.dtype != bool else part[None]
            view += [_WHOLE] * _dimensions_taken(part) or [None]
            axis += max(_dimensions_taken(part), 1)
    shape = layout[tuple(view)].shape
    along: dict[int, Layout] = {}
    for axis, array in arrays.items():
        along.update(enumerate(_coordinates(array, shape[axis:]), axis))
    try:
        coordinates = tuple(np.broadcast_arrays(*along.values()))
    except ValueError:
        shapes = [array.shape for array in along.values()]
        raise IndexError(f"index arrays of the shapes {shapes} do not match") from None
    rest = [axis for axis in range(len(shape)) if axis not in along]
    # The arrays' dimensions stay where they are if they are neighbours, and else go first.
    before = min(along) if max(along) - min(along) < len(along) else 0
    picked = coordinates[0].ndim
    row = range(picked, picked + len(rest))
    result_order = (*row[:before], *range(picked), *row[before:])
    return Selection(tuple(view), (*along, *rest), coordinates, result_order)


def _dimensions_taken(part: Any) -> int:
    if isinstance(part, np.ndarray) and part.dtype == bool:
        return part.ndim
    return int(part is not None and part is not ...)


def _coordinates(array: Layout, sizes: Shape) -> tuple[Layout, ...]:
    if array.dtype == bool:
        if array.shape != sizes[: array.ndim]:
            raise IndexError(f"a mask of shape {array.shape} does not fit {sizes[: array.ndim]}")
        return array.nonzero()
    outside = array[(array < -sizes[0]) | (array >= sizes[0])]
    if outside.size:
        raise IndexError(f"the index {outside[0]} is outside a dimension of size {sizes[0]}")
    return (np.where(array < 0, array.astype(np.int64) + sizes[0], array.astype(np.int64)),)
