"""`copy.copy`, `copy.deepcopy` and pickle."""

from nnspec.clauses import Aspect, Source, clause
from nnspec.machine.heap import Ref, Value
from nnspec.machine.operations import Copy
from nnspec.machine.scenes import CopySubclass, ShallowCopy
from nnspec.machine.world import World, require, rule

DEEPCOPY = clause(
    "copy.deepcopy",
    Source.DECISION,
    "`copy.deepcopy` gives a module with the same names, bits, flags and hooks, that shares "
    "nothing with the original.",
)
PICKLE = clause("copy.pickle", Source.DECISION, "A round trip through pickle gives such a copy.")
KEEPS_TIES = clause(
    "copy.keeps-ties",
    Source.LAW,
    "Ties, shared children and cycles are the same in the copy.",
    Aspect.IDENTITY,
)
DROPS_GRADIENTS = clause(
    "copy.drops-gradients",
    Source.PYTORCH,
    "A copied parameter has no gradient.",
    Aspect.GRADIENT,
)
STAYS_UNFILLED = clause(
    "copy.stays-unfilled",
    Source.DECISION,
    "Placeholders and storage-free slots are copied as they are, with their dtype.",
    Aspect.OUTCOME | Aspect.TYPE | Aspect.VALUES,
)
SHALLOW = clause(
    "copy.shallow",
    Source.PYTORCH,
    "`copy.copy` gives a new module with the very same parameters, buffers and children.",
)
KEEPS_SLOTS = clause(
    "copy.keeps-python-slots",
    Source.DECISION,
    "A copy keeps what a subclass holds in `__slots__`, as for any Python object.",
)
ASKS_SUBCLASS = clause(
    "copy.asks-subclass",
    Source.PYTORCH,
    "A descendant's own `__getstate__` or `__deepcopy__` decides what is copied of it, and so does "
    "the caller's memo.",
)


@rule
def shallow_copy(world: World, op: ShallowCopy) -> object:
    world.fire(SHALLOW)
    return False, True, True, True


@rule
def copy_subclass(world: World, op: CopySubclass) -> object:
    is_shared = op.say in ("__deepcopy__", "memo")
    require(op.method == "deepcopy" or not is_shared, "pickle has no such protocol")
    world.fire(KEEPS_SLOTS if op.say == "__slots__" else ASKS_SUBCLASS)
    return is_shared, 7, 1


@rule
def copy(world: World, op: Copy) -> object:
    world.fire(DEEPCOPY if op.method == "deepcopy" else PICKLE)
    copies: dict[Ref, Ref] = {}
    root = _copy(world, world.module(op.module), copies)
    storages = [t.storage for ref in copies if (t := world.as_tensor(ref)) and t.storage]
    require(len(set(storages)) == len(storages), "two tensors on one storage")
    return world.give(root, op.into)


def _copy(world: World, value: Value, copies: dict[Ref, Ref]) -> Value:
    if not isinstance(value, str):
        return value
    if value in copies:
        world.fire(KEEPS_TIES)
    elif tensor := world.as_tensor(value):
        world.fire(DROPS_GRADIENTS, tensor.grad is not None)
        world.fire(STAYS_UNFILLED, tensor.storage is None)
        fresh = world.stored(tensor._replace(grad=None), world.words(tensor))
        copies[value] = world.new_tensor(fresh)
    else:
        module = world.modules[value]
        require(not module.compiled, "a compiled module")
        copies[value] = world.new_module(module)  # before its members, which may lead back here
        homes = {
            home: {name: _copy(world, member, copies) for name, member in names.items()}
            for home, names in module.homes.items()
        }
        world.modules[copies[value]] = module._replace(homes=homes)
    return copies[value]
