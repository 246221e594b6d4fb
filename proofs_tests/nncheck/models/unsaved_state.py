"""State that a reload loses though every saved slot comes back: attributes and unsaved buffers."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nncheck.models.instances import Problems, Subject, in_mode
from nncheck.models.layer_calls import Observer, parting_layer
from nncheck.models.modes import training_step
from nncheck.models.slots import distinct_modules, joined, own_slots, plain_attributes, slots
from nncheck.models.values import Leaves, first_difference, leaves

# A module's path, and the name of one of its attributes.
Place = tuple[str, str]
# Makes a model, and another that was loaded from it and should now behave the same.
Pair = Callable[[], tuple[Any, Any]]
_STEPS = 2
_ADVICE = "save it in a persistent buffer or with get_extra_state"


class _KeysDiffer(Exception):
    """The round trip reports that."""


def _unsaved(subject: Subject, model: Any) -> dict[Place, Leaves]:
    driver, modules = subject.driver, distinct_modules(model)
    seen = {id(module) for module in modules.values()}
    seen |= {id(slot.tensor) for slot in slots(driver, model).values() if slot.is_saved}
    found = {}
    for path, module in modules.items():
        buffers = {
            name: s.tensor for name, s in own_slots(driver, module).items() if not s.is_saved
        }
        for name, value in (plain_attributes(driver, module) | buffers).items():
            found[path, name] = leaves(driver, value, seen)
    return found


def _differing(
    expected: dict[Place, Leaves], found: dict[Place, Leaves]
) -> dict[Place, tuple[str, str]]:
    """For each attribute that differs, the whole path of its first such part, and how."""
    differing = {}
    for place in expected | found:
        absent: Leaves = {"": None}
        if how := first_difference(expected.get(place, absent), found.get(place, absent)):
            differing[place] = joined(*place) + how[0], how[1]
    return differing


def _lost(subject: Subject, source: Any, target: Any) -> dict[Place, tuple[str, str]]:
    return _differing(_unsaved(subject, source), _unsaved(subject, target))


def _reloaded(subject: Subject, source: Any, target: Any, training: bool) -> tuple[Any, Any]:
    if subject.load(source, target):
        raise _KeysDiffer
    # A needless eval() could clear a cache that a user's program would keep.
    for model in (source, target):
        if training or model.training:
            in_mode(model, training)
    return source, target


def _changed_outputs(subject: Subject, pair: Pair, when: str, advice: str) -> Problems:
    """Names each lost attribute that changes the output when it is handed over."""

    def experiment(observe: Observer) -> tuple[Leaves, Leaves]:
        source, target = pair()
        return observe(source, 0), observe(target, 0)

    expected, found = experiment(subject.output)
    if not (wrong := first_difference(expected, found)):
        return
    source, target = pair()
    lost, modules = _lost(subject, source, target), distinct_modules(source)
    # The same attribute of many equal layers is tried once.
    groups: defaultdict[object, list[Place]] = defaultdict(list)
    for path, name in lost:
        groups[type(modules.get(path)), name].append((path, name))
    culprits = [
        place
        for group in groups.values()
        if _matters(subject, pair, group, found)
        for place in group
    ]
    for path, how in map(lost.__getitem__, culprits):
        yield path, f"{how} {when}, and that changes the output; {advice}"
    if not culprits:
        layer = parting_layer(subject, experiment)
        yield layer, f"the output{wrong[0]} {wrong[1]} {when}: some state is not saved"


def _matters(subject: Subject, pair: Pair, places: list[Place], without: Leaves) -> bool:
    source, target = pair()
    sources, targets = distinct_modules(source), distinct_modules(target)
    with suppress(Exception):  # It may be of no use without another attribute.
        for path, name in places:
            setattr(targets[path], name, getattr(sources[path], name, None))
        return bool(first_difference(without, subject.output(target)))
    return False


def outputs(subject: Subject) -> Problems:
    """A reloaded model computes the same in eval mode, however it was saved and loaded."""

    def pair(saved_in_eval: bool, target_has_run: bool) -> tuple[Any, Any]:
        source, target = subject.stepped(subject.ready()), subject.build(1)
        if saved_in_eval:
            source.eval()
        if target_has_run:
            subject.call(in_mode(target, False))
        return _reloaded(subject, source, target, training=False)

    for way, when, advice in (
        (partial(pair, False, False), "after a load into a fresh instance", _ADVICE),
        (partial(pair, True, False), "after a save in eval mode and a load", _ADVICE),
        (
            partial(pair, False, True),
            "after a load into a model that has run",
            "clear it on a load",
        ),
    ):
        with suppress(_KeysDiffer):
            if found := list(_changed_outputs(subject, way, when, advice)):
                yield from found
                return


def training_state(subject: Subject) -> Problems:
    """Training resumes from a checkpoint as it would have gone on."""

    def pair(training: bool) -> tuple[Any, Any]:
        source = in_mode(subject.ready(), True)
        for step in range(_STEPS):
            with suppress(Exception):  # An output need not have a derivative.
                training_step(subject, source)
            subject.stepped(source, step)
        # Under the same seed, so that only what training changed can differ.
        return _reloaded(subject, source, in_mode(subject.build(), True), training)

    when = "after training and a reload"
    with suppress(_KeysDiffer):
        found = dict(_changed_outputs(subject, partial(pair, True), when, _ADVICE))
        found = dict(_changed_outputs(subject, partial(pair, False), when, _ADVICE)) | found
        yield from found.items()
        source, target = pair(True)
        lost = _lost(subject, source, target)
        changed = _differing(
            _unsaved(subject, source), _unsaved(subject, in_mode(subject.ready(), True))
        )
        # A cache is whole again after one call. A counter or an average stays behind.
        for model in (source, target):
            subject.call(model)
        behind = _lost(subject, source, target)
        unlike = _lost(subject, subject.ready(), subject.ready()) if behind else {}
        for place, (path, how) in lost.items():
            is_state = place in changed and place in behind and place not in unlike
            if is_state and path not in found and (not found or _advances(subject, source, place)):
                yield path, f"{how} {when}; {_ADVICE}"


def _advances(subject: Subject, model: Any, place: Place) -> bool:
    """Once outputs differ, so does every record of them. State moves even on the same input."""
    before = _unsaved(subject, model)
    subject.call(model)
    return place in _differing(before, _unsaved(subject, model))
