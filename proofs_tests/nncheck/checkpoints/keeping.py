"""Which tensors a cast of a checkpoint leaves as they are."""

from collections.abc import Iterable

from nncheck.checkpoints.losses import follows_casts
from nncheck.checkpoints.quantized import quantized_tensors
from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint, Stored
from nnimpl.files.checkpoint import quote
from nnimpl.files.training import is_optimizer_setting


class Keep:
    """`--keep`: as in InitSpec, a tensor's exact name, or else RE2 for the whole name."""

    def __init__(self, patterns: Iterable[str] | None) -> None:
        self._patterns = list(patterns or ())

    def tensors(self, checkpoint: Checkpoint) -> set[Stored]:
        """A tied tensor is kept if any of its names matches."""
        found = (one for pattern in self._patterns for one in _matches(pattern, checkpoint))
        return {one for one in found if follows_casts(one.scalar)}

    def require_matches(self, checkpoints: list[Checkpoint]) -> None:
        """A misspelt pattern would let the cast reach what it was meant to spare."""
        for pattern in self._patterns:
            if not any(_matches(pattern, checkpoint) for checkpoint in checkpoints):
                raise CannotRun(
                    f"--keep {quote(pattern)} matches no tensor; a pattern is RE2 for the whole "
                    "name, such as '.*norm.*'"
                )


def cast_tensors(checkpoint: Checkpoint, keep: Keep) -> list[Stored]:
    """The tensors that a cast of the checkpoint changes."""
    kept = quantized_tensors(checkpoint) | keep.tensors(checkpoint)
    return [
        stored
        for key, stored in checkpoint.tensors().items()
        if follows_casts(stored.scalar)
        and stored not in kept
        and not is_optimizer_setting(key, checkpoint)
    ]


def _matches(pattern: str, checkpoint: Checkpoint) -> list[Stored]:
    import re2

    if isinstance(exact := checkpoint.entries.get(pattern), Stored):
        return [exact]
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except (re2.error, UnicodeEncodeError):
        raise CannotRun(
            f"--keep {quote(pattern)} is neither a tensor's name nor valid RE2, such as '.*norm.*'"
        ) from None
    return [
        stored
        for stored, keys in checkpoint.names().items()
        if any(compiled.fullmatch(key.encode(errors="replace").decode()) for key in keys)
    ]
