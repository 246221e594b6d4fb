"""What the rewritten spec calls. On plain lists and dicts, each does what Python does."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from nncheck.proofs.symbolic.collections import (
    ANY_ENTRIES,
    ANY_VALUES,
    Collection,
    Many,
    Names,
    Rest,
    Table,
    joined,
    members,
)
from nncheck.proofs.symbolic.induction import Loop
from nncheck.proofs.symbolic.paths import Refuted, Undecided, assume, current, either
from nncheck.proofs.symbolic.rewriting import RUNTIME, recompiled
from nncheck.proofs.symbolic.unknowns import ANYTHING, Unknown, is_untracked
from nnspec.machine.outcomes import Unspecified

__all__ = ["ANYTHING", "opened", "replaced"]

_invariants: dict[str, Rest] = {}


@cache
def _holders(function: object) -> list[tuple[ModuleType, str]]:
    modules = [module for name, module in sys.modules.items() if name.startswith("nnspec.")]
    return [(m, name) for m in modules for name, value in vars(m).items() if value is function]


@contextmanager
def replaced(contracts: Mapping[Any, Any]) -> Iterator[None]:
    """Wherever the spec calls one of the keys, it calls the value."""
    places = [(module, name, real) for real in contracts for module, name in _holders(real)]
    try:
        for module, name, real in places:
            setattr(module, name, contracts[real])
        yield
    finally:
        for module, name, real in places:
            setattr(module, name, real)


@contextmanager
def opened(*modules: ModuleType, **invariants: Rest) -> Iterator[None]:
    """These modules run their rewritten code. An invariant is named for its variable."""
    functions = [entry for module in modules for entry in recompiled(module)]
    try:
        _invariants.update(invariants)
        for module in modules:
            setattr(module, RUNTIME, sys.modules[__name__])
        for function, _, rewritten in functions:
            function.__code__ = rewritten
        yield
    finally:
        _invariants.clear()
        for function, own, _ in functions:
            function.__code__ = own


def _is_open(value: object) -> bool:
    return isinstance(value, Collection) and value.is_open


def loop(iterable: Any, site: str, names: list[str]) -> Loop:
    frame = sys._getframe(1)
    return Loop(iterable, site, lambda: list(map(frame.f_locals.get, names)))


def flattened(iterable: Any, body: Callable[[Any], list[Any]], site: str, is_dict: bool) -> Any:
    """One `for` of a comprehension. `body` gives no list of results for a member, or one."""
    source = members(iterable)
    turns = Loop(source, site, lambda: body) if site else None
    parts: list[Any] = []
    for member in turns or source.known:
        results = body(member)
        if is_dict and turns and turns.is_in_step:
            for key, _ in joined(results).known:
                if not is_untracked(key):
                    raise Refuted(f"another member takes the key {key}, at {site}")
        parts += results
    if source.is_open:
        parts.append(Many((), Rest(lambda: joined(body(source.sample())).any_member())))
    whole = joined(parts)
    return whole if whole.is_open else whole.known


def table_of(pairs: Any) -> Any:
    if not _is_open(pairs):
        return dict(pairs)
    table = Table((), pairs.rest)
    for key, value in pairs.known:
        table[key] = value
    return table


def empty_list(variable: str) -> Many:
    return Many((), _invariants.get(variable, ANY_VALUES), is_open=False)


def empty_dict(variable: str) -> Table:
    return Table((), _invariants.get(variable, ANY_ENTRIES), is_open=False)


def set_of(names: list[Any]) -> Any:
    return Names(names) if any(map(is_untracked, names)) else set(names)


def merged(parts: list[Any]) -> Any:
    """A dict display. Each part is a pair, or a mapping to unpack."""
    pairs = joined([part] if type(part) is tuple else part.items() for part in parts)
    if isinstance(parts[0], Table):
        pairs.rest = Rest(pairs.rest.sample, parts[0].rest.admits)
    return table_of(pairs)


def require(condition: Callable[[], object], otherwise: str) -> None:
    """A premise that the stand-ins cannot evaluate is not assumed."""
    try:
        holds = bool(condition())
    except Undecided:
        return
    if not holds:
        raise Unspecified(otherwise)


def dict_(source: Any = ()) -> Any:
    if isinstance(source, Table):
        return source.copy()
    if _is_open(source):
        return table_of(flattened(source, lambda pair: [[pair]], _caller(), is_dict=True))
    return dict(source)


def dict_fromkeys_(keys: Any) -> Any:
    if not _is_open(keys):
        return dict.fromkeys(keys)
    every = members(keys)

    def another() -> Any:
        assume((key := every.sample()) not in every.known)
        return key

    rest = Many(every.known, Rest(another))
    return table_of(flattened(rest, lambda key: [[(key, None)]], _caller(), is_dict=True))


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{frame.f_code.co_name}:{frame.f_lasti}"


def _sequence(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def convert(source: Any = ()) -> Any:
        return joined([source]) if _is_open(source) else builtin(source)

    return convert


list_, tuple_, set_, sorted_ = _sequence(list), _sequence(tuple), _sequence(set), _sequence(sorted)


def len_(sized: Any) -> Any:
    is_unknown = _is_open(sized) or isinstance(sized, Unknown)
    return Unknown(f"size {current().fresh()}", None) if is_unknown else len(sized)


def any_(answers: Any) -> bool:
    answers = members(answers)
    return any(answers.known) or (answers.is_open and either(False, True))


def all_(answers: Any) -> bool:
    answers = members(answers)
    return all(answers.known) and (not answers.is_open or either(False, True))
