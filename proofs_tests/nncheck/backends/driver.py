"""A backend that is a driver, in this Python or in another."""

import ast
import base64
import importlib.util
import json
import os
import pickle
import sys
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nncheck.backends import SHIPPED, traits
from nncheck.backends.base import NO_RESULT, Backend, Broken, Report, declared, declared_profile
from nncheck.backends.child import Child
from nncheck.backends.operations import RESULT_VIEWS, Calls, unsigned
from nncheck.drivers.cases import CASES
from nncheck.drivers.cases.structures import scenes
from nncheck.drivers.runner import loading
from nncheck.drivers.runner.calls import Call, Named, Partial
from nncheck.drivers.runner.execution import DriverError, Runner
from nncheck.errors import CannotRun
from nncheck.programs import block_forms
from nncheck.programs.checks import CHECKS, RunCase, structure_in
from nncheck.programs.generators.scalars import WAYS
from nncheck.programs.structure_cases import written
from nnspec.clauses import Level
from nnspec.machine.operations import AddHook, Cast, Op
from nnspec.numbers.formats import NAMED, coordinate_format
from nnspec.scalars import is_tensor_cast
from nnspec.tensors import META

DRIVER_AT_FAULT = "the driver is at fault"
SETTINGS = (
    *("PROFILE", "CHOICES", "LEVEL", "DTYPES", "DEVICE", "WITHOUT", "UNJUDGED", "LEFT_OUT"),
    *("SATURATES", "BLOCKS", "IMMUTABLE", "CYCLES", "EMPTY_SLOTS", "COMPLETE"),
    *("HOLDS", "LAYERS"),
)
# Each trait that a driver has by having a function.
TRAIT_OF = {
    "storage_of": "storage",
    "grad_of": "gradients",
    "metadata_of": "metadata",
    "is_parameter": "parameter-class",
    "new_storage_free": "storage-free",
    "built_on_meta": "meta",
    "float_format": "custom-formats",
}
# A driver that has the first of these cannot do without the others.
GOES_WITH = {
    "new_module": ("is_module", "own_parameters", "own_children"),
    "from_bits": ("to_bits", "is_tensor", "dtype_of", "shape_of"),
    "grad_of": ("requires_grad_of",),
    "model_of": ("from_values", "to_values", "dtype_of", "shape_of"),
    "set_mode": ("mode_of",),
    "state_of": ("named_entries",),
    **dict.fromkeys(
        ("set_notes", "replace_notes", "delete_note", "note_parameters", "weight_with_notes"),
        ("notes_of",),
    ),
    "results_of": ("layers", "train_step"),
    "module_class": ("new_weight", "to_values"),
}


class _Remote:
    """The near end of `--python`: a `Runner`'s methods, run by another Python."""

    def __init__(self, python: str, name: str, device: str | None) -> None:
        # `-m` would need nncheck there, and a plain script would put our folder on the path.
        run = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
        self.child = Child([python, "-c", run, str(Path(loading.__file__).with_name("serving.py"))])
        self._ask("start", name, device)
        self.is_new_program = False

    def _ask(self, method: str, *arguments: object) -> Any:
        data = base64.b64encode(pickle.dumps(arguments, 4)).decode()
        answer = self.child.ask(method=method, arguments=data)
        if "missing" in answer:
            raise ModuleNotFoundError(name=answer["missing"])
        if "raised" in answer:
            raise DriverError(answer["raised"])
        return answer["value"]

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def begin(self) -> None:
        """Sent with the first operation, because a hang is noticed only during one."""
        self.is_new_program = True

    def run(self, *arguments: object) -> Report:
        if self.is_new_program:
            self._ask("begin")
            self.is_new_program = False
        report: Report = self._ask("run", *arguments)
        return report | {"objects": {int(id): facts for id, facts in report["objects"].items()}}

    def map_words(self, call: Call, unsigned: str, words: memoryview) -> tuple[str, bytes]:
        dtype, data = self._ask("map_words", call, unsigned, bytes(words))
        return dtype, base64.b64decode(data)


def _source_of(name: str, python: str | None) -> str:
    if name in SHIPPED:
        return str(loading.FOLDER / f"{SHIPPED[name][0]}.py")
    if ":" in name:
        raise CannotRun(
            f"{name}: drivers have replaced adapters; the changelog shows how to port one"
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # where a framework's author keeps their package
    if name.endswith(".py"):
        is_there = os.path.isfile(name)
    else:
        is_name = all(part.isidentifier() for part in name.split("."))
        is_there = is_name and bool(python or importlib.util.find_spec(name.partition(".")[0]))
    if not is_there:
        raise CannotRun(
            f"there is no backend, driver or importable package {name!r}: give one of "
            f"{', '.join(SHIPPED)}, a driver's file, or an installed package with PyTorch's names"
        )
    return name


def standard_functions() -> set[str]:
    """Every name under which the harness looks for a function."""
    files = (loading.FOLDER / f"{name}.py" for name in ("python", *loading.PYTORCH_NAMES))
    bodies = (ast.parse(path.read_text("utf-8")).body for path in files)
    found = {node.name for body in bodies for node in body if isinstance(node, ast.FunctionDef)}
    found |= {family for case in CASES.values() for family in case.families}
    found |= {f"un{name}" for name in found if name.startswith("freeze")}
    found |= {f"cast_tensor_by_{way}" for way in WAYS} | {"notes_of", "restore_trainable"}
    found |= {"layers", "results_of", "gradients_of", "train_step", "seed", "build"}
    found |= {"start", "describe", "has_dtype"}
    return found | {"always_warn", "unsaved_buffers", "built_on_meta"}


def _by_clause(reasons: Mapping[str, str]) -> dict[str, str]:
    """A key is a clause or a topic, or several with spaces between them."""
    named = {word: reason for key, reason in reasons.items() for word in key.split()}
    declared(named, [*CHECKS, *(clause.topic for clause in CHECKS.values())])
    found = ((id, named.get(id) or named.get(clause.topic)) for id, clause in CHECKS.items())
    return {id: reason for id, reason in found if reason}


class DriverBackend(Backend):
    def __init__(self, name: str, device: str | None = None, python: str | None = None) -> None:
        source, self.runner_device = _source_of(name, python), device
        real = (n for n, format in NAMED.items() if coordinate_format(format).width <= 64)
        try:
            self.runner: Any = _Remote(python, source, device) if python else Runner(source, device)
            self.about = self.runner.about({n: int(unsigned(n)[1:]) for n in real})
        except ModuleNotFoundError as error:
            advice = SHIPPED.get(name, ("", ""))[1] or f"install {error.name} in this environment"
            advice = f"install it for {python}" if python else advice
            raise CannotRun(f"cannot import {error.name}: {advice}") from None
        except DriverError as error:
            raise CannotRun(f"{name} did not start: {error}") from None
        self.functions: dict[str, Any] = self.about["functions"]
        self.gives = {function: told["returns"] for function, told in self.functions.items()}
        self._require_sound(name)
        given = self.about["traits"]
        choices = {"state_dict_copies": True} if given.get("IMMUTABLE") else {}
        self.own_profile = declared_profile(
            given.get("PROFILE", "reference"), choices | given.get("CHOICES", {})
        )
        self.level = Level(min(declared([given.get("LEVEL", "law")], Level)))
        self.device = given.get("DEVICE") or device or "cpu"
        self.calls = Calls(self.functions)
        has = {
            **{trait: function in self.functions for function, trait in TRAIT_OF.items()},
            "identity": not given.get("IMMUTABLE"),
            "cycles": given.get("CYCLES"),
            "empty-slots": given.get("EMPTY_SLOTS"),
            "simulated": self.about["simulated"] and self.device == "cpu",
            "rounding": not any(self._misfits(Call("cast", (), {"rounding": 0}))),
            **dict.fromkeys(("messages", "cpu", self.device), True),
            **dict.fromkeys(declared(given.get("BLOCKS", ()), block_forms.CAPABILITIES), True),
        }
        dtypes = declared(self.about["dtypes"], NAMED)
        self.capabilities = dtypes | {trait for trait, is_so in has.items() if is_so}
        self.saturating = declared(given.get("SATURATES", NAMED), NAMED)
        self.left_out = _by_clause(given.get("LEFT_OUT", {}))
        self.unjudged = self._unjudged() | _by_clause(given.get("UNJUDGED", {})) | self.left_out
        self._plan = lru_cache(maxsize=8192)(self._planned)
        self._scene = lru_cache(maxsize=256)(self._written)

    def _require_sound(self, name: str) -> None:
        """A misspelt function or trait would quietly leave something untested."""
        known, given = standard_functions(), self.about["traits"]
        declared(given.get("WITHOUT", ()), known)
        declared(given.get("HOLDS", ()), scenes.HOLDS)
        ways = self.scene().ways(*known)
        unused = set(self.about["defined"]) - known - {*self.about["referenced"], *ways}
        for word, among in (*((w, known) for w in unused), *((w, set(SETTINGS)) for w in given)):
            free = among - self.functions.keys() - given.keys() if word not in among else ()
            for near in get_close_matches(word, free, 1, 0.85):
                raise CannotRun(f"{name} defines {word}, which nothing uses; did you mean {near}?")
        if {"quantize", "dequantize"} & self.functions.keys() and "BLOCKS" not in given:
            raise CannotRun(f"{name} must list its block-scaled formats in BLOCKS")
        for first, others in GOES_WITH.items():
            if first in self.functions and (absent := set(others) - self.functions.keys()):
                raise CannotRun(f"{name} has {first}, so it needs {', '.join(sorted(absent))} too")

    def _unjudged(self) -> dict[str, str]:
        found = traits.moot_clauses(self.capabilities)
        if not self.functions.get("load", {}).get("returns", True):
            found["load.reports-keys"] = "a result of load()"
        if "is_training" not in self.functions:
            found |= dict.fromkeys(("mode.train", "mode.eval"), "is_training()")
        return found

    def describe(self) -> str:
        return str(self.about["description"])

    def lacks(self, op: Op) -> Collection[str]:
        return self._case_lacks(op) if isinstance(op, RunCase) else self._plan(op)[1]

    def _planned(self, op: Op) -> tuple[Call, tuple[str, ...], bool]:
        """The calls, what the driver lacks for them, and whether there is a result to compare."""
        if lacking := sorted(traits.formats_and_devices(op) - self.capabilities):
            return Call(""), tuple(lacking), False
        if isinstance(op, Cast) and (reason := self._cast_lacks(op)):
            return Call(""), (reason,), False
        made = inner = self.calls.of(op)
        if made.function in RESULT_VIEWS:
            inner = made.arguments[0]
        lacking = list(dict.fromkeys(self._misfits(made)))
        return made, tuple(lacking), not lacking and self.functions[inner.function]["returns"]

    def _cast_lacks(self, op: Cast) -> str:
        if op.way and not is_tensor_cast(op):
            return "a tensor's cast, which alone has other ways"
        if op.device == META:
            return "values on the meta device"
        if self.device != op.device == "cpu" and is_tensor_cast(op):
            return f"a reason to cast on the CPU, which says nothing of {self.device}"
        if op.saturate and op.target in NAMED and op.target not in self.saturating:
            return f"a saturating cast to {op.target}"
        return ""

    def _misfits(self, node: Any) -> Iterator[str]:
        if type(node) is list:
            for item in node:
                yield from self._misfits(item)
        if type(node) not in (Call, Partial):
            return
        keywords = getattr(node, "keywords", {})
        yield from self._misfits([*node.arguments, *keywords.values()])
        if (signature := self.functions.get(node.function)) is None:
            yield self.about["missing"].get(node.function, f"{node.function}()")
        else:
            if signature["most"] is not None and len(node.arguments) > signature["most"]:
                yield f"{node.function}() with {len(node.arguments)} positional arguments"
            for keyword in keywords if signature["keywords"] is not None else ():
                if keyword not in signature["keywords"]:
                    yield f"{node.function}({keyword}=)"

    def scene(self) -> scenes.Scene:
        return scenes.Scene(self.gives, self.about["traits"], self.about["layers"])

    def _written(self, op: RunCase) -> scenes.Scene | str:
        given = structure_in(op)
        return written(op.name, given, self.scene()) if given else "a sound structure"

    def scene_of(self, op: RunCase) -> scenes.Scene:
        scene = self._scene(op)
        assert not isinstance(scene, str), scene
        return scene

    def _case_lacks(self, op: RunCase) -> list[str]:
        if CASES[op.name].families:
            lack = self._scene(op)
            return [self.about["missing"].get(lack[:-2], lack)] if isinstance(lack, str) else []
        if not (
            (self.about["package"] and "is_module" in self.functions) or CASES[op.name].takes_driver
        ):
            return ["PyTorch's names, which this case is written in"]
        needs = (need for need in CASES[op.name].needs if "." not in need)
        absent = (n for n in needs if n not in self.functions and not self.supports(n))
        told = [self.about["missing"].get(n, f"{n}()") for n in absent]
        return told + list(self.about["absent"].get(op.name, ()))

    def begin(self) -> None:
        self.runner.begin()

    def perform(self, op: Op, names: Collection[str]) -> Report:
        if isinstance(op, RunCase):
            try:
                if given := structure_in(op):
                    scene, is_layer = self.scene_of(op), bool(given.layer)
                    parts = scene.lines, scene.premise, scene.control
                    return dict(self.runner.run_lines(*parts, is_layer))
                return dict(self.runner.run_case(op.name, json.loads(op.arguments)))
            except DriverError as error:
                raise Broken(f"{DRIVER_AT_FAULT}: {error}") from None
        made, _, has_result = self._plan(op)
        kind = "hook" if isinstance(op, AddHook) else "words" if isinstance(op, Cast) else "value"
        try:
            report: Report = self.runner.run(made, getattr(op, "into", None), kind, tuple(names))
        except DriverError as error:
            raise Broken(f"{DRIVER_AT_FAULT}: {error}") from None
        if not has_result and kind != "words":
            report["result"] = NO_RESULT
        return report

    def cast_array(
        self, words: np.ndarray, source: str, target: str, rounding: str, saturate: bool
    ) -> np.ndarray:
        op = self.cast_op(source, target, rounding, saturate)
        made = self.calls.cast(op, Named("words"), len(words))
        dtype, data = self.runner.map_words(made, words.dtype.str, np.ascontiguousarray(words).data)
        return np.frombuffer(data, dtype)
