"""Editing a container or a module that a model already holds."""

from typing import Any

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import (
    NEW_MODULE,
    NEW_WEIGHT,
    RESTORES,
    Given,
    applies,
)
from nncheck.drivers.cases.structures.nodes import CONTAINERS, KEYED, NAMES, Node, Place
from nncheck.drivers.cases.structures.scenes import Scene

# Each edit of `{c}`, whose last member has the key `{k}`. Python's own containers say what it does.
LIST_EDITS = {
    "append": "{c}.append(new)",
    "insert": "{c}.insert(0, new)",
    "insert before the last": "{c}.insert(-1, new)",
    "insert past the end": "{c}.insert(99, new)",
    "insert before the start": "{c}.insert(-99, new)",
    "extend": "{c}.extend(iter([new]))",
    "+=": "{c} += [new]",
    "set an item": "{c}[-1] = new",
    "set a slice": "{c}[:1] = [new]",
    "set a longer slice": "{c}[:2] = [new]",
    "set a slice from the end": "{c}[-1:-2:-1] = iter([new])",
    "delete an item": "del {c}[0]",
    "delete from the end": "del {c}[-1]",
    "delete every second": "del {c}[::2]",
    "delete and append": "del {c}[0]; {c}.append(new)",
    "remove": "{c}.remove({c}[0])",
    "delete a slice": "del {c}[:2]",
    "pop": "{c}.pop()",
    "reverse": "{c}.reverse()",
    "clear a list": "{c}.clear()",
}
DICT_EDITS = {
    "add a key": "{c}[{n}] = new",
    "set a key": "{c}[{k}] = new",
    "update": "{c}.update({{{k}: new}})",
    "update from pairs": "{c}.update([({n}, new)])",
    "setdefault": "{c}.setdefault({n}, new)",
    "delete a key": "del {c}[{k}]",
    "pop a key": "{c}.pop({k})",
    "clear a dict": "{c}.clear()",
}
MODULE_EDITS = {
    "add an attribute": ("setattr({c}, {n}, new)", "add a key"),
    "set an attribute": ("setattr({c}, {k}, new)", "set a key"),
    "set an attribute to None": ("setattr({c}, {k}, None)", "set a key"),
    "delete an attribute": ("delattr({c}, {k})", "delete a key"),
}
ADDING = ("append", "insert", "extend", "+=", "add a key", "update from pairs", "setdefault")
# Statements that hand `new` to a module `{m}` in a way that a framework may refuse.
UNMARKED = {
    "": "{way}({m}, new)",
    "in a list": "{m}.extra = [new]",
    "in a dict": "{m}.extra = {{'x': [new]}}",
    "over a number": "{m}.extra = 7; {m}.extra = new",
    "in a list over None": "{m}.extra = None; {m}.extra = [new]",
    "into an empty list": "{m}.extra = []; {m}.extra.append(new)",
}


def _editable(scene: Scene, given: Given) -> list[Place]:
    """A container that takes only modules promises no more of Python's methods than these."""
    root, form = given.root, given.form
    is_whole = "mixed" in scene.holds or form in (
        "append",
        "insert",
        "extend",
        "add a key",
        "set a key",
    )
    kind = "list" if form in LIST_EDITS else "dict" if form in DICT_EDITS else "module"
    places = root.places(kind, *[f"own-{kind}"] * is_whole)
    # Python cannot assign the result of `+=` to a tuple's member.
    fixed = ("tuple", "namedtuple") if form == "+=" else ()
    places = [place for place in places if root.at(place[:-1]).kind not in fixed]
    if form in (*ADDING, "add an attribute"):
        return places
    if form == "set an attribute":  # a framework may guard a name against another kind of member
        return [p for p in places if [m.kind for _, m in root.at(p).members[-1:]] == ["module"]]
    return [place for place in places if root.at(place).members]


@on_structures(
    "structure.follows-edits",
    "A model does not follow an edit of its members",
    "model_of",
    law=1,
    form=(*LIST_EDITS, *DICT_EDITS, *MODULE_EDITS),
)
def edit_is_followed(scene: Scene, given: Given) -> None:
    """A container that a model holds reads and changes as Python's own list or dict does, and
    the model's lists follow it."""
    root = given.root
    applies("edits" in scene.holds and not root.repeated() and given.way == given.family)
    place = given.place(scene, _editable(scene, given))
    node = root.at(place)
    edit, twin = MODULE_EDITS.get(given.form, ("", given.form))
    last = node.members[-1][0] if node.members else ""
    keys = {"k": repr(last), "n": "99" if type(last) is int else repr(NAMES[-1])}
    members: Any = dict(node.members) if node.kind in KEYED else [m for _, m in node.members]
    names = {"members": members, "new": Node("none") if "None" in edit else NEW_MODULE}
    exec((LIST_EDITS | DICT_EDITS)[twin].format(c="members", **keys), names)
    edit = edit or (LIST_EDITS | DICT_EDITS)[twin]
    scene.build("model", root)
    if "new" in edit:
        scene.build("new", NEW_MODULE)
    scene.do(edit.format(c=scene.member("model", root, place), **keys))
    edited = node.holding(members.items() if node.kind in KEYED else enumerate(members))
    scene.is_("model", root.replaced(place, edited))


@on_structures(
    "structure.follows-edits", "A container does not read as a list or dict does", "model_of", law=1
)
def container_is_read(scene: Scene, given: Given) -> None:
    root = given.root
    applies(given.way == given.family)
    place = given.pick(root.places("own-list", "own-dict"))
    node, c = root.at(place), scene.member("model", root, place)
    scene.build("model", root)
    scene.expect(f"len({c})", len(node.members))
    if node.kind in KEYED:
        scene.expect(f"list({c})", [key for key, _ in node.members])
        scene.expect(
            f"[key in {c} for key in [*{c}, 'absent']]", [*[True] * len(node.members), False]
        )
        scene.expect(f"all({c}[key] is x for key, x in {c}.items())", True)
        scene.refuses(f"{c}['absent']")
        if "mixed" in scene.holds:
            scene.expect(f"({c}.get('absent', 7), {c}.pop('absent', 7))", (7, 7))
            scene.refuses(f"{c}.__delitem__('absent')")
        return
    size = len(node.members)
    scene.expect(f"[x is {c}[at - {size}] for at, x in enumerate({c})]", [True] * size)
    scene.expect(f"[x is {c}[at + 1] for at, x in enumerate({c}[1:])]", [True] * (size - 1))
    scene.expect(f"list(map(id, {c}[::-2])) == [id(x) for x in {c}][::-2]", True)
    for index in (size, -size - 1):
        scene.refuses(f"{c}[{index}]")
        scene.refuses(f"{c}.__setitem__({index}, {scene.text(NEW_MODULE)})")
        scene.refuses(f"{c}.__delitem__({index})")
    scene.reads("model", root)


@on_structures(
    "structure.follows-edits",
    "A weight that a module took without an error is not among its parameters",
    *("model_of", "attach"),
    law=1,
    form=tuple(UNMARKED),
)
def no_weight_is_hidden(scene: Scene, given: Given) -> None:
    # A framework that follows plain lists either finds the weight there, or refuses it.
    root = given.root
    applies({"edits", "list", "dict"} <= scene.holds)
    applies(given.way == "model_of" if given.form else given.family == "attach")
    applies(not root.places(*CONTAINERS) and len(root.places("module")) == 2)
    number, source = scene.listing(given.pick(scene.ways("parameters")[:1]), "model")
    edit = UNMARKED[given.form].format(
        way=given.way, m=scene.member("model", root, root.places("module")[-1])
    )
    scene.build("model", root)
    scene.do(f"new = {scene.text(NEW_WEIGHT)}")
    refusals = "(AttributeError, RuntimeError, TypeError, ValueError)"
    scene.do(f"try:\n    {edit}\nexcept {refusals}:\n    model = None")
    scene.expect(f"model is None or {NEW_WEIGHT.number} in [{number} {source}]", True)


@on_structures(
    "structure.follows-edits", "Taking a model's buffers out takes others", "without_buffers", law=1
)
def buffers_are_taken_out(scene: Scene, given: Given) -> None:
    root = rest = given.root
    places = root.places("buffer", "integer")
    applies(places and all(root.at(place[:-1]).kind in KEYED for place in places))
    for place in reversed(places):
        rest = rest.replaced(place, None)
    scene.build("model", root)
    scene.do(f"taken = {given.way}(model)")
    pairs = {(scene.path(root, place), root.at(place).number) for place in places}
    scene.do("taken = [(path, to_values(x)[0]) for path, x in taken]")
    scene.expect("sorted(number for _, number in taken)", sorted({n for _, n in pairs}))
    scene.expect(f"sorted(set(taken) - set({sorted(pairs)}))", [])
    for place in (place for place in places if root.at(place[:-1]).kind == "module"):
        owner, name = scene.member("model", root, place[:-1]), scene.keys(root, place)[-1]
        scene.expect(f"hasattr({owner}, {name!r})", False)
    scene.is_("model", rest)


@on_structures(
    "structure.follows-edits",
    "What lies under a private name is a parameter",
    "model_of",
    law=1,
    form=("an array", "a list", "a module"),
)
def private_name_is_hidden(scene: Scene, given: Given) -> None:
    root = given.root
    applies(scene.ways("named_parameters", "parameters"))
    applies("private-names" in scene.holds and given.way == given.family and not root.repeated())
    place = given.pick(root.places("module"))
    held = Node("list").holding([(0, NEW_WEIGHT)]) if given.form == "a list" else NEW_WEIGHT
    held = NEW_MODULE if given.form == "a module" else held
    member, saved = (scene.member(name, root, place) + "._table" for name in ("model", "source"))
    scene.build("model", root)
    scene.do(f"{member} = {scene.text(held)}")
    scene.lists(
        scene.ways("named_parameters", "parameters")[0], "model", root, scene.parameters(root)
    )
    if held == NEW_MODULE and "set_mode" in scene.gives:  # it is a child all the same
        scene.change("set_mode", "model", "False")
        scene.expect(f"mode_of({member})", False)
    scene.build("source", root.shifted())
    scene.do(f"{saved} = {scene.text(held.shifted())}")
    scene.change(given.pick(scene.ways(*RESTORES)), "model", "source")
    scene.reads("model", root.shifted())
    if "cast_floats" in scene.gives:
        scene.change("cast_floats", "model", scene.dtype("float16"))
    scene.reads(member, held, floats="float32")
