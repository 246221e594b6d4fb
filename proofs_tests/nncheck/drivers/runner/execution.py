"""Making a program's calls on one driver, and reporting what can then be seen.

A report is JSON-like:

    error, message   the kind of exception and its text, or None
    result, log      values; `log` lists what hooks saw
    warned           whether a warning was issued
    handles          each handle's value
    objects          as in `observing.py`
"""

import sys
import traceback
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from nncheck.drivers.cases import CASES
from nncheck.drivers.cases.registry import NotApplicable
from nncheck.drivers.cases.structures.running import failures
from nncheck.drivers.cases.structures.scenes import Control, Line
from nncheck.drivers.runner.calls import Call, Named, Partial, Words
from nncheck.drivers.runner.exceptions import own_mistake, place_of
from nncheck.drivers.runner.loading import Driver
from nncheck.drivers.runner.observing import Observer, words_in
from nncheck.drivers.support import handles, log

# The first that fits names an exception's kind.
ERROR_KINDS = (
    *(RecursionError, NotImplementedError, KeyError, AttributeError),
    *(TypeError, ValueError, RuntimeError),
)
# A call that ends in one of these has broken down. It has not said that something is unsupported.
BREAKDOWNS = (MemoryError, RecursionError, SystemError, OSError, ArithmeticError)
LONGEST_MESSAGE = 2**16
Report = dict[str, Any]


class DriverError(Exception):
    """The driver's own code is wrong, or it refuses to start."""


def error_kind(error: BaseException) -> str:
    return next((k for k in ERROR_KINDS if isinstance(error, k)), type(error)).__name__


class Runner:
    def __init__(self, name: str, device: str | None) -> None:
        try:
            self.driver = Driver(name)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
            where = place_of(error, [f for f in files if f.endswith(name.rpartition("/")[2])])
            raise DriverError(_told(error, where)) from None
        self.functions, self.files = self.driver.functions, self.driver.files
        self.device = device
        self.observer = Observer(self.functions)
        self.shown: list[str] = []  # the handles that are no hooks
        self.passed_controls = {Control()}  # the cases on one layer share theirs

    def about(self, widths: Mapping[str, int]) -> dict[str, Any]:
        """What the driver can do. `widths` has the bytes in one word of each dtype to try."""
        driver, functions = self.driver, self.functions
        try:
            for call in (Call("start", (self.device,)), Call("always_warn")):
                if call.function in functions:
                    self.evaluate(call)
            description = functions.get("describe", self._describe)(self.device)
        except Exception as error:
            is_refusal = type(error) is ValueError
            raise DriverError(str(error) if is_refusal else self._told(error)) from None
        traits = {k: v for k, v in driver.traits.items() if k != "PACKAGE"}
        tried = traits.get("DTYPES") or [n for n in widths if self._has_dtype(n, widths[n])]
        if "dtype" in functions and traits.get("DTYPES") and not traits.get("COMPLETE"):
            tried = [n for n in tried if n not in widths or self._works(Call("dtype", (n,)))]
        try:
            tried = list(filter(functions.get("has_dtype"), tried))
        except Exception as error:
            raise DriverError(self._told(error)) from None
        own = vars(driver.own) if driver.own else {}
        return {
            "description": description,
            "package": driver.package and driver.package.__name__,
            "functions": driver.signatures(),
            "defined": [n for n in functions if getattr(own.get(n), "__globals__", 0) is own],
            "referenced": [n for f in functions.values() for n in _names_in(f.__code__)],
            "missing": driver.missing,
            "traits": {
                k: sorted(v) if isinstance(v, set | frozenset) else v for k, v in traits.items()
            },
            "dtypes": sorted(tried),
            "simulated": self._has_simulated_device(),
            "files": self.files,
            "layers": functions["layers"]() if {"layers", "results_of"} <= {*functions} else {},
            "absent": {
                name: driver.absent(need for need in case.needs if "." in need)
                for name, case in CASES.items()
                if driver.package
            },
        }

    def _describe(self, device: str | None) -> str:
        package = self.driver.package
        name = package.__name__ if package else self.driver.name
        words = name, str(getattr(package, "__version__", "")), "on", device or "cpu"
        return " ".join(filter(None, words))

    def _has_dtype(self, name: str, size: int) -> bool:
        words = np.zeros(2, f"u{size}")
        tries = [Call("cast", (words, name, name)), Call("dtype", (name,))]
        if "dtype" not in self.functions:
            tries.append(Call("from_bits", (words, name, (2 // (1 + ("complex" in name)),))))
        return any(self._works(one) for one in tries if one.function in self.functions)

    def _has_simulated_device(self) -> bool:
        """A package that is built on nnimpl has one, whether or not it says so."""
        moved = Call("device_of", (Call("move", (Call("one"), "simulated")),))
        return self.driver.package is not None and self._works(moved) == "simulated"

    def _works(self, call: Call) -> Any:
        try:
            found = self.evaluate(call)
        except NameError as error:
            raise DriverError(self._told(error)) from None
        except Exception as error:
            return isinstance(error, BREAKDOWNS)  # the self-check then reports it
        return found if isinstance(found, str) else True

    def _told(self, error: Exception) -> str:
        return _told(error, place_of(error, self.files))

    def evaluate(self, node: Any) -> Any:
        kind = type(node)
        if kind is Named:
            return handles[node.handle]
        if kind is Call:
            function, arguments, keywords = node
            if keywords:
                keywords = {name: self.evaluate(value) for name, value in keywords.items()}
            return self.functions[function](*map(self.evaluate, arguments), **keywords)
        if kind is Partial:
            return partial(self.functions[node.function], *node.arguments)
        if kind is list:
            return list(map(self.evaluate, node))
        return list(node) if kind is Words else node

    def begin(self) -> None:
        handles.clear()
        self.shown, self.observer.alive = [], {}

    def run(self, call: Call, into: str | None, kind: str, attributes: Collection[str]) -> Report:
        """`kind` is that of the result: a `hook`'s handle, a cast's `words`, or a `value`."""
        log.clear()
        result = error = message = dtype = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                if kind == "words" and call.function == "to_bits":
                    # Words alone would not tell an int32 from the uint32 that was asked for.
                    tensor = self.evaluate(call.arguments[0])
                    result, dtype = (self.functions[f](tensor) for f in ("to_bits", "dtype_of"))
                else:
                    result = self.evaluate(call)
            except Exception as raised:
                if where := own_mistake(raised, self.files, _keywords(call)):
                    raise DriverError(_told(raised, where)) from None
                error, message = error_kind(raised), str(raised)[:LONGEST_MESSAGE]
            report: Report = {"error": error, "message": message, "warned": bool(caught)}
            report |= {"dtype": str(dtype)} if dtype else {}
            if into is not None and error is None:
                handles[into] = result
                self.shown += [into] * (kind != "hook")
            self.observer.begin_step(attributes)
            value = self.observer.value
            try:
                report["handles"] = {handle: value(handles[handle]) for handle in self.shown}
                report["log"] = list(map(value, log))
                read = words_in if kind == "words" else value
                report["result"] = None if kind == "hook" else read(result)
            except Exception as raised:
                raise DriverError(f"cannot look at the result: {self._told(raised)}") from None
        report["objects"] = self.observer.objects
        return report

    def run_case(self, name: str, arguments: Mapping[str, Any]) -> Report:
        """`statement` is where in the case it failed, and `lacks` says why it does not apply."""
        function, takes_driver = CASES[name].function, CASES[name].takes_driver
        given = SimpleNamespace(**self.functions) if takes_driver else self.driver.package
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                function(given, **arguments)
            except NotApplicable as reason:
                return {"error": None, "lacks": str(reason)}
            except Exception as error:
                if (absent := _absent_name(error)) and not self.driver.traits.get("COMPLETE"):
                    return {"error": None, "lacks": absent}
                frames = traceback.extract_tb(error.__traceback__)
                return {
                    "error": error_kind(error),
                    "message": str(error)[:LONGEST_MESSAGE],
                    "statement": next(f.line for f in frames if f.name == function.__name__),
                }
        return {"error": None}

    def run_lines(
        self, lines: Sequence[Line], premise: Sequence[Line], control: Control, is_layer: bool
    ) -> Report:
        """Of a case on a structure. The `result` tells of every line that went wrong."""
        # The source of a layer may use what its file imports.
        names = (self.functions["layers"].__globals__ if is_layer else {}) | self.functions
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not (found := failures(lines, names)):
                if control not in self.passed_controls and failures(control.lines, names):
                    return {"error": None, "lacks": control.lacking}
                self.passed_controls.add(control)
                return {"error": None}
            for unmet in failures(premise, names):
                if not unmet.error:
                    raise DriverError(f"before the step on trial, {unmet.text}")
        at, error, text = found[0]
        absent = _absent_name(error) if error else ""
        if isinstance(error, AttributeError) and lines[at].expected is None:  # a container's method
            absent = absent or f"{error.name}()" * (f".{error.name}(" in lines[at].text)
        if absent and not self.driver.traits.get("COMPLETE"):
            return {"error": None, "lacks": absent}
        if isinstance(error, NameError | ImportError) and own_mistake(error, self.files, ()):
            raise DriverError(self._told(error))
        if isinstance(error, SyntaxError) or (isinstance(error, NameError) and is_layer):
            raise DriverError(f"{text}: {error}")
        return {
            "error": error_kind(error) if error else "AssertionError",
            "message": f"{text}: {error}"[:LONGEST_MESSAGE] if error else text,
            "statement": f"{at} {lines[at].text}",
            "result": [failure.text for failure in found],
        }

    def map_words(self, call: Call, unsigned: str, data: Any) -> tuple[str, Any]:
        """For a sweep: `call` takes the array under the handle `words`."""
        handles["words"] = np.frombuffer(data, unsigned).copy()
        result = np.ascontiguousarray(self.evaluate(call))
        return result.dtype.str, result.data

    def run_script(self, text: str) -> tuple[str, int] | None:
        """The kind of exception that ends a script, and the line of it that was running."""
        main, earlier = ModuleType("__main__"), sys.modules["__main__"]
        sys.modules["__main__"] = main  # where pickle looks for the script's classes
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(compile(text, "<script>", "exec", dont_inherit=True), vars(main))
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = (line for frame, line in frames if frame.f_code.co_filename == "<script>")
            return error_kind(error), next(lines, 0)
        finally:
            sys.modules["__main__"] = earlier
        return None


def _absent_name(error: Exception) -> str:
    """Such as `torch.float16`, if the error says that a package has no such thing."""
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        return f"{error.obj.__name__}.{error.name}"
    return ""


def _names_in(code: CodeType) -> list[str]:
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names_in(part))]


def _keywords(node: Any) -> set[str]:
    if type(node) is not Call:
        return set()
    return set(node.keywords).union(*map(_keywords, node.arguments))


def _told(error: Exception, where: str) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}" + (f" ({where})" if where else "")
