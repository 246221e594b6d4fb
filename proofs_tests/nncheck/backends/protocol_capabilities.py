"""The names that a backend declares in the protocol, and what each operation needs of them.

A capability is the name of an operation, a method, a dtype, a trait or a feature. A new field of
an operation needs a new feature, so that no existing backend is sent it.
"""

from collections.abc import Mapping
from typing import get_args

from nncheck.backends.traits import TRAITS, formats_and_devices
from nncheck.programs import block_forms
from nncheck.programs.format import OPERATIONS, field_types, name_of
from nnspec.fixtures import RESHAPING, ContainerKind, HookKind
from nnspec.machine import operations as ops
from nnspec.numbers.formats import NAMED

FEATURES = (
    *("storage-free", "lazy", "extra-state", "load-override", "overrides", "assign", "mappings"),
    *("legacy-types", "rounding", "custom-formats", "metal", "simulated", "instance-overrides"),
    *("hook-answers", "hook-edits", "hook-strict", "module-list", "whole-constants"),
    *("unseeded-init", "bare-init", "meta", "declared-layers", "hook-arguments", "properties"),
    *("override-arguments", "containers"),
)
# Operations of version 1 that are now cases. A backend may still declare them, and is not asked.
RETIRED = (
    *("try_name", "save_twice", "cast_matrix", "before_init", "init_again", "deep_tree"),
    *("load_expanded", "load_over_buffer", "load_in_thread", "load_report", "failed_load"),
    *("interrupted_load", "name_of_extra_state", "cast_trained_buffer", "call_several"),
    *("hook_mishap", "unused_on_device", "shallow_copy", "copy_subclass", "use_unfilled"),
    "malformed",
)
KIND_NEEDS = {
    "Node": (),
    "Stateful": ("extra-state",),
    "Migrating": ("load-override",),
    "Patched": ("load-override", "instance-overrides"),
    "Overriding": ("overrides",),
    "Recording": ("override-arguments",),
    "Described": ("properties",),
    **dict.fromkeys(get_args(ContainerKind), ("containers",)),
}
HOOKS = frozenset(f"register_{kind}_hook" for kind in get_args(HookKind))
METHODS = frozenset(
    method
    for kind in (ops.Register, ops.Walk, ops.Lookup, ops.Shorthand, ops.Copy)
    for method in get_args(field_types(kind)["method"])
)
EVERYTHING = frozenset(
    {*OPERATIONS, *METHODS, *HOOKS, *NAMED, *TRAITS, *FEATURES, *block_forms.CAPABILITIES}
) - {"run_case"}


def needs(op: ops.Op) -> set[str]:
    return (
        {name_of(op), getattr(op, "method", name_of(op))}
        | formats_and_devices(op)
        | _form_needs(op)
    )


def _form_needs(op: ops.Op) -> set[str]:
    """What an operation needs because of its arguments."""
    match op:
        case ops.NewTensor(words=None):
            return {"storage-free"}
        case ops.NewLinear(storage_free=True) | ops.NewBatchNorm(storage_free=True):
            return {"declared-layers"}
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
            forms = _given(
                {"hook-answers": answers, "hook-edits": edits, "hook-strict": op.action == "strict"}
            )
            forms |= _given({"hook-arguments": op.action == "inspect"})
            return {f"register_{op.kind}_hook", *forms}
        case ops.Call():
            return _given({"gradients": op.backward, "hook-answers": op.warnings_raise})
        case ops.Repr(listed=True):
            return {"module-list"}
        case ops.InitWeights():
            specs = (op.spec, *(row for _, row in op.spec.overrides))
            forms = _given({"bare-init": any(spec.bare for spec in specs)})
            return forms | _given(
                {"whole-constants": _is_whole(op.spec), "unseeded-init": op.seed is None}
            )
        case ops.Cast():
            return _given({"rounding": op.rounding or op.saturate is not None})
    return set()


def _given(conditions: Mapping[str, object]) -> set[str]:
    return {capability for capability, holds in conditions.items() if holds}


def _is_whole(spec: ops.InitSpec) -> bool:
    return spec.whole is not None or any(_is_whole(row) for _, row in spec.overrides)
