"""What a load that fails, or is interrupted, leaves of the things that are not slots' values."""

from nnspec.clauses import Source, clause
from nnspec.machine.scenes import FailedLoad, InterruptedLoad, LoadInThread
from nnspec.machine.world import World, require, rule

RESTORES_STATE = clause(
    "load.failure-restores-state",
    Source.DECISION,
    "A failed load also undoes extra state that was edited in place, and attributes that its hooks "
    "and overrides set; by profile they stay changed.",
)
SPARES_GRAPH = clause(
    "load.failure-spares-graph",
    Source.DECISION,
    "Where a failed load changes nothing, a graph that was recorded before it still gives its "
    "gradients.",
)
INTERRUPTED = clause(
    "load.interrupted",
    Source.DECISION,
    "Where a failed load changes nothing, Ctrl-C leaves every slot old or every slot new, and "
    "reaches the caller.",
)
ANY_THREAD = clause(
    "load.any-thread",
    Source.PYTORCH,
    "A load or cast also works outside the main thread, where no signal can be caught.",
)


@rule
def failed_load(world: World, op: FailedLoad) -> object:
    keeps = world.profile.failed_load_keeps_copies
    if op.thing == "weight in a graph":
        require(not keeps, "a graph whose weights have changed")
        world.fire(SPARES_GRAPH)
        return 1
    world.fire(RESTORES_STATE)
    value = 2 if keeps else None if op.thing == "absent state" else 1
    return (value, True) if op.thing == "state with a reference" else value


@rule
def interrupted_load(world: World, op: InterruptedLoad) -> object:
    require(not world.profile.failed_load_keeps_copies, "how far an interrupted load gets")
    world.fire(INTERRUPTED)
    return False, False


@rule
def load_in_thread(world: World, op: LoadInThread) -> object:
    world.fire(ANY_THREAD)
    return 2
