"""What a case on a structure is given."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from nncheck.drivers.cases.registry import NotApplicable
from nncheck.drivers.cases.structures.nodes import (
    CONTAINERS,
    MOST_NUMBER,
    OWN_CONTAINERS,
    Node,
    Place,
    sort_of,
)
from nncheck.drivers.cases.structures.scenes import Scene, family_of

T = TypeVar("T")
NEW_WEIGHT = Node("parameter", MOST_NUMBER + 1)
NEW_MODULE = Node("module", MOST_NUMBER + 2, (("weight", Node("parameter", MOST_NUMBER + 3)),))
ON_A_CONTAINER = "on a container"
RESTORES = ("restore", "restore_strictly", "restore_partly", "restore_known", "restore_whole")
COPIES = ("deepcopy", "pickle_", "copied")


class Given(NamedTuple):
    way: str  # the driver's function that is on trial
    root: Node
    at: int = 0  # which of the members that the case can act on, counted from the last
    form: str = ""
    layer: str = ""  # of the driver's `layers()`, for a case that is about one

    @property
    def family(self) -> str:
        return family_of(self.way)

    def pick(self, options: Sequence[T]) -> T:
        applies(options)
        return options[-1 - self.at % len(options)]

    def place(self, scene: Scene, places: Sequence[Place]) -> Place:
        """Picks a member to act on, and tells the scene how that lies."""
        place = self.pick(places)
        holder = self.root.at(place[:-1])
        is_last = place[-1:] == (len(holder.members) - 1,)
        scene.acted_on.add((holder.kind, sort_of(self.root.at(place)), is_last) if place else ())
        return place

    def part(self, scene: Scene) -> Node:
        """The structure, or in the form `on a container` one of its containers alone."""
        if self.form != ON_A_CONTAINER:
            return self.root
        kinds = CONTAINERS if "any-root" in scene.holds else OWN_CONTAINERS
        return self.root.at(self.pick(self.root.places(*kinds)))


def applies(condition: object) -> None:
    if not condition:
        raise NotApplicable("a structure that this case can act on")
