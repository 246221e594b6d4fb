"""Module itself: routing, traversal, modes, calls, copies and printing."""
