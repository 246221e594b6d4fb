"""A model's folder: which files are weights to convert, which to copy and which to leave out."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nncheck.checkpoints import hub
from nncheck.errors import CannotRun
from nnimpl.files import Checkpoint, CheckpointError
from nnimpl.files.checkpoint import quote
from nnimpl.files.folders import TRAINER_STATE, choose_checkpoint, parts_of
from nnimpl.files.shards import Names

MAX_FILES = 10_000
CONFIG = "config.json"
# diffusers keeps each part of a pipeline in a folder; sentence-transformers numbers its modules.
LISTS_OF_PARTS = _PIPELINE, _MODULES = "model_index.json", "modules.json"
# The same weights for another runtime.
_EXPORT = re.compile(
    r".*\.(onnx|onnx[._]data|tflite|gguf|h5|keras|msgpack|ot|mlmodel|nemo)(\.index\.json)?"
    r"|(.*/)?openvino[^/]*\.(bin|xml)"
)
_USUAL_STEMS = ("model", "consolidated")


@dataclass(frozen=True)
class ModelFolder:
    # Paths from the top of the folder.
    names: list[str]
    file: Callable[[str], Path]
    # The checkpoint at the top, and those in the folders of the model's parts.
    weights: dict[str, Path]

    def side_files(self, weights: dict[str, Checkpoint]) -> tuple[list[str], list[str]]:
        """What to copy, and what to leave out since it holds weights that are not converted."""
        read = {*weights} | {
            posixpath.join(posixpath.dirname(name), shard)
            for name, checkpoint in weights.items()
            for shard in checkpoint.homes.values()
        }
        stems = {posixpath.dirname(name): _stem(name) for name in weights}
        names = [name for name in self.names if name not in read]
        foreign = {
            name.partition("/")[0]
            for name in names
            if "/" in name and (_EXPORT.fullmatch(name) or _stem(name) in _USUAL_STEMS)
        } - stems.keys()
        copied, left_out = [], []
        for name in names:
            folder, base = posixpath.split(name)
            if (top := name.partition("/")[0]) in foreign:
                left_out.append(f"{top}/")
            elif _EXPORT.fullmatch(name) or (
                parts_of(base)
                and (
                    _stem(name) in (*_USUAL_STEMS, stems.get(folder))
                    or base.startswith(TRAINER_STATE)
                    or (not folder and _PIPELINE in self.names)
                )
            ):
                left_out.append(name)
            else:
                copied.append(name)
        return copied, list(dict.fromkeys(left_out))


def checkpoint_folders(names: list[str]) -> list[str]:
    """Where a model with these files has its weights: at the top, which is "", and in its parts."""
    folders, is_pipeline = _by_folder(names), _PIPELINE in names
    parts = [
        folder
        for folder, files in folders.items()
        if re.fullmatch(r"[^/]+" if is_pipeline else r"[^/]*\d_[^/]+", folder)
        and (is_pipeline or _MODULES in names)
        and any(map(_is_checkpoint, files))
    ]
    # Beside a pipeline's parts, a file at the top is the whole of it once more.
    has_top = not parts or (not is_pipeline and any(map(_is_checkpoint, folders.get("", []))))
    return [""] * has_top + parts


def model_folder(location: str, output: Path) -> ModelFolder | None:
    """None if the location is a single file, or the output folder itself."""
    if not location.startswith(hub.SCHEME):
        top = Path(location)
        if not top.is_dir() or (output.exists() and output.samefile(top)):
            return None
        names = _limited(_walk(top, output), location)
        return ModelFolder(names, top.joinpath, _weights(location, names, top.joinpath))
    repository = hub.Repository(location)
    if repository.path in repository.names:
        return None
    if not (names := _limited(repository.inside(), location)):
        raise CannotRun(f"cannot fetch {location}: the model has no {repository.path or 'files'}")
    if repository.snapshot and not any(name.endswith((CONFIG, _PIPELINE)) for name in names):
        raise CannotRun(
            f"the cache holds no config for {location}, so a folder would not load; "
            "go online, or name a .safetensors file to write only the weights"
        )
    return ModelFolder(names, repository.file, _weights(location, names, repository.checkpoint))


def _weights(location: str, names: list[str], fetch: Callable[[str], Path]) -> dict[str, Path]:
    folders, chosen = _by_folder(names), []
    for folder in checkpoint_folders(names):
        try:
            chosen.append(posixpath.join(folder, choose_checkpoint(folders.get(folder, []))))
        except CheckpointError as error:
            raise CannotRun(": ".join(filter(None, (location, folder, str(error))))) from None
    return {name: fetch(name) for name in chosen}


def names_for(name: str, checkpoint: Checkpoint, is_cast: bool, same_split: bool) -> Names:
    """The input's file names, as the libraries spell them for safetensors."""
    parts = parts_of(posixpath.basename(name))
    assert parts
    variant = f".{parts[1]}" if parts[1] else ""
    # After a cast, `.fp16` would name a dtype that the file does not hold.
    is_stale = is_cast and re.match(r"\.(fp|bf)\d", variant)
    names = Names(_stem(name) if ".safetensors" not in name else parts[0], variant * (not is_stale))
    if not same_split:
        return names
    shards = sorted(set(checkpoint.homes.values()))
    fit = not is_stale and all(re.fullmatch(r"[^/]+\.safetensors", shard) for shard in shards)
    renamed = dict(zip(shards, shards if fit else names.shards(len(shards)), strict=True))
    homes = {key: renamed[shard] for key, shard in checkpoint.homes.items()}
    return Names(names.stem, names.variant, homes)


def _stem(name: str) -> str:
    """Empty for a file that is no checkpoint."""
    stem = (parts_of(posixpath.basename(name)) or ("",))[0]
    if stem.startswith("diffusion_"):
        return stem
    return re.sub(r"pytorch_model\Z|^(consolidated)\.\d+\Z", lambda m: m[1] or "model", stem)


def _is_checkpoint(name: str) -> bool:
    return parts_of(name) is not None and not name.startswith((*TRAINER_STATE, "openvino"))


def _by_folder(names: list[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for folder, base in map(posixpath.split, names):
        folders.setdefault(folder, []).append(base)
    return folders


def _walk(top: Path, output: Path) -> Iterator[str]:
    """Hidden files, such as `.git` and `.env`, are no part of a model."""

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(top, onerror=fail, followlinks=True):
        # A link back to a folder above would never end.
        above = {path.resolve() for path in Path(folder, "_").absolute().parents}
        above.add(output.resolve())
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and Path(folder, name).resolve() not in above
        ]
        for name in files:
            if not name.startswith(".") and not name.endswith(".pyc"):
                yield os.path.relpath(os.path.join(folder, name), top)


def _limited(names: Iterable[str], location: str) -> list[str]:
    found = sorted(islice(names, MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise CannotRun(
            f"{quote(location)} has more than {MAX_FILES:,} files, too many for a model's folder; "
            "name the file of its weights"
        )
    return found
