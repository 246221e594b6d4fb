"""`repr` and `extra_repr`."""

from nnspec.clauses import Source, clause
from nnspec.machine.heap import Home, Module, Ref, Value
from nnspec.machine.operations import Repr
from nnspec.machine.world import World, require, rule
from nnspec.module.tree import has_cycle

SHOWS_TREE = clause(
    "repr.shows-tree",
    Source.PYTORCH,
    "`repr` gives the class name, then each child on its own line, indented, after its name.",
)
SHOWS_EXTRA = clause(
    "repr.shows-extra",
    Source.LUCID,
    "What `extra_repr` gives comes first within the brackets, on the same line if it is alone.",
)
SHOWS_OVERRIDE = clause(
    "repr.override",
    Source.PYTORCH,
    "A child that overrides `__repr__` is shown by that text, indented.",
)


@rule
def repr_(world: World, op: Repr) -> str:
    root = world.module(op.module)
    require(not has_cycle(world, root), "printing a cycle")
    world.fire(SHOWS_TREE)
    return "\n".join(_lines(world, root))


def _lines(world: World, value: Value) -> list[str]:
    if not isinstance(value, str):
        return [repr(value)]
    module = world.modules[Ref(value)]
    lines = _default_lines(world, module)
    if module.kind != "Overriding":
        return lines
    world.fire(SHOWS_OVERRIDE)
    return ("<" + "\n".join(lines) + ">").split("\n")


def _default_lines(world: World, module: Module) -> list[str]:
    require(module.is_node, "a layer's own text")
    world.fire(SHOWS_EXTRA, module.extra_repr)
    inner = module.extra_repr.split("\n") if module.extra_repr else []
    if len(inner) <= 1 and not module.homes[Home.MODULES]:
        return [f"{module.kind}({module.extra_repr})"]
    for name, child in module.homes[Home.MODULES].items():
        first, *rest = _lines(world, child)
        inner += [f"({name}): {first}", *rest]
    return [f"{module.kind}(", *(f"  {line}" for line in inner), ")"]
