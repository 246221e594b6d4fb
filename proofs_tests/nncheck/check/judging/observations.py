"""All that a program showed of a backend, as a digest that is the same on every run.

Objects and storages are numbered as they are met. What the spec leaves open is masked: the words of
an error, random and unspecified numbers, and a NaN's payload.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from nncheck.backends.base import NO_RESULT, Report
from nncheck.check.judging.differences import Divergence, Path
from nncheck.check.judging.wording import expression
from nncheck.programs.numbers.describe import describe
from nncheck.programs.tracing import Trace
from nnspec.machine.heap import Drawn, State, words_of
from nnspec.machine.operations import Cast, InitWeights, NewLinear, Op, ToEmpty
from nnspec.machine.outcomes import ANY_TEXT, Object, Step
from nnspec.numbers.formats import NAMED, Format, parse_format
from nnspec.numbers.words import Loose, matches

OPEN = "open"
_RANDOM = (NewLinear, InitWeights, ToEmpty)
_ADDRESS = re.compile(r"\bat 0x[0-9a-f]+", re.IGNORECASE)


class Observation(NamedTuple):
    digest: str = ""
    wrong_words: tuple[str, ...] = ()  # of the last step, for a person to read


def digest_of(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "backslashreplace"), digest_size=6).hexdigest()


def observed(
    trace: Trace, reports: Sequence[Report], found: Iterable[Divergence], has_identity: bool
) -> Observation:
    """`reports` are those of the steps that ran."""
    reader = _Reader(has_identity)
    steps = [reader.step(*each) for each in zip(*trace, reports, strict=False)]
    text = json.dumps([steps, [one.symptom for one in found]], default=repr)
    return Observation(digest_of(text), tuple(dict.fromkeys(reader.wrong_words)))


class _Reader:
    """Walks a report beside the spec's state, which says what is open."""

    def __init__(self, has_identity: bool) -> None:
        self.has_identity = has_identity
        self.numbers: dict[object, int] = {}
        # From then on a wrong word may be a random one in the wrong place, so it is only "wrong".
        self.has_random_words = False
        # The rest belong to the step in hand.
        self.state = State()
        self.objects: dict[object, Any] = {}
        self.met: set[object] = set()
        self.storages: dict[str, int] = {}
        self.wrong_words: list[str] = []

    def step(self, op: Op, step: Step, report: Report) -> object:
        self.has_random_words |= isinstance(op, _RANDOM)
        self.state, self.objects = step.state, report.get("objects", {})
        self.met, self.storages, self.wrong_words = set(), {}, []
        right, result = step.outcomes[0], report.get("result", NO_RESULT)
        handles = report.get("handles", {}).items()
        seen = [self.value(step.state.handles.get(h), got, (h,)) for h, got in sorted(handles)]
        seen += report["error"], report.get("statement")
        if isinstance(op, Cast) and report.get("dtype", op.target) != op.target:
            seen += report["dtype"], result
        elif isinstance(op, Cast) and isinstance(result, list):
            seen.append(self.words(right.result, result, parse_format(op.target)))
        elif result is not NO_RESULT:
            seen.append(self.value(right.result, result, ("result",)))
        # How often a hook ran before the stack was used up depends on the caller's depth.
        if right.log is not None and report["error"] != "RecursionError":
            seen.append(self.value(right.log, report.get("log"), ("log",)))
        return [*seen, right.warns is not None and report.get("warned")]

    def value(self, right: Any, got: Any, path: Path) -> object:
        if isinstance(got, list | tuple):
            rights = _padded(right)
            return [self.value(next(rights), item, path) for item in got]
        if isinstance(got, dict) and got.get("id") in self.objects:
            return self.held(right.ref if isinstance(right, Object) else right, got["id"], path)
        if isinstance(got, str):
            return OPEN if right is ANY_TEXT else _ADDRESS.sub("", got)
        return OPEN if isinstance(right, Loose) else got

    def held(self, ref: Any, id: object, path: Path) -> object:
        facts = dict(self.objects[id])
        if facts["type"] == "tensor" and not self.has_identity:
            return self.tensor(ref, facts, path)
        number = self.numbers.setdefault(id, len(self.numbers))
        if id in self.met:
            return "object", number
        self.met.add(id)
        if facts["type"] == "tensor":
            return number, self.tensor(ref, facts, path)
        module, checkpoint = self.state.modules.get(ref), self.state.checkpoints.get(ref)
        held = dict(checkpoint.entries if checkpoint else ())
        for names in module.homes.values() if module else ():
            held |= names
        facts["reads"] = sorted(facts.get("reads", {}).items())
        for fact in ("parameters", "buffers", "modules", "entries", "reads"):
            how = "entry" if fact == "entries" else "read"
            facts[fact] = [
                (name, self.value(held.get(name), got, (*path, (how, name))))
                for name, got in facts.get(fact, ())
            ]
        return number, [
            (k, self.value(None, v, path) if k == "extra" else v) for k, v in _by_key(facts)
        ]

    def tensor(self, ref: Any, facts: dict[str, Any], path: Path) -> object:
        storage = repr(facts.pop("storage", None))
        if facts.get("words"):  # a tensor without elements may have any address
            facts["storage"] = self.storages.setdefault(storage, len(self.storages))
        tensor, format = self.state.tensors.get(ref), NAMED.get(facts["dtype"])
        rights = (words_of(tensor, self.state.storages), tensor.grad) if tensor else ((), ())
        is_alike = tensor is not None and tensor.dtype == facts["dtype"]
        for fact, right in zip(("words", "grad"), rights, strict=True):
            if isinstance(got := facts.get(fact), list) and format:
                facts[fact] = self.words(right if is_alike else (), got, format)
        pairs = zip(rights[0] or (), facts.get("words", ()), strict=False)
        wrong = [(at, word) for at, (own, word) in enumerate(pairs) if word not in (own, OPEN)]
        for at, word in wrong[:1] if is_alike and format else ():
            shown = describe(word, format) if format and isinstance(word, int) else word
            self.wrong_words.append(f"{expression(path)}[{at}] is {shown}")
        return _by_key(facts)

    def words(self, rights: Any, got: list[int], format: Format) -> list[int | str]:
        def one(right: Any, word: int) -> int | str:
            if isinstance(right, Drawn) or (
                isinstance(right, Loose) and matches(right, word, format)
            ):
                return OPEN
            return "wrong" if self.has_random_words and word != right else word

        return list(map(one, _padded(rights), got))


def _padded(rights: Any) -> Any:
    return chain(rights if isinstance(rights, tuple) else (), repeat(None))


def _by_key(facts: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted(facts.items())
