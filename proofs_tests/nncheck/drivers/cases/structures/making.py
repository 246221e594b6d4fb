"""Other ways to make a member, such as declared fields or a subclass that computes its values."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import RESTORES, Given, applies
from nncheck.drivers.cases.structures.copying import act
from nncheck.drivers.cases.structures.scenes import MAKERS, Scene
from nncheck.drivers.cases.structures.trees import has_state

_THEN = {
    "": (),
    "and load": RESTORES,
    "and copy": ("copied",),
    "and deepcopy": ("deepcopy",),
    "and pickle": ("pickle_",),
    "and rebuild": ("rebuilt",),
    "and map": ("mapped",),
}


@on_structures(
    "structure.lists-members",
    "A member that is made in another way is not the same",
    *MAKERS.values(),
    "parameter",
    law=1,
    form=tuple(_THEN),
)
def member_is_made(scene: Scene, given: Given) -> None:
    root = given.root
    applies(given.way != given.family and not root.repeated())
    applies(any(scene.maker_of(node) == given.family for _, node in root.walk()))
    scene.makers[given.family] = given.way
    scene.build("model", root)
    if given.form:
        root = act(scene, given._replace(at=-1).pick(scene.first_ways(*_THEN[given.form])), root)
    scene.is_("model", root)
    has_state(scene, "model", root)
