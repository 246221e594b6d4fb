"""One weight, in a framework whose parameters are objects: its values, notes and operators.

A *note* is a piece of metadata that travels with the weight.
"""

from typing import Any

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import NEW_WEIGHT, Given, applies
from nncheck.drivers.cases.structures.nodes import Node
from nncheck.drivers.cases.structures.scenes import Scene

NOTES = {"note": "kept"}  # what `noted_parameter` gives a weight
FINE = [1 + 2.0**-20, 2.0**-30]  # float32 holds these, and no narrower dtype does
BINARY = ("+", "-", "*", "/", "//", "%", "**")
BITWISE = ("<<", ">>", "&", "|", "^")


def _weight(scene: Scene, given: Given, *kinds: str) -> Node:
    """Builds `model`, and names one of its weights `weight`."""
    place = given.pick(given.root.places(*kinds))
    scene.build("model", given.root)
    scene.do(f"weight = {scene.member('model', given.root, place)}")
    return given.root.at(place)


def _has_notes(scene: Scene, name: str, notes: dict[str, Any]) -> None:
    for way in scene.ways("notes_of"):
        scene.expect(f"sorted({way}({name}).items())", sorted(notes.items()))


@on_structures(
    "structure.replaces",
    "Writing into a weight does something else",
    *("set_values", "set_values_at"),
    law=1,
    form=("", "made in another way"),
)
def values_are_written(scene: Scene, given: Given) -> None:
    if given.form:
        applies(given.way == given.family)
        scene.makers["parameter"] = given.pick(scene.ways("parameter")[1:])
    node = _weight(scene, given, "parameter", *("subclass", "buffer") * (not given.form))
    new = node._replace(number=NEW_WEIGHT.number)
    if given.family == "set_values":
        if not given.form:  # such a weight may compute with what it stores
            scene.change(given.way, "weight", scene.array(node, str(FINE)))
            scene.expect("to_values(weight)", FINE)
        scene.change(given.way, "weight", scene.array(new))
    else:
        half = scene.dtype("float16")  # the weight keeps its own dtype and shape
        for index, values, then in (
            ("...", "[2.0, 4.0]", [2.0, 4.0]),
            ("...", "3.0", [3.0, 3.0]),
            ("0", f"{new.number}.0", [float(new.number), 3.0]),
            ("slice(1, None)", f"[-{new.number}.0]", [float(new.number), -float(new.number)]),
        ):
            scene.change(given.way, "weight", index, f"from_values({values}, {half})")
            scene.expect("(to_values(weight), dtype_of(weight))", (then, "float32"))
        scene.change(given.way, "weight", "...", scene.array(node, "5.0"))
        scene.expect("to_values(weight)", [5.0, 5.0])
        scene.change(given.way, "weight", "...", scene.array(new))
    scene.is_("model", given.root.everywhere(node, new))


@on_structures(
    "structure.replaces",
    "A weight's notes do not change as a dict does",
    *("set_notes", "replace_notes", "delete_note"),
    law=1,
)
def notes_are_edited(scene: Scene, given: Given) -> None:
    node = _weight(scene, given, "subclass")
    scene.do(f"other = {scene.text(node)}")
    if given.family == "delete_note":
        scene.change(given.way, "weight", "'note'")
        _has_notes(scene, "weight", {})
        scene.refuses(f"{given.way}(weight, 'note')")
    else:
        notes: dict[str, Any] = NOTES
        for edit in ({"extra": 1}, {"note": "changed", "extra": 0}, {"extra": None}):
            scene.change(given.way, "weight", repr(edit))
            notes = notes | edit if given.family == "set_notes" else edit
            _has_notes(scene, "weight", notes)
    _has_notes(scene, "other", NOTES)
    scene.reads("weight", node._replace(kind="parameter"))


@on_structures(
    "structure.replaces",
    "Notes for a model's parameters reach other members",
    "note_parameters",
    law=1,
)
def notes_reach_every_parameter(scene: Scene, given: Given) -> None:
    root = given.root
    scene.build("model", root)
    scene.change(given.way, "model", "{'extra': 1}")
    for place in (*scene.parameters(root), *root.places("buffer")):
        member = scene.member("model", root, place)
        scene.expect(f"'extra' in notes_of({member})", place in scene.parameters(root))
    scene.reads("model", root)


@on_structures(
    "structure.loads",
    "A weight does not get the notes that were saved with its values",
    *("restore_with_notes", "take_weight", "take_weight_strictly"),
    law=2,
    form=("changed", "added", "deleted"),
)
def notes_are_loaded(scene: Scene, given: Given) -> None:
    root = given.root
    applies(scene.gives.keys() >= {"set_notes", "replace_notes"})
    place = given.pick(root.places("subclass"))
    notes = {"changed": {"note": "changed"}, "added": {**NOTES, "extra": "1"}}.get(given.form, {})
    weight, saved = (scene.member(name, root, place) for name in ("model", "source"))
    scene.build("model", root)
    scene.build("source", root.shifted())
    scene.change("replace_notes", saved, repr(notes))
    is_whole = given.family == "restore_with_notes"
    scene.change(given.way, *(("model", "source") if is_whole else (weight, saved)))
    _has_notes(scene, weight, notes)
    scene.reads(weight, root.shifted().at(place)._replace(kind="parameter"))
    scene.change("set_notes", weight, "{'later': 1}")
    _has_notes(scene, saved, notes)
    if given.family == "take_weight_strictly":  # which takes only one of its own class
        scene.refuses(f"{given.way}({weight}, {scene.text(NEW_WEIGHT)})")
        scene.change(given.way, saved, saved)
        _has_notes(scene, saved, notes)


@on_structures(
    "structure.rebuilds",
    "A layout depends on the order of notes, or not on their values",
    "layout_of",
    "layout_of_state",
    law=2,
)
def layout_has_the_notes(scene: Scene, given: Given) -> None:
    root = given.root
    applies("set_notes" in scene.gives)
    place = given.pick(root.places("subclass"))
    for name, notes in (
        ("model", {"x": 1, "y": 2}),
        ("same", {"y": 2, "x": 1}),
        ("other", {"x": 2, "y": 1}),
    ):
        scene.build(name, root)
        scene.change("set_notes", scene.member(name, root, place), repr(notes))
    scene.expect(f"{given.way}(same) == {given.way}(model)", True)
    scene.expect(f"{given.way}(other) != {given.way}(model)", True)


@on_structures(
    "structure.spares-arguments",
    "A new weight that is made from another is not like it, or changes it",
    *("copied_weight", "weight_with_values", "weight_with_notes"),
    law=3,
)
def weight_is_copied(scene: Scene, given: Given) -> None:
    node = new = _weight(scene, given, "subclass")
    notes, arguments = NOTES, ""
    if given.family == "weight_with_values":
        arguments = f", {scene.array(new := node._replace(number=NEW_WEIGHT.number))}"
    elif given.family == "weight_with_notes":
        arguments = f", {(notes := {'note': 'changed', 'extra': '1'})}"
    scene.do(f"twin = {given.way}(weight{arguments})")
    scene.expect("type(twin) is type(weight)", True)
    scene.reads("twin", new._replace(kind="parameter"))
    _has_notes(scene, "twin", notes)
    for way, argument in (("set_values", scene.array(NEW_WEIGHT)), ("set_notes", "{'later': 1}")):
        if way in scene.gives:
            scene.change(way, "twin", argument)
    scene.reads("model", given.root)
    _has_notes(scene, "weight", NOTES)


@on_structures(
    "structure.lists-members",
    "A parameter does not compute as its values do",
    "parameter",
    law=1,
    form=("floats", "integers"),
)
def weight_computes(scene: Scene, given: Given) -> None:
    # Python's numbers say what each operator gives. Every result is exact.
    applies("operators" in scene.holds)
    applies([node.kind for _, node in given.root.walk()] == ["module", "parameter"])
    is_floats = given.form == "floats"
    values: dict[str, Any] = {"a": [4, 1], "b": [2, 4]}
    for name, numbers in values.items():
        dtype = scene.dtype("float32" if is_floats else "int32")
        scene.do(f"{name} = {given.way}(from_values({numbers}, {dtype}))")
    signs = BINARY if is_floats else BITWISE
    texts = [f"{x} {sign} {y}" for sign in signs for x, y in ("ab", "a2", "2a")]
    texts += ["-a", "+a", "abs(-a)", "a == b - 3", "a != b - 3"] if is_floats else ["~a"]
    for text in texts:
        right = [eval(text, {"a": a, "b": b}) for a, b in zip(*values.values(), strict=True)]
        scene.expect(f"to_values({text})", right)
    scene.expect("(to_values(a @ b), to_values(a[1]), to_values(a[::-1]))", ([12], [1], [1, 4]))
    scene.expect("to_values(a == b)", [False, False])
    # Without `__iter__`, an array that clamps its indices never ends.
    scene.expect("[float(x) for x, _ in zip(a, range(3))]", [4.0, 1.0])
    scene.expect("len(a)", 2)
    scene.do(f"c = {given.way}(from_values(3, {dtype}))")
    scene.expect("(float(c), int(c))", (3.0, 3))
    scene.expect("to_values(a)", values["a"])
