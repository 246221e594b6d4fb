"""A structure as a value: what it holds, where, and the same structure with one part changed."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

Key = str | int
Place = tuple[int, ...]  # the position of a member at each level

NAMES = ("a", "a_b", "weight", "bias", "extra")  # of a module's members; the last is never drawn
PLAIN_CONTAINERS = ("list", "tuple", "namedtuple", "dict", "ordered-dict")
OWN_CONTAINERS = ("own-list", "own-dict", "sequential")
CONTAINERS = (*PLAIN_CONTAINERS, *OWN_CONTAINERS)
KEYED = ("module", "dict", "own-dict", "ordered-dict")
ARRAYS = ("parameter", "subclass", "scalar", "bfloat16", "large", "buffer", "integer", "bare")
OTHERS = {"none": "None", "number": "7", "zero": "0", "text": "'text'", "function": "abs"}
KINDS = ("module", *CONTAINERS, *ARRAYS, *OTHERS)
MOST_NUMBER = 120  # with SHIFT, every value is exact in bfloat16
SHIFT = 128
LONG, DEEP = 11, 8  # eleven members put "10" before "2" in a sort


class Node(NamedTuple):
    """`number` is a module's label or an array's value. Nodes with one number are one object."""

    kind: str
    number: int = 0
    members: tuple[tuple[Key, "Node"], ...] = ()

    def walk(self) -> tuple[tuple[Place, "Node"], ...]:
        """Every member with its place, and first the node itself."""
        return _walk(self)

    def places(self, *kinds: str) -> list[Place]:
        return [place for place, node in self.walk() if node.kind in kinds]

    def at(self, place: Place) -> "Node":
        return self.members[place[0]][1].at(place[1:]) if place else self

    def holding(self, members: Any) -> "Node":
        """`members` are pairs; those of a sequence get their positions as keys."""
        pairs = members if self.kind in KEYED else enumerate(member for _, member in members)
        return self._replace(members=tuple(pairs))

    def replaced(self, place: Place, new: "Node | None") -> "Node":
        """None removes the member."""
        if not place:
            assert new is not None
            return new
        members = list(self.members)
        key, old = members[place[0]]
        inner = old.replaced(place[1:], new) if place[1:] else new
        members[place[0] : place[0] + 1] = [(key, inner)] if inner else []
        return self.holding(members)

    def shifted(self) -> "Node":
        """The same structure, with other values in every array."""
        number = self.number + SHIFT * (self.kind in ARRAYS)
        return Node(self.kind, number, tuple((k, member.shifted()) for k, member in self.members))

    def everywhere(self, old: "Node", new: "Node") -> "Node":
        """With one object in the place of another, wherever that is."""
        members = tuple((key, member.everywhere(old, new)) for key, member in self.members)
        return new if self == old else self._replace(members=members)

    def owner(self, place: Place) -> Place:
        """The place of the nearest module above."""
        above = (place[:depth] for depth in reversed(range(len(place))))
        return next(one for one in above if self.at(one).kind == "module")

    def without_modules(self) -> "Node":
        kinds = {"module": "dict", "own-dict": "dict", "own-list": "list", "sequential": "list"}
        members = tuple((key, member.without_modules()) for key, member in self.members)
        return Node(kinds.get(self.kind, self.kind), self.number * (self.kind in ARRAYS), members)

    def repeated(self) -> tuple["Node", ...]:
        """The objects that are in several places, with those inside others first."""
        return _repeated(self)


@lru_cache(maxsize=4096)
def _walk(root: Node) -> tuple[tuple[Place, Node], ...]:
    members = enumerate(member for _, member in root.members)
    return ((), root), *(((at, *place), node) for at, one in members for place, node in _walk(one))


@lru_cache(maxsize=256)
def _repeated(root: Node) -> tuple[Node, ...]:
    nodes = [node for _, node in root.walk() if node.number]
    counts = Counter(node.number for node in nodes)
    found = {node.number: node for node in nodes if counts[node.number] > 1}
    return tuple(sorted(found.values(), key=lambda node: len(node.walk())))


def sort_of(node: Node) -> str:
    """Its kind, with all arrays as one, and all plain values and all containers likewise."""
    sorts = {"array": ARRAYS, "plain": OTHERS, "container": CONTAINERS}
    return next((name for name, kinds in sorts.items() if node.kind in kinds), node.kind)


def node_from(data: Any) -> Node:
    kind, number, members = data
    return Node(kind, number, tuple((key, node_from(member)) for key, member in members))


def is_sound(root: Node) -> bool:
    """Scripts print a structure's keys and numbers, so a stored one may hold nothing else."""
    nodes = [node for _, node in root.walk()]
    numbered = {node for node in nodes if node.number}
    is_one_each = len(numbered) == len({node.number for node in numbered})
    return root.kind == "module" and is_one_each and all(map(_is_sound, nodes))


def _is_sound(node: Node) -> bool:
    keys, is_numbered = [key for key, _ in node.members], node.kind in ("module", *ARRAYS)
    if node.kind not in KINDS or type(node.number) is not int:
        return False
    if not (0 < node.number <= MOST_NUMBER if is_numbered else node.number == 0):
        return False
    if node.kind not in ("module", *CONTAINERS):
        return not keys
    if node.kind not in KEYED:
        is_sized = node.kind != "namedtuple" or len(keys) in (0, 2)
        is_layers = node.kind != "sequential" or all(m.kind == "module" for _, m in node.members)
        return is_sized and is_layers and list(map(repr, keys)) == list(map(str, range(len(keys))))
    if node.kind == "module":
        return len(set(keys)) == len(keys) and set(keys) <= set(NAMES[:-1])
    is_text = all(type(key) is str and re.fullmatch(r"\w+", key, re.ASCII) for key in keys)
    return len(set(keys)) == len(keys) and (is_text or all(type(key) is int for key in keys))


@lru_cache(maxsize=256)
def features(root: Node) -> frozenset[str]:
    """What a structure has beyond modules and parameters under names."""
    found = {"shared" if node.kind == "module" else "tied" for node in root.repeated()}
    for place, node in root.walk():
        keys, kinds = [key for key, _ in node.members], {m.kind for _, m in node.members}
        holds = {
            node.kind: node.kind not in ("module", "parameter"),
            "int-keys": node.kind in KEYED and any(type(key) is int for key in keys),
            "digit-keys": any(type(key) is str and key.isdigit() for key in keys),
            "private-keys": any(type(key) is str and key.startswith("_") for key in keys),
            "mixed": node.kind in OWN_CONTAINERS and kinds - {"module", *OWN_CONTAINERS},
            "nested": node.kind in CONTAINERS and not kinds.isdisjoint(CONTAINERS),
            "empty": node.kind in CONTAINERS and not keys,
            "long": len(keys) >= LONG,
            "deep": len(place) >= DEEP,
        }
        found |= {feature for feature, is_so in holds.items() if is_so}
    return frozenset(found)
