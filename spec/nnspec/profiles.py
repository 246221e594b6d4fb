"""Profiles: the points on which frameworks differ on purpose.

A choice exists only for behaviour that a framework intends. No choice switches off a law.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any


def _choice(question: str, no: str, yes: str) -> Any:
    """Every choice is off in the reference profile."""
    return field(default=False, metadata={"question": question, "options": (no, yes)})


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
    failed_load_keeps_copies: bool = _choice(
        "Failed load", "nothing changes", "keeps what it copied"
    )
    failed_type_keeps_casts: bool = _choice("Failed `type(int)`", "nothing changes", "partly cast")
    last_tied_value_wins: bool = _choice("Tied slots given different values", "error", "last wins")
    scalar_accepts_one_element: bool = _choice("Shape `(1,)` into a 0-d slot", "error", "accepted")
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
    e4m3fn_saturates: bool = _choice("Overflow into float8_e4m3fn", "NaN", "saturates")

    def saturates(self, dtype: str) -> bool:
        """Whether a plain cast into `dtype` saturates."""
        return self.e4m3fn_saturates and dtype == "float8_e4m3fn"


@dataclass(frozen=True)
class Choice:
    name: str
    question: str
    options: tuple[str, str]  # when the field is False, and when it is True


CHOICES = tuple(Choice(f.name, **f.metadata) for f in fields(Profile) if f.metadata)

REFERENCE = Profile("reference")
TORCH = Profile("torch", **{choice.name: True for choice in CHOICES})
# Read from the source of Lucid 3.16, and not yet run.
LUCID = replace(
    REFERENCE,
    name="lucid",
    guards_parameters=True,
    guards_registered_names=True,
    none_empties_slot=True,
    guards_buffers=True,
    failed_load_keeps_copies=True,
    last_tied_value_wins=True,
    scalar_accepts_one_element=True,
)

PROFILES = {profile.name: profile for profile in (REFERENCE, TORCH, LUCID)}
