"""`--exec`: a backend in any language, behind the JSON-lines protocol of docs/protocol.md."""

import json
import re
import shlex
from collections.abc import Callable, Collection
from typing import Any

from nncheck.backends.base import Backend, Report, declared, declared_profile
from nncheck.backends.child import Child
from nncheck.backends.protocol_capabilities import EVERYTHING, RETIRED, needs
from nncheck.backends.traits import moot_clauses
from nncheck.errors import CannotRun, Lost
from nncheck.programs.checks import RunCase
from nncheck.programs.format import TEXT_PATTERNS, Json, op_to_json, require_format, require_valid
from nnspec.clauses import Level
from nnspec.machine import operations as ops
from nnspec.profiles import CHOICES, PROFILES

FORMAT, VERSION = "nnspec-exec", 1
HELLO = {
    "properties": {
        "name": {"type": "string", "maxLength": 200},
        "capabilities": {"type": "array", "items": {"type": "string"}},
        "profile": {"enum": list(PROFILES)},
        "level": {"enum": list(Level)},
        "choices": {
            "type": "object",
            "properties": {choice.name: {"enum": list(choice.options)} for choice in CHOICES},
            "additionalProperties": False,
        },
    },
    "required": ["name", "capabilities"],
}
_WORD = re.compile(TEXT_PATTERNS["word"])


def with_words(op: ops.Op, result: Any, convert: Callable[[Any], Any]) -> Any:
    """The result of an operation, with each of its words converted."""

    def each(value: Any) -> Any:
        return [each(item) for item in value] if isinstance(value, list | tuple) else convert(value)

    match op:
        case ops.Cast() | ops.Encode() | ops.Decode() | ops.CheckedWord():
            return each(result)
        case ops.Quantize() | ops.Dequantize():
            return each(result)
        case ops.ReadJson() | ops.ReadStream() | ops.ReadTlstate():
            return [[list(shape), each(words)] for shape, words in result]
    return result


class Process(Backend):
    def __init__(self, command: str, device: str | None = None) -> None:
        self.device = device or "cpu"
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise CannotRun(f"cannot read the command {command!r}: {error}") from None
        if not words:
            raise CannotRun("--exec needs a command")
        self.child = Child(words)
        hello = self.child.ask(format=FORMAT, version=VERSION, device=self.device)
        try:
            require_format(hello, FORMAT, VERSION)
            require_valid(hello, HELLO)
            self.capabilities = declared(hello["capabilities"], {*EVERYTHING, *RETIRED})
        except CannotRun as error:
            raise self.child.lost(f"gives a bad first answer: {error}") from None
        self.name: str = hello["name"]
        self.own_profile = declared_profile(
            hello.get("profile", "reference"), hello.get("choices", {})
        )
        self.level = Level(hello.get("level", "must"))
        self.unjudged = moot_clauses(self.capabilities)
        self.is_new_program = True

    def describe(self) -> str:
        return f"{self.name} on {self.device}"

    def lacks(self, op: ops.Op) -> Collection[str]:
        if isinstance(op, RunCase):
            return ["PyTorch's names, which cases are written in"]
        return sorted(needs(op) - self.capabilities)

    def begin(self) -> None:
        self.is_new_program = True

    def perform(self, op: ops.Op, names: Collection[str]) -> Report:
        begin, self.is_new_program = self.is_new_program, False
        answer = self.child.ask(begin=begin, op=op_to_json(op), names=sorted(names))
        try:
            return self._report(op, answer)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else error
            raise Lost(f"answers wrongly ({fault}): {json.dumps(answer)[:200]}") from None

    def _report(self, op: ops.Op, answer: Json) -> Report:
        error = _typed(answer, "error", str, optional=True)
        objects = _typed(answer, "objects", dict, optional=True) or {}
        return {
            "error": error,
            "message": str(answer.get("message", "")),
            "result": None if error else with_words(op, answer["result"], _word),
            "log": _typed(answer, "log", list, optional=True) or [],
            "warned": bool(_typed(answer, "warned", bool, optional=True)),
            "handles": _typed(answer, "handles", dict, optional=True) or {},
            "objects": {id: self._facts(_typed(objects, id, dict)) for id in objects},
        }

    def _facts(self, facts: Json) -> Json:
        if facts["type"] == "module":
            _typed(facts, "reads", dict)
            return {"extra": 0} | facts
        if facts["type"] != "tensor":
            return facts
        if self.supports("parameter-class"):
            _typed(facts, "parameter", bool)
        arrays = {key: facts[key] for key in ("words", "grad") if isinstance(facts.get(key), list)}
        return facts | {key: list(map(_word, words)) for key, words in arrays.items()}


def _typed(holder: Json, key: str, kind: type, optional: bool = False) -> Any:
    value = holder.get(key)
    if not isinstance(value, kind) and not (optional and value is None):
        raise TypeError(f"{key!r} must be a {kind.__name__}")
    return value


def _word(text: object) -> int:
    if not isinstance(text, str) or not _WORD.match(text):
        raise TypeError('a word must be a string such as "0x3c00"')
    return int(text, 16)
