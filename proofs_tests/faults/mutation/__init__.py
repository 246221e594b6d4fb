"""Automatic mutants of nnimpl, with the default check as their only judge."""
