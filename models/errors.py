"""The one error that is meant for a user's eyes."""

__all__ = ["HunchError"]


class HunchError(Exception):
    """Something the user can mend. The message is one line: the cause, then what to do."""
