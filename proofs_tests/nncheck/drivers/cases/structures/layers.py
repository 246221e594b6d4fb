"""The ninth law, on a framework's own layers, through the driver's ways to load, copy and cast."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import COPIES, RESTORES, Given, applies
from nncheck.drivers.cases.structures.scenes import Scene

FORMS = ("", "after a call", "as a child")


def _make(scene: Scene, layer: str, name: str, seed: int) -> None:
    if "seed" in scene.gives:
        scene.do(f"seed({seed})")
    scene.do(f"{name} = {layer.replace('SEED', str(seed))}")
    if "build" in scene.gives:
        scene.change("build", name, "inputs")


def _make_trained(scene: Scene, layer: str, *names: str) -> None:
    scene.do(f"inputs = [{scene.own_layers[layer]}]")
    for name in names:
        _make(scene, layer, name, 0)
        scene.change("train_step", name, "inputs")


def _agreements(scene: Scene, first: str, second: str) -> list[str]:
    results = ["results_of({}, inputs, False)", "results_of({}, inputs, True)"]
    results += ["gradients_of({}, inputs)"] * ("gradients_of" in scene.gives)
    return [f"{result.format(first)} == {result.format(second)}" for result in results]


def _add_control(scene: Scene, layer: str, seed: int) -> None:
    """A step that leaves a fresh layer must fail the case, unless the layer has no parameters."""
    _make_trained(scene, layer, "twin")
    _make(scene, layer, "fresh", seed)
    lists = (f"list({way}(twin))" for way in scene.ways("parameters", "named_parameters")[:1])
    is_blind = " and ".join([*lists, *_agreements(scene, "fresh", "twin")])
    scene.expect(f"bool({is_blind})", False)
    scene.end_control(f"a train_step() and inputs that tell a trained {layer} from a fresh one")


@on_structures(
    "layer.computes-from-state",
    "A layer does not compute from its state",
    *RESTORES,
    *COPIES,
    "rebuilt",
    "copied_layer",
    "cast_floats",
    law=9,
    form=FORMS,
)
def layer_keeps_its_state(scene: Scene, given: Given) -> None:
    way, layer = given.way, given.layer
    is_load, is_cast = given.family in RESTORES, given.family == "cast_floats"
    applies("results_of" in scene.gives and layer in scene.own_layers)
    applies((is_load or not given.form) and (not is_cast or "float64" in scene.holds))
    _add_control(scene, layer, int(is_load))
    _make_trained(scene, layer, "twin", "model")
    for name in ("twin", "model") * is_cast:  # a layer may start with wider values
        scene.change(way, name, scene.dtype("float32"))
    scene.assumes(_agreements(scene, "model", "twin")[0])
    if is_cast:
        scene.change(way, "model", scene.dtype("float64"))
        for listing in scene.ways("parameters")[:1]:
            scene.expect(f"'float32' in map(dtype_of, {listing}(model))", False)
        scene.change(way, "model", scene.dtype("float32"))
    elif not is_load:
        scene.do(f"model = {way}(model)")
    elif given.form == "as a child":
        _make(scene, layer, "fresh", 1)
        scene.do("parent = model_of(1, a=fresh)")
        scene.change(way, "parent", "model_of(1, a=model)")
        scene.do("model = parent.a")
    else:
        _make(scene, layer, "fresh", 1)
        if given.form:
            scene.do("results_of(fresh, inputs, False)")
        scene.change(way, "fresh", "model")
        scene.do("model = fresh")
    for agreement in _agreements(scene, "model", "twin"):
        scene.expect(agreement, True)
