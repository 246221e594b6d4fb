"""Loading one structure's weights into another, and casting them."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import ON_A_CONTAINER, RESTORES, Given, applies
from nncheck.drivers.cases.structures.nodes import ARRAYS, CONTAINERS, KEYED, NAMES, Node, Place
from nncheck.drivers.cases.structures.scenes import Scene


@on_structures(
    "structure.loads",
    "A model does not get the values that were saved",
    *RESTORES,
    "restore_parameters",
    law=2,
    form=("", ON_A_CONTAINER),
)
def values_are_loaded(scene: Scene, given: Given) -> None:
    """What is saved from a model fills every array of another with the same structure, and changes
    nothing else. A load that is not strict fills the arrays that both models have."""
    root = loaded = given.part(scene)
    for place in (
        scene.parameters(root) if given.family == "restore_parameters" else root.places(*ARRAYS)
    ):
        loaded = loaded.replaced(place, root.at(place).shifted())
    scene.build("model", root)
    scene.build("source", root.shifted())
    # Whoever holds a child, or a container, goes on to hold the model's.
    kinds = ("module", *CONTAINERS * (given.way == given.family))
    holders = ", ".join(scene.member("model", root, place) for place in root.places(*kinds))
    is_in_place = "edits" in scene.holds and not scene.gives[given.way]
    if is_in_place:
        scene.do(f"before = [{holders}]")
    scene.change(given.way, "model", "source")
    scene.is_("model", loaded)
    if is_in_place:
        scene.expect(f"all(old is new for old, new in zip(before, [{holders}]))", True)


@on_structures(
    "structure.loads",
    "A load that adds what the model lacks does not, or shares it with the source",
    "restore_adding",
    law=2,
)
def member_is_added(scene: Scene, given: Given) -> None:
    root = given.root
    applies(not root.repeated())
    places = [p for p in root.places(*ARRAYS) if root.at(p[:-1]).kind == "module"]
    scene.build("model", root.replaced(given.place(scene, places), None))
    scene.build("source", root.shifted())
    scene.change(given.way, "model", "source")
    scene.is_("model", root.shifted())
    scene.change(given.way, "model", scene.text(root))
    scene.reads("source", root.shifted())


def with_less(scene: Scene, given: Given) -> tuple[Place, Node]:
    """A member with arrays, and the structure without it. No other member changes its place."""
    root = given.root
    applies(not root.repeated())
    place = given.place(scene, [p for p, node in root.walk() if p and node.places(*ARRAYS)])
    parent = root.at(place[:-1])
    is_last = place[-1] == len(parent.members) - 1 and parent.kind != "namedtuple"
    gap = Node("module", root.at(place).number) if root.at(place).kind == "module" else Node("none")
    applies(is_last or parent.kind in (*KEYED, "list", "tuple") or gap.kind == "module")
    return place, root.replaced(place, None if is_last or parent.kind in KEYED else gap)


@on_structures(
    "structure.loads",
    "A load that is not strict fails on a checkpoint with less or more",
    *("restore_partly", "restore_known"),
    law=2,
    form=("less", "more"),
)
def common_values_are_loaded(scene: Scene, given: Given) -> None:
    root, (place, smaller) = given.root, with_less(scene, given)
    is_less = given.form == "less"
    applies(is_less or given.family == "restore_partly")
    scene.build("model", root if is_less else smaller)
    scene.build("source", (smaller if is_less else root).shifted())
    scene.change(given.way, "model", "source")
    scene.is_(
        "model", root.shifted().replaced(place, root.at(place)) if is_less else smaller.shifted()
    )


@on_structures(
    "structure.refuses-misfit",
    "A strict load takes a checkpoint that does not fit",
    *("restore_strictly", "restore_known", "restore_whole"),
    law=4,
    form=("less", "more", "both", "longer", "rank"),
)
def misfit_is_refused(scene: Scene, given: Given) -> None:
    """A strict load raises if the checkpoint lacks an array, has one more, or has one of another
    shape, wherever that array is."""
    root = given.root
    refused = {"restore_known": ("more",), "restore_whole": ("less", "more")}
    applies(given.form in refused.get(given.family, (given.form,)))
    if given.form in ("less", "more"):
        smaller = with_less(scene, given)[1]
        scene.build("model", root if given.form == "less" else smaller)
        scene.build("source", smaller if given.form == "less" else root)
    elif given.form == "both":  # which only a load by names can tell
        applies("edits" in scene.holds and scene.ways("named_parameters") and not root.repeated())
        *above, at = given.pick(
            [p for p in root.places(*ARRAYS) if root.at(p[:-1]).kind == "module"]
        )
        owner = root.at(tuple(above))
        members = [(NAMES[-1] if n == at else k, m) for n, (k, m) in enumerate(owner.members)]
        scene.build("model", root)
        scene.build("source", root.replaced(tuple(above), owner.holding(members)))
    else:
        applies(not root.repeated())
        node = root.at(given.place(scene, root.places("parameter", "buffer")))
        values = "[1.0, 2.0, 3.0]" if given.form == "longer" else "[[1.0, 2.0]]"
        scene.build("model", root)
        scene.do(
            f"source = {scene.text(root, {node: scene.weight(node, scene.array(node, values))})}"
        )
    scene.refuses(f"{given.way}(model, source)")


@on_structures(
    "structure.casts", "A cast of a model misses or spoils a member", "cast_floats", law=6
)
def floats_are_cast(scene: Scene, given: Given) -> None:
    """A cast of a model reaches every float array in it, and leaves everything else alone."""
    scene.build("model", given.root)
    scene.change(given.way, "model", scene.dtype("float16"))
    scene.reads("model", given.root, floats="float16")
