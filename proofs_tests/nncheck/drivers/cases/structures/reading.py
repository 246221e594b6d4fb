"""Listing a structure's members."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import ON_A_CONTAINER, Given, applies
from nncheck.drivers.cases.structures.nodes import ARRAYS, KEYED, OWN_CONTAINERS, Node, Place
from nncheck.drivers.cases.structures.scenes import Scene

LISTS = ("named_parameters", "parameters", "named_buffers", "buffers", "named_modules", "modules")
AS_TREE = ("named_parameters_as_tree", "named_modules_as_tree", "named_children_as_tree")
CLASSES = {"list": "list", "tuple": "tuple", "dict": "dict", "ordered-dict": "OrderedDict"}
MODULES = ("module", *OWN_CONTAINERS)  # a framework's own container is a module too


def leaf_modules(root: Node) -> list[Place]:
    """Without the root."""
    return [p for p in root.places("module") if p and len(root.at(p).places(*MODULES)) == 1]


def _listed(scene: Scene, root: Node, family: str) -> list[Place]:
    def is_child(place: Place) -> bool:
        return all(root.at(place[:depth]).kind not in MODULES for depth in range(1, len(place)))

    return {
        "parameters": scene.parameters(root),
        "buffers": [place for place in root.places(*ARRAYS) if scene.is_buffer(root.at(place))],
        "modules": root.places("module"),
        "children": [place for place in root.places("module") if place and is_child(place)],
        "leaf_modules": leaf_modules(root),
    }[family.removeprefix("named_").removesuffix("_as_tree")]


@on_structures(
    "structure.lists-members",
    "A list of a model's members is wrong",
    *LISTS,
    *AS_TREE,
    *("named_children", "named_leaf_modules"),
    law=1,
    form=("", ON_A_CONTAINER),
)
def members_are_listed(scene: Scene, given: Given) -> None:
    """Each list of a model's parameters, buffers or modules has exactly those that Python reads
    from it, under the paths by which it reads them, whatever containers they are in. Those of a
    sequence come in its order."""
    root = given.part(scene)
    applies(given.family not in ("named_leaf_modules", *AS_TREE) or not root.repeated())
    applies(not given.form or given.family in LISTS)
    scene.build("model", root)
    scene.lists(given.way, "model", root, _listed(scene, root, given.family))
    scene.reads("model", root)


def in_order(scene: Scene, given: Given, name: str, root: Node, places: list[Place]) -> None:
    """Of the listed places, those below a sequence come in the order of its members.

    A module may list its own arrays before its children's, so only its children are compared, or
    else only its arrays.
    """
    applies(not root.repeated())
    sequences = [p for p, node in root.walk() if node.kind not in KEYED and len(node.members) > 1]
    top = given.pick(sequences)
    members = [(*top, at) for at in range(len(root.at(top).members))]
    alike = [p for p in members if root.at(p).kind == "module"]
    alike = alike or [p for p in members if root.at(p).kind in ARRAYS]
    firsts = (next((p for p in places if p[: len(one)] == one), None) for one in alike)
    numbers = [root.at(place).number for place in firsts if place]
    applies(len(numbers) > 1)
    number, source = scene.listing(given.way, name)
    scene.expect(f"[{number} {source} if {number} in {numbers}]", numbers)


@on_structures(
    "structure.lists-members", "The members of a sequence are listed out of order", *LISTS, law=1
)
def members_are_in_order(scene: Scene, given: Given) -> None:
    applies(given.way == given.family)
    scene.build("model", given.root)
    in_order(scene, given, "model", given.root, _listed(scene, given.root, given.family))


@on_structures(
    "structure.lists-members",
    "A choice of parameters by their paths is wrong",
    "named_parameters_at",
    law=1,
)
def members_are_chosen(scene: Scene, given: Given) -> None:
    root = given.root
    applies(not root.repeated())
    places = scene.parameters(root)[given.at % 2 :: 2]
    scene.build("model", root)
    scene.lists(given.way, f"model, {[scene.keys(root, place) for place in places]}", root, places)


@on_structures(
    "structure.lists-members",
    "A split into parameters alone does not refuse exactly the models that have more",
    "only_parameters",
    law=1,
)
def split_loses_nothing(scene: Scene, given: Given) -> None:
    root = given.root
    scene.build("model", root)
    if scene.parameters(root) == root.places(*ARRAYS):
        scene.lists(given.way, "model", root, scene.parameters(root))
    else:
        scene.refuses(f"{given.way}(model)")


@on_structures(
    "structure.lists-members", "A model's text leaves a module out", "labels_in_text", law=1
)
def modules_are_shown(scene: Scene, given: Given) -> None:
    root = given.root
    scene.build("model", root)
    labels = sorted({root.at(place).number for place in root.places("module")})
    for _ in range(2):  # a walk that marks what it has seen must start anew
        scene.expect(f"sorted(set({given.way}(model)))", labels)


@on_structures(
    "structure.lists-members", "A Sequential calls its layers in another order", "call_order", law=1
)
def layers_run_in_order(scene: Scene, given: Given) -> None:
    place = given.pick(given.root.places("sequential"))
    scene.build("model", given.root)
    labels = [layer.number for _, layer in given.root.at(place).members]
    scene.expect(f"{given.way}({scene.member('model', given.root, place)})", labels)


@on_structures(
    "structure.lists-members",
    "A container loses its class in a module",
    "named_parameters",
    "parameters",
    law=1,
)
def container_keeps_its_class(scene: Scene, given: Given) -> None:
    # A framework may put a subclass in its place.
    root = given.root
    applies(given.way == scene.ways("named_parameters", "parameters")[0])
    place = given.place(scene, root.places(*CLASSES))
    scene.build("model", root)
    member = scene.member("model", root, place)
    scene.expect(f"isinstance({member}, {CLASSES[root.at(place).kind]})", True)
