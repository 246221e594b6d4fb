"""The error that ends a command with one line and exit status 2."""


class CannotRun(Exception):
    """The message names the cause and, where there is one, what to do."""
