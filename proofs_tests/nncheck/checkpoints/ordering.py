"""`--order`: the model's order of keys, which a format without names depends on."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint
from nnimpl.files.checkpoint import quote

MOST_BYTES = 2**27


def read_order(text: str) -> list[str]:
    """Keys with commas between, or a file that has one on each line."""
    if not os.path.exists(text):
        if "," not in text:
            raise CannotRun(f"--order {text} is neither a file nor keys with commas between")
        return [key.strip() for key in text.split(",")]
    with Path(text).open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise CannotRun(f"{text} has more than {MOST_BYTES:,} bytes; --order takes a list of keys")
    try:
        lines = re.split(r"[\r\n]", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise CannotRun(f"{text} is not UTF-8 text; --order takes one key on each line") from None
    return [line.strip() for line in lines if line.strip()]


def in_order(checkpoint: Checkpoint, keys: list[str]) -> Checkpoint:
    """A file without names gets the keys as its names, unless they are its own positions."""
    entries = checkpoint.entries
    if not checkpoint.named and entries.keys().isdisjoint(keys):
        if len(keys) != len(entries):
            raise CannotRun(f"--order has {len(keys):,} keys for {len(entries):,} tensors")
        entries = dict(zip(keys, entries.values(), strict=True))
        checkpoint = replace(checkpoint, named=True)
    problems = {
        "names keys that the checkpoint lacks": [key for key in keys if key not in entries],
        "repeats": [key for key, count in Counter(keys).items() if count > 1],
        "leaves out": sorted(entries.keys() - set(keys)),
    }
    for problem, found in problems.items():
        if found:
            raise CannotRun(f"--order {problem}: {quote(found)}")
    return replace(checkpoint, entries={key: entries[key] for key in keys}, ordered=True)
