"""A case on a structure as an operation: what it is given, its lines, and its smaller forms."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from nncheck.drivers.cases import CASES
from nncheck.drivers.cases.registry import NotApplicable
from nncheck.drivers.cases.structures.choosing import Given
from nncheck.drivers.cases.structures.nodes import (
    CONTAINERS,
    KEYED,
    Node,
    features,
    is_sound,
    node_from,
)
from nncheck.drivers.cases.structures.scenes import Scene
from nncheck.programs.structures import smaller

MOST_TEXT = 2**15


def arguments_of(given: Given) -> str:
    way, root, at, form, layer = given
    about = {"way": way, "form": form, "at": at, "structure": root}
    return json.dumps(about | {"layer": layer} if layer else about)


@lru_cache(maxsize=256)
def _sound_node(text: str) -> Node | None:
    root = node_from(json.loads(text))
    return root if is_sound(root) else None


@lru_cache(maxsize=2**14)
def given_in(name: str, arguments: str) -> Given | None:
    """None unless these are the arguments of a case on structures, and sound ones."""
    case = CASES.get(name)
    if case is None or not case.families or len(arguments) > MOST_TEXT:
        return None
    try:
        data = json.loads(arguments)
        way, at, form, root = data["way"], data["at"], data["form"], data["structure"]
        # A layer's name is only looked up in the driver's list.
        root, layer = _sound_node(json.dumps(root)), data.pop("layer", "")
        is_plain = way.isascii() and way.isidentifier() and type(at) is int and len(data) == 4
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None
    given = Given(way, root, at, form, layer) if root and is_plain and type(layer) is str else None
    is_listed = given and given.family in case.families and form in case.options["form"]
    return given if is_listed and (not layer or case.slug.startswith("layer.")) else None


def written(name: str, given: Given, scene: Scene) -> Scene | str:
    """The scene with the case's lines, or what the driver lacks for them."""
    if given.way not in scene.gives:
        return f"{given.way}()"
    if lacking := scene.lacks(features(given.root)):
        return lacking
    try:
        CASES[name].function(scene, given)
    except NotApplicable as reason:
        return str(reason)
    return scene


def trials(slug: str, scene: Scene) -> Iterator[tuple[str, str, str]]:
    """Each case of the slug, with each of the driver's ways and each form."""
    for name, case in CASES.items():
        for way in scene.ways(*case.families) if case.slug == slug else ():
            yield from ((name, way, form) for form in case.options["form"])


def tags_of(given: Given) -> frozenset[str]:
    """Any container counts as a list or dict too, since it is shrunk to one where that fails."""
    found = features(given.root) - {"empty"}  # shrinking empties what it can
    plain = {"dict" if kind in KEYED else "list" for kind in found if kind in CONTAINERS}
    way = f"{given.way}() {given.form}".strip()
    return frozenset({way, *found, *plain, *[class_of(given.layer)] * bool(given.layer)})


def class_of(layer: str) -> str:
    return layer.partition("(")[0]


def plainer(given: Given) -> Iterator[Given]:
    """The member that the case acts on may have another position in a smaller structure."""
    for root in smaller(given.root):
        for at in dict.fromkeys((0, -1, given.at)):
            yield given._replace(root=root, at=at)


def shrunk(given: Given, fails: Callable[[Given], Any], most_tries: int = 1500) -> Given:
    tries, seen = iter(range(most_tries)), {given.root}
    while True:
        pending: Sequence[Given] = [one for one in plainer(given) if one.root not in seen]
        better = next((one for one, _ in zip(pending, tries, strict=False) if fails(one)), None)
        if better is None:
            return given
        seen.add((given := better).root)
