"""Switching a structure's mode, and setting other options on its modules."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import COPIES, RESTORES, Given, applies
from nncheck.drivers.cases.structures.copying import act
from nncheck.drivers.cases.structures.nodes import Node, Place
from nncheck.drivers.cases.structures.scenes import Scene

_KEEPING = {"and load": RESTORES, "and copy": COPIES, "and rebuild": ("rebuilt",)}


def _have_modes(scene: Scene, name: str, root: Node, training: list[Place]) -> None:
    for place in root.places("module"):
        scene.expect(f"mode_of({scene.member(name, root, place)})", place in training)


@on_structures(
    "structure.modes",
    "A change of mode misses a module, or reaches too far",
    *("set_mode", "set_mode_at"),
    law=1,
    form=("", *_KEEPING),
)
def modes_are_set(scene: Scene, given: Given) -> None:
    """A change of mode, or of another option, reaches every module below the one that it is called
    on, and no other. A mode stays through a load and a copy."""
    root, modules, way = given.root, given.root.places("module"), given.way
    applies("set_mode" in scene.gives and (not given.form or way == "set_mode"))
    is_whole = given.family == "set_mode"
    applies(is_whole or not root.repeated())
    top = () if is_whole and (scene.gives[way] or root.repeated()) else given.place(scene, modules)
    everywhere = way if is_whole else "set_mode"
    scene.build("model", root)
    scene.change(everywhere, "model", "False")
    _have_modes(scene, "model", root, [])
    scene.do("old = model")
    if is_whole:
        scene.change(way, scene.member("model", root, top), "True")
    else:
        scene.change(way, "model", repr(scene.keys(root, top)), "True")
    if scene.gives[way]:
        _have_modes(scene, "old", root, [])
    if given.form:
        applies(not root.repeated())
        way = given.pick(scene.first_ways(*_KEEPING[given.form]))
        applies(given.form != "and load" or not scene.gives[way])  # or it may give the source's
        root = act(scene, way, root)
    below = [place for place in modules if place[: len(top)] == top]
    _have_modes(scene, "model", root, below if is_whole else [top])
    scene.change(everywhere, "model", "False")  # the root may be in that mode already
    _have_modes(scene, "model", root, [])
    scene.reads("model", root)


@on_structures(
    "structure.modes",
    "An option does not reach exactly the modules that have it",
    *("set_options", "set_options_strictly"),
    law=1,
    form=("", "beside an unknown one"),
)
def options_are_set(scene: Scene, given: Given) -> None:
    root, modules = given.root, given.root.places("module")
    applies("edits" in scene.holds and not root.repeated())
    having = modules[::-1][given.at % 2 :: 2]
    applies(having)
    scene.build("model", root)
    for place in having:
        scene.do(f"{scene.member('model', root, place)}.extra = 0")
    options = {"extra": 1, **({"absent": 1} if given.form else {})}
    if given.form and given.family == "set_options_strictly":
        scene.refuses(f"{given.way}(model, {options})")
        return
    scene.do("old = model")
    scene.change(given.way, "model", repr(options))
    for name, value in (("model", 1), ("old", 0))[: 1 + scene.gives[given.way]]:
        for place in modules:
            module = scene.member(name, root, place)
            got = f"getattr({module}, 'extra', None), hasattr({module}, 'absent')"
            scene.expect(f"({got})", (value if place in having else None, False))
    scene.reads("model", root)
