"""Cases: fixed examples of what the spec's heap cannot hold, such as a signal or `__slots__`.

Each is one plain function that asserts. It takes `driver`, the driver's functions, or else `fw`, a
package with PyTorch's names. Like a driver, it imports only the standard library and numpy.
"""

from nncheck.drivers.cases import (
    arguments,
    arrays,
    copying,
    extending,
    hooks,
    layers,
    lifetimes,
    loading,
    names,
    subclassing,
)
from nncheck.drivers.cases.registry import CASES, Case
from nncheck.drivers.cases.structures import every_case

__all__ = [
    "CASES",
    "Case",
    "arguments",
    "arrays",
    "copying",
    "every_case",
    "extending",
    "hooks",
    "layers",
    "lifetimes",
    "loading",
    "names",
    "subclassing",
]
