"""The base of every backend that is a Python package.

An adapter turns each operation into a line of Python. The same lines are run by the harness and
printed in a finding, so a finding's script is what ran.
"""

import ast
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from nncheck.backends import capabilities as known
from nncheck.backends import vocabulary
from nncheck.backends.base import Backend, Broken, Report
from nncheck.backends.interpreter import Interpreter
from nncheck.backends.spelling import Spelling
from nncheck.errors import CannotRun
from nncheck.programs.format import name_of
from nnspec.machine.operations import AddHook, Op

if TYPE_CHECKING:
    import numpy as np

# For a package that declares nothing: what must exist for it to have each capability.
_METHOD_OF = {
    **{name: name for name in known.HOOKS | known.METHODS - {"deepcopy", "pickle", "metal"}},
    **{name: name for name in ("type", "to_empty", "share_memory", "compile", "zero_grad")},
    "requires_grad": "requires_grad_",
    "has_uninitialized": "has_uninitialized_parameters",
    "extra-state": "get_extra_state",
    "load-override": "_load_from_state_dict",
    "init_weights": "init_weights",
}
REQUIRED = {
    **{name: f"fw.{name}" for name in known.DTYPES},
    **{name: f"nn.Module.{method}" for name, method in _METHOD_OF.items()},
    **dict.fromkeys(known.ENCODINGS, "fw.encodings"),
    **dict.fromkeys(known.WORD_CASTS, "fw.FloatFormat"),
    **dict.fromkeys(("read_json", "read_stream"), "fw.files.read_torchlean_json"),
    **dict.fromkeys(("gradients", "backward", "set_grad"), "fw.Tensor.backward"),
    "through_file": "fw.files.save",
    "storage-free": "fw.FakeTensor",
    "lazy": "nn.LazyLinear",
    "new_linear": "nn.Linear",
    "storage": "fw.Tensor.data_ptr",
}


def is_import(statement: str) -> bool:
    return statement.startswith(("import ", "from "))


def definitions_in(source: str) -> dict[str, str]:
    """A statement that defines no name, such as a setting, is its own key."""
    found = {}
    lines = source.splitlines()
    for node in ast.parse(source).body:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        text = "\n".join(lines[first - 1 : node.end_lineno])
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = text
            case ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = text
            case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
                found[alias.asname or alias.name] = text
            case _:
                found[text] = text
    return found


class Adapter(Backend, Spelling):
    """As it stands, it fits any package with PyTorch's names. Subclasses override what differs."""

    package = ""
    base = vocabulary.DEFINITIONS
    definitions = ""  # Python source that adds to the vocabulary, or replaces names in it
    views: ClassVar[Mapping[str, str]] = {}  # replacements for the vocabulary's views
    lacks: frozenset[str] | None = None  # None: look for each capability in the package
    shows_numbers = True  # whether scripts may build tensors with `tensor([1.5], dtype=...)`
    install = ""  # how to get the package

    def __init__(self, device: str | None = None) -> None:
        super().__init__(device)
        try:
            self.interpreter = self.start()
        except ModuleNotFoundError as error:
            advice = self.install or f"install {error.name} in this environment"
            raise CannotRun(f"cannot import {error.name}: {advice}") from None
        except Exception as error:
            raise CannotRun(
                f"{self.package} did not start as a framework with PyTorch's names "
                f"({type(error).__name__}: {error}); it may need an adapter, given as module:Class"
            ) from None
        lacks = self._missing() if self.lacks is None else self.lacks
        self.capabilities = known.EVERYTHING - lacks - ({"metal"} - {self.device})
        self.interpreter.watch(self.facts)

    def start(self) -> Interpreter:
        return Interpreter(self.prelude)

    def _missing(self) -> frozenset[str]:
        exists = self.interpreter.exists
        return frozenset(name for name, what in REQUIRED.items() if not exists(self.named(what)))

    def named(self, source: str) -> str:
        """Vocabulary text, with the package's name for `fw`."""
        return re.sub(r"\bfw\b", self.package, source)

    @cached_property
    def glossary(self) -> dict[str, str]:
        """Each top-level statement of the vocabulary, by the name that it defines."""
        every = definitions_in(self.base) | definitions_in(self.definitions)
        return dict(sorted(every.items(), key=lambda item: not is_import(item[1])))

    @cached_property
    def prelude(self) -> str:
        return self.named("\n".join(self.glossary.values()))

    @cached_property
    def facts(self) -> dict[str, str]:
        needs = vocabulary.VIEW_NEEDS
        every = {**vocabulary.VIEWS, **self.views}
        return {
            f: self.named(v) for f, v in every.items() if f not in needs or self.supports(needs[f])
        }

    def describe(self) -> str:
        version = self.interpreter.evaluate(f"str(getattr({self.package}, '__version__', ''))")
        return " ".join(filter(None, (self.package, version, f"on {self.device}")))

    def line(self, op: Op) -> str:
        source: str = getattr(self, name_of(op))(op)
        return source

    def begin(self) -> None:
        self.interpreter.begin()

    def perform(self, op: Op, names: Collection[str]) -> Report:
        into, is_hook = vars(op).get("into"), isinstance(op, AddHook)
        try:
            return self.interpreter.run(self.line(op), into, is_hook, names)
        except Exception as error:  # the operation's own exceptions are in the report
            kind = type(error).__name__
            raise Broken(f"the adapter could not look at the result: {kind}: {error}") from error

    def cast_array(
        self, words: "np.ndarray", source: str, target: str, rounding: str, saturate: bool
    ) -> "np.ndarray":
        function = self.cast_of(self.cast_op(source, target, rounding, saturate), "words")
        result: np.ndarray = self.interpreter.evaluate(f"lambda words: {function}")(words)
        return result
