"""Calls whose arguments have the wrong form. Each is refused, and not quietly half understood."""

from nnspec.clauses import Source, clause
from nnspec.machine.scenes import Malformed
from nnspec.machine.world import World, rule
from nnspec.module.messages import NAMES_ARGUMENT, NAMES_ROW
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

# What the error for each call must name.
NAMES = {
    "to with an unknown keyword": (NAMES_ARGUMENT, "colour"),
    "convert with an unknown keyword": (NAMES_ARGUMENT, "colour"),
    "init without a spec": (NAMES_ARGUMENT, "int"),
    "init with a row that is no pair": (NAMES_ROW, "weight"),
    "init with a row that has no spec": (NAMES_ROW, "weight"),
    "cast with an unknown rounding": (NAMES_ARGUMENT, "sideways"),
    "cast with another source": (NAMES_ARGUMENT, "float32"),
    "cast into a list": (NAMES_ARGUMENT, "list"),
    "cast into another dtype": (NAMES_ARGUMENT, "int16"),
}


@rule
def malformed(world: World, op: Malformed) -> None:
    world.cause(*NAMES.get(op.call, ()))
    if op.call.startswith(("to", "convert")):
        raise world.refusal(BAD_FORM, "TypeError")
    raise world.refusal(BAD_SPEC if op.call.startswith("init") else BAD_CAST)
