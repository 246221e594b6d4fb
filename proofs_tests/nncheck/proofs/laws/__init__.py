"""The laws, by topic. Importing a file registers its laws."""

from nncheck.proofs.laws import casts, checkpoints, encodings, init, moving, rounding, routing

__all__ = ["casts", "checkpoints", "encodings", "init", "moving", "rounding", "routing"]
