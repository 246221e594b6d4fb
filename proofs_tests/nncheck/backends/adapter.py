"""The base of every backend that is a Python package.

An adapter turns each operation into a line of Python. The same lines are run by the harness and
printed in a finding, so a finding's script is what ran.
"""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from nncheck.backends import capabilities as known
from nncheck.backends import scenery, vocabulary
from nncheck.backends.base import NO_RESULT, Backend, Broken, Lost, Report
from nncheck.backends.interpreter import Interpreter
from nncheck.backends.remote import RemoteInterpreter
from nncheck.backends.spelling import Spelling
from nncheck.errors import CannotRun
from nncheck.programs.format import OPERATIONS, name_of
from nnspec.machine.operations import AddHook, NewTensor, Op
from nnspec.stepping import CLAUSES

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
    **dict.fromkeys(("through_file", "save_twice"), "fw.files.save"),
    "storage-free": "fw.FakeTensor",
    "lazy": "nn.LazyLinear",
    "new_linear": "nn.Linear",
    "module-list": "nn.ModuleList",
    "type_name": "fw.Tensor.type",
    "load_expanded": "fw.Tensor.expand",
    "load_over_buffer": "fw.from_numpy",
    "storage": "fw.Tensor.data_ptr",
}
# These lie outside `Module` or beyond PyTorch, so `lacks` need not name them: each is tried.
TRIED = {
    "convert": "fw.Tensor.to",
    "deep_tree": "list(deep_chain().modules())",
    "simulated": "{'simulated': True}[str(fw.zeros(1).to('simulated').device)]",
}
# String literals and comments, which a rename leaves alone.
_TEXT = r"""\"{3}[\s\S]*?\"{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*"""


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

    package = ""  # the name that lines of Python call it by
    title = ""  # its name in a report, if that is another
    python: str | None = None  # the interpreter of the environment that has it, if not this one
    renames: ClassVar[Mapping[str, str]] = {}  # from PyTorch's names to the framework's
    base = vocabulary.DEFINITIONS + scenery.DEFINITIONS
    definitions = ""  # Python source that adds to the vocabulary, or replaces names in it
    views: ClassVar[Mapping[str, str]] = {}  # replacements for the vocabulary's views
    # Its capabilities, as either list. With neither, each is looked for in the package.
    has: frozenset[str] | None = None
    lacks: frozenset[str] | None = None
    no_result: frozenset[str] = frozenset()  # operations whose result is not the contract's
    shows_numbers = True  # whether scripts may build tensors with `tensor([1.5], dtype=...)`
    always_warn = ""  # a statement that stops the framework from giving a warning only once
    install = ""  # how to get the package

    def __init__(self, device: str | None = None) -> None:
        super().__init__(device)
        try:
            self.interpreter = self.start()
        except ModuleNotFoundError as error:
            advice = self.install or f"install {error.name} in this environment"
            advice = f"install it for {self.python}" if self.python else advice
            raise CannotRun(f"cannot import {error.name}: {advice}") from None
        except (CannotRun, Lost):
            raise
        except Exception as error:
            raise CannotRun(
                f"{self.package} did not start as a framework with PyTorch's names "
                f"({type(error).__name__}: {error}); it may need an adapter, given as module:Class"
            ) from None
        has = known.declared(known.EVERYTHING if self.has is None else self.has)
        is_declared = self.has is not None or self.lacks is not None
        lacks = known.declared(self.lacks or ()) if is_declared else self._missing(REQUIRED)
        if self.has is None:
            lacks |= self._missing({name: TRIED[name] for name in TRIED.keys() - lacks})
        self.capabilities = has - lacks - ({"metal"} - {self.device})
        known.declared({*self.without, *self.unjudged}, (clause.id for clause in CLAUSES))
        known.declared(self.no_result, OPERATIONS)
        known.declared(self.views, vocabulary.VIEWS)
        self.interpreter.watch(self.facts)
        number = self.renamed(f"{self.literal('[1.0]', 'float32')}.item()")
        self.shows_numbers = self.shows_numbers and self.interpreter.exists(number)

    def start(self) -> Interpreter | RemoteInterpreter:
        if self.python:
            return RemoteInterpreter(self.python, self.prelude)
        return Interpreter(self.prelude)

    def _missing(self, required: Mapping[str, str]) -> frozenset[str]:
        exists = self.interpreter.exists
        return frozenset(name for name, what in required.items() if not exists(self.named(what)))

    def named(self, source: str) -> str:
        """Vocabulary text, with the package's name for `fw`."""
        return self.renamed(re.sub(r"\bfw\b", self.package, source))

    def renamed(self, source: str) -> str:
        if not self.renames:
            return source
        return self._old_names.sub(lambda found: self.renames.get(found[0], found[0]), source)

    @cached_property
    def _old_names(self) -> re.Pattern[str]:
        names = sorted(self.renames, key=len, reverse=True)
        whole = (("" if name[0] == "." else r"\b") + re.escape(name) + r"\b" for name in names)
        return re.compile("|".join([_TEXT, *whole]))

    @cached_property
    def glossary(self) -> dict[str, str]:
        """Each top-level statement of the vocabulary, by the name that it defines."""
        every = definitions_in(self.base) | definitions_in(self.definitions)
        return dict(sorted(every.items(), key=lambda item: not is_import(item[1])))

    @cached_property
    def prelude(self) -> str:
        return self.named("\n".join([*self.glossary.values(), self.always_warn]))

    @cached_property
    def facts(self) -> dict[str, str]:
        needs = vocabulary.VIEW_NEEDS
        every = {**vocabulary.VIEWS, **self.views}
        return {
            f: self.named(v) for f, v in every.items() if f not in needs or self.supports(needs[f])
        }

    def describe(self) -> str:
        version = self.interpreter.evaluate(f"str(getattr({self.package}, '__version__', ''))")
        return " ".join(filter(None, (self.title or self.package, version, f"on {self.device}")))

    def line(self, op: Op) -> str:
        return self.renamed(getattr(self, name_of(op))(op))

    def new_tensor(self, op: NewTensor) -> str:
        """Without gradients, there is no flag to pass."""
        return super().new_tensor(
            op if self.supports("gradients") else replace(op, requires_grad=True)
        )

    def begin(self) -> None:
        self.interpreter.begin()

    def perform(self, op: Op, names: Collection[str]) -> Report:
        into, is_hook = vars(op).get("into"), isinstance(op, AddHook)
        try:
            report = self.interpreter.run(self.line(op), into, is_hook, names)
        except Lost:
            raise
        except Exception as error:  # the operation's own exceptions are in the report
            kind = type(error).__name__
            raise Broken(f"the adapter could not look at the result: {kind}: {error}") from error
        if name_of(op) in self.no_result:
            report["result"] = NO_RESULT
        return report

    def cast_array(
        self, words: "np.ndarray", source: str, target: str, rounding: str, saturate: bool
    ) -> "np.ndarray":
        function = self.cast_of(self.cast_op(source, target, rounding, saturate), "words")
        result: np.ndarray = self.interpreter.map_words(self.renamed(function), words)
        return result
