"""The programs that try the laws on structures. Each is one case, on one structure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from nncheck.backends.base import Backend
from nncheck.drivers.cases import CASES
from nncheck.drivers.cases.structures.choosing import Given
from nncheck.drivers.cases.structures.nodes import KINDS, Node, features, sort_of
from nncheck.drivers.cases.structures.scenes import family_of
from nncheck.programs.checks import LAYERS, RunCase, on_structure
from nncheck.programs.structure_cases import trials
from nncheck.programs.structures import drawn, samples

SLUGS = tuple({case.slug: 0 for case in CASES.values() if case.families and case.slug != LAYERS.id})
SIZES = (*[""] * 8, "deep", "wide")  # of the structures that are drawn for each slug
SHARE = 0.25
MOST_PICKS = 4


def witnesses(backend: Backend, slug: str) -> list[RunCase]:
    """Each way and form, on the first sample that it can act on; else one that tells of a lack."""
    found: list[RunCase] = []
    for name, way, form in trials(slug, backend.scene()):
        forms = (on_structure(name, Given(way, root, 0, form)) for root in _samples(backend))
        found += filter(None, [next(filter(backend.can, forms), None)])
    name, case = next((name, case) for name, case in CASES.items() if case.slug == slug)
    return found or [
        on_structure(name, Given(case.families[0], samples()[0], 0, case.forms[0]["form"]))
    ]


def _samples(backend: Backend) -> list[Node]:
    scene = backend.scene()
    return [root for root in samples() if not scene.lacks(features(root))]


def cases(backend: Backend, slug: str, key: str, with_samples: bool) -> Iterator[RunCase]:
    """The same key gives the same cases.

    Every way in every form on every structure would take minutes. So only a function's first way,
    in a case's first form, is tried on all. Any other is tried on some of the drawn ones, and on
    each that has something which it has not met. The forms of a further way take turns.
    """
    scene, dice = backend.scene(), Random(f"{key} {slug}")
    kinds: Sequence[str] = [kind for kind in (*KINDS, "mixed") if not scene.lacks({kind})]
    fixed, every = _samples(backend) * with_samples, list(trials(slug, scene))
    met: defaultdict[object, set[object]] = defaultdict(set)
    for number, root in enumerate([*fixed, *(drawn(dice, kinds, size) for size in SIZES)]):
        aspects = _aspects(root)
        for name, way, form in dice.sample(every, len(every)):
            is_first = way == family_of(way)
            seen = met[(name, way, form) if is_first else (name, way)]
            is_due = is_first and form == CASES[name].options["form"][0]
            is_due |= number >= len(fixed) and dice.random() < SHARE
            if is_due or not aspects <= seen:
                given = Given(way, root, dice.randrange(99), form)
                for op in _on_members(backend, name, given, seen):
                    seen |= aspects
                    yield op


def _on_members(backend: Backend, name: str, given: Given, seen: set[object]) -> Iterator[RunCase]:
    """The case; and again for each member that it can pick, and that lies in a new way."""
    is_tried = False
    for at in range(given.at, given.at + MOST_PICKS):
        if not backend.can(op := on_structure(name, given._replace(at=at))):
            return
        acted_on = backend.scene_of(op).acted_on
        if not (is_tried and acted_on <= seen):
            seen |= acted_on
            is_tried = True
            yield op
        if not acted_on:
            return


def _aspects(root: Node) -> set[object]:
    """Its features, and which kinds of holder have modules, arrays and plain values in them."""
    held = {(node.kind, sort_of(m)) for _, node in root.walk() for _, m in node.members}
    return {*features(root), *(pair for pair in held if pair[1] != "container")}


def on_layers(backend: Backend, seed: int, part: slice) -> Iterator[RunCase]:
    """Each layer meets each first way, and each form in one more way that the seed picks."""
    scene = backend.scene()
    for layer in list(scene.own_layers)[part]:
        others: defaultdict[str, list[RunCase]] = defaultdict(list)
        for name, way, form in trials(LAYERS.id, scene):
            given = Given(way, Node("module", 1), 0, form, layer)
            if not backend.can(op := on_structure(name, given)):
                continue
            if form or way != given.family:
                others[form].append(op)
            else:
                yield op
        yield from map(Random(f"{seed} {layer}").choice, others.values())
