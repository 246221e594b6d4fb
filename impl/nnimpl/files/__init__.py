"""Checkpoint files: safetensors and TorchLean both ways; `.npz` and PyTorch's to read."""

from nnimpl.files.checkpoint import Checkpoint, CheckpointError, Stored
from nnimpl.files.opening import open_checkpoint
from nnimpl.files.states import load, save
from nnimpl.files.tlstate import read_torchlean_state
from nnimpl.files.torchlean import read_torchlean_json, read_torchlean_stream
from nnimpl.files.writing import write_checkpoint

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "Stored",
    "load",
    "open_checkpoint",
    "read_torchlean_json",
    "read_torchlean_state",
    "read_torchlean_stream",
    "save",
    "write_checkpoint",
]
