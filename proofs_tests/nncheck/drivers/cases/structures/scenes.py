"""Writing a case on a structure as lines of Python that call the driver's functions.

The runner runs these lines, and a script is the same lines with the functions inlined.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from nncheck.drivers.cases.structures.nodes import (
    ARRAYS,
    KEYED,
    OTHERS,
    PLAIN_CONTAINERS,
    Key,
    Node,
    Place,
)

REFUSED = "an error"
REPEATS = 23_335  # three values that many times are past 2**16, where fast paths start
# The function that makes each kind of member. The other kinds are plain Python.
MAKERS = {
    "module": "model_of",
    "own-list": "list_of",
    "own-dict": "dict_of",
    "sequential": "sequential_of",
    "buffer": "buffer",
    "subclass": "noted_parameter",
}
DECLARED = (*PLAIN_CONTAINERS, "int-keys", "mixed", "bfloat16", "bare")
HOLDS = (  # all that the trait may list
    *DECLARED,
    *("fields-by-position", "dict-order", "edits", "ties", "cycles", "private-names"),
    *("lists-once", "lists-each", "any-root", "operators", "static-values", "float64"),
)


class Line(NamedTuple):
    """A statement to run, or an expression and the text of its right value."""

    text: str
    expected: str | None = None


class Control(NamedTuple):
    """Lines that are run if a case passes. Unless they pass too, it could not have failed."""

    lines: tuple[Line, ...] = ()
    lacking: str = ""  # what the driver lacks then


def family_of(way: str) -> str:
    """`restore_by_file` is one way to `restore`."""
    return way.partition("_by_")[0]


@lru_cache(maxsize=16)
def _by_family(functions: tuple[str, ...]) -> dict[str, list[str]]:
    """A sort puts each family's first way before its others."""
    return {
        family: list(ways)
        for family, ways in groupby(
            sorted(functions, key=lambda way: way.partition("_by_")), family_of
        )
    }


class Scene:
    """`gives` says of each of the driver's functions whether it has a result."""

    def __init__(
        self, gives: Mapping[str, bool], traits: Mapping[str, Any], own_layers: Mapping[str, str]
    ) -> None:
        self.gives, self.holds, self.own_layers = gives, set(traits.get("HOLDS", ())), own_layers
        self._ways = _by_family(tuple(gives))
        self.makers: dict[str, str] = {}  # another way in the place of a maker
        self.layers: str | None = traits.get("LAYERS")  # where a Sequential has its members
        self.lines: list[Line] = []
        self.premise: list[Line] = []  # run if the case fails: unless these pass, it shows nothing
        self.control = Control()
        self.acted_on: set[object] = set()  # how the members lie that the case has picked

    def ways(self, *families: str) -> list[str]:
        return [way for family in families for way in self._ways.get(family, ())]

    def first_ways(self, *families: str) -> list[str]:
        """For a step that is not on trial, so that a fault of a further way is told only once."""
        return [family for family in families if family in self.gives]

    def lacks(self, features: Collection[str]) -> str:
        """What the driver would need to make a structure with these features."""
        kinds = ("module", *features)
        absent = [f"{MAKERS[k]}()" for k in kinds if k in MAKERS and MAKERS[k] not in self.gives]
        absent += [f"{k!r} in HOLDS" for k in kinds if k in DECLARED and k not in self.holds]
        if {"own-dict", "int-keys"} <= {*features}:  # there the keys are names
            absent.append("a plain dict, which alone may have ints as keys")
        return min(absent, default="")

    def do(self, text: str) -> None:
        self.lines.append(Line(text))

    def expect(self, text: str, value: object) -> None:
        self.lines.append(Line(text, repr(value)))

    def refuses(self, text: str) -> None:
        self.lines.append(Line(text, REFUSED))

    def assumes(self, text: str) -> None:
        self.premise = [*self.lines, Line(text, "True")]

    def end_control(self, lacking: str) -> None:
        """The lines so far are the control, and the case's own begin here."""
        self.control, self.lines = Control(tuple(self.lines), lacking), []

    def change(self, way: str, name: str, *arguments: str) -> None:
        """A function with a result gives the new module, and one without changes it."""
        self.do(f"{name} = " * self.gives[way] + f"{way}({', '.join((name, *arguments))})")

    # Making

    def build(self, name: str, root: Node) -> None:
        made: dict[Node, str] = {}
        for node in root.repeated():
            self.do(f"{name}_{node.number} = {self.text(node, made)}")
            made[node] = f"{name}_{node.number}"
        self.do(f"{name} = {self.text(root, made)}")

    def text(self, node: Node, made: Mapping[Node, str] = {}) -> str:
        if node.kind in OTHERS or (made and node in made):
            return OTHERS.get(node.kind) or made[node]
        if node.kind in ARRAYS:
            return self.weight(node, self.array(node))
        pairs = [(key, self.text(member, made)) for key, member in node.members]
        items = ", ".join(text for _, text in pairs)
        if node.kind == "module":
            members = "".join(f", {key}={text}" for key, text in pairs)
            return self._made("model_of", f"{node.number}{members}")
        if node.kind == "namedtuple":
            return f"Pair({items})" if pairs else "Empty()"
        if node.kind == "tuple":
            return f"({items},)" if pairs else "()"
        entries = ", ".join(f"{key!r}: {text}" for key, text in pairs)
        plain = f"{{{entries}}}" if node.kind in KEYED else f"[{items}]"
        if node.kind == "ordered-dict":
            return f"OrderedDict({plain})"
        return self._made(MAKERS[node.kind], plain) if node.kind in MAKERS else plain

    def _made(self, maker: str, arguments: str) -> str:
        return f"{self.makers.get(maker, maker)}({arguments})"

    def dtype(self, name: str) -> str:
        return f"dtype({name!r})" if "dtype" in self.gives else repr(name)

    def array(self, node: Node, values: str = "") -> str:
        values = values or (f"{node.number}.0" if node.kind == "scalar" else _values(node))
        return f"from_values({values}, {self.dtype(dtype_of(node))})"

    def weight(self, node: Node, array: str) -> str:
        maker = self.maker_of(node)
        return self._made(maker, array) if maker in self.gives else array

    def maker_of(self, node: Node) -> str:
        if node.kind not in ARRAYS or node.kind == "bare":
            return MAKERS.get(node.kind, "")
        return "buffer" if self.is_buffer(node) else MAKERS.get(node.kind, "parameter")

    def is_buffer(self, node: Node) -> bool:
        return node.kind in ("buffer", "integer") and "buffer" in self.gives

    # Finding

    def _steps(self, root: Node, place: Place) -> Iterator[tuple[Key, bool]]:
        """Each key on the way, and whether it is an attribute."""
        for at in place:
            key, member = root.members[at]
            if root.kind == "sequential" and self.layers:
                yield self.layers, True
            if root.kind == "namedtuple" and "fields-by-position" not in self.holds:
                yield ("first", "second")[at], True
            else:
                yield key, root.kind == "module"
            root = member

    def keys(self, root: Node, place: Place) -> tuple[Key, ...]:
        return tuple(key for key, _ in self._steps(root, place))

    def path(self, root: Node, place: Place) -> str:
        return ".".join(map(str, self.keys(root, place)))

    def member(self, name: str, root: Node, place: Place) -> str:
        steps = self._steps(root, place)
        return name + "".join(f".{k}" if is_attribute else f"[{k!r}]" for k, is_attribute in steps)

    def parameters(self, root: Node) -> list[Place]:
        places = (place for place in root.places(*ARRAYS) if root.at(place).kind != "bare")
        return [place for place in places if not self.is_buffer(root.at(place))]

    # Reading

    def reads(self, name: str, root: Node, floats: str = "") -> None:
        """Plain Python finds every member in its place. `floats` is their dtype after a cast."""
        for place, node in root.walk():
            member = self.member(name, root, place)
            if node.kind in ARRAYS:
                self._reads_array(member, node, floats)
            elif node.kind in OTHERS:
                self.lines.append(Line(member, OTHERS[node.kind]))
            elif node.kind == "module":
                self.expect(f"{member}.label", node.number)
            elif node.kind == "ordered-dict":
                self.expect(f"list({member}.keys())", [key for key, _ in node.members])
            elif node.kind in KEYED:
                self.expect(f"sorted({member}.keys())", sorted(key for key, _ in node.members))
            else:
                inner = f".{self.layers}" if node.kind == "sequential" and self.layers else ""
                self.expect(f"len({member}{inner})", len(node.members))

    def _reads_array(self, member: str, node: Node, floats: str) -> None:
        self.lines.append(Line(f"to_values({member})", _values(node)))
        if floats or node.kind in ("integer", "bfloat16"):
            dtype = floats if floats and node.kind != "integer" else dtype_of(node)
            self.expect(f"dtype_of({member})", dtype)
        if node.kind == "scalar":
            self.expect(f"len(shape_of({member}))", 0)
        if node.kind == "subclass":
            self.expect(f"(type({member}).__name__, {member}.note)", ("Noted", "kept"))

    def listing(self, way: str, name: str) -> tuple[str, str]:
        """The number of each member that the function lists, and the `for` clause that gives it."""
        is_modules = "modules" in family_of(way) or "children" in family_of(way)
        only = " if hasattr(x, 'label')" * is_modules  # a framework's containers may be modules
        each = "path, x" if way.startswith("named_") else "x"
        return "x.label" if is_modules else "to_values(x)[0]", f"for {each} in {way}({name}){only}"

    def lists(self, way: str, name: str, root: Node, places: list[Place]) -> None:
        """The function lists the members at these places.

        One that is in several is listed once, or under each path, as the driver says.
        """
        number, source = self.listing(way, name)
        numbers = sorted(root.at(place).number for place in places)
        pairs = sorted((self.path(root, place), root.at(place).number) for place in places)
        is_named = way.startswith("named_")
        if root.repeated() and "lists-each" not in self.holds:
            is_once = "lists-once" in self.holds and "children" not in family_of(way)
            listed = f"{number} {source}" if is_once else f"{{{number} {source}}}"
            self.expect(f"sorted({listed})", sorted(set(numbers)))
            if is_named:
                self.expect(f"sorted({{(path, {number}) {source}}} - set({pairs}))", [])
        elif is_named:
            self.expect(f"sorted((path, {number}) {source})", pairs)
        else:
            self.expect(f"sorted({number} {source})", numbers)

    def is_(self, name: str, root: Node) -> None:
        """Reading and the framework's own lists agree on the structure."""
        self.reads(name, root)
        for way in self.ways("named_parameters", "parameters")[:1]:
            self.lists(way, name, root, self.parameters(root))
        for way in self.ways("named_modules", "modules")[:1]:
            self.lists(way, name, root, root.places("module"))


def dtype_of(node: Node) -> str:
    return {"integer": "int32", "bfloat16": "bfloat16"}.get(node.kind, "float32")


def _values(node: Node) -> str:
    n = node.number if node.kind == "integer" else float(node.number)
    if node.kind == "large":
        return f"{[n, -n, 0.5]} * {REPEATS}"
    return repr([n] if node.kind == "scalar" else [n, -n])
