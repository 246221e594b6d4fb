"""Lucid 3. Written from its documents and source, and not yet run."""

import lucid

PACKAGE = lucid
PROFILE = "lucid"


def describe(device: str | None) -> str:
    return f"lucid {lucid.__version__} (this driver has not yet been tried on Lucid)"
