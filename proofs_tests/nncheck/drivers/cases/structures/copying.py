"""Copying a structure, taking it apart and putting it together again, and what is shared then."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import (
    COPIES,
    ON_A_CONTAINER,
    RESTORES,
    Given,
    applies,
)
from nncheck.drivers.cases.structures.nodes import (
    ARRAYS,
    CONTAINERS,
    MOST_NUMBER,
    NAMES,
    Node,
    Place,
)
from nncheck.drivers.cases.structures.reading import LISTS
from nncheck.drivers.cases.structures.scenes import Scene

AS_TREE = ("mapped", "copied_as_tree")  # these take the model for a tree, which has no ties
SHARING = ("rebuilt", "shallow_copy")
FIXED = ("tuple", "namedtuple")


@on_structures(
    "structure.rebuilds",
    "A copied or rebuilt model is not the same",
    *COPIES,
    *SHARING,
    *AS_TREE,
    law=2,
    form=("", "after another", ON_A_CONTAINER),
)
def model_is_rebuilt(scene: Scene, given: Given) -> None:
    """A model that is copied, or flattened and rebuilt, has the same containers with the same
    members and other values in them. So has a bare tree, also after a map."""
    root = given.part(scene)
    applies(given.family not in AS_TREE or not root.repeated())
    applies(not given.form or given.way == given.family)
    scene.build("model", root)
    if given.form == "after another":
        applies(given.family in COPIES)
        scene.do(f"twin = {given.way}({given.pick(scene.first_ways(*COPIES, 'rebuilt'))}(model))")
    else:
        scene.do(f"twin = {given.way}(model)")
    scene.is_("twin", root)
    same_containers(scene, root, "twin", "model")
    if "layout_of" in scene.gives:
        _same_layout(scene, "layout_of", "twin", "model")
    for place in scene.parameters(root) if given.family == "shallow_copy" else ():
        scene.expect("{} is {}".format(*_both(scene, root, place, "twin", "model")), True)


def _both(scene: Scene, root: Node, place: Place, *names: str) -> list[str]:
    return [scene.member(name, root, place) for name in names]


def same_containers(scene: Scene, root: Node, name: str, other: str) -> None:
    """They are new objects of the same classes, so that an edit of one spares the other."""
    for place in root.places("module", *CONTAINERS):
        (new, old), kind = _both(scene, root, place, name, other), root.at(place).kind
        scene.expect(f"type({new}) is type({old})", True)
        if "edits" in scene.holds and kind not in FIXED:
            scene.expect(f"{new} is not {old}", True)
        if "dict-order" in scene.holds and kind == "dict":
            scene.expect(f"list({new}) == list({old})", True)


def _same_layout(scene: Scene, way: str, name: str, other: str) -> None:
    scene.expect(f"{way}({name}) == {way}({other})", True)
    scene.expect(f"hash({way}({name})) == hash({way}({other}))", True)


@on_structures(
    "structure.rebuilds",
    "Two layouts are equal for other structures, or differ for one",
    "layout_of",
    law=2,
    form=("", "with another label", "untied"),
)
def layout_is_the_structure(scene: Scene, given: Given) -> None:
    # Compiled code is looked up by a model's layout.
    root = given.root
    scene.build("model", root)
    if not given.form:
        scene.build("other", root.shifted())
        _same_layout(scene, given.way, "other", "model")
        return
    if given.form == "untied":
        applies("ties" in scene.holds)
        old = given.pick([node for node in root.repeated() if node.kind == "parameter"])
        place = max(place for place, node in root.walk() if node == old)
        applies(not any(root.at(place[:n]) in root.repeated() for n in range(len(place))))
        scene.build("other", root.replaced(place, old._replace(number=MOST_NUMBER + 1)))
    else:
        applies("static-values" in scene.holds)
        old = root.at(given.pick(root.places("module")))
        scene.build("other", root.everywhere(old, old._replace(number=MOST_NUMBER + 1)))
    scene.expect(f"{given.way}(other) != {given.way}(model)", True)


@on_structures(
    "structure.keeps-ties",
    "Members that were one object are two",
    *RESTORES,
    *COPIES,
    *SHARING,
    "cast_floats",
    law=7,
)
def ties_are_kept(scene: Scene, given: Given) -> None:
    """A parameter, buffer or module that is in several containers stays one object through
    loads, casts, copies and rebuilding. A function that takes a model for a tree refuses a tie."""
    root = given.root
    kinds = {"module", *(ARRAYS if "ties" in scene.holds else ())} - {"bare"}
    repeated = [node for node in root.repeated() if node.kind in kinds]
    applies(repeated and "edits" in scene.holds)
    scene.build("model", root)
    act(scene, given.way, root)
    for node in repeated:
        first, *others = (scene.member("model", root, p) for p, n in root.walk() if n == node)
        for other in others:
            scene.expect(f"{first} is {other}", True)


def act(scene: Scene, way: str, root: Node) -> Node:
    """Loads, casts or copies `model`, and gives the structure that it then has."""
    if way in scene.ways(*RESTORES):
        scene.build("source", root := root.shifted())
        scene.change(way, "model", "source")
    elif way in scene.ways("cast_floats"):
        scene.change(way, "model", scene.dtype("float16"))
    else:
        scene.do(f"model = {way}(model)")
    return root


@on_structures(
    "structure.keeps-ties",
    "A tie is taken for two parameters without a word",
    *("named_parameters_as_tree", "copied_as_tree"),
    law=7,
)
def tie_is_refused(scene: Scene, given: Given) -> None:
    root = given.root
    applies({root.at(place) for place in scene.parameters(root)} & {*root.repeated()})
    scene.build("model", root)
    scene.refuses(f"{given.way}(model)")


@on_structures("structure.keeps-ties", "The list of ties is wrong", "shared_paths", law=7)
def ties_are_listed(scene: Scene, given: Given) -> None:
    # What lies in a shared module is not shared for that reason.
    root, repeated = given.root, given.root.repeated()
    groups = [[place for place, node in root.walk() if node == one] for one in repeated]
    inner = {place for group in groups for place in group if root.at(root.owner(place)) in repeated}
    outer = [group for group in groups if inner.isdisjoint(group)]
    for group in (group for group in groups if group not in outer):
        homes = {(root.at(root.owner(p)), p[len(root.owner(p)) :]) for p in group}
        applies(len(homes) == 1)  # or its paths depend on the order of the walk
    scene.build("model", root)
    paths = sorted(sorted(scene.path(root, place) for place in group) for group in outer)
    scene.expect(f"sorted(map(sorted, {given.way}(model)))", paths)


@on_structures(
    "structure.keeps-ties",
    "A child's reference to its parent is followed or lost",
    *LISTS,
    *COPIES,
    "rebuilt",
    law=7,
)
def cycle_is_kept(scene: Scene, given: Given) -> None:
    root = given.root
    applies("cycles" in scene.holds and not root.repeated() and given.way == given.family)
    back = f"{scene.member('model', root, given.pick(root.places('module')))}.{NAMES[-1]}"
    scene.build("model", root)
    scene.do(f"{back} = model")
    if given.family in LISTS:
        applies(given.way == scene.ways(*LISTS)[0])
    else:
        act(scene, given.way, root)
    scene.expect(f"{back} is model", True)
    scene.is_("model", root)


@on_structures(
    "structure.spares-arguments",
    "A model changes with its copy, or with the model that it was loaded into",
    *RESTORES,
    *COPIES,
    "copied_as_tree",
    law=3,
)
def arguments_are_spared(scene: Scene, given: Given) -> None:
    """A load leaves the model that was saved as it was, and no later load reaches that model, or
    the original of a copy. A function that gives a new model, tree or state leaves the old one
    alone."""
    root, loads = given.root, scene.ways(*RESTORES)
    applies(loads and root.places(*ARRAYS) and not (given.family in AS_TREE and root.repeated()))
    scene.build("model", root)
    scene.build("other", root.shifted())
    if given.family in RESTORES:
        scene.build("twin", root.shifted())
        scene.change(given.way, "twin", "model")
    else:
        scene.do(f"twin = {given.way}(model)")
    for place in root.places("subclass") if "set_notes" in scene.gives else ():
        scene.change("set_notes", scene.member("twin", root, place), "{'note': 'changed'}")
    scene.change(loads[0], "twin", "other")
    if scene.gives[given.way] and given.family in RESTORES:
        scene.do(f"{given.way}(model, other)")
    scene.reads("model", root)
