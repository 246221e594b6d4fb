"""What a backend can declare, and what each operation needs of it.

A capability is the name of an operation, of a method, of a dtype, or one of the features below.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import get_args

from nncheck.errors import CannotRun
from nncheck.programs.format import OPERATIONS, field_types, name_of
from nnspec.clauses import Aspect
from nnspec.machine import operations as ops
from nnspec.machine import scenes
from nnspec.module.hooks import RESHAPING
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
    "simulated": "a second device of that name, which holds every dtype",
    "cycles": "a module that is its own descendant",
    "empty-slots": "a registered name that holds None",
    "parameter-class": "telling a Parameter from a plain tensor",
    "identity": "tensors that are objects with an identity",
    "storage": "telling whether two tensors share storage",
    "gradients": "`requires_grad` and `grad`",
    "metadata": "a checkpoint's `_metadata`",
    "messages": "the text of an error",
    "mappings": "a checkpoint that is a mapping but no dict",
    "instance-overrides": "a `_load_from_state_dict` that is set on an instance",
    "hook-answers": "pre-hooks that answer with tuples, and calls in which warnings are errors",
    "hook-edits": "load hooks that change the tree",
    "module-list": "`ModuleList`",
    "whole-constants": "an `InitSpec` constant that is an integer",
    "unseeded-init": "`init_weights` without a seed",
}
# What the harness cannot see of a backend that lacks a feature.
SHOWN_BY = {
    "identity": Aspect.IDENTITY,
    "storage": Aspect.SHARING,
    "gradients": Aspect.GRADIENT,
    "metadata": Aspect.METADATA,
    "messages": Aspect.MESSAGE,
}
KIND_NEEDS = {
    "Node": (),
    "Stateful": ("extra-state",),
    "Migrating": ("load-override",),
    "Patched": ("load-override", "instance-overrides"),
    "Overriding": ("overrides",),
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
WORD_CASTS = frozenset({"rounding", "custom-formats", "tf32", "cast_matrix"})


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
    if values.get("device") in ("metal", "simulated"):
        found.add(values["device"])
    if "scalar" in values:
        found.add(_format(values["scalar"].format))
    return found | (_scene_needs(op) if isinstance(op, scenes.Scene) else _form_needs(op))


def _form_needs(op: ops.Op) -> set[str]:
    """What an operation needs because of its arguments."""
    match op:
        case ops.NewTensor(words=None):
            return {"storage-free"}
        case ops.NewLinear(inputs=None):
            return {"lazy"}
        case ops.NewModule():
            return set(KIND_NEEDS[op.kind])
        case ops.Load():
            return _given({"assign": op.assign, "mappings": op.wrapped})
        case ops.LoadOwn():
            return {"load-override"}
        case ops.Type(spelling="legacy") | ops.TypeName():
            return {"legacy-types"}
        case ops.Type(spelling="legacy-metal"):
            return {"legacy-types", "metal"}
        case ops.Convert(how="type"):
            return {"type_name", *_given({"legacy-types": op.spelling == "legacy"})}
        case ops.Backward() if op.dtype or op.clone:
            return {"convert"}
        case ops.AddHook():
            answers, edits = op.action in ("repack", "garble"), op.action in RESHAPING
            forms = _given({"hook-answers": answers, "hook-edits": edits})
            return {f"register_{op.kind}_hook", *forms}
        case ops.Call():
            return _given({"gradients": op.backward, "hook-answers": op.warnings_raise})
        case ops.Repr(listed=True):
            return {"module-list"}
        case ops.InitWeights():
            return _given({"whole-constants": _is_whole(op.spec), "unseeded-init": op.seed is None})
        case ops.Cast():
            mode = _given({"rounding": op.rounding or op.saturate is not None})
            return {_format(op.source), _format(op.target), *mode}
        case ops.CastMatrix():
            return {_format(op.source), _format(op.target), "rounding"}
    return set()


def _scene_needs(op: scenes.Scene) -> set[str]:
    match op:
        case scenes.BeforeInit():
            return {op.how if op.how in METHODS else "set_attr"}
        case scenes.InitAgain() | scenes.ShallowCopy():
            return {"register_buffer", "state_dict", "identity"}
        case scenes.DeepTree():
            return {op.action, "modules", *_given({"float64": op.action == "double"})}
        case scenes.LoadExpanded() | scenes.LoadReport():
            return {"load", "register_buffer", "float64"}
        case scenes.LoadOverBuffer():
            return {"load", "storage"}
        case scenes.LoadInThread():
            return {"load", "double", "float64"}
        case scenes.NameOfExtraState():
            return {"extra-state", "state_dict", "register_buffer", "register_parameter"}
        case scenes.CastTrainedBuffer():
            return {"register_buffer", "gradients", "double", "float64"}
        case scenes.FailedLoad() if "state" in op.thing:
            return {"load", "extra-state"}
        case scenes.FailedLoad():
            return {"load", "register_load_state_dict_pre_hook", "gradients"}
        case scenes.InterruptedLoad():
            return {"load", *_given({"register_load_state_dict_pre_hook": op.hooked})}
        case scenes.CallSeveral() | scenes.HookMishap():
            return {"register_full_backward_hook", "gradients", "float16"}
        case scenes.UnusedOnDevice():
            return {"register_full_backward_hook", "gradients", "simulated"}
        case scenes.UseUnfilled():
            return {"storage-free"}
        case scenes.Malformed():
            verb = op.call.partition(" ")[0]
            return {"init": {"init_weights"}, "cast": {"cast_matrix", "rounding"}}.get(verb, {verb})
    return set()


def _given(conditions: Mapping[str, object]) -> set[str]:
    return {capability for capability, holds in conditions.items() if holds}


def _is_whole(spec: ops.InitSpec) -> bool:
    return spec.whole is not None or any(_is_whole(row) for _, row in spec.overrides)
