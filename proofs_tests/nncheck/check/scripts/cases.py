"""The script of a case: its own lines, with the driver's functions in the place of their calls."""

import ast
import inspect
import json
from collections.abc import Container, Iterator, Sequence

from nncheck.backends.driver import DriverBackend
from nncheck.check.scripts.inlining import Inliner
from nncheck.check.scripts.source import Source, source_of
from nncheck.drivers.cases import CASES, registry
from nncheck.drivers.cases.structures.scenes import REFUSED, Line
from nncheck.programs.checks import RunCase

_TUPLES = {"Pair(": '"Pair", "first second"', "Empty(": '"Empty", ""'}
# Methods of a driver's model, and a word of the only lines that need each.
_NEEDED_BY = {"forward": "call_order", "__call__": "call_order", "set_view": "_by_view"}


class _Unqualified(ast.NodeTransformer):
    def __init__(self, functions: Container[str]) -> None:
        self.functions = functions

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_function = getattr(node.value, "id", "") == "driver"
        return ast.Name(node.attr, ast.Load()) if is_function else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("hasattr"), [ast.Name("driver"), ast.Constant(str(name))]):
                return ast.Constant(name in self.functions)
        return self.generic_visit(node)


def case_scripts(backend: DriverBackend, op: RunCase, failing: str = "") -> Iterator[str]:
    """From the prettiest to the very calls that ran. `failing` is a structure's wrong line."""
    case, package = CASES[op.name], backend.about["package"]
    files = tuple(backend.about["files"]) if case.families or case.takes_driver else ()
    start = [f"start({backend.runner_device!r})"] * bool(files and "start" in backend.functions)
    if case.families:
        source = source_of(files, package)
        text = "\n".join([*start, *_statements(backend.scene_of(op).lines, failing)])
        body = ast.parse(text).body
    else:
        own = inspect.getfile(registry), inspect.getfile(case.function)
        source, text = source_of((*files, *own), package), " ".join(_NEEDED_BY.values())
        body = [*ast.parse("\n".join(start)).body, *_body(source, op, backend.functions)]

    def edit(node: ast.stmt) -> ast.stmt:
        if isinstance(node, ast.ClassDef):
            names = ((getattr(member, "name", ""), member) for member in node.body)
            node.body = [member for name, member in names if _NEEDED_BY.get(name, "") in text]
        return node

    plain = source.script(body)
    if files:
        yield source.script(Inliner(source.definitions, (), keeps_log=True).block(body), edit)
    yield plain


def _body(source: Source, op: RunCase, functions: Container[str]) -> list[ast.stmt]:
    definition = ast.parse(ast.unparse(source.definitions[op.name])).body[0]
    assert isinstance(definition, ast.FunctionDef)
    names = [parameter.arg for parameter in definition.args.args]
    values = dict(zip(reversed(names), reversed(definition.args.defaults), strict=False))
    values |= {
        key: ast.parse(repr(v), mode="eval").body for key, v in json.loads(op.arguments).items()
    }
    return Inliner({}, (), keeps_log=True).specialised(
        _Unqualified(functions).visit(definition), values
    )


def _statements(lines: Sequence[Line], failing: str) -> list[str]:
    """What is done up to the failing line, and that line as an assertion."""
    at = int(failing.partition(" ")[0]) if failing else len(lines) - 1
    done, (last, expected) = [text for text, right in lines[:at] if right is None], lines[at]
    if expected == REFUSED:
        last = f"with TestCase().assertRaises(Exception):\n    {last}"
    elif expected == "True":
        last = f"assert {last}"
    elif expected is not None:
        last = f"got = {last}\nassert got == {expected}, got"
    used = [name for name in _TUPLES if any(name in text for text in done)]
    return [*(f"{name[:-1]} = namedtuple({_TUPLES[name]})" for name in used), *done, last]
