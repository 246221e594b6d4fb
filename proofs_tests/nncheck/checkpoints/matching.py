"""Which of B's keys stands for which of A's, among the keys that only one side has."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nncheck.checkpoints.differences import Difference, compare_tensors, kind_of
from nncheck.checkpoints.losses import recast
from nncheck.checkpoints.roundings import methods, words_of
from nnimpl.files import Stored
from nnimpl.files.checkpoint import Scalar, quote

Entries = dict[str, object]
# What a new name has in place of what, such as ("gamma", "weight") or ("", "default").
Edit = tuple[tuple[str, ...], tuple[str, ...]]

MAX_PREFIX_PARTS = 6
_MOST_EDITS = 32
_PREFIX_END = re.compile(r"[./]")


def inverse(pairs: dict[str, str]) -> dict[str, str]:
    return {new: old for old, new in pairs.items()}


def match_keys(a: Entries, b: Entries, pairs: dict[str, str]) -> list[Difference]:
    """Add to `pairs` the keys that have another prefix or name in B, and say which those are."""

    def unpaired() -> tuple[Entries, Entries]:
        taken = inverse(pairs)
        return {k: a[k] for k in a if k not in pairs}, {k: b[k] for k in b if k not in taken}

    found, old, new = [], "", ""
    olds, news = unpaired()
    if prefixes := _find_prefixes(olds, news, least=min(len(a), len(b)) // 2 + 1):
        old, new = prefixes
        moved = {key: new + key.removeprefix(old) for key in olds if key.startswith(old)}
        moved = {key: other for key, other in moved.items() if other in news}
        pairs |= moved
        sides = [
            f"{quote(prefix)} in {side}" for prefix, side in ((old, "A"), (new, "B")) if prefix
        ]
        alone = " only" * (len(sides) == 1)
        detail = f"keys begin with {' and with '.join(sides)}{alone}; {len(moved):,} then match"
        found.append(Difference(old, "prefix", detail, key_in_b=new))
        olds, news = unpaired()
    # Under the prefixes, so that a name's own change is what is left.
    bare_olds, bare_news = _without(old, olds), _without(new, news)
    renames = _find_renames(
        {bare: a[key] for bare, key in bare_olds.items()},
        {bare: b[key] for bare, key in bare_news.items()},
    )
    for before, after in ((bare, renames[bare]) for bare in bare_olds if bare in renames):
        key = bare_olds[before]
        pairs[key] = bare_news[after]
        detail = " -> ".join(quote(".".join(parts)) for parts in _edit_of(before, after))
        found.append(Difference(key, "renamed", detail, key_in_b=pairs[key]))
    return found


def _without(prefix: str, entries: Entries) -> dict[str, str]:
    """Each key by what follows the prefix, unless that would make two of them one."""
    bare = {key.removeprefix(prefix): key for key in entries}
    return bare if len(bare) == len(entries) else {key: key for key in entries}


def _find_prefixes(a: Entries, b: Entries, least: int) -> tuple[str, str] | None:
    """The prefixes in A and in B under which most keys agree, if `least` of them do."""
    first, second = _by_prefix(a), _by_prefix(b)
    best, most = None, least - 1
    for old in (prefix for prefix, rests in first.items() if len(rests) >= least):
        for new in (prefix for prefix, rests in second.items() if len(rests) > most):
            shared = first[old] & second[new]
            count = sum(_is_alike(a[old + rest], b[new + rest]) for rest in shared)
            # One key is too little to show that a prefix took the place of another.
            if count > most and (count > 1 or not old or not new):
                best, most = (old, new), count
    return best


def _by_prefix(entries: Entries) -> dict[str, set[str]]:
    """What follows each prefix. The shortest prefixes come first."""
    found: dict[str, set[str]] = {}
    for key in entries:
        ends = [0, *(match.end() for match in _PREFIX_END.finditer(key))]
        for end in ends[: MAX_PREFIX_PARTS + 1]:
            found.setdefault(key[:end], set()).add(key[end:])
    return dict(sorted(found.items(), key=lambda item: len(item[0])))


def _is_alike(a: object, b: object) -> bool:
    if isinstance(a, Stored) and isinstance(b, Stored):
        return sorted(a.shape) == sorted(b.shape)
    return not isinstance(a, Stored) and not isinstance(b, Stored)


def _find_renames(a: Entries, b: Entries) -> dict[str, str]:
    """Tensors with the same values, then those whose names changed in the same way as theirs."""
    pairs: dict[str, str] = {}
    for olds, news in _by_values(a, b):
        found = list(zip(sorted(olds), sorted(news), strict=False))
        # Among equal tensors, such as fresh biases, only the names can say which is which.
        if len(olds) == len(news) and len({_edit_of(*pair) for pair in found}) == 1:
            pairs |= {
                old: new
                for old, new in found
                if old not in pairs and _is_same(olds[old], news[new])
            }
    taken = set(pairs.values())
    edits = Counter(_edit_of(*pair) for pair in pairs.items()).most_common(_MOST_EDITS)
    # An edit that only adds parts is tried from B's side, where they can be found and removed.
    for (removed, added), _ in edits:
        proposed = (
            ((key, new) for key in a for new in _edited(key, removed, added))
            if removed
            else ((old, key) for key in b for old in _edited(key, added, removed))
        )
        for old, new in proposed:
            is_free = old in a and new in b and old not in pairs and new not in taken
            if is_free and _is_alike(a[old], b[new]):
                pairs[old] = new
                taken.add(new)
    return pairs


def _is_same(old: Stored, new: Stored) -> bool:
    return all(f.kind == "transposed" or f.only_rounded for f in compare_tensors("", old, new))


def _edit_of(old: str, new: str) -> Edit:
    first, second = old.split("."), new.split(".")
    for _ in ("from the start", "from the end"):
        first.reverse()
        second.reverse()
        while first and second and first[-1] == second[-1]:
            del first[-1], second[-1]
    return tuple(first), tuple(second)


def _edited(key: str, removed: tuple[str, ...], added: tuple[str, ...]) -> Iterator[str]:
    parts = tuple(key.split("."))
    for at in range(len(parts)):
        if parts[at : at + len(removed)] == removed:
            yield ".".join(parts[:at] + added + parts[at + len(removed) :])


def _by_values(a: Entries, b: Entries) -> Iterator[tuple[dict[str, Stored], dict[str, Stored]]]:
    """Groups that seem to hold the same values, in any order of axes, once A is cast as B is."""
    olds, news = _by_sizes(a), _by_sizes(b)
    for sizes in (sizes for sizes in news if sizes in olds):
        for scalar in dict.fromkeys(stored.scalar for stored in news[sizes].values()):
            groups: dict[int, tuple[dict[str, Stored], dict[str, Stored]]] = {}
            for key, stored in news[sizes].items():
                if stored.scalar == scalar:
                    groups.setdefault(_fingerprint(stored, scalar), ({}, {}))[1][key] = stored
            for key, stored in olds[sizes].items():
                can_cast = kind_of(stored.scalar) == kind_of(scalar) and (
                    stored.scalar == scalar or methods(stored.scalar, scalar)
                )
                if can_cast and (group := groups.get(_fingerprint(stored, scalar))):
                    group[0][key] = stored
            yield from groups.values()


def _by_sizes(entries: Entries) -> dict[tuple[int, ...], dict[str, Stored]]:
    found: dict[tuple[int, ...], dict[str, Stored]] = {}
    for key, entry in entries.items():
        if isinstance(entry, Stored) and entry.count:
            found.setdefault(tuple(sorted(entry.shape)), {})[key] = entry
    return found


def _fingerprint(stored: Stored, scalar: Scalar) -> int:
    """A sum of scrambled words, which their order does not change."""
    total = 0
    for block in stored.blocks():
        cast = block if stored.scalar == scalar else recast(block, stored.scalar, scalar)
        words = words_of(cast, scalar).astype(np.uint64)
        words *= np.uint64(0x9E3779B97F4A7C15)
        total += int((words ^ words >> np.uint64(32)).sum())
    return total % 2**64
