import weakref
from collections.abc import Mapping
from typing import Self

from . import _native
from ._layout import Layout
from ._loans import Frame
from ._run import Config, Source, Stream, finish, texts_of


class Receiver(Stream):
    """One stream's frames, from a sender that connects to `address`. `keys` are receive's, or a config's top's."""

    _GIVE_UP = _native.abort
    _known: "tuple[Layout, _native.Labels] | None" = None

    def __init__(self, address: str, **keys: object) -> None:
        self._adopt(_native.start_receiver(address, texts_of(keys)))

    @classmethod
    def from_config(cls, config: Config, keys: Mapping[str, object] | None = None) -> Self:
        """For a config with one to_program step."""
        receiver = cls.__new__(cls)
        receiver._source = source = Source(config)
        receiver._adopt(_native.start_receiver_from(source.path, source.text, texts_of(keys)))
        return receiver

    def _end(self) -> None:
        _native.end_receiver(self._handle)

    def receive(self, timeout: float | None = None) -> Frame | None:
        """Waits for the next frame. Returns None at the stream's end, or raises if it failed."""
        self._owner.in_loop = False
        waits = self._waits(timeout, _native.receiver_stalled, "frame")
        while (handle := _native.next_frame(self._handle, next(waits))) is None:
            if _native.ended(self._handle):
                finish(self._handle)
                return None
        self._known = self._known or (Layout.of(_native.loan_format(handle)), _native.labels(handle))
        layout, labels = self._known
        frame = Frame(
            handle, _native.frame_address(handle), layout, _native.stamp(handle), labels, _native.columns(handle)
        )
        self._owner.frame = weakref.ref(frame)
        return frame

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        if (frame := self.receive()) is None:
            raise StopIteration
        self._owner.in_loop = True
        return frame
