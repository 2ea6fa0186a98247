"""Send arrays to another host's GPU, receive them there with no copy, or run a config."""

from typing import Literal

from . import _native
from ._errors import Error, InputError, StallWarning, StreamError
from ._loans import Frame, Slot
from ._receiver import Receiver
from ._run import Report, run
from ._sender import Sender
from ._step import StepFrame

__all__ = [
    "Error",
    "Frame",
    "InputError",
    "Receiver",
    "Report",
    "Sender",
    "Slot",
    "StallWarning",
    "StepFrame",
    "StreamError",
    "run",
    "set_log_level",
]
__version__ = _native.version()


def set_log_level(level: Literal["debug", "info", "warning", "error"]) -> None:
    """The least that the engine logs to standard error. At first it is info."""
    levels = ("debug", "info", "warning", "error")
    if level not in levels:
        raise InputError(f"unknown log level {level!r}; use one of {', '.join(levels)}")
    _native.set_log_level(levels.index(level))
