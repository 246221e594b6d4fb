"""Importing a file registers its cases."""

from nncheck.drivers.cases.structures import (  # noqa: F401
    copying,
    editing,
    freezing,
    layers,
    loading,
    making,
    modes,
    reading,
    replacing,
    trees,
    weights,
)
