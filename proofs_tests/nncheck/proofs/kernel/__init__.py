"""Z3's proof that the cast and block kernels are right for every input word."""

from nncheck.proofs.kernel.block_obligations import BlockObligation, block_obligations
from nncheck.proofs.kernel.obligation import Obligation, obligations
from nncheck.proofs.kernel.solving import Result

__all__ = ["BlockObligation", "Obligation", "Result", "block_obligations", "obligations"]
