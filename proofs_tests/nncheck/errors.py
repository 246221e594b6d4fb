"""The errors that every layer shares."""


class CannotRun(Exception):
    """Ends a command with one line and exit status 2. It names the cause, and what to do."""


class Lost(Exception):
    """The process behind the backend died or stopped making sense. It counts as a crash."""
