"""The Module laws, run on somebody's own PyTorch or nnimpl model."""

from nncheck.models.checking import check_model, inspect_model
from nncheck.models.report import Finding, Report

__all__ = ["Finding", "Report", "check_model", "inspect_model"]
