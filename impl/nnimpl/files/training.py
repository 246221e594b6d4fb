"""Finding the weights among all that a trainer has pickled."""

from typing import Any

from nnimpl.files.checkpoint import Checkpoint, CheckpointError, Stored, quote
from nnimpl.files.pickles import Global, Instance

# Best first.
WEIGHT_KEYS = ("state_dict", "model", "model_state_dict")
# These are taken only when the file offers nothing else.
OTHER_WEIGHT_KEYS = ("net", "module", "ema")
MAX_PARTS = 10**6
_SPECIAL_TENSORS = ("torch._utils._rebuild", "torch._tensor._rebuild", "torch.Storage", "torch.q")


def checkpoint_of(loaded: object, key: str | None, whole: bool) -> Checkpoint:
    """The weights as entries, and the rest as `others`. `whole` accepts any structure."""
    if not isinstance(loaded, dict):
        if whole:
            return Checkpoint({}, others={"the file": loaded})
        raise CheckpointError(_explain("the file", loaded))
    candidates = [name for name, value in loaded.items() if _is_state_dict(value)]
    if key is not None and key not in candidates:
        raise CheckpointError(f"no weights under {quote(key)}; {_choices(candidates)}")
    key = key or next((name for name in WEIGHT_KEYS if name in candidates), None)
    is_only = len(candidates) == 1 and not _is_state_dict(loaded)
    if key is None and is_only and candidates[0] in OTHER_WEIGHT_KEYS:
        key = candidates[0]
    weights = loaded if key is None else loaded[key]
    entries: dict[str, object] = {}
    nested: dict[object, object] = {}
    search = _Search()
    for name, value in weights.items():
        obstacle = None if isinstance(value, Stored) else search.obstacle(value)
        if isinstance(name, str) and obstacle is None:
            entries[name] = value
        elif whole:
            nested[name] = value
        elif not isinstance(name, str):
            raise CheckpointError(f"not a state_dict: it has the key {quote(name)}")
        elif isinstance(obstacle, Stored) or (candidates and key is None):
            held = "tensors of its own" if isinstance(obstacle, Stored) else "an object"
            raise CheckpointError(
                f"not a state_dict: {quote(name)} holds {held}; {_choices(candidates)}"
            )
        else:
            raise CheckpointError(_explain(quote(name), obstacle))
    metadata = getattr(weights, "_metadata", None)
    if (obstacle := search.obstacle(metadata)) is not None:
        raise CheckpointError(_explain("its _metadata", obstacle))
    if key is None:
        return Checkpoint(entries, metadata, others=nested)
    others = {name: value for name, value in loaded.items() if name != key}
    return Checkpoint(entries, metadata, others=others | ({key: nested} if nested else {}))


def _is_state_dict(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(entry, Stored) for entry in value.values())


def _choices(candidates: list[object]) -> str:
    if not candidates:
        return "no key of the file holds a state_dict"
    return f"name the weights with --key (key= in Python): one of {quote(candidates)}"


def _explain(owner: str, value: object) -> str:
    if value is _TOO_LARGE:
        return f"extra state has more than {MAX_PARTS:,} parts, or contains itself"
    if not isinstance(value, Global | Instance):
        held = "Tensor" if isinstance(value, Stored) else type(value).__name__
        return f"not a state_dict: {'it' if owner == 'the file' else owner} holds a {held}"
    if value.name.startswith("a tensor"):
        return f"{owner} is {quote(value.name)[1:-1]}, which is not supported"
    if value.name.startswith(_SPECIAL_TENSORS):
        return (
            f"{owner} is sparse, quantized, nested, of a subclass or without values, "
            "which is not supported"
        )
    return (
        f"{owner} calls for {quote(value.name)}, and loading that could run code; "
        "save only the state_dict"
    )


_TOO_LARGE = object()


class _Search:
    """One budget for a whole file, since a pickle can refer to one list many times."""

    def __init__(self) -> None:
        self.left = MAX_PARTS

    def obstacle(self, value: object) -> object:
        """What keeps a value from being plain extra state, or None."""
        parts: list[Any] = [value]
        for part in parts:
            if isinstance(part, Stored | Global | Instance):
                return part
            if isinstance(part, dict | list | tuple | set | frozenset):
                self.left -= len(part)
                if self.left < 0:
                    return _TOO_LARGE
                parts += [*part, *part.values()] if isinstance(part, dict) else part
        return None
