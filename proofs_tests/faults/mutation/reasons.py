"""Why each known survivor survives. The files in `survivors/` are model-labelled."""

import tomllib
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("survivors")


class Kind(StrEnum):
    EQUIVALENT = "equivalent"  # no caller can tell it from the original
    WORDING = "wording"  # only the words of a message differ, or the line that a warning points at
    SPEED = "speed"  # only time or memory differs
    UNSPECIFIED = "unspecified"  # behaviour differs where the spec says nothing, or allows both
    MISSED = "missed"  # the spec rules it out, and the default check's programs do not show that


class Reason(NamedTuple):
    kind: Kind
    text: str


def listed() -> Iterator[tuple[str, Reason]]:
    for kind in Kind:
        path = FOLDER / f"{kind}.toml"
        for group in tomllib.loads(path.read_text("utf-8"))["group"] if path.exists() else ():
            for function, edits in group["mutants"].items():
                for edit in edits:
                    yield f"{function}: {edit}", Reason(kind, group["reason"])
