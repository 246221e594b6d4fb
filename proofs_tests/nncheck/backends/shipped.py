"""The adapters for frameworks that have PyTorch's names, and for ml_dtypes.

Each declares what it lacks, so a feature that goes missing is a failure, not `unsupported`.
"""

import os
from importlib.metadata import version
from typing import ClassVar

from nncheck.backends import capabilities as known
from nncheck.backends.adapter import Adapter
from nncheck.backends.spelling import hex_list
from nncheck.errors import CannotRun
from nnspec.machine.operations import Cast, Op
from nnspec.scalars import is_tensor_cast

NOT_IN_PYTORCH = (
    known.ENCODINGS | known.FILES | known.INIT | known.WORD_CASTS | {"float128", "deep_tree"}
)


class Numpy(Adapter):
    package = "nnimpl"
    has = known.EVERYTHING
    lacks = frozenset({"float128"})

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, self.device):
            raise CannotRun(f"the numpy backend has no device {device!r}; try nnspec check metal")
        self.title = f"nnimpl {version('nnspec')}"
        super().__init__()


class Metal(Numpy):
    """nnimpl with every tensor made on Metal. `device` picks MLX's own device."""

    device = "metal"
    lacks = Numpy.lacks | {"simulated"}
    install = "install nnspec with its `metal` extra"
    definitions = "import mlx.core\nimport nnmetal"

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, "cpu", "gpu"):
            raise CannotRun(f"the metal backend's device is cpu or gpu, not {device!r}")
        if device is not None:
            os.environ["NNIMPL_METAL_DEVICE"] = device
        if device == "cpu":
            self.definitions += "\nos.environ['NNIMPL_METAL_DEVICE'] = 'cpu'"
        super().__init__()
        try:
            self.interpreter.evaluate("nnimpl.zeros(1).metal()")
        except Exception as error:
            if device == "cpu" or self.interpreter.evaluate("nnmetal.has_gpu()"):
                raise CannotRun(f"Metal did not start: {type(error).__name__}: {error}") from None
            raise CannotRun(
                "there is no Apple GPU here; --device cpu runs the same device code on MLX's CPU"
            ) from None

    def can(self, op: Op) -> bool:
        """A tensor that is cast on the CPU says nothing of Metal."""
        on_cpu = isinstance(op, Cast) and is_tensor_cast(op) and op.device == "cpu"
        return not on_cpu and super().can(op)

    def describe(self) -> str:
        return f"{super().describe()}: {self.interpreter.evaluate('nnmetal.describe()')}"


class Torch(Adapter):
    package = "torch"
    profile = "torch"
    install = "install nnspec with its `torch` extra"
    # By default PyTorch gives some warnings only once in a process.
    always_warn = "fw.set_warn_always(True)"
    lacks = NOT_IN_PYTORCH | {
        "has_uninitialized",
        "float4_e2m1fn",
        "float6_e2m3fn",
        "float6_e3m2fn",
    }


class Lucid(Adapter):
    """Written from Lucid's documents and source, and not yet run: Lucid 3 needs a Mac."""

    package = "lucid"
    profile = "lucid"
    install = "install Lucid 3, which runs only on a Mac"

    def describe(self) -> str:
        return f"{super().describe()} (this adapter has not yet been tried on Lucid)"


class MlDtypes(Adapter):
    """Casts only."""

    package = "ml_dtypes"
    shows_numbers = False
    base = """
import numpy as np
import fw

log = []


def from_bits(words, dtype):
    dtype = np.dtype(dtype)
    return np.asarray(words, f"u{dtype.itemsize // (2 if dtype.kind == 'c' else 1)}").view(dtype)


def word_array(a):
    return a.view(f"u{a.itemsize // (2 if a.dtype.kind == 'c' else 1)}")


np.seterr(all="ignore")
"""
    views: ClassVar = {"is_tensor": "False", "is_module": "False"}
    lacks = known.EVERYTHING - known.DTYPES - {"cast"} | {"tf32", "float128"}

    def dtype(self, name: str) -> str:
        return f"{'ml_dtypes' if name == 'bfloat16' or '_' in name else 'np'}.{name}"

    def tensor_cast(self, op: Cast, array: str | None = None) -> str:
        words = array or hex_list(op.words)
        return f"from_bits({words}, {self.dtype(op.source)}).astype({self.dtype(op.target)})"
