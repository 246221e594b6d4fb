"""Finding a driver, and reading what it can do from its functions and traits."""

import importlib
import importlib.util
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from nncheck.drivers import support

FOLDER = Path(support.__file__).parent
# A driver that names a PACKAGE starts with the functions of these files.
PYTORCH_NAMES = (
    *("pytorch_tensors", "pytorch_modules", "pytorch_layers"),
    *("subclasses", "pytorch_structures", "nnimpl_names"),
)
# A release without `nn.Module` is left with the functions whose names start so, and with those that
# its driver imports.
FOR_CASTS = (
    *("dtype", "from_", "to_bits", "to_values", "cast_tensor", "is_tensor", "shape_of"),
    *("start", "describe"),
)
_numbers = itertools.count()


class Driver:
    """`name` is a driver's file or module, or a package with PyTorch's names."""

    def __init__(self, name: str) -> None:
        found = _run_file(Path(name)) if name.endswith(".py") else importlib.import_module(name)
        names = vars(found)
        marks = {"PACKAGE", "new_module", "model_of"}
        if name.endswith(".py") or not _has(found, "nn"):  # a package may have these names too
            marks |= {"cast", "from_bits", "quantize", "dequantize"}
        is_driver = not marks.isdisjoint(names)
        if not is_driver and not _has(found, "nn.Module"):
            raise ValueError(
                f"{name} is no driver, since it defines none of cast, quantize, from_bits, "
                "new_module, model_of and PACKAGE; and it is no package with PyTorch's names, "
                "since it has no nn.Module"
            )
        self.package: Any = names.get("PACKAGE") if is_driver else found
        self.name = Path(name).stem if name.endswith(".py") else name
        self.modules: list[ModuleType] = [support, python := _run_file(FOLDER / "python.py")]
        has_modules = self.package is None or _has(self.package, "nn.Module")
        if self.package is not None:
            support.binding.append(self.package)
            files = PYTORCH_NAMES if has_modules else PYTORCH_NAMES[:1]
            self.modules += [_run_file(FOLDER / f"{file}.py") for file in files]
            support.binding.pop()
        self.own = found if is_driver else None
        self.modules += [found] * bool(is_driver)

        merged = {key: value for module in self.modules[1:] for key, value in vars(module).items()}
        vars(python)["remove_hook"] = merged["remove_hook"]  # for a hook that removes a hook
        self.traits = {key: value for key, value in merged.items() if key.isupper()}
        self.functions: dict[str, Callable[..., Any]] = {}
        self.missing: dict[str, str] = {}  # for a function that does not count, the reason
        # These may rest on `nn.Module`.
        loaded = {module.__name__ for module in self.modules[2:]}
        for key, value in merged.items():
            if not inspect.isfunction(value):
                continue
            if key in self.traits.get("WITHOUT", ()):
                self.missing[key] = f"{key}()"
            elif value.__module__ in loaded and not (has_modules or key.startswith(FOR_CASTS)):
                self.missing[key] = f"{getattr(self.package, '__name__', name)}.nn.Module"
            elif absent := self.absent(vars(value).get("requires", ()), value):
                self.missing[key] = absent[0]
            else:
                self.functions[key] = value

    def absent(self, paths: Any, function: Any = None) -> list[str]:
        """A complete package is asked for everything, so what it has lost is a finding."""
        paths = () if self.traits.get("COMPLETE") else [path.lstrip(".") for path in paths]
        if self.package is None:
            imported = SimpleNamespace(**getattr(function, "__globals__", {}))
            return [path for path in paths if not _has(imported, path)]
        return [f"{self.package.__name__}.{p}" for p in paths if not _has(self.package, p)]

    @property
    def files(self) -> list[str]:
        """Those that its functions come from; a later one overrides an earlier one."""
        loaded = [str(module.__file__) for module in self.modules]
        others = {name: f.__code__.co_filename for name, f in self.functions.items()}
        shipped = {
            f for name, f in others.items() if Path(f).parent == FOLDER or name == "results_of"
        }
        imported = sorted(shipped - {*loaded})
        return [*loaded[:-1], *imported, loaded[-1]]

    def signatures(self) -> dict[str, Mapping[str, Any]]:
        return {name: self._signature(function) for name, function in self.functions.items()}

    def _signature(self, function: Callable[..., Any]) -> Mapping[str, Any]:
        """A function that passes its keywords on takes those that this release's method takes."""
        own, paths = _signature(function), vars(function).get("requires", ())
        if own["keywords"] is None and paths and self.package and not self.traits.get("COMPLETE"):
            with suppress(TypeError, ValueError):  # a compiled method has no signature
                method = reduce(getattr, paths[0].split("."), self.package)
                if paths[0].startswith("nn.Module.") and (taken := _signature(method)["keywords"]):
                    return {**own, "keywords": taken}
        return own


def _run_file(path: Path) -> ModuleType:
    """A new module each time, under a name by which pickle can find its classes."""
    spec = importlib.util.spec_from_file_location(f"nnspec_driver_{next(_numbers)}", path.resolve())
    assert spec is not None and spec.loader is not None
    if path.resolve().parent != FOLDER.resolve():  # a user's driver may import the files beside it
        sys.path.append(os.fspath(path.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _has(package: object, path: str) -> bool:
    """A path may end with a keyword that the function must take, as `load(strict=)` does."""
    path, _, keyword = path.removesuffix("=)").partition("(")
    try:
        found: Any = reduce(getattr, path.split("."), package)
    except AttributeError:
        return False
    return not keyword or keyword in inspect.signature(found).parameters


def _signature(function: Callable[..., Any]) -> Mapping[str, Any]:
    """`most` and `keywords` are None where there is no limit."""
    signature = inspect.signature(function)
    kinds = [parameter.kind.name for parameter in signature.parameters.values()]
    return {
        "most": None if "VAR_POSITIONAL" in kinds else sum("POSITIONAL" in kind for kind in kinds),
        "keywords": None if "VAR_KEYWORD" in kinds else list(signature.parameters),
        "returns": signature.return_annotation not in (None, "None"),
        "name": getattr(function, "__name__", ""),
    }
