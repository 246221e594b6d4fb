"""A divergence in words: a title that says what was done and what went wrong, and the values."""

import keyword
import re
from typing import Any, get_args

from nncheck.check.judging.blocks import place_of
from nncheck.check.judging.differences import Difference, Divergence, Path
from nncheck.drivers.cases import CASES
from nncheck.drivers.cases.structures.nodes import features
from nncheck.programs.block_forms import BlockOp
from nncheck.programs.checks import RunCase, is_on_a_layer, structure_in
from nncheck.programs.format import name_of
from nncheck.programs.numbers.describe import describe
from nncheck.programs.structure_cases import class_of
from nnspec.fixtures import ContainerKind
from nnspec.machine import operations as ops
from nnspec.machine.outcomes import ANY_TEXT, Object
from nnspec.numbers.formats import parse_format

# The state that a tag stands for, from the most telling.
_MEETS = {
    "cycle": "a cycle",
    "tied": "tied slots",
    "shared": "a shared child",
    "empty": "an empty slot",
    "LazyLinear": "a lazy layer",
    "Described": "a class attribute or property",
    **{kind: f"a {kind}" for kind in (*get_args(ContainerKind), "BatchNorm")},
    "meta": "a meta tensor",
    "hooked": "a hook",
    "storage-free": "a storage-free tensor",
    "complex": "a complex tensor",
    "integer": "an integer tensor",
    "no elements": "an empty tensor",
    "gradient": "a gradient",
    "digit name": "a name of digits",
    "Stateful": "extra state",
    "Migrating": "an override",
    "Patched": "an override",
    "Overriding": "an override",
    "Recording": "an override",
    "non-persistent": "a non-persistent buffer",
    "buffer": "a buffer",
    "depth 2": "a deep tree",
    "3 modules": "several children",
    "nested": "a child",
}
_ACCEPTS = {
    "load.wrong-shape": "accepts a value of another shape",
    "load.one-element-into-scalar": "accepts one element for a scalar",
    "load.not-a-tensor": "accepts a value that is no tensor",
    "load.missing-keys": "accepts a checkpoint that lacks a key",
    "load.unexpected-keys": "accepts a key that has no slot",
    "load.uses-every-key": "ignores keys without a word",
    "load.lossy-cast": "drops part of a value without a word",
    "load.tie-conflict": "accepts two values for one tensor",
}
_RESULTS = {
    "load": "reports other keys",
    "walk": "lists other members",
    "call": "gives another output or gradient",
    "repr": "prints other text",
}


def attribute(owner: str, name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{owner}.{name}" if is_plain else f"getattr({owner}, {name!r})"


def expression(path: Path) -> str:
    text: str = path[0]
    for kind, name in path[1:]:
        text = attribute(text, name) if kind == "read" else f"{text}[{name!r}]"
    return text


def title(divergence: Divergence) -> str:
    op, difference = divergence.program[-1], divergence.difference
    if divergence.where:
        return f"{divergence.where} {divergence.wrong}"
    if given := structure_in(op):
        having = class_of(given.layer) or ", ".join(sorted(features(given.root)))
        way = given.form if given.way == "model_of" else f"{given.way}() {given.form}".strip()
        done = f"{way or 'reading'}{f', with {having}' * bool(having)}"
        what = CASES[vars(op)["name"]].title
        return f"{what}: {done}" if difference else f"{done}: {divergence.wrong}"
    if isinstance(op, RunCase):
        if difference and divergence.wrong != "fails":  # it may not have come to its own point
            return f"`{difference.fact.replace('driver.', '')}` {divergence.wrong}"
        return CASES[op.name].title
    if difference is None:
        return f"{_done(op, divergence)}: {divergence.wrong}"
    flags = [tag for tag in sorted(divergence.tags) if re.fullmatch(r"\w+=(True|False)", tag)]
    is_numbered = not divergence.tags.isdisjoint(("Sequential", "ModuleList", "ParameterList"))
    telling = divergence.tags - {"digit name"} if is_numbered else divergence.tags
    met = list(dict.fromkeys(words for tag, words in _MEETS.items() if tag in telling))
    met = [words for words in met if words != _MEETS["storage-free"] or _MEETS["meta"] not in met]
    met = met[:-1] if len(met) > 1 and met[-1] == _MEETS["nested"] else met
    having = " and ".join([*flags[:2], *met][:2])
    setting = f"{' in a tree' * isinstance(op, ops.SetAttr)} with {having}" if having else ""
    return f"{_done(op, divergence)}{setting} {_went_wrong(divergence, difference)}"


def _done(op: ops.Op, divergence: Divergence) -> str:
    if isinstance(op, ops.SetAttr):
        kinds = {"p": "a parameter", "t": "a tensor", "m": "a module", "N": "None"}
        return f"Assigning {kinds.get(str(op.value)[0], 'a value')}"
    return op.does or f"{getattr(op, 'method', name_of(op))}()"


def _went_wrong(divergence: Divergence, difference: Difference) -> str:
    expected, got = difference.expected, difference.got
    if divergence.clause.id == "tensor.arguments-unchanged":
        return f"changes its argument: it {divergence.wrong}"
    match difference.check:
        case "raises" if difference.code == "accepts":
            return _ACCEPTS.get(divergence.clause.id, "succeeds, but should raise")
        case "raises":
            return (
                f"{divergence.wrong}, not {expected[0] if len(expected) == 1 else 'a plain error'}"
            )
        case "warns":
            return "does not warn" if expected else "warns"
        case "result" if difference.fact == "members":
            return "leaves out a member, or lists what is none"
        case "result" | "log" if difference.fact:
            what = "gives its items" if difference.check == "result" else "makes its calls"
            return f"{what} in another order"
        case "result":
            texts = _shown(divergence, got), _shown(divergence, expected[0])
            short = f"gives {texts[0]}, not {texts[1]}"
            longer = _RESULTS.get(name_of(divergence.program[-1]), "gives a wrong result")
            return short if len(short) < 40 else longer
        case "log" if isinstance(got, list) and len(got) != len(expected[0]):
            return (
                "skips a hook or override" if len(got) < len(expected[0]) else "makes an extra call"
            )
        case "log":
            return "gives a hook or override other arguments"
    return divergence.wrong


def detail(divergence: Divergence, difference: Difference) -> str:
    op, expected, got = divergence.program[-1], difference.expected, difference.got
    place = expression(difference.path) if difference.path else ""
    match difference.check:
        case "case" if structure_in(op) or is_on_a_layer(op):
            return str(got).partition(": ")[2]
        case "case":
            return f"{divergence.clause.rule}   got {got}"
        case "raises" | "returns":
            options = ["no error"] * (difference.check == "returns") + expected
            return f"expected {' or '.join(options)}   got {got}"
        case "result" | "log":
            options = [_shown(divergence, option) for option in expected]
            return f"expected {' or '.join(options)}   got {_shown(divergence, got)}"
        case "word":
            target = parse_format(difference.dtype)
            place = f"{place} {difference.fact}[{difference.index}]"
            if isinstance(op, ops.Cast):
                inputs = [describe(word, parse_format(op.source)) for word in op.words]
                place = f"input {', '.join(inputs[:2])}{', ...' * (len(inputs) > 2)}"
            if isinstance(op, BlockOp):
                place = place_of(op, difference)
            return f"{place}   expected {describe(expected, target)}   got {describe(got, target)}"
        case "same" | "shares" | "same-word" | "other-words" if difference.other:
            when = "" if difference.other.step == len(divergence.program) - 1 else "the earlier "
            should = "should" if expected else "should not"
            claim = {
                "same": f"{should} be",
                "shares": f"{should} share storage with",
                "same-word": "should have the values of",
                "other-words": "should differ from",
            }
            return f"{place} {claim[difference.check]} {when}{expression(difference.other.path)}"
        case "statistic":
            return f"{place}   expected {expected[0]}   got {got:.3g}"
        case "absent":
            return f"{place} should {'not ' if expected else ''}have {got!r}"
        case "listed":
            return f"{place} should give its registered {expected!r}"
        case "mentions":
            wanted = " or ".join(" and ".join(map(repr, names)) for names in expected[:3])
            return f"expected a message with {wanted}   got {got!r}"
        case "warns":
            return f"expected {'a' if expected else 'no'} warning"
    return f"{place} {difference.fact}   expected {expected!r}   got {_shown(divergence, got)}"


def _shown(divergence: Divergence, value: Any) -> str:
    """A value of the spec's or of the backend's, with each object under a name that it has."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shown(divergence, item) for item in value)}]"
    if value is ANY_TEXT:
        return "any text"
    if isinstance(value, dict) and "id" in value:
        value = Object(divergence.ids.get(value["id"]))  # type: ignore[arg-type]
    if isinstance(value, Object):
        seen = divergence.sightings.get(value.ref)
        return expression(seen.path) if seen else "another object"
    return repr(value)
