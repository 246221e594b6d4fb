"""The case under which a framework's own layers are reported."""

from typing import Any

from nncheck.drivers.cases.registry import NotApplicable, case


@case(
    "layer.computes-from-state",
    "A layer loses its state",
    *("layers", "new_base_module"),
    law=9,
    layer=[""],
    seed=[0],
)
def own_layer(driver: Any, layer: str, seed: int) -> None:
    """Each layer that the driver's `layers()` lists computes from its state: after a load, a
    copy, or a wider dtype and back, it gives the results of a twin that took none of them."""
    # The harness draws and judges the programs of `check-model`, and must be in this process.
    raise NotApplicable("the driver's layers in nnspec's own Python")
