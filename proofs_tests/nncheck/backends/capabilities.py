"""What a backend can declare, and what each operation needs of it.

A capability is the name of an operation, of a method, of a dtype, or one of the features below.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import get_args

from nncheck.errors import CannotRun
from nncheck.programs.format import OPERATIONS, field_types, name_of
from nnspec.clauses import Aspect
from nnspec.machine import operations as ops
from nnspec.module.moving import FLOAT_SHORTHANDS
from nnspec.numbers.formats import NAMED

FEATURES = {
    "storage-free": "tensors without storage",
    "lazy": "lazy layers",
    "extra-state": "`get_extra_state` and `set_extra_state`",
    "load-override": "`_load_from_state_dict` and `_version`",
    "overrides": "overriding `train`, `state_dict` and `__repr__`",
    "assign": "`load_state_dict(assign=True)`",
    "legacy-types": "names such as `HalfTensor`",
    "rounding": "casts with a rounding mode or saturation",
    "custom-formats": "formats given by their fields",
    "metal": "the Metal device",
    "cycles": "a module that is its own descendant",
    "empty-slots": "a registered name that holds None",
    "parameter-class": "telling a Parameter from a plain tensor",
    "identity": "tensors that are objects with an identity",
    "storage": "telling whether two tensors share storage",
    "gradients": "`requires_grad` and `grad`",
    "metadata": "a checkpoint's `_metadata`",
}
# What the harness cannot see of a backend that lacks a feature.
SHOWN_BY = {
    "identity": Aspect.IDENTITY,
    "storage": Aspect.SHARING,
    "gradients": Aspect.GRADIENT,
    "metadata": Aspect.METADATA,
}
HOOKS = frozenset(f"register_{kind}_hook" for kind in get_args(ops.HookKind))
METHODS = frozenset(
    method
    for kind in (ops.Register, ops.Walk, ops.Lookup, ops.Shorthand, ops.Copy)
    for method in get_args(field_types(kind)["method"])
)
DTYPES = frozenset(NAMED)
EVERYTHING = frozenset({*OPERATIONS, *METHODS, *HOOKS, *DTYPES, *FEATURES})

# The parts of the contract that PyTorch's names do not reach.
ENCODINGS = frozenset({"tag", "read_tag", "encode", "decode", "checked_word"})
FILES = frozenset({"through_file", "save_twice", "read_json", "read_stream"})
INIT = frozenset({"init_weights", "storage-free"})
WORD_CASTS = frozenset({"rounding", "custom-formats", "tf32"})


def declared(names: Iterable[str], among: Iterable[str] = EVERYTHING) -> frozenset[str]:
    """Refuses a misspelt name, which would quietly leave something untested."""
    found, among = frozenset(names), frozenset(among)
    for name in sorted(found - among):
        near = "".join(f"; did you mean {one!r}?" for one in get_close_matches(name, among, 1))
        raise CannotRun(f"the backend declares {name[:80]!r}, which nnspec does not know{near}")
    return found


def _format(name: str) -> str:
    return name if name in NAMED else "custom-formats"


def needs(op: ops.Op) -> set[str]:
    found = {name_of(op)}
    values = vars(op)
    if "method" in values:
        found |= {values["method"], FLOAT_SHORTHANDS.get(values["method"], values["method"])}
    if values.get("dtype"):
        found.add(_format(values["dtype"]))
    if values.get("device") == "metal":
        found.add("metal")
    if "scalar" in values:
        found.add(_format(values["scalar"].format))
    match op:
        case ops.NewTensor(words=None):
            found.add("storage-free")
        case ops.NewLinear(inputs=None):
            found.add("lazy")
        case ops.NewModule(kind="Stateful"):
            found.add("extra-state")
        case ops.NewModule(kind="Migrating"):
            found.add("load-override")
        case ops.NewModule(kind="Overriding"):
            found.add("overrides")
        case ops.CallSeveral():
            found |= {"register_full_backward_hook", "gradients", "float16"}
        case ops.Load(assign=True):
            found.add("assign")
        case ops.Type(spelling="legacy"):
            found.add("legacy-types")
        case ops.Type(spelling="legacy-metal"):
            found |= {"legacy-types", "metal"}
        case ops.AddHook():
            found.add(f"register_{op.kind}_hook")
        case ops.Call(backward=True):
            found.add("gradients")
        case ops.Cast():
            found |= {_format(op.source), _format(op.target)}
            found |= {"rounding"} if op.rounding or op.saturate is not None else set()
    return found
