"""Replacing a member by its path."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import NEW_MODULE, NEW_WEIGHT, Given, applies
from nncheck.drivers.cases.structures.nodes import KEYED, NAMES, OTHERS, PLAIN_CONTAINERS
from nncheck.drivers.cases.structures.reading import leaf_modules
from nncheck.drivers.cases.structures.scenes import Scene

LENIENT = ("replace_leniently", "replace_weight_leniently")
# For each wrong path: the kinds of member that it leads to, or beside.
_WRONG = {
    "absent": ("module", "list", "dict"),
    "another kind": ("parameter",),
    "for a module": ("module",),
    "for a container": ("list", "dict"),
    "for a plain value": ("number", "function", "none"),
}


@on_structures(
    "structure.replaces",
    "Replacing a member by its path does something else",
    *("replace", "replace_strictly", "replace_leaf", "replace_weight", "replace_weight_strictly"),
    *LENIENT,
    law=1,
    form=("", "by an empty module"),
)
def member_is_replaced(scene: Scene, given: Given) -> None:
    """Replacing a child or an array by its path changes that member and no other, and so does
    writing into a weight or its notes. A strict way raises for a path that leads to nothing, or to
    another kind of member."""
    root = given.root
    applies(not root.repeated())
    if "weight" in given.family:
        applies(not given.form)
        place, new, text = (
            given.place(scene, root.places("parameter")),
            NEW_WEIGHT,
            scene.array(NEW_WEIGHT),
        )
    else:
        places = leaf_modules(root) if given.family == "replace_leaf" else root.places("module")[1:]
        new = NEW_MODULE.holding(()) if given.form else NEW_MODULE
        place, text = given.place(scene, places), scene.text(new)
    scene.build("model", root)
    if scene.gives[given.way]:
        scene.do("old = model")
    scene.do(f"new = {text}")
    scene.change(given.way, "model", repr(scene.keys(root, place)), "new")
    scene.is_("model", root.replaced(place, new))
    if new.kind == "module" and given.way == given.family and not scene.gives[given.way]:
        scene.expect(f"{scene.member('model', root, place)} is new", True)
    if scene.gives[given.way]:
        scene.reads("old", root)


@on_structures(
    "structure.replaces",
    "Replacing a container or a plain value does something else",
    "replace_any",
    law=1,
)
def any_member_is_replaced(scene: Scene, given: Given) -> None:
    root = given.root
    applies(not root.repeated())
    places = root.places(*PLAIN_CONTAINERS, *OTHERS.keys() - {"none"})
    place = given.place(scene, places)
    scene.build("model", root)
    scene.change(given.way, "model", repr(scene.keys(root, place)), scene.text(NEW_MODULE))
    scene.is_("model", root.replaced(place, NEW_MODULE))


@on_structures(
    "structure.replaces",
    "Replacing a shared module reaches other places than it should",
    *("replace_labelled", "replace", "replace_strictly"),
    law=1,
)
def shared_module_is_replaced(scene: Scene, given: Given) -> None:
    root, repeated = given.root, given.root.repeated()
    place = given.place(scene, [p for p in leaf_modules(root) if root.at(p) in repeated])
    scene.build("model", root)
    scene.build("new", NEW_MODULE)
    if given.family == "replace_labelled":
        scene.change(given.way, "model", str(root.at(place).number), "new")
        root = root.everywhere(root.at(place), NEW_MODULE)
    else:  # A way that rebuilds the model meets a shared module under one path only.
        applies(not scene.gives[given.way] and root.at(root.owner(place)) not in repeated)
        scene.change(given.way, "model", repr(scene.keys(root, place)), "new")
        root = root.replaced(place, NEW_MODULE)
    scene.is_("model", root)


@on_structures(
    "structure.replaces",
    "Replacing a member that is not there is neither refused nor passed over",
    "replace_strictly",
    "replace_weight_strictly",
    *LENIENT,
    law=1,
    form=tuple(_WRONG),
)
def wrong_path_is_refused(scene: Scene, given: Given) -> None:
    root, form, is_weight = given.root, given.form, "weight" in given.family
    place = given.place(scene, [p for p in root.places(*_WRONG[form]) if p or form == "absent"])
    node, keys = root.at(place), scene.keys(root, place)
    new = scene.array(NEW_WEIGHT) if is_weight else scene.text(NEW_MODULE)
    if form == "absent":
        keys = (*keys, NAMES[-1] if node.kind in KEYED else len(node.members))
    elif form == "another kind" and is_weight:
        applies(given.family not in LENIENT)  # which checks no value
        new = "7"
    elif form in ("for a module", "for a container"):
        new = scene.array(NEW_WEIGHT)
    scene.build("model", root)
    if given.family in LENIENT:
        scene.change(given.way, "model", repr(keys), new)
    else:
        scene.refuses(f"{given.way}(model, {keys!r}, {new})")
    scene.is_("model", root)
