"""Making mutants with mutmut's operators.

mutmut's own runner leaves out `__setattr__` and decorated functions. Here every function counts.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.file_mutation import NEVER_MUTATE_FUNCTION_CALLS
from mutmut.mutation.mutators import mutation_operators

from faults.planting import Change, sources

SCOPE = (
    "nnimpl/nn/core/",
    "nnimpl/nn/state/",
    "nnimpl/numbers/casting.py",
    "nnimpl/numbers/kernel.py",
    "nnimpl/tensors/conversion.py",
    "nnimpl/tensors/slots.py",
)


@dataclass(frozen=True)
class Mutant:
    file: str
    function: str
    lines: range  # one of these runs whenever the change can matter
    span: tuple[int, int]
    text: str

    @property
    def change(self) -> Change:
        source = sources()[self.file]
        return Change(self.file, source[: self.span[0]] + self.text + source[self.span[1] :])

    @property
    def name(self) -> str:
        return f"{self.file}:{self.lines[0]} {self.function}"

    @property
    def diff(self) -> str:
        before, after = (text.splitlines() for text in (sources()[self.file], self.change.source))
        return "\n".join(list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:])


def files_in_scope() -> list[str]:
    return [file for file in sources() if file.startswith(SCOPE)]


def mutants_of(file: str) -> Iterator[Mutant]:
    source = sources()[file]
    wrapper = MetadataWrapper(cst.parse_module(source))
    places: Any = wrapper.resolve(PositionProvider)
    starts = [0, 0, *(match.end() for match in re.finditer("\n", source))]
    for node, above in _mutable(wrapper.module, ()):
        chain = (*above, node)
        # The outermost statement or expression on one logical line is printed anew.
        host = next((n for n in chain if _is_printed_whole(n)), None)
        owners = [n for n in above if isinstance(n, cst.FunctionDef | cst.ClassDef)]
        if host is None or not any(isinstance(owner, cst.FunctionDef) for owner in owners):
            continue
        place = places[host]
        span = (
            starts[place.start.line] + place.start.column,
            starts[place.end.line] + place.end.column,
        )
        is_default = any(isinstance(n, cst.Param) for n in above)
        reach = places[owners[-1]] if is_default else place
        lines = range(reach.start.line, reach.end.line + 1)
        function = ".".join(owner.name.value for owner in owners)
        for kind, _, operator in mutation_operators:
            for mutated in operator(node) if isinstance(node, kind) else ():
                changed: Any = mutated if host is node else host.deep_replace(node, mutated)
                text = wrapper.module.code_for_node(changed)
                yield Mutant(file, function, lines, span, text)


def _is_printed_whole(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BaseSmallStatement | cst.BaseExpression)


def _mutable(
    node: cst.CSTNode, above: tuple[cst.CSTNode, ...]
) -> Iterator[tuple[cst.CSTNode, tuple[cst.CSTNode, ...]]]:
    match node:
        case cst.Annotation() | cst.Decorator():
            return
        case cst.Call(func=cst.Name(value=name)) if name in NEVER_MUTATE_FUNCTION_CALLS:
            return
    yield node, above
    for child in node.children:
        yield from _mutable(child, (*above, node))
