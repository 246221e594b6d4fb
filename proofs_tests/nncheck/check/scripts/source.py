"""The top-level definitions of a driver's files, and a script that holds those which it needs."""

import ast
import copy
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

# These mark a function for the harness, or do nothing at the top of a script.
_DROPPED_DECORATORS = ("requires", "case", "importable")
_BINDING = ("fw = package()", "nn = fw.nn", "nn: Any = fw.nn")


class _Plain(ast.NodeTransformer):
    """Drops annotations and docstrings, and puts the package's own name for `fw` and `nn`.

    The annotations in a class's body stay, since they may declare its fields.
    """

    def __init__(self, package: str | None, is_bound: bool) -> None:
        self.package = package
        self.fields: list[ast.stmt] = []
        self.names = {"fw": "", "nn": ".nn"} if is_bound else {"fw": ""}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self.package and node.id in self.names and isinstance(node.ctx, ast.Load):
            return ast.parse(self.package + self.names[node.id], mode="eval").body
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_name = self.package and ast.unparse(node) == "fw.__name__"
        return ast.Constant(self.package) if is_name else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if node in self.fields:
            return self.generic_visit(node)
        return node.value and self.visit(ast.Assign([node.target], node.value, lineno=0))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        else:
            self.fields += node.body
        node.body = node.body[bool(ast.get_docstring(node)) :] or [ast.Pass()]
        named = ((ast.unparse(d).partition("(")[0], d) for d in node.decorator_list)
        node.decorator_list = [d for name, d in named if name not in _DROPPED_DECORATORS]
        return self.generic_visit(node)

    visit_ClassDef = visit_FunctionDef


class Source:
    def __init__(self, files: Sequence[str], package: str | None) -> None:
        self.definitions: dict[str, ast.stmt] = {}
        # Statements that define no name are always kept. Those that come before an import stay
        # there, since they may set the environment or the path for it.
        self.settings: list[ast.stmt] = []
        self.before_imports: list[ast.stmt] = []
        self.postpones_annotations = False
        for file in files:
            tree = ast.parse(Path(file).read_bytes())
            body = tree.body[bool(ast.get_docstring(tree)) :]
            own = [node for node in body if ast.unparse(node) not in _BINDING]
            earlier = len(self.settings)
            for node in own:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self.before_imports += self.settings[earlier:]
                    del self.settings[earlier:]
                if plain := _Plain(package, is_bound=len(own) < len(body)).visit(node):
                    self._add(plain)
        if package:
            self.definitions.setdefault(package.partition(".")[0], ast.Import([ast.alias(package)]))
        self.definitions["handles"] = ast.Assign(
            [ast.Name("handles")], ast.Call(ast.Name("globals"), [], [])
        )

    def _add(self, node: ast.stmt) -> None:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.definitions[name] = node
            case ast.ImportFrom(module=str(module)) if module.startswith(
                ("nncheck.", "__future__")
            ):
                self.postpones_annotations |= module == "__future__"  # our files are read too
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    one = self.definitions[(alias.asname or alias.name).partition(".")[0]] = (
                        copy.copy(node)
                    )
                    one.names = [alias]
            case (
                ast.Try(body=[ast.Import() | ast.ImportFrom() as tried])
                | ast.With(body=[ast.Import() | ast.ImportFrom() as tried])
            ):
                self.definitions |= {alias.asname or alias.name: node for alias in tried.names}
            case ast.Assign(targets=targets) if names := _stored(targets):
                self.definitions |= dict.fromkeys(names, node)
            case ast.AugAssign(target=ast.Name(id=name)) if name.isupper():
                pass  # a trait, which no script reads
            case ast.If(body=[ast.ImportFrom(module=str(module))]) if module.startswith("nncheck."):
                pass
            case ast.If() if "__main__" in ast.unparse(node.test):
                pass
            case _:
                self.settings.append(node)

    def script(
        self, body: list[ast.stmt], edit: Callable[[ast.stmt], ast.stmt] = lambda n: n
    ) -> str:
        """The body, after the definitions that it needs. `edit` may simplify a copy of each."""
        first = [*self._needed(self.before_imports, (), edit), *map(text_of, self.before_imports)]
        own = {n.name for n in body if isinstance(n, ast.FunctionDef)} | _stored(body)
        texts = [t for t in self._needed([*body, *self.settings], own, edit) if t not in first]
        if self.postpones_annotations and any(text.startswith(("class ", "@")) for text in texts):
            first.insert(0, "from __future__ import annotations")
        imports = sorted(t for t in texts if t.startswith(("import ", "from ")))
        rest = [*(t for t in texts if t not in imports), *map(text_of, self.settings)]
        head = "\n".join([*first, *sorted(imports, key=lambda t: t[0] == "f")])
        return _joined(filter(None, (head, *rest, *map(text_of, body))), bool(head))

    def _needed(
        self, nodes: list[ast.stmt], own: Collection[str], edit: Callable[[ast.stmt], ast.stmt]
    ) -> list[str]:
        used: dict[str, ast.stmt] = {}
        pending = list(nodes)
        while pending:
            for name in _free_names(pending.pop()).difference(used, own):
                if node := self.definitions.get(name, _STANDARD.get(name)):
                    used[name] = edit(copy.deepcopy(node))
                    pending.append(used[name])
        ordered = (used[name] for name in {**self.definitions, **_STANDARD} if name in used)
        return list(dict.fromkeys(map(text_of, ordered)))


# What the assertions of a script may use.
_STANDARD: dict[str, ast.stmt] = {
    "np": ast.Import([ast.alias("numpy", "np")]),
    "namedtuple": ast.ImportFrom("collections", [ast.alias("namedtuple")], 0),
    "OrderedDict": ast.ImportFrom("collections", [ast.alias("OrderedDict")], 0),
    "re": ast.Import([ast.alias("re")]),
    "suppress": ast.ImportFrom("contextlib", [ast.alias("suppress")], 0),
    "warnings": ast.Import([ast.alias("warnings")]),
    "TestCase": ast.ImportFrom("unittest", [ast.alias("TestCase")], 0),
}


def text_of(node: ast.AST) -> str:
    return "\n".join(filter(str.strip, ast.unparse(ast.fix_missing_locations(node)).splitlines()))


def _joined(parts: Iterable[str], has_imports: bool) -> str:
    """With a blank line after the imports, and around each function and class."""
    text, is_open = "", True
    for number, part in enumerate(parts):
        is_block = part.startswith(("def ", "class ", "@")) or (number == 0 and has_imports)
        text += "\n" * (is_block and not is_open) + part + "\n" + "\n" * is_block
        is_open = is_block
    return text.rstrip() + "\n"


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    tops = (node for node in nodes if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    names = (part for node in tops for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(getattr(name, "ctx", None), ast.Store)}


def _free_names(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    local = {part.arg for part in parts if isinstance(part, ast.arg)}
    if isinstance(node, ast.FunctionDef):
        local |= _stored(node.body)
    return {part.id for part in parts if isinstance(part, ast.Name)} - local


@cache
def source_of(files: tuple[str, ...], package: str | None) -> Source:
    return Source(files, package)
