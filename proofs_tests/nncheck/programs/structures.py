"""Structures to try the laws on: a small one of each kind, drawn ones, and smaller forms of one."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from random import Random
from typing import Any

from nncheck.drivers.cases.structures.nodes import (
    ARRAYS,
    CONTAINERS,
    KEYED,
    MOST_NUMBER,
    NAMES,
    OTHERS,
    Key,
    Node,
    is_sound,
)

DEEPEST, WIDEST = 12, 20
KEYS: dict[str, Sequence[Key]] = {
    "words": ("x", "weight", "xy", *(f"k{n}" for n in range(WIDEST))),
    "digits": tuple(map(str, range(WIDEST))),
    "scattered digits": ("10", "2", "0"),
    "padded digits": ("01", "1", "2"),
    "private words": ("_x", "x_", "__y"),
    "words and digits": ("0", "x", "1"),
    "ints": tuple(range(WIDEST)),
    "scattered ints": (10, 2, 5),
}


class _Maker:
    """Each module and array that it makes is a new object."""

    def __init__(self) -> None:
        self.numbers = count(1)

    def leaf(self, kind: str = "parameter") -> Node:
        return Node(kind, next(self.numbers) if kind in ARRAYS else 0)

    def holder(self, kind: str, members: Sequence[Node], keys: Sequence[Key] = ()) -> Node:
        names = keys or (NAMES[:-1] if kind == "module" else KEYS["words"])
        node = Node(kind, next(self.numbers) if kind == "module" else 0)
        members = members[:2] if kind == "namedtuple" else members
        return node.holding(list(zip(names, members, strict=False)))

    def model(self, *members: Node) -> Node:
        return self.holder("module", members)

    def layer(self, *kinds: str) -> Node:
        return self.holder("module", [*map(self.leaf, kinds or ["parameter"])], NAMES[2:4])

    def layers(self, size: int) -> list[Node]:
        return [self.layer() for _ in range(size)]


@cache
def samples() -> list[Node]:
    """The same on every seed. Each has one feature, so that one fault does not hide another."""
    makers: list[Any] = [
        lambda m: m.model(m.leaf(), m.layer("parameter", "parameter")),
        lambda m: m.model(m.leaf()),
        lambda m: m.model(m.model(m.layer(), m.leaf()), m.layer(), m.leaf()),
        lambda m: m.model(m.model(), *map(m.leaf, ("number", "parameter", "function"))),
        lambda m: m.model(m.layer("buffer", "integer"), m.leaf("buffer"), m.leaf()),
        *(lambda m, k=kind: m.model(m.layer(k), m.leaf()) for kind in (*ARRAYS[1:5], "bare")),
        lambda m: m.model(m.layer("integer"), m.leaf()),
        *(
            lambda m, k=kind: m.model(w := m.leaf(k), m.model(w))
            for kind in ("parameter", "buffer")
        ),
        lambda m: m.model(child := m.layer(), m.model(child), m.layer()),
        lambda m: m.model(child := m.model(m.layer("buffer")), child, child),
        lambda m: m.model(w := m.leaf(), w, m.model(w)),
        lambda m: m.model(m.leaf("zero"), m.leaf("none"), m.leaf("text"), m.leaf()),
    ]
    for kind in CONTAINERS:
        makers += [lambda m, k=kind, f=filling: m.model(f(m, k), m.leaf()) for filling in _FILLINGS]
    for kind in KEYED[1:]:
        for keys in list(KEYS.values())[1:]:
            makers.append(lambda m, k=kind, s=keys: m.model(m.holder(k, m.layers(12), s)))
    makers.append(lambda m: m.model(m.holder("dict", [m.leaf(), m.leaf()], KEYS["private words"])))
    return list(dict.fromkeys(filter(is_sound, (make(_Maker()) for make in makers))))


_FILLINGS: tuple[Any, ...] = (
    lambda m, kind: m.holder(kind, m.layers(2)),
    lambda m, kind: m.holder(kind, [m.leaf(), m.leaf(), m.leaf()]),
    lambda m, kind: m.holder(kind, []),
    lambda m, kind: m.holder(kind, [m.holder(kind, []), m.holder(kind, [])]),
    lambda m, kind: m.holder(kind, m.layers(12)),
    lambda m, kind: m.holder(kind, [m.model(), m.layer(), m.model(), m.model(m.layer())]),
    lambda m, kind: m.holder(
        kind, [m.leaf("function"), m.layer(), m.leaf("none"), m.leaf(), m.leaf("number")]
    ),
    lambda m, kind: m.holder(kind, [m.holder(kind, m.layers(2)), m.holder(kind, m.layers(2))]),
    lambda m, kind: m.holder(
        kind, [m.holder("dict", [m.layer(), m.leaf()]), m.holder("list", [m.leaf(), m.layer()])]
    ),
    lambda m, kind: m.holder(kind, [m.leaf("buffer"), m.leaf("zero"), m.leaf("buffer")]),
    lambda m, kind: m.holder(kind, [child := m.layer(), child]),
    lambda m, kind: m.holder(kind, [weight := m.leaf(), weight]),
)


def drawn(dice: Random, kinds: Sequence[str], size: str = "") -> Node:
    """Of a few of these kinds of container and array. `size` may be `deep` or `wide`."""
    m, made = _Maker(), list[Node]()
    containers = [kind for kind in kinds if kind in CONTAINERS]
    holders = ["module", *dice.sample(containers, min(2, len(containers)))]
    arrays = [kind for kind in kinds if kind in ARRAYS and kind != "large"]
    leaves = [*["parameter"] * 4, dice.choice(arrays), dice.choice(list(OTHERS))]
    keys = dice.choice([KEYS["words"]] * 3 + list(KEYS.values()))
    reuse = 0.15 * (dice.random() < 0.2)

    def holder(kind: str, depth: int, width: int) -> Node:
        takes_any = kind != "sequential" and ("own-" not in kind or "mixed" in kinds)
        members = [
            member(depth - 1, takes_any) for _ in range(2 if kind == "namedtuple" else width)
        ]
        return m.holder(kind, members, dice.sample(NAMES[:-1], 4) if kind == "module" else keys)

    def member(depth: int, may_be_any: bool) -> Node:
        old = [node for node in made if may_be_any or node.kind == "module"]
        if old and dice.random() < reuse:
            return dice.choice(old)
        if depth > 0 and dice.random() < 0.6:
            new = holder(
                dice.choice(holders) if may_be_any else "module", depth, dice.randint(1, 3)
            )
        else:
            new = m.leaf(dice.choice(leaves)) if may_be_any and dice.random() < 0.7 else m.layer()
        made.extend([new] * bool(new.number))
        return new

    if size == "wide":
        return m.model(holder(holders[-1], 1, WIDEST))
    root = holder("module", 1 if size else 3, 3)
    for _ in range(DEEPEST if size else 0):
        kind = dice.choice(holders)
        root = m.model(
            root if kind == "module" else m.holder(kind, [m.model(), root], keys), m.leaf()
        )
    return root if next(m.numbers) <= MOST_NUMBER else drawn(dice, kinds, size)


def smaller(root: Node) -> Iterator[Node]:
    """Structures with less in them, or with a more ordinary part. The largest cuts come first."""
    nodes = list(root.walk())
    tried = [node for place, node in nodes if place]
    tried += [root.replaced(place, None) for place, _ in nodes if place]
    tried += [root.replaced(place, inner) for place, node in nodes for _, inner in node.members]
    unused = min(set(range(1, len(nodes) + 2)) - {node.number for _, node in nodes})
    for place, node in nodes[1:]:
        if node.kind != "parameter" or node in root.repeated():
            tried.append(root.replaced(place, Node("parameter", unused)))
        members = [member for _, member in node.members]
        if node.kind in CONTAINERS:
            plain = _Maker().holder("dict" if node.kind in KEYED else "list", members)
            tried += [
                root.replaced(place, plain),
                root.replaced(place, plain._replace(kind=node.kind)),
            ]
    return (one for one in dict.fromkeys(tried) if one != root and is_sound(one))
