"""The Module laws, run on somebody's own PyTorch or nnimpl model."""

from nncheck.models.findings import Finding, Report
from nncheck.models.inspection import check_model, inspect_model

__all__ = ["Finding", "Report", "check_model", "inspect_model"]
