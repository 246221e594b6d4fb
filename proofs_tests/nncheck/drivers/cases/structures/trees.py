"""Bare trees and saved states: flattening, mapping and merging them."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import NEW_MODULE, NEW_WEIGHT, Given, applies
from nncheck.drivers.cases.structures.copying import same_containers
from nncheck.drivers.cases.structures.loading import with_less
from nncheck.drivers.cases.structures.nodes import (
    ARRAYS,
    CONTAINERS,
    KEYED,
    NAMES,
    OTHERS,
    Node,
    features,
)
from nncheck.drivers.cases.structures.reading import in_order
from nncheck.drivers.cases.structures.scenes import Scene

WHOLE = ("named_leaves", "leaves", "mapped_tree", "zipped_trees", "unflattened_tree")
UP_TO_A_PART = ("named_parts", "parts")
MERGES = ("merged_trees", "merged_trees_strictly")
OF_TREES = (*WHOLE, *UP_TO_A_PART, *MERGES, "tree_with")
GAP = Node("none")
OF_A_MEMBER = "of a member"  # so that the tree is also a list, or a single leaf


def _tree(given: Given) -> Node:
    root = given.root.without_modules()
    applies(features(root).isdisjoint({"buffer", "subclass", "tied"}))
    if given.form == OF_A_MEMBER:
        root = given.pick([member for _, member in root.members])
    applies(root.places(*ARRAYS) or given.family in ("named_leaves", "leaves", "mapped_tree"))
    return root


@on_structures(
    "structure.rebuilds",
    "A bare tree is not the same after it was flattened or mapped",
    *WHOLE,
    law=2,
    form=("", OF_A_MEMBER),
)
def tree_is_rebuilt(scene: Scene, given: Given) -> None:
    root = result = _tree(given)
    scene.build("tree", root)
    if given.family.endswith("leaves"):
        scene.lists(given.way, "tree", root, root.places(*ARRAYS))
        return
    if given.family == "zipped_trees":
        scene.build("other", result := _reordered(root.shifted()))
        scene.do(f"twin = {given.way}(tree, other)")
    else:
        scene.do(f"twin = {given.way}(tree)")
    if given.family == "unflattened_tree":  # paths do not tell of a container with nothing in it
        applies(all(root.at(p).places(*ARRAYS, *OTHERS) for p in root.places(*CONTAINERS)))
    else:
        same_containers(scene, root, "twin", "tree")
    scene.reads("twin", result)
    scene.reads("tree", root)


@on_structures(
    "structure.rebuilds",
    "A map over two trees does not follow the first",
    "zipped_trees",
    law=2,
    form=("with less", "with more"),
)
def first_tree_leads(scene: Scene, given: Given) -> None:
    root = _tree(given)
    place, smaller = with_less(scene, given._replace(root=root))
    applies(len(smaller.at(place[:-1]).members) < len(root.at(place[:-1]).members))
    first, second = (root, smaller) if given.form == "with less" else (smaller, root)
    scene.build("tree", first)
    scene.build("other", second.shifted())
    if given.form == "with less":
        scene.refuses(f"{given.way}(tree, other)")
    else:
        scene.do(f"twin = {given.way}(tree, other)")
        scene.reads("twin", smaller.shifted())


def _reordered(root: Node) -> Node:
    """An equal tree, whose dicts were filled in another order."""
    members = [(key, _reordered(member)) for key, member in root.members]
    return root.holding(members[::-1] if root.kind == "dict" else members)


@on_structures(
    "structure.rebuilds", "A tree loses a leaf when it is rebuilt", "unflattened_tree", law=2
)
def no_leaf_is_lost(scene: Scene, given: Given) -> None:
    # This holds also where a container comes back as another kind.
    root = _tree(given)
    scene.build("tree", root)
    leaves = given._replace(at=-1).pick(scene.ways("leaves"))
    scene.lists(leaves, f"{given.way}(tree)", root, root.places(*ARRAYS))


@on_structures(
    "structure.rebuilds", "A tree that is made from one path is wrong", "tree_with", law=2
)
def tree_has_one_leaf(scene: Scene, given: Given) -> None:
    root = _tree(given)
    applies(features(root).isdisjoint({"int-keys", "digit-keys"}))
    place = given.place(scene, root.places(*ARRAYS))
    scene.do(f"tree = {given.way}({scene.keys(root, place)!r}, {scene.text(NEW_WEIGHT)})")
    scene.reads(scene.member("tree", root, place), NEW_WEIGHT)
    if root.at(place[:-1]).kind not in KEYED:  # what fills the gaps can be edited one by one
        gaps = f"[x for x in {scene.member('tree', root, place[:-1])}[:-1] if x is not None]"
        scene.expect(f"len(set(map(id, {gaps}))) == len({gaps})", True)


@on_structures(
    "structure.rebuilds", "A tree's leaves come out of order", "named_leaves", "leaves", law=2
)
def leaves_are_in_order(scene: Scene, given: Given) -> None:
    root = _tree(given)
    scene.build("tree", root)
    in_order(scene, given, "tree", root, root.places(*ARRAYS))


@on_structures(
    "structure.rebuilds",
    "A walk goes into a part that is to count as a leaf, or leaves it out",
    *UP_TO_A_PART,
    law=2,
)
def walk_stops_where_asked(scene: Scene, given: Given) -> None:
    root = _tree(given)
    top = given.place(
        scene, [place for place in root.places(*CONTAINERS) if root.at(place).members]
    )
    kinds = (*ARRAYS, *OTHERS.keys() - {"none"})
    places = [top, *(place for place in root.places(*kinds) if place[: len(top)] != top)]
    scene.build("tree", root)
    scene.do(f"part = {scene.member('tree', root, top)}")
    scene.do(f"found = {given.way}(tree, lambda x: x is part)")
    if given.family == "parts":
        expected = [*[False] * (len(places) - 1), True]
        scene.expect("sorted(x is part for x in found if x is not None)", expected)
    else:
        pairs = sorted((scene.path(root, place), place == top) for place in places)
        scene.expect("sorted((path, x is part) for path, x in found if x is not None)", pairs)


@on_structures(
    "structure.rebuilds",
    "Two trees are merged wrongly",
    *MERGES,
    law=2,
    form=("equal", "halves", "with less", "with more", "without an empty one", "unlike"),
)
def trees_are_merged(scene: Scene, given: Given) -> None:
    # The second wins where both have a leaf, and there a strict merge raises. None is no leaf.
    root, form = _tree(given), given.form
    applies(features(root).isdisjoint({"ordered-dict", "none"}))
    first, second, result = root, root.shifted(), root.shifted()
    if form == "halves":
        places = root.places(*ARRAYS, *OTHERS)
        for at, place in enumerate(places):
            if at % 2:
                second, result = second.replaced(place, GAP), result.replaced(place, root.at(place))
            else:
                first = first.replaced(place, GAP)
    elif form == "without an empty one":
        empty = [p for p in root.places(*CONTAINERS) if not root.at(p).members]
        second = second.replaced(
            given.pick([p for p in empty if root.at(p[:-1]).kind in KEYED]), None
        )
    elif form == "unlike":  # a list in the place of a dict, and nothing else in common
        place = given.pick(root.places("dict")[1:])
        first = Node("dict").holding([("a", root.at(place))])
        second = Node("dict").holding([("a", Node("list").holding(root.at(place).members))])
    elif form != "equal":
        place, smaller = with_less(scene, given._replace(root=root))
        first, second = (root, smaller.shifted()) if form == "with less" else (smaller, second)
        result = result.replaced(place, root.at(place)) if form == "with less" else result
    scene.build("first", first)
    scene.build("second", second)
    if given.family == "merged_trees_strictly" and form != "halves":
        applies(form in ("equal", "unlike"))
        scene.refuses(f"{given.way}(first, second)")
        return
    applies(form != "unlike")
    scene.do(f"tree = {given.way}(first, second)")
    scene.reads("tree", result)
    for place in root.places(*CONTAINERS):
        whole = "second" if form == "with more" else "first"
        new, old = (scene.member(name, root, place) for name in ("tree", whole))
        scene.expect(f"type({new}) is type({old})", True)
    scene.reads("first", first)
    scene.reads("second", second)


# Saved states


def _entries(scene: Scene, root: Node) -> dict[str, int]:
    return {scene.path(root, place): root.at(place).number for place in root.places(*ARRAYS)}


def _holds(scene: Scene, state: str, entries: dict[str, int]) -> None:
    number, source = scene.listing("named_entries", state)
    scene.expect(f"sorted((path, {number}) {source})", sorted(entries.items()))


def has_state(scene: Scene, name: str, root: Node) -> None:
    """What the model saves is its arrays, and nothing else."""
    if "state_of" in scene.gives and not root.repeated():
        _holds(scene, f"state_of({name})", _entries(scene, root))


@on_structures(
    "structure.spares-arguments",
    "Two states are joined wrongly, or one of them changes",
    *("merged_state", "state_without"),
    law=3,
    form=("", "with less", "with more", "with nothing"),
)
def states_are_joined(scene: Scene, given: Given) -> None:
    # Of two entries with one path, a merge keeps the second's.
    root = given.root
    applies("state_of" in scene.gives and not root.repeated())
    smaller = with_less(scene, given)[1] if given.form in ("with less", "with more") else root
    one, other = (smaller, root) if given.form == "with more" else (root, smaller)
    other = Node("module", 1) if given.form == "with nothing" else other.shifted()
    for name, model in (("first", one), ("second", other)):
        scene.do(f"{name} = state_of({scene.text(model)})")
    scene.do(f"state = {given.way}(first, second)")
    first, second = _entries(scene, one), _entries(scene, other)
    rest = {path: number for path, number in first.items() if path not in second}
    _holds(scene, "state", first | second if given.family == "merged_state" else rest)
    _holds(scene, "first", first)
    _holds(scene, "second", second)


@on_structures(
    "structure.spares-arguments",
    "A state does not read and change as nested dicts do, or its model changes with it",
    "state_of",
    law=3,
    form=("set a key", "add a state", "delete a key"),
)
def state_is_edited(scene: Scene, given: Given) -> None:
    root = given.root
    applies(not root.repeated())
    place = given.place(
        scene, [p for p in root.places("parameter") if root.at(p[:-1]).kind in KEYED]
    )
    (*above, key), path = scene.keys(root, place), scene.path(root, place)
    inner, entries = "state" + "".join(f"[{one!r}]" for one in above), _entries(scene, root)
    absent = 99 if type(key) is int else NAMES[-1]
    scene.build("model", root)
    scene.do(f"state = {given.way}(model)")
    scene.expect(f"to_values({inner}[{key!r}])[0] == {entries[path]}", True)
    scene.expect(f"({key!r} in {inner}, {absent!r} in {inner})", (True, False))
    scene.expect(f"len({inner}) == len(list({inner}))", True)
    scene.refuses(f"{inner}[{absent!r}]")
    if given.form == "set a key":
        scene.do(f"{inner}[{key!r}] = {scene.text(NEW_WEIGHT)}")
        entries[path] = NEW_WEIGHT.number
    elif given.form == "add a state":
        scene.do(f"{inner}[{absent!r}] = {given.way}({scene.text(NEW_MODULE)})")
        prefix = ".".join(map(str, (*above, absent)))
        entries |= {f"{prefix}.{name}": n for name, n in _entries(scene, NEW_MODULE).items()}
    else:
        scene.do(f"del {inner}[{key!r}]")
        del entries[path]
    _holds(scene, "state", entries)
    scene.reads("model", root)
