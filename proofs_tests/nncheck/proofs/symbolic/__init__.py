"""Running the real functions on values that stand for many, once along each path."""
