"""A running stream: its config, its end and its report."""

import gc
import json
import math
import os
import sys
import time
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

import numpy as np

from . import _native
from ._errors import Error, InputError, StallWarning
from ._loans import Frame
from ._step import LentFunction

Report = dict[str, Any]
# A file, or what it would hold.
Config = str | os.PathLike[str] | Mapping[str, Any]

# Python runs signal handlers only between calls, so no wait in the engine is longer.
LONGEST_WAIT_S = 0.05


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, type) and issubclass(value, np.generic):
        return str(np.dtype(value))
    if isinstance(value, os.PathLike | np.dtype):
        return str(value)
    raise InputError(f"a config cannot hold {value!r}; use numbers, text, lists and dicts")


def _yaml(value: object, plain: Callable[[object], object] = _plain) -> str:
    """Text stays text: nothing is read from the environment."""
    return json.dumps(value, default=plain, ensure_ascii=False).replace("${", "$${")


def texts_of(keys: Mapping[str, object] | None) -> dict[str, str]:
    """As --set takes them. None removes a key."""

    def text_of(value: object) -> str:
        if value is None or (isinstance(value, Mapping) and not value):
            return ""
        if isinstance(value, os.PathLike | np.dtype | type):
            value = _plain(value)
        return f"!!str {value}" if isinstance(value, str) else _yaml(value)

    return {key: text_of(value) for key, value in (keys or {}).items()}


class Source:
    """A config as the engine takes it. The functions in it can be found for as long as this lives."""

    def __init__(self, config: Config) -> None:
        self._functions: list[LentFunction] = []
        self.path = "config" if isinstance(config, Mapping) else os.fspath(config)
        self.text = _yaml(dict(config), self._plain) if isinstance(config, Mapping) else None

    def _plain(self, value: object) -> object:
        if not callable(value) or isinstance(value, type):
            return _plain(value)
        self._functions.append(LentFunction.of(value))
        return self._functions[-1].name


def await_end(handle: "_native.Run") -> None:
    """As with the command, Ctrl-C lets the frames under way finish, and a second gives them up."""
    try:
        _wait(handle)
    except BaseException:
        wind_down(handle)
        raise


def wind_down(handle: "_native.Run") -> None:
    _native.interrupt(handle)
    try:
        _wait(handle)
    except BaseException:
        _native.abort(handle, "a second signal cut the stream short")
        _wait(handle)
        raise


def _wait(handle: "_native.Run") -> None:
    while not _native.wait(handle, LONGEST_WAIT_S):
        pass


def report_of(handle: "_native.Run") -> Report:
    return dict(json.loads(_native.report(handle)))


def finish(handle: "_native.Run") -> Report:
    await_end(handle)
    try:
        _native.raise_failure(handle)
    except Error as error:
        error.report = report_of(handle)
        raise
    return report_of(handle)


def run(config: Config, keys: Mapping[str, object] | None = None, *, seconds: float | None = None) -> Report:
    """Runs one stream to its end, as `framewire run` does. `keys` are as --set takes them: {"write.path": ...}."""
    source = Source(config)
    return finish(_native.start_run(source.path, source.text, texts_of(keys), seconds))


@dataclass
class _Owner:
    """What has to be known of a stream when its object is gone."""

    process: int
    # How the stream is told of an exception: a receiver's fails, and a sender's is broken off.
    give_up: Callable[["_native.Run", str], None]
    earlier_error: object
    # The last frame, and whether a `for` loop took it and has not come back.
    frame: Callable[[], "Frame | None"] = lambda: None
    in_loop: bool = False

    def leave_by(self, handle: "_native.Run", error: BaseException) -> None:
        if (frame := self.frame()) is not None:
            frame._mark_unfinished()
        asked_for = isinstance(error, KeyboardInterrupt | GeneratorExit)
        if not asked_for and not (isinstance(error, SystemExit) and not error.code):
            self.give_up(handle, f"the program has ended by {type(error).__name__}: {error}".removesuffix(": "))


def _uncaught_error() -> object:
    return getattr(sys, "last_value", None)


def _abandon(handle: "_native.Run", owner: _Owner) -> None:
    """Nobody is left to press Ctrl-C, so this waits only so long."""
    if os.getpid() != owner.process:
        return
    if isinstance(error := _uncaught_error(), BaseException) and error is not owner.earlier_error:
        owner.leave_by(handle, error)
    elif owner.in_loop:
        # An exception drops a loop's iterator just as `break` does.
        _native.abort(handle, "the program has left its loop without closing the receiver; use it in a `with` block")
    _native.interrupt(handle)
    if not _native.wait(handle, 10):
        _native.abort(handle, "the program has left the stream behind")
        _native.wait(handle, 10)


class Stream(ABC):
    """What a Sender and a Receiver have in common."""

    _GIVE_UP: Callable[["_native.Run", str], None]
    _source: Source | None = None

    def _adopt(self, handle: "_native.Run") -> None:
        self._handle = handle
        self._warned = False
        self._outer_error = sys.exception()
        self._owner = _Owner(os.getpid(), type(self)._GIVE_UP, _uncaught_error())
        # Runs at exit too, so that files are closed and the peer is told.
        weakref.finalize(self, _abandon, handle, self._owner)

    @abstractmethod
    def _end(self) -> None: ...

    @property
    def report(self) -> Report | None:
        """As --report writes it, once the stream has ended."""
        return report_of(self._handle) if _native.wait(self._handle, 0) else None

    def change(self, keys: Mapping[str, object]) -> int:
        """Changes live keys between two frames, and returns the lowest frame ID that they hold for.

        `keys` are as --set takes them. It waits for the stream to begin. If it raises, none has changed.
        """
        change = _native.change(self._handle, texts_of(keys))
        while (first_frame := _native.await_change(change, LONGEST_WAIT_S)) is None:
            pass
        return first_frame

    def close(self) -> Report:
        """Ends the stream and waits until both ends agree on it. Raises if it has failed.

        While an exception is being handled, it ends the stream as that exception would in a `with` block.
        """
        error = sys.exception()
        # As in a `finally` block. A time-out, or the stream's own error, says nothing against its frames.
        if error is None or error is self._outer_error or isinstance(error, TimeoutError | StopIteration | Error):
            return self._close()
        self.__exit__(type(error), error, None)
        return report_of(self._handle)

    def _close(self) -> Report:
        self._owner.in_loop = False
        self._end()
        return finish(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self._close()
            return
        # The peer must not take this for a whole stream.
        self._owner.leave_by(self._handle, error)
        _native.interrupt(self._handle)
        self._end()
        wind_down(self._handle)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            error.report = self.report
            raise

    def _waits(self, timeout: float | None, stalled: Callable[["_native.Run"], bool], what: str) -> Iterator[float]:
        """Cuts one wait into short ones."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            yield max(0, min(LONGEST_WAIT_S, deadline - time.monotonic()))
            self._warn_of_stall(stalled)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"no {what} came in {timeout} s")

    def _warn_of_stall(self, stalled: Callable[["_native.Run"], bool]) -> None:
        if stalled(self._handle) and not self._warned:
            # Arrays in reference cycles hold slots too.
            gc.collect()
        warned, self._warned = self._warned, stalled(self._handle)
        if self._warned and not warned:
            message = "this program holds every slot that it can, and waits for another; drop or copy some arrays"
            warnings.warn(message, StallWarning, stacklevel=4)
