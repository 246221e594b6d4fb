"""Freezing part of a structure."""

from typing import NamedTuple

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import (
    COPIES,
    NEW_WEIGHT,
    RESTORES,
    Given,
    applies,
)
from nncheck.drivers.cases.structures.copying import act
from nncheck.drivers.cases.structures.nodes import NAMES, Key, Node, Place
from nncheck.drivers.cases.structures.scenes import Scene

BY_NAME = ("freeze_named", "freeze_named_strictly", "freeze_own_named_strictly")
FREEZES = ("freeze", "freeze_own", "freeze_own_at", *BY_NAME)
_KEEPING = {"and load": RESTORES, "and cast": ("cast_floats",), "and copy": COPIES}


class _Reach(NamedTuple):
    arguments: list[str]  # of the function, from the module on
    places: list[Place]  # of the parameters that it means
    is_of_holders: bool = False  # a name means a child or a container, with all that it holds


def _reach(scene: Scene, given: Given, top: Place) -> _Reach:
    below, module = given.root.at(top), scene.member("model", given.root, top)
    places = scene.parameters(below)
    if "own" in given.family and given.family not in BY_NAME:
        places = [place for place in places if below.owner(place) == ()]
    if given.family == "freeze_own_at":
        places = [given.pick(places)]
        return _Reach([module, repr(scene.keys(below, places[0]))], [(*top, *places[0])])
    if given.family not in BY_NAME:
        return _Reach([module], [(*top, *place) for place in places])
    members = [p for p, _ in below.walk() if p and below.at(p[:-1]).kind == "module"]
    members = [p for p in members if len(p) == 1 or "own" not in given.family]
    name = _name(below, given.pick([p for p in members if scene.parameters(below.at(p))]))
    named = [p for p in members if _name(below, p) == name]
    meant = [(*top, *p) for p in places if any(p[: len(one)] == one for one in named)]
    return _Reach([module, repr(name)], meant, not {*named} <= {*places})


def _name(root: Node, place: Place) -> Key:
    return root.at(place[:-1]).members[place[-1]][0]


@on_structures(
    "structure.freezes",
    "Freezing reaches other parameters than it should",
    *FREEZES,
    law=1,
    form=(
        *("and unfreeze", "and unfreeze all", "after freezing all", "and freeze more"),
        *(*_KEEPING, "and save", "and replace", "and train", "and add"),
        *("twice and unfreeze", "and unfreeze twice", "after unfreezing"),
    ),
)
def parameters_are_frozen(scene: Scene, given: Given) -> None:
    """Freezing and unfreezing reach exactly the parameters that they name. A frozen parameter is
    still saved, loaded and cast, and stays frozen through that and through a copy."""
    root, form, undo = given.root, given.form, f"un{given.way}"
    applies(not root.repeated() and scene.gives.keys() >= {"freeze", "unfreeze", "trainable", undo})
    top = given.place(scene, [p for p in root.places("module") if scene.parameters(root.at(p))])
    reach, everything = _reach(scene, given, top), scene.parameters(root)
    rest = [place for place in everything if place not in reach.places]
    scene.build("model", root)
    if form == "after freezing all":
        applies(not reach.is_of_holders)
        scene.change("freeze", "model")
        scene.lists("trainable", "model", root, [])
        scene.change(undo, *reach.arguments)
        scene.lists("trainable", "model", root, reach.places)
        return
    if form == "after unfreezing":
        scene.change(undo, *reach.arguments)
        scene.lists("trainable", "model", root, everything)
    for _ in range(1 + form.startswith("twice")):
        scene.change(given.way, *reach.arguments)
    if "unfreeze" in form:
        scene.lists("trainable", "model", root, rest)
        undoing = ("unfreeze", "model") if form.endswith("all") else (undo, *reach.arguments)
        for _ in range(1 + form.endswith("twice")):
            scene.change(*undoing)
        rest = everything
    elif form == "and freeze more":
        more = _reach(scene, given._replace(at=given.at + 1), top)
        scene.change(given.way, *more.arguments)
        rest = [place for place in rest if place not in more.places]
    elif form != "after unfreezing":
        applies(given.way == "freeze")
        root, rest = _used(scene, given, top, rest)
    scene.lists("trainable", "model", root, rest)


def _used(scene: Scene, given: Given, top: Place, rest: list[Place]) -> tuple[Node, list[Place]]:
    """Does what the form says to a model that is frozen from `top` down, and gives its structure
    and its trainable parameters."""
    root, form = given.root, given.form
    if form in _KEEPING:
        root = act(scene, given.pick(scene.ways(*_KEEPING[form])), root)
    elif form == "and save":
        scene.build("other", root.shifted())
        scene.change(given.pick(scene.ways(*RESTORES)), "other", "model")
        scene.reads("other", root)
    elif form == "and replace":
        place = given.pick([p for p in root.places("parameter") if p not in rest])
        way = given.pick(scene.ways("replace_weight", "replace_weight_strictly"))
        scene.change(way, "model", repr(scene.keys(root, place)), scene.array(NEW_WEIGHT))
        root = root.replaced(place, NEW_WEIGHT)
    elif form == "and train":
        scene.build("source", root.shifted())
        scene.change(given.pick(scene.ways("restore_trainable")), "model", "source")
        for place in rest:
            root = root.replaced(place, root.at(place).shifted())
    else:  # Freezing is of the parameters that there are. Whether it is of later ones is open.
        applies(top and "edits" in scene.holds)
        scene.do(f"model.{NAMES[-1]} = {scene.text(NEW_WEIGHT)}")
        rest = [*rest, (len(root.members),)]
        root = root.holding([*root.members, (NAMES[-1], NEW_WEIGHT)])
    scene.reads("model", root, floats="float16" * (form == "and cast"))
    return root, rest


@on_structures(
    "structure.freezes",
    "A name that no module has is not refused by a strict freeze, or passed over by another",
    *BY_NAME,
    *(f"un{family}" for family in BY_NAME),
    *("freeze_several_strictly", "unfreeze_several_strictly"),
    law=1,
    form=("", "that a child has"),
)
def unknown_name_is_refused(scene: Scene, given: Given) -> None:
    root = given.root
    applies(not root.repeated() and scene.gives.keys() >= {"freeze", "trainable"})
    name: object = NAMES[-1]
    if given.form:
        applies("own" in given.family)
        inner = {key for p in root.places("module")[1:] for key, _ in root.at(p).members}
        name = given.pick(sorted(inner - {key for key, _ in root.members}))
    elif "several" in given.family:
        name = [given.pick(root.members)[0], name]
    scene.build("model", root)
    if is_undone := given.family.startswith("un"):
        scene.change("freeze", "model")
    if "strictly" in given.family:
        scene.refuses(f"{given.way}(model, {name!r})")
    else:
        scene.change(given.way, "model", repr(name))
    scene.lists("trainable", "model", root, [] if is_undone else scene.parameters(root))
