"""Generators: each adds a short run of operations to a program under construction."""
