"""Runs an adapter's lines of Python, and reports all that can be seen afterwards.

It imports the standard library only, so it also runs in another environment's Python.

A report is JSON-like:

    error, message   the kind of exception and its text, or None
    result, log      values; `log` lists what hooks saw
    warned           whether a warning was issued
    handles          each handle's value
    objects          by id, the facts of every module, tensor and checkpoint that can be reached

A value is None, a bool, an int, a string, a list of values, or `{"id": ...}` for an object.
"""

import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

# The first that fits names an exception's kind.
ERROR_KINDS = (
    RecursionError,
    NotImplementedError,
    KeyError,
    AttributeError,
    TypeError,
    ValueError,
    RuntimeError,
)
ALWAYS = ("parameter", "dtype", "device", "requires_grad", "placeholder", "fake")
WITH_STORAGE = ("shape", "words", "storage", "grad")
REGISTRIES = ("parameters", "buffers", "modules")
LONGEST_MESSAGE = 2**16
_ABSENT = object()


def error_kind(error: BaseException) -> str:
    return next((k for k in ERROR_KINDS if isinstance(error, k)), type(error)).__name__


@lru_cache(maxsize=4096)
def _compiled(source: str) -> CodeType:
    try:
        return compile(source, "<operation>", "eval")
    except SyntaxError:  # a statement
        return compile(source, "<operation>", "exec")


class Interpreter:
    def __init__(self, prelude: str) -> None:
        # Pickle finds the vocabulary's classes through `sys.modules`.
        module = ModuleType(f"nnspec_vocabulary_{id(self)}")
        sys.modules[module.__name__] = module
        self.names = vars(module)
        exec(compile(prelude, "<vocabulary>", "exec"), self.names)
        self.handles: list[str] = []
        self.hooks: list[str] = []
        self.alive: dict[int, object] = {}  # so that no id is used twice within a program
        self.objects: dict[int, dict[str, Any]] = {}
        self.attributes: Collection[str] = ()

    def watch(self, views: Mapping[str, str]) -> None:
        """`views` has, for each fact, an expression in which `{0}` stands for the object."""
        self.view: dict[str, Callable[..., Any]] = {
            fact: self.evaluate(f"lambda x: {text.format('x')}") for fact, text in views.items()
        }
        self.always = self._reader(views, ALWAYS)
        self.with_storage = self._reader(views, WITH_STORAGE)

    def _reader(self, views: Mapping[str, str], facts: tuple[str, ...]) -> Any:
        """One function for several facts: this is the harness's innermost loop."""
        items = ", ".join(f"{fact!r}: {views[fact].format('x')}" for fact in facts if fact in views)
        return self.evaluate(f"lambda x: {{'type': 'tensor', {items}}}")

    def evaluate(self, source: str) -> Any:
        return eval(_compiled(source), self.names)

    def map_words(self, function: str, words: Any) -> Any:
        """`function` is an expression in the array `words`."""
        return self.evaluate(f"lambda words: {function}")(words)

    def exists(self, source: str) -> bool:
        try:
            self.evaluate(source)
        except Exception:
            return False
        return True

    def begin(self) -> None:
        for handle in self.handles + self.hooks:
            del self.names[handle]
        self.handles, self.hooks, self.alive = [], [], {}

    def run(
        self, source: str, into: str | None, is_hook: bool, attributes: Collection[str]
    ) -> dict[str, Any]:
        code, log = _compiled(source), self.names["log"]
        log.clear()
        result = error = message = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = eval(code, self.names)
            except Exception as raised:
                error, message = error_kind(raised), str(raised)[:LONGEST_MESSAGE]
            warned = bool(caught)
            if into is not None and error is None:
                self.names[into] = result
                (self.hooks if is_hook else self.handles).append(into)
            self.objects, self.attributes = {}, attributes
            return {
                "error": error,
                "message": message,
                "result": None if is_hook else self.value(result),
                "log": self.value(log),
                "warned": warned,
                "handles": {handle: self.value(self.names[handle]) for handle in self.handles},
                "objects": self.objects,
            }

    def value(self, x: Any) -> Any:
        key = id(x)
        if key in self.objects:
            return {"id": key}
        if x is None or type(x) in (int, str, bool):
            return x
        if self.view["is_tensor"](x):
            self.objects[key] = self._tensor(x)
        elif self.view["is_module"](x):
            self._module(x, self.objects.setdefault(key, {"type": "module"}))
        elif isinstance(x, dict):
            self._checkpoint(x, self.objects.setdefault(key, {"type": "checkpoint"}))
        elif isinstance(x, list | tuple):
            return [self.value(item) for item in x]
        else:
            return f"<{type(x).__name__}>"
        self.alive[key] = x
        return {"id": key}

    def _tensor(self, x: Any) -> dict[str, Any]:
        facts: dict[str, Any] = self.always(x)
        if not (facts.get("placeholder") or facts.get("fake")):
            facts.update(self.with_storage(x))
            return facts
        try:
            facts["shape"] = self.view["shape"](x)
        except RuntimeError:
            facts["shape"] = None
        return facts

    def _module(self, x: Any, facts: dict[str, Any]) -> None:
        value, reads = self.value, {}
        names = set(self.attributes)
        for registry in REGISTRIES:
            members = self.view[registry](x)
            facts[registry] = [[name, value(member)] for name, member in members.items()]
            names.update(name for name in members if isinstance(name, str))
        for name in names:
            if (found := getattr(x, name, _ABSENT)) is not _ABSENT:
                reads[name] = value(found)
        facts["reads"] = reads
        facts["training"] = self.view["training"](x)
        facts["extra"] = value(self.view["extra"](x))

    def _checkpoint(self, x: dict[str, Any], facts: dict[str, Any]) -> None:
        facts["entries"] = [[key, self.value(entry)] for key, entry in x.items()]
        if "metadata" in self.view:
            facts["metadata"] = self.view["metadata"](x)
