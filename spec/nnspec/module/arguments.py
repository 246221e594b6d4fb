"""Calls whose arguments have the wrong form. Each is refused, and not quietly half understood."""

from nnspec.clauses import Source, clause
from nnspec.machine.scenes import Malformed
from nnspec.machine.world import World, rule
from nnspec.module.messages import NAMES_ARGUMENT
from nnspec.module.moving import BAD_FORM

BAD_SPEC = clause(
    "init.malformed-spec",
    Source.DECISION,
    "Anything but an `InitSpec`, or a row that is not a key and an `InitSpec`, raises.",
)
BAD_CAST = clause(
    "cast.malformed-call",
    Source.DECISION,
    "A cast raises for an unknown rounding mode, a mask that it would lose, a `source` that is not "
    "the input's, or an `out` that cannot take the result as it is.",
)

# The error for each of these calls names one of these: the option, or either side of the misfit.
NAMES = {
    "to with an unknown keyword": ("colour",),
    "convert with an unknown keyword": ("colour",),
    "init without a spec": ("int",),
    "cast with an unknown rounding": ("rounding", "sideways"),
    "cast with another source": ("source", "bfloat16", "float32"),
    "cast into a list": ("out", "list"),
    "cast into another dtype": ("out", "int16"),
    "cast into another shape": ("out", "shape"),
    "cast into a read-only array": ("out",),
}


@rule
def malformed(world: World, op: Malformed) -> None:
    for name in NAMES.get(op.call, ()):
        world.cause(NAMES_ARGUMENT, name)
    if op.call.startswith(("to", "convert")):
        raise world.refusal(BAD_FORM, "TypeError")
    raise world.refusal(BAD_SPEC if op.call.startswith("init") else BAD_CAST)
