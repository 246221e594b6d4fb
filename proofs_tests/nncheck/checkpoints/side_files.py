"""Copying the files beside a model's weights, with the config's dtype brought up to date."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nncheck.errors import CannotRun
from nnimpl.files.atomic import create_draft, draft_beside, finish_draft, replaced_status

# transformers builds a model in the config's dtype, which PyTorch can do only for these.
CONFIG_DTYPES = ("float16", "bfloat16", "float32", "float64")
# The second is the name before transformers 4.56.
_DTYPE_KEYS = ("dtype", "torch_dtype")
MAX_CONFIG = 10**8


def config_with(path: Path, dtype: str) -> bytes | None:
    """The config with `dtype`, for the model and its sub-models. None if nothing changes."""
    if not path.is_file() or path.stat().st_size > MAX_CONFIG:
        raise CannotRun(f"{path} is not a file of at most {MAX_CONFIG:,} bytes")
    try:
        config = json.loads(path.read_bytes())
        before = json.dumps(config)
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON, so its dtype cannot be set: {error}") from None
    if not isinstance(config, dict):
        return None
    if "model_type" in config and not any(key in config for key in _DTYPE_KEYS):
        config |= dict.fromkeys(_DTYPE_KEYS)
    sections = [config]
    for section in sections:
        for key, value in section.items():
            if key in _DTYPE_KEYS and _names_a_float(value, is_top=section is config):
                section[key] = dtype
            elif isinstance(value, dict) and not key.startswith(("quantization", "compression")):
                sections += [value] * ("model_type" in value or key.endswith("_config"))
    return None if json.dumps(config) == before else json.dumps(config, indent=2).encode() + b"\n"


def _names_a_float(value: object, is_top: bool) -> bool:
    """A sub-model with no dtype follows the model."""
    return is_top if value is None else str(value).removeprefix("torch.") in CONFIG_DTYPES


@contextmanager
def copying(source: Path, path: Path, content: bytes | None) -> Iterator[None]:
    """Draft a copy, or `content` in its place, and put it at `path` if the block ends well."""
    if not source.is_file():
        raise CannotRun(f"cannot copy {source}: it is a broken link, or not a regular file")
    old, draft = replaced_status(path), draft_beside(path)
    try:
        with create_draft(draft, path, old) as file:
            if content is None:
                with source.open("rb") as original:
                    shutil.copyfileobj(original, file)
            else:
                file.write(content)
            finish_draft(file, old)
        yield
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
