"""Drivers: modules whose functions perform operations on one framework. See docs/drivers.md.

They import only their framework, numpy and `support`, so that they run in any environment.
"""
