"""Paddle, whose `nn.Layer` has most of PyTorch's names."""

from dataclasses import replace
from typing import ClassVar

from nncheck.backends import capabilities as known
from nncheck.backends.adapter import Adapter
from nncheck.backends.shipped import NOT_IN_PYTORCH
from nnspec.machine import operations as ops
from nnspec.profiles import Profile

DTYPES = {"float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool", "uint8"}
DTYPES |= {"int8", "int16", "int32", "int64", "float8_e4m3fn", "float8_e5m2"}

DEFINITIONS = """
def from_bits(words, dtype, shape=None):
    empty = fw.empty([0], dtype)
    size = empty.element_size() // (2 if empty.is_complex() else 1)
    if not len(words):
        return fw.empty(shape or [0], dtype)
    flat = fw.to_tensor(np.asarray(words, f"u{size}").view(np.uint8)).view(dtype)
    return flat if shape is None else flat.reshape(shape).clone()


def word_array(t):
    size = t.element_size() // (2 if t.is_complex() else 1)
    return np.frombuffer(t.numpy().tobytes(), f"u{size}")
"""


class Paddle(Adapter):
    package = "paddle"
    install = "install nnspec with its `paddle` extra"
    profile = Profile(
        "paddle",
        guards_parameters=True,
        guards_registered_names=True,
        none_empties_slot=True,
        guards_buffers=True,
        failed_load_keeps_copies=True,
        last_tied_value_wins=True,
        e4m3fn_saturates=True,
    )
    definitions = DEFINITIONS
    # `compat.nn.Linear` is the one that is meant to have PyTorch's layout.
    renames: ClassVar = {"nn.Module": "nn.Layer", "nn.Linear": "paddle.compat.nn.Linear"}
    cast_method = "astype"
    lacks = (
        NOT_IN_PYTORCH
        | (known.DTYPES - DTYPES)
        | (known.HOOKS - {"register_forward_hook", "register_forward_pre_hook"})
        | {"lazy", "has_uninitialized", "call_linear", "extra-state", "load-override", "metadata"}
        | {"legacy-types", "to_empty", "share_memory", "compile", "overrides"}
        | {"module-list", "load_expanded", "load_over_buffer"}
    )
    no_result = frozenset({"write"})
    unjudged = frozenset({"state.detaches"})  # it does so only on request: see `phrased`

    def phrased(self, op: ops.Op) -> ops.Op:
        """`to` takes a dtype only by keyword, and `keep_vars` is on by default."""
        if isinstance(op, ops.To):
            return replace(op, keywords=True)
        if isinstance(op, ops.StateDict) and op.keep_vars is None:
            return replace(op, keep_vars=False)
        return op

    def can(self, op: ops.Op) -> bool:
        """There is no `to(tensor)`."""
        return vars(op).get("like") is None and super().can(op)
