"""The ninth law, on a framework's own layers, through the driver's ways to load and copy."""

from nncheck.drivers.cases.registry import on_structures
from nncheck.drivers.cases.structures.choosing import COPIES, RESTORES, Given, applies
from nncheck.drivers.cases.structures.scenes import Scene

FORMS = ("", "after a call", "as a child")


@on_structures(
    "layer.computes-from-state",
    "A layer does not compute from its state",
    *RESTORES,
    *COPIES,
    "rebuilt",
    "copied_layer",
    law=9,
    form=FORMS,
)
def layer_keeps_its_state(scene: Scene, given: Given) -> None:
    applies("results_of" in scene.gives and given.layer in scene.own_layers)
    is_load = given.family in RESTORES
    applies(is_load or not given.form)
    inputs = scene.own_layers[given.layer]

    def make(name: str, seed: int) -> None:
        if "seed" in scene.gives:
            scene.do(f"seed({seed})")
        scene.do(f"{name} = {given.layer.replace('SEED', str(seed))}")
        if "build" in scene.gives:
            scene.change("build", name, "inputs")

    scene.do(f"inputs = [{inputs}]")
    for name in ("twin", "model"):
        make(name, 0)
        scene.change("train_step", name, "inputs")
    scene.assumes("results_of(model, inputs, False) == results_of(twin, inputs, False)")
    if not is_load:
        scene.do(f"model = {given.way}(model)")
    elif given.form == "as a child":
        make("fresh", 1)
        scene.do("parent = model_of(1, a=fresh)")
        scene.change(given.way, "parent", "model_of(1, a=model)")
        scene.do("model = parent.a")
    else:
        make("fresh", 1)
        if given.form:
            scene.do("results_of(fresh, inputs, False)")
        scene.change(given.way, "fresh", "model")
        scene.do("model = fresh")
    results = ["results_of({}, inputs, False)", "results_of({}, inputs, True)"]
    results += ["gradients_of({}, inputs)"] * ("gradients_of" in scene.gives)
    for result in results:
        scene.expect(f"{result.format('model')} == {result.format('twin')}", True)
