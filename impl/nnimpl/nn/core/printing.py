"""`repr` of a tree, in PyTorch's layout."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from nnimpl.nn.core.overriding import overrides
from nnimpl.nn.core.traversal import children_first

if TYPE_CHECKING:
    from nnimpl.nn.core.module import Module


class _Outline(NamedTuple):
    """How a module prints. Children are numbers of other outlines, so equal ones compare fast."""

    opening: str
    extra: tuple[str, ...] = ()
    children: tuple[tuple[str, int], ...] = ()


def describe(root: Module) -> str:
    numbers: dict[_Outline, int] = {}
    printed: dict[int, int] = {}

    def number(outline: _Outline) -> int:
        return numbers.setdefault(outline, len(numbers))

    def number_of(child: Module | None) -> int:
        if child is None:
            return number(_Outline("None"))
        if id(child) in printed:
            return printed[id(child)]
        return number(_Outline(f"{type(child).__name__}(...)"))  # an ancestor

    for module in children_first(root, seen=set()):
        if module is root or not overrides(module, "__repr__"):
            children = [(name, number_of(child)) for name, child in module._own_modules.items()]
            printed[id(module)] = number(_outline(module, children))
        else:
            printed[id(module)] = number(_Outline(repr(module)))
    return _render(list(numbers), printed[id(root)])


def _outline(module: Module, children: list[tuple[str, int]]) -> _Outline:
    name, extra = type(module).__name__, module.extra_repr()
    if not children and "\n" not in extra:
        return _Outline(f"{name}({extra})")
    if module._folds_repeats:
        runs = [list(run) for _, run in groupby(children, key=lambda child: child[1])]
    else:
        runs = [[child] for child in children]
    labelled = tuple((_label([name for name, _ in run]), run[0][1]) for run in runs)
    return _Outline(f"{name}(", tuple(extra.split("\n")) if extra else (), labelled)


def _label(names: list[str]) -> str:
    return f"({names[0]}): " if len(names) == 1 else f"({names[0]}-{names[-1]}): {len(names)} x "


def _render(outlines: list[_Outline], root: int) -> str:
    lines = []
    stack: list[str | tuple[str, str, int]] = [("", "", root)]
    while stack:
        entry = stack.pop()
        if isinstance(entry, str):
            lines.append(entry)
            continue
        indent, label, number = entry
        opening, extra, children = outlines[number]
        lines.append(indent + label + opening.replace("\n", "\n" + indent))
        lines += [f"{indent}  {line}" for line in extra]
        if extra or children:
            stack.append(indent + ")")
            stack += [(indent + "  ", label, child) for label, child in reversed(children)]
    return "\n".join(lines)
