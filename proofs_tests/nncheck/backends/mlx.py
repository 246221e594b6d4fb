"""`mlx.nn`: a module is a dict, every array in it is a parameter, and arrays are values."""

from dataclasses import replace
from typing import ClassVar

from nncheck.backends.adapter import Adapter
from nncheck.errors import CannotRun
from nnspec.machine import operations as ops

DEFINITIONS = """
import mlx.core as fw
from mlx import nn
from mlx.utils import tree_flatten


def from_bits(words, dtype, shape=None):
    size = dtype.size // (2 if dtype == fw.complex64 else 1)
    if not len(words):
        return fw.zeros(shape or (0,), dtype)
    flat = fw.array(np.asarray(words, f"u{size}").view(np.uint8)).view(dtype)
    return flat if shape is None else flat.reshape(shape)


def word_array(a):
    size = a.itemsize // (2 if a.dtype == fw.complex64 else 1)
    return np.frombuffer(memoryview(a).tobytes(), f"u{size}")


def members(module, kind):
    return {name: value for name, value in module.items() if isinstance(value, kind)}


class Node(nn.Module):
    def _extra_repr(self):
        return getattr(self, "_note", "")


def survives(name, value):
    module = nn.Module()
    try:
        setattr(module, name, value)
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return True
    module.load_weights(tree_flatten(module.parameters()))
    return getattr(module, name) is value


fw.set_default_device(fw.cpu)
"""


class Mlx(Adapter):
    package = "mx"
    title = "mlx"
    install = "install nnspec with its `metal` extra"
    definitions = DEFINITIONS
    cast_method = "astype"
    views: ClassVar = {
        "parameters": "members({0}, fw.array)",
        "buffers": "dict()",
        "modules": "members({0}, nn.Module)",
        "is_tensor": "isinstance({0}, fw.array)",
        "device": "'cpu'",  # an array has none: the default device, set above, computes it
    }
    has = frozenset(
        {"new_module", "new_linear", "new_tensor", "set_attr", "get_attr", "del_attr", "try_name"}
        | {"walk", "parameters", "named_parameters", "modules", "named_modules"}
        | {"children", "named_children", "train", "eval", "apply", "repr", "messages"}
        | {"state_dict", "load", "assign", "to", "type", "cast", "copy", "deepcopy", "pickle"}
        | {"new_checkpoint", "set_entry", "drop_entry", "get_entry", "swap_entries"}
        | {"float16", "bfloat16", "float32", "float64", "complex64", "bool"}
        | {f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)}
    )
    # Being frozen belongs to a name and not to an array, and values cannot be tied.
    without = frozenset(
        {"type.integer-with-grad", "load.assign-keeps-requires-grad"}
        | {"load.tie-conflict", "load.keeps-ties"}
    )
    # `load_weights` returns the module, and `set_dtype` nothing.
    no_result = frozenset({"load", "to", "type"})
    # These would pass only because MLX has nothing that could break them.
    unjudged = frozenset(
        {"load.reports-keys", "state.detaches", "to.keeps-parameters", "route.method-name"}
        | {"copy.keeps-ties"}
    )

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, "cpu"):
            raise CannotRun("the mlx backend runs on MLX's CPU only")
        super().__init__()

    def phrased(self, op: ops.Op) -> ops.Op:
        """A load always puts the given arrays in their slots."""
        if isinstance(op, ops.Load):
            return replace(op, assign=True)
        if isinstance(op, ops.NewTensor):
            return replace(op, requires_grad=False)
        return op

    def can(self, op: ops.Op) -> bool:
        """Its methods have few of the optional arguments."""
        match op:
            case ops.Walk():
                plain = op == ops.Walk(op.module, op.method)
            case ops.StateDict():
                plain = op == ops.StateDict(op.module, op.into)
            case ops.To():
                plain = op.dtype is not None and op == ops.To(op.module, op.dtype)
            case ops.Type():
                plain = op.spelling == "dtype"
            case ops.Load():
                plain = isinstance(op.checkpoint, str)
            case _:
                plain = True
        return plain and super().can(op)

    def dtype(self, name: str) -> str:
        return "mx.bool_" if name == "bool" else f"mx.{name}"

    def literal(self, values: str, dtype: str) -> str:
        return f"mx.array({values}, {self.dtype(dtype)})"

    def new_tensor(self, op: ops.NewTensor) -> str:
        return super().new_tensor(replace(op, parameter=False))

    def walk(self, op: ops.Walk) -> str:
        if op.method.endswith("modules"):
            return f"{op.module}.{op.method}()"
        named = f"tree_flatten({op.module}.parameters())"
        if op.method.endswith("children"):
            named = f"tree_flatten({op.module}.children(), is_leaf=nn.Module.is_module)"
        return named if op.method.startswith("named_") else f"[value for _, value in {named}]"

    def state_dict(self, op: ops.StateDict) -> str:
        return f"dict(tree_flatten({op.module}.parameters()))"

    def load(self, op: ops.Load) -> str:
        strict = "" if op.strict is None else f", strict={op.strict}"
        return f"{op.module}.load_weights(list({op.checkpoint}.items()){strict})"

    def to(self, op: ops.To) -> str:
        return f"{op.module}.set_dtype({self.dtype(str(op.dtype))})"

    def type(self, op: ops.Type) -> str:
        return f"{op.module}.set_dtype({self.dtype(op.dtype)}, predicate=None)"

    def apply(self, op: ops.Apply) -> str:
        return f"{op.module}.apply_to_modules(lambda _, module: log.append(module))"
