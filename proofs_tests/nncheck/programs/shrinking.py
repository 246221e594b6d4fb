"""Making a failing program small.

Each way to simplify a program is a switch. Hypothesis's shrinker searches for the most switches
that can be thrown while the program still fails. Working on the finished program, and not on the
draws behind it, keeps every handle pointing at the same object, and shrinks witnesses too.
"""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields, replace
from functools import cache
from random import Random
from typing import Any

from hypothesis import find
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from nncheck.programs.format import Program, handles_in
from nncheck.programs.settings import hypothesis_settings
from nncheck.programs.tracing import Trace, trace_covered
from nnspec.machine import operations as ops
from nnspec.profiles import Profile

Edit = Callable[[list[ops.Op | None]], None]
MAKERS = (ops.NewModule, ops.NewLinear, ops.NewTensor, ops.NewCheckpoint)
PLAIN_TENSOR = {"dtype": "float32", "shape": (1,), "words": (0x3F800000,)}


def length(program: Program) -> int:
    """How many operations a program has, apart from making its inputs."""
    return sum(not isinstance(op, MAKERS) for op in program)


def shrink(profile: Profile, program: Program, fails: Callable[[Trace], bool]) -> Program:
    @cache
    def still_fails(candidate: Program) -> bool:
        return bool(candidate) and fails(trace_covered(profile, candidate))

    def covered(candidate: Program) -> Program:
        return _without_unused(trace_covered(profile, candidate).program)

    while True:
        before = program
        for edits_for in (_drops, _redirections, _simplifications):
            program = _search(program, list(edits_for(program)), covered, still_fails)
        if program == before:
            return _renumbered(program)


def _search(
    program: Program,
    edits: list[Edit],
    covered: Callable[[Program], Program],
    fails: Callable[[Program], bool],
) -> Program:
    @cache
    def edited(thrown: tuple[bool, ...]) -> Program:
        draft: list[ops.Op | None] = list(program)
        for edit, chosen in zip(edits, thrown, strict=True):
            if chosen:
                edit(draft)
        return covered(tuple(filter(None, draft)))

    # A switch is thrown at 0, which is where the shrinker heads and where a draw seldom lands.
    switch = st.sampled_from(range(4 * len(edits) + 1))
    switches = st.tuples(*[switch] * len(edits)).map(lambda drawn: tuple(n == 0 for n in drawn))
    try:
        best = find(
            switches,
            lambda s: fails(edited(s)),
            settings=hypothesis_settings(100, shrink=True),
            random=Random(0),
        )
    except NoSuchExample:  # the backend does not fail the same way twice
        return program
    return edited(best)


def _at(index: int, **changes: Any) -> Edit:
    def edit(draft: list[ops.Op | None]) -> None:
        op = draft[index]
        draft[index] = replace(op, **changes) if op and changes else None

    return edit


def _drops(program: Program) -> Iterator[Edit]:
    return (_at(index) for index, op in enumerate(program[:-1]) if not isinstance(op, MAKERS))


def _redirections(program: Program) -> Iterator[Edit]:
    """Act on a child, not its parent, so that the link between them can go."""
    for link, op in enumerate(program):
        if isinstance(op, ops.SetAttr | ops.Register) and str(op.value).startswith("m"):
            yield _merge(link, str(op.value), op.module)


def _merge(link: int, child: str, parent: str) -> Edit:
    def edit(draft: list[ops.Op | None]) -> None:
        draft[link] = None
        for index, op in enumerate(draft):
            if op is not None and vars(op).get("module") == parent:
                _at(index, module=child)(draft)

    return edit


def _simplifications(program: Program) -> Iterator[Edit]:
    for index, op in enumerate(program):
        for field in fields(op):
            value = getattr(op, field.name)
            is_needed = field.name == "device" and value != "simulated"  # the backend's own
            if field.default not in (MISSING, value) and not is_needed:
                yield _at(index, **{field.name: field.default})
        if isinstance(op, ops.NewTensor) and op.words is not None:
            if any(getattr(op, name) != value for name, value in PLAIN_TENSOR.items()):
                yield _at(index, **PLAIN_TENSOR)
            if op.dtype != "float32" and any(word > 1 for word in op.words):
                yield _at(index, words=tuple(min(word, 1) for word in op.words))
        if isinstance(op, ops.InitWeights):
            rows = op.spec.overrides
            for row in range(len(rows)):
                yield _at(index, spec=replace(op.spec, overrides=rows[:row] + rows[row + 1 :]))


def _without_unused(program: Program) -> Program:
    used = {handle for op in program for name, handle in handles_in(op).items() if name != "into"}
    needed = (op for op in program[:-1] if not isinstance(op, MAKERS) or op.into in used)
    return (*needed, *program[-1:])


def _renumbered(program: Program) -> Program:
    names: dict[str, str] = {}
    for op in program:
        if into := handles_in(op).get("into"):
            names[into] = f"{into[0]}{sum(name[0] == into[0] for name in names)}"
    renamed = []
    for op in program:
        changes: Any = {field: names[old] for field, old in handles_in(op).items() if old in names}
        # A hook may name a handle that never comes to exist, and must not gain one.
        if isinstance(op, ops.AddHook) and op.removes and op.removes not in names:
            changes["removes"] = "h999"
        renamed.append(replace(op, **changes))
    return tuple(renamed)
