"""Names of block-scaled formats as people type them."""

from nncheck.errors import CannotRun
from nnspec.numbers.block_formats import BLOCK_FORMATS, SHORT_NAMES


def block_format_name(text: str) -> str | None:
    """The spec's name for `MXFP4`, `mxfp8-e5m2`..., or None if it is no block format."""
    name = text.strip().lower().replace("-", "_")
    name = SHORT_NAMES.get(name, name)
    if name in BLOCK_FORMATS:
        return name
    if name.startswith(("mx", "nv", "scaled")):
        raise CannotRun(f"unknown block format {text[:60]!r}; try {', '.join(BLOCK_FORMATS)}")
    return None
