"""Backward hooks where a call is not one tensor in and one out, or a hook answers wrongly."""

from nnspec.clauses import Aspect, Source, clause
from nnspec.machine.scenes import CallSeveral, HookMishap, UnusedOnDevice
from nnspec.machine.world import World, require, rule
from nnspec.module.messages import NAMES_ARGUMENT

BACKWARD_SEVERAL = clause(
    "hook.backward-several",
    Source.PYTORCH,
    "A backward hook gets one gradient for each positional argument and each item of a tuple "
    "output: None for a plain value, zeros for an unused input. The tuple keeps its class.",
)
BACKWARD_WRONG_LENGTH = clause(
    "hook.backward-wrong-length",
    Source.PYTORCH,
    "A backward hook that gives back another number of gradients is a RuntimeError.",
    Aspect.OUTCOME,
)
BACKWARD_WRONG_ANSWER = clause(
    "hook.backward-wrong-answer",
    Source.PYTORCH,
    "A backward hook's gradient of another shape, or for an input that requires none, is a "
    "RuntimeError; one that is no tensor is a TypeError.",
)
BACKWARD_UNREACHED = clause(
    "hook.backward-unreached",
    Source.PYTORCH,
    "A backward hook does not run unless a gradient comes through an output that is a tensor or "
    "tuple; any other output warns. Gradients are as without it.",
)


@rule
def call_several(world: World, op: CallSeveral) -> object:
    world.fire(BACKWARD_SEVERAL)
    of_x, of_unused = ("float32", (2,)), ("float16", (0, 0))
    of_inputs = (of_x, None, of_unused) if op.inputs_require_grad else (None, None, None)
    world.log.append((of_inputs, (("float32", (1,)), None)))
    if op.answer == "short":
        require(op.inputs_require_grad, "an answer that no input could take")
        raise world.refusal(BACKWARD_WRONG_LENGTH, "RuntimeError")
    return "Pair" if op.named else "tuple", 3, 2 if op.inputs_require_grad else None


@rule
def unused_on_device(world: World, op: UnusedOnDevice) -> object:
    world.fire(BACKWARD_SEVERAL)
    return "simulated", "simulated"


@rule
def hook_mishap(world: World, op: HookMishap) -> object:
    if op.mishap == "number":
        world.cause(NAMES_ARGUMENT, "int")
        raise world.refusal(BACKWARD_WRONG_ANSWER, "TypeError")
    if op.mishap in ("other shape", "unwanted"):
        raise world.refusal(BACKWARD_WRONG_ANSWER, "RuntimeError")
    world.fire(BACKWARD_UNREACHED)
    world.warns = True if op.mishap == "dict output" else None
    return 0, 2
