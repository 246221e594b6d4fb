"""Z3's proof that the cast kernel is right for every input word."""

from nncheck.proofs.kernel.obligation import Obligation, Result, obligations

__all__ = ["Obligation", "Result", "obligations"]
