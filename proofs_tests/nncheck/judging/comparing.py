"""Comparing a backend's report with the spec's state, object by object.

The two heaps are walked together from the handles. Each spec object is paired with the backend's
object where it is first met, and the pairing lasts for the whole program: so ties, and identity
over time, are checked by the same rule.
"""

import re
from collections.abc import Mapping
from typing import Any

from nncheck.backends.base import NO_RESULT, Backend, Report
from nncheck.backends.situations import changed_in_place
from nncheck.judging.differences import Difference, Path, Sighting
from nncheck.judging.draws import Draws
from nnspec.clauses import Aspect
from nnspec.machine.heap import Checkpoint, Drawn, Home, Module, Ref, State, Tensor, Words, words_of
from nnspec.machine.outcomes import ANY_TEXT, Object, Outcome, Step
from nnspec.numbers.formats import NAMED
from nnspec.numbers.words import Loose, matches
from nnspec.profiles import Profile

Facts = dict[str, Any]
REGISTRIES = (("parameters", Home.PARAMETERS), ("buffers", Home.BUFFERS), ("modules", Home.MODULES))


class Comparer:
    """Compares the steps of one program, and raises the first `Difference`."""

    def __init__(self, backend: Backend, profile: Profile) -> None:
        self.profile = profile
        self.sees_identity = Aspect.IDENTITY not in backend.unseen
        self.sees_storage = Aspect.SHARING not in backend.unseen
        self.sees_gradients = Aspect.GRADIENT not in backend.unseen
        self.sees_metadata = Aspect.METADATA not in backend.unseen
        self.ids: dict[Ref, object] = {}
        self.refs: dict[object, Ref] = {}
        self.sightings: dict[Ref, Sighting] = {}
        self.outdated: set[object] = set()  # where tensors are values, a handle keeps the old one
        self.draws = Draws()
        self.step = -1
        # The rest belong to the step in hand.
        self.state = State()
        self.objects: Mapping[object, Facts] = {}
        self.storages: dict[object, tuple[object, Path]] = {}

    def compare(self, step: Step, report: Report, first: str | None) -> None:
        """`first` is the handle to start from: the operation's own module."""
        self.step += 1
        if not self.sees_identity:
            self.outdated |= changed_in_place(self.state, step.state)
        self.state, self.objects, self.storages = step.state, report["objects"], {}
        outcomes = _fitting_errors(step.outcomes, report)
        handles, got = step.state.handles, report["handles"]
        if first is not None:
            self._value(handles[first], got[first], (first,))
        for handle, value in handles.items():
            if value not in self.outdated:
                self._value(value, got[handle], (handle,))
        self._outcome(outcomes, report)

    def _outcome(self, outcomes: list[Outcome], report: Report) -> None:
        if not report["error"] and report["result"] is not NO_RESULT:
            results = [outcome.result for outcome in outcomes]
            outcomes = [o for o in outcomes if self._is(o.result, report["result"])]
            if not outcomes:
                raise Difference(
                    Aspect.RESULT, "returns another result", "result", results, report["result"]
                )
        logs = [outcome.log for outcome in outcomes]
        if not any(log is None or self._is(log, report["log"]) for log in logs):
            raise Difference(Aspect.RESULT, "makes other calls", "log", logs, report["log"])
        warns = outcomes[0].warns
        if warns is not None and warns != report["warned"]:
            wrong = "does not warn" if warns else "warns"
            raise Difference(Aspect.WARNING, wrong, "warns", warns, not warns)

    def _is(self, expected: object, got: Any) -> bool:
        """Whether a result is the expected one. Its objects have all been met already."""
        if expected is ANY_TEXT:
            return isinstance(got, str)
        if isinstance(expected, tuple):
            fits = isinstance(got, list) and len(got) == len(expected)
            return fits and all(map(self._is, expected, got))
        if not isinstance(expected, Object):
            return type(expected) is type(got) and expected == got
        if not isinstance(got, dict):
            return False
        if self.sees_identity or expected.ref not in self.state.tensors:
            return bool(self.ids[expected.ref] == got["id"])
        try:
            self._value(expected.ref, got, self.sightings[expected.ref].path)
        except Difference:
            return False
        return True

    def _value(self, expected: Any, got: Any, path: Path) -> None:
        if not isinstance(expected, str):
            if type(expected) is not type(got) or expected != got:
                raise Difference(
                    Aspect.SLOTS, "a name holds another value", "plain", expected, got, path
                )
            return
        ref, state = Ref(expected), self.state
        kind = (
            "tensor" if ref in state.tensors else "module" if ref in state.modules else "checkpoint"
        )
        facts = self.objects[got["id"]] if isinstance(got, dict) else {"type": "plain value"}
        if facts["type"] != kind:
            wrong = f"gives a {facts['type']} for a {kind}"
            raise Difference(Aspect.SLOTS, wrong, "fact", True, False, path, f"is_{kind}")
        if kind != "tensor" or self.sees_identity:
            self._pair(ref, got["id"], path, kind)
            if (seen := self.sightings.get(ref)) is not None and seen.step == self.step:
                return
        self.sightings[ref] = Sighting(path, self.step)
        if kind == "tensor":
            self._tensor(state.tensors[ref], facts, path)
        elif kind == "module":
            self._module(state.modules[ref], facts, path)
        else:
            self._checkpoint(state.checkpoints[ref], facts, path)

    def _pair(self, ref: Ref, id: object, path: Path, kind: str) -> None:
        known = self.ids.get(ref)
        if known == id:
            return
        if known is not None:
            wrong, same, other = f"a {kind} is another object than it should be", True, ref
        elif id in self.refs:
            wrong, same, other = f"one {kind} stands for two", False, self.refs[id]
        else:
            self.ids[ref], self.refs[id] = id, ref
            return
        if kind == "tensor":  # a wrong cast also replaces a buffer, and is the better clue
            for fact in ("dtype", "device"):
                right = getattr(self.state.tensors[ref], fact)
                _fact(Aspect.TYPE, fact, right, self.objects[id], path)
        there = self.sightings[other]
        raise Difference(Aspect.IDENTITY, wrong, "same", same, not same, path, other=there)

    def _module(self, module: Module, facts: Facts, path: Path) -> None:
        reads, count = facts["reads"], 0
        for registry, home in REGISTRIES:
            listed = facts[registry]
            if listed or module.homes[home]:
                self._names(list(module.homes[home]), facts, registry, path)
            for name, value in listed:
                if name not in reads or (self.sees_identity and reads[name] != value):
                    wrong = "reading a name does not give what is registered under it"
                    raise Difference(Aspect.HOME, wrong, "listed", name, None, path, registry)
        for names in module.homes.values():
            for name, value in names.items():
                if name not in reads:
                    raise Difference(
                        Aspect.SLOTS, "an attribute is lost", "absent", False, name, path
                    )
                self._value(value, reads[name], (*path, ("read", name)))
                count += 1
        if len(reads) != count:
            stale = min(name for name in reads if module.home_of(name) is None)
            raise Difference(Aspect.HOME, "a name can still be read", "absent", True, stale, path)
        _fact(Aspect.FLAGS, "training", module.training, facts, path)
        _fact(Aspect.VALUES, "extra", module.extra, facts, path)

    def _names(self, expected: list[str], facts: Facts, fact: str, path: Path) -> None:
        got = [name for name, _ in facts[fact]]
        if got == expected:
            return
        others = [name for r, _ in REGISTRIES if r != fact for name, _ in facts.get(r, ())]
        if set(got) & set(others):
            aspect, wrong = Aspect.HOME, "a name has two homes"
        elif sorted(got) == sorted(expected):
            aspect, wrong = Aspect.ORDER, f"the {fact} are in another order"
        else:
            more = (
                "too many"
                if set(got) > set(expected)
                else "too few"
                if set(got) < set(expected)
                else "other"
            )
            aspect, wrong = Aspect.SLOTS, f"there are {more} {fact}"
        raise Difference(aspect, wrong, "names", expected, got, path, fact)

    def _checkpoint(self, checkpoint: Checkpoint, facts: Facts, path: Path) -> None:
        self._names(list(checkpoint.entries), facts, "entries", path)
        for key, value in facts["entries"]:
            self._value(checkpoint.entries[key], value, (*path, ("entry", key)))
        if self.sees_metadata:
            versions = checkpoint.versions
            expected = (
                None if versions is None else {p: {"version": v} for p, v in versions.items()}
            )
            _fact(Aspect.METADATA, "metadata", expected, facts, path)

    def _tensor(self, tensor: Tensor, facts: Facts, path: Path) -> None:
        is_fake = tensor.storage is None and not tensor.placeholder
        shape: list[int] | None = list(tensor.shape)
        if tensor.placeholder:
            shape = None if self.profile.opaque_placeholders else [0]
        expected = (
            tensor.placeholder,
            is_fake,
            tensor.parameter,
            tensor.dtype,
            shape,
            tensor.device,
        )
        got = (
            facts.get("placeholder", False),
            facts.get("fake", False),
            facts.get("parameter", tensor.parameter),
            facts["dtype"],
            facts["shape"],
            facts["device"],
        )
        if expected != got:
            names = ("placeholder", "fake", "parameter", "dtype", "shape", "device")
            fact, right, wrong = next(
                t for t in zip(names, expected, got, strict=True) if t[1] != t[2]
            )
            _fact(Aspect.TYPE, fact, right, {fact: wrong}, path)
        if self.sees_gradients:
            _fact(Aspect.FLAGS, "requires_grad", tensor.requires_grad, facts, path)
        words = words_of(tensor, self.state.storages)
        if words is None:
            return
        if words and self.sees_storage:
            self._storage(tensor.storage, facts["storage"], path)
        if list(words) != facts["words"]:
            self._words(Aspect.VALUES, "words", words, facts, path)
        if not self.sees_gradients or (tensor.grad is None and facts["grad"] is None):
            return
        if tensor.grad is None or not isinstance(facts["grad"], list):
            wrong = (
                "a gradient is left"
                if tensor.grad is None
                else "a gradient is lost or unlike its tensor"
            )
            raise Difference(
                Aspect.GRADIENT,
                wrong,
                "fact",
                tensor.grad is not None,
                facts["grad"],
                path,
                "has_grad",
            )
        self._words(Aspect.GRADIENT, "grad", tensor.grad, facts, path)

    def _storage(self, expected: Ref | None, got: object, path: Path) -> None:
        """Storages are paired afresh at each step, in both directions."""
        theirs = ("theirs", got)
        for key, value, shares in ((expected, got, True), (theirs, expected, False)):
            paired, there = self.storages.setdefault(key, (value, path))
            if paired != value:
                wrong = "tensors do not share storage" if shares else "tensors share storage"
                other = Sighting(there, self.step)
                raise Difference(
                    Aspect.SHARING, wrong, "shares", shares, not shares, path, other=other
                )

    def _words(self, aspect: Aspect, fact: str, words: Words, facts: Facts, path: Path) -> None:
        got, dtype = facts[fact], facts["dtype"]
        if len(got) != len(words):
            raise ValueError(f"{len(got)} words for a tensor of {len(words)}")
        if drawn := [word for word in words if isinstance(word, Drawn)]:
            self.draws.check(drawn, got, dtype, Sighting(path, self.step))
        for index, (right, word) in enumerate(zip(words, got, strict=True)):
            if isinstance(right, int | Loose) and not matches(right, word, NAMED[dtype]):
                wrong = "a value is wrong" if fact == "words" else "a gradient is wrong"
                raise Difference(aspect, wrong, "word", right, word, path, fact, index, dtype)


def _fact(aspect: Aspect, fact: str, expected: object, facts: Facts, path: Path) -> None:
    if facts[fact] != expected:
        raise Difference(aspect, f"`{fact}` is wrong", "fact", expected, facts[fact], path, fact)


def _fitting_errors(outcomes: tuple[Outcome, ...], report: Report) -> list[Outcome]:
    """The outcomes that raise as the backend did, or return as it did."""
    error = report["error"]
    fitting = [o for o in outcomes if (error in o.raises if error else not o.raises)]
    if fitting:
        return fitting
    kinds = sorted({kind for outcome in outcomes for kind in outcome.raises})
    got = f"{error}: {report['message'][:300]}" if error else "no error"
    wrong = f"raises {error}" if error else "does not raise"
    may_return = any(not outcome.raises for outcome in outcomes)
    if may_return:
        raise Difference(Aspect.OUTCOME, wrong, "returns", kinds, got)
    raise Difference(Aspect.OUTCOME, wrong, "raises", kinds, got)


def unnamed_cause(step: Step, report: Report) -> Difference | None:
    """For a step that has agreed in all else."""
    groups, message = step.outcomes[0].names, report["message"]
    if not groups or not report["error"]:
        return None
    if any(all(re.search(rf"\b{re.escape(name)}\b", message) for name in g) for g in groups):
        return None
    wrong = "the error does not name its cause"
    return Difference(Aspect.MESSAGE, wrong, "mentions", groups, message[:300])
