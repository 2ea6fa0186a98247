from typing import Any


class Error(Exception):
    """`report` is the stream's, if this is how it ended."""

    report: dict[str, Any] | None = None


class InputError(Error, ValueError):
    """A wrong config, array or call."""


class StreamError(Error, RuntimeError):
    """The stream has failed, or was stopped."""


class StallWarning(RuntimeWarning):
    """The program waits for a slot, and holds them all itself."""
