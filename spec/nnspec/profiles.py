"""Profiles: the points on which frameworks differ on purpose.

A choice exists only for behaviour that a framework intends. No choice switches off a law. A choice
has no default, so adding one means deciding it for every profile.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any


def _choice(question: str, no: str, yes: str) -> Any:
    return field(metadata={"question": question, "options": {False: no, True: yes}})


def _one_of(question: str, *names: str) -> Any:
    return field(metadata={"question": question, "options": {name: name for name in names}})


@dataclass(frozen=True)
class Profile:
    name: str
    guards_parameters: bool = _choice(
        "Module onto a parameter's name", "becomes a child", "TypeError"
    )
    guards_registered_names: bool = _choice(
        "Tensor or other value onto a parameter or child", "plain attribute", "TypeError"
    )
    none_empties_slot: bool = _choice(
        "None onto a parameter or child", "plain attribute", "empty slot stays"
    )
    guards_buffers: bool = _choice("Non-tensor onto a buffer", "unregisters it", "TypeError")
    shorthands_spare_complex: bool = _choice(
        "Float shorthands on complex slots", "cast", "left alone"
    )
    to_spares_complex: bool = _choice("`to(dtype)` on complex slots", "cast", "left alone")
    load_always_assigns: bool = _choice(
        "A plain load", "copies into the slot", "replaces the slot's tensor"
    )
    state_dict_copies: bool = _choice(
        "A `state_dict` entry, when its slot changes", "changes too", "keeps its values"
    )
    failed_load_keeps_copies: bool = _choice(
        "Failed load", "nothing changes", "keeps what it copied"
    )
    failed_type_keeps_casts: bool = _choice("Failed `type(int)`", "nothing changes", "partly cast")
    last_tied_value_wins: bool = _choice("Tied slots given different values", "error", "last wins")
    scalar_accepts_one_element: bool = _choice("Shape `(1,)` into a 0-d slot", "error", "accepted")
    load_truncates: bool = _choice(
        "A load that drops a fraction, high bits or an imaginary part", "error", "casts"
    )
    compile_returns_none: bool = _choice("`compile()`", "returns self", "returns None")
    to_empty_discards: bool = _choice(
        "`to_empty`", "as `to`; device optional", "values unspecified; device required"
    )
    legacy_backward_hook: bool = _choice(
        "`register_backward_hook`", "the full hook", "last operation's gradient"
    )
    opaque_placeholders: bool = _choice(
        "Lazy placeholder", "shape `(0,)`; `parameters()` warns", "`.shape` raises; no warning"
    )
    omits_placeholders: bool = _choice("Lazy placeholders in `state_dict`", "listed", "left out")
    e4m3fn_saturates: bool = _choice("Overflow into float8_e4m3fn", "NaN", "saturates")
    mx_scale_rule: str = _one_of("The rule for an E8M0 scale", "floor", "ceil", "round-up", "even")
    float_scale_rule: str = _one_of("The rule for a float scale", "nearest", "nearest-normal")
    int8_is_symmetric: bool = _choice("The lowest int8 element of a block", "-128", "-127")

    def saturates(self, dtype: str) -> bool:
        """Whether a plain cast into `dtype` saturates."""
        return self.e4m3fn_saturates and dtype == "float8_e4m3fn"


@dataclass(frozen=True)
class Choice:
    name: str
    question: str
    options: Mapping[bool | str, str]  # each value of the field, and what it means


CHOICES = tuple(Choice(f.name, **f.metadata) for f in fields(Profile) if f.metadata)

_NAMES = ("reference", "torch", "lucid", "paddle", "mlx")
# One column for each of those names, with the number of its option. A framework without the
# feature follows the reference.
_TAKEN = {
    "guards_parameters": (0, 1, 1, 1, 0),
    "guards_registered_names": (0, 1, 1, 1, 0),
    "none_empties_slot": (0, 1, 1, 1, 0),
    "guards_buffers": (0, 1, 1, 1, 0),
    "shorthands_spare_complex": (1, 1, 0, 1, 1),
    "to_spares_complex": (0, 0, 0, 0, 1),
    "load_always_assigns": (0, 0, 0, 0, 1),
    "state_dict_copies": (0, 0, 0, 0, 1),
    "failed_load_keeps_copies": (0, 1, 1, 1, 0),
    "failed_type_keeps_casts": (0, 1, 0, 0, 0),
    "last_tied_value_wins": (0, 1, 1, 1, 0),
    "scalar_accepts_one_element": (0, 1, 1, 0, 0),
    "load_truncates": (0, 1, 1, 1, 0),
    "compile_returns_none": (0, 1, 0, 0, 0),
    "to_empty_discards": (0, 1, 0, 0, 0),
    "legacy_backward_hook": (0, 1, 0, 0, 0),
    "opaque_placeholders": (0, 1, 0, 0, 0),
    "omits_placeholders": (0, 0, 1, 0, 0),
    "e4m3fn_saturates": (0, 1, 0, 1, 0),
    "mx_scale_rule": (0, 0, 0, 0, 2),
    "float_scale_rule": (0, 0, 0, 0, 0),
    "int8_is_symmetric": (0, 0, 0, 0, 0),
}


def _column(number: int) -> dict[str, Any]:
    return {one.name: list(one.options)[_TAKEN[one.name][number]] for one in CHOICES}


PROFILES = {name: Profile(name, **_column(column)) for column, name in enumerate(_NAMES)}
REFERENCE, TORCH, LUCID = (PROFILES[name] for name in _NAMES[:3])
