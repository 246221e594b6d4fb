"""The subclasses and hooks that programs use. They stand for a user's code, and are no rules.

Each hook that replaces a value does so in its own way, so a result shows which hooks ran and in
what order. All values are small whole numbers, which every float format holds exactly.
"""

from typing import Literal, NamedTuple

# A `Node` calls each `Node` child in turn and multiplies by `gain`; the others are its subclasses.
NodeKind = Literal["Node", "Stateful", "Migrating", "Patched", "Overriding"]


class Class(NamedTuple):
    name: str
    is_node: bool = True
    version: int = 1
    has_extra_state: bool = False
    # Its `_load_from_state_dict` renames a key: of checkpoints before its version, or, set on the
    # instance, of any.
    renames: Literal["older", "always"] | None = None
    # It logs each call of its `train` and `state_dict`, and prints within `<>`.
    overrides: bool = False


CLASSES = {
    "Node": Class("Node"),
    "Stateful": Class("Stateful", has_extra_state=True),
    "Migrating": Class("Migrating", version=2, renames="older"),
    "Patched": Class("Node", renames="always"),
    "Overriding": Class("Overriding", overrides=True),
    "Linear": Class("Linear", is_node=False),
    "LazyLinear": Class("LazyLinear", is_node=False),
}
OLD_KEY, NEW_KEY = "b", "a"
METHOD_NAMES = ("forward", "half", "type")  # the methods that programs use as awkward names

HookKind = Literal[
    "forward_pre",
    "forward",
    "full_backward_pre",
    "full_backward",
    "backward",
    "load_state_dict_pre",
    "load_state_dict_post",
]
Action = Literal[
    "log",
    "replace",
    "repack",  # replace, by a tuple of one argument
    "garble",  # answer with three values in place of `(args, kwargs)`
    "raise",
    "remove",
    "add",
    "rename",
    "missing",
    "unexpected",
    "error",
    "scrawl",  # write in the metadata that the hook is given
    "strict",  # also log the `strict` that the hook is given
    "renew",  # put a new float32 parameter of zeros under `a`, in the shape of its entry
    "prune",  # assign None to the name `b` of the module `parent`
    "loop",  # make the module its own child, `loop`
]
RESHAPING = ("renew", "prune", "loop")
# For each kind of hook: the options it takes, and what a program's hook may do.
HOOKS = {
    "forward_pre": (
        ("prepend", "with_kwargs"),
        ("log", "replace", "repack", "garble", "raise", "remove", "add"),
    ),
    "forward": (
        ("prepend", "with_kwargs", "always_call"),
        ("log", "replace", "raise", "remove", "add"),
    ),
    "full_backward_pre": (("prepend",), ("log", "replace")),
    "full_backward": (("prepend",), ("log", "replace")),
    "backward": ((), ("log",)),
    "load_state_dict_pre": (
        (),
        (
            *("log", "rename", "raise", "missing", "unexpected", "error", "scrawl", "strict"),
            *RESHAPING,
        ),
    ),
    "load_state_dict_post": ((), ("log", "replace", "raise")),
}

DEFAULT_GAIN, REPLACED_GAIN = 2, 4
PRE_HOOK_ADDS = 10
FORWARD_HOOK_FACTOR, BACKWARD_PRE_HOOK_FACTOR, BACKWARD_HOOK_FACTOR = 3, 5, 7
