"""Phrases: short runs of operations, from which programs are put together."""
