"""The manual lists exactly the operations that nnimpl has."""

import inspect
import re
from pathlib import Path

import pytest

import nnimpl
from nnimpl import Tensor
from nnimpl.nn import functional

PAGE = Path(__file__).parents[3] / "docs" / "nnimpl.md"
OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "**": "pow", "@": "matmul",
    "+=": "iadd", "-=": "isub", "*=": "imul", "/=": "itruediv", "//": "floordiv", "%": "mod",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne",
    "&": "and", "^": "xor", "~x": "invert", "-x": "neg", "abs(x)": "abs",
    "x[i]": "getitem", "x[i] = y": "setitem",
}  # fmt: skip
OWN = {name for kind in Tensor.__mro__[:-1] for name in vars(kind)}
HAS = {
    "`nnimpl`": {name for name in nnimpl.__all__ if inspect.isfunction(getattr(nnimpl, name))}
    | {"no_grad", "enable_grad"},
    "`nn.functional`": set(functional.__all__),
    "`Tensor`": {name for name in OWN if not name.startswith("_")},
    "operators": {symbol for symbol, name in OPERATORS.items() if f"__{name}__" in OWN},
}


@pytest.mark.parametrize("home", HAS)
def test_the_manual_lists_each_operation_once(home):
    section = PAGE.read_text(encoding="utf-8").split("## Operations")[1].split("\n## ")[0]
    rows = [line.split(" | ") for line in section.splitlines() if line.startswith(f"| {home} |")]
    listed = [name for row in rows for name in re.findall(r"`([^`]+)`", row[-1])]
    assert sorted(listed) == sorted(HAS[home])
