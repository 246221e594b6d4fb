"""The harness that tests a framework against nnspec, and the `nnspec` command."""
