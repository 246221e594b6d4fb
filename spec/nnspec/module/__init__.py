"""The rules of `Module`, one topic a file."""
