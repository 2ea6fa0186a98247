import operator
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _dlpack, _native
from ._errors import InputError
from ._layout import Layout
from ._loans import Slot
from ._run import Config, Source, Stream, texts_of


class Sender(Stream):
    """One stream of frames to `address`. `keys` are those of the steps from_program and send, or of a config's top."""

    _GIVE_UP = _native.break_off

    def __init__(self, address: str, shape: Sequence[int], dtype: DTypeLike, **keys: object) -> None:
        name = dtype if isinstance(dtype, str) else str(np.dtype(dtype))
        axes = tuple(map(operator.index, shape))
        if any(length < 1 for length in axes):
            raise InputError(f"the shape {axes} has an axis with no length; each must be 1 or more")
        self._adopt(_native.start_sender(address, axes, name, texts_of(keys)))

    @classmethod
    def from_config(cls, config: Config, keys: Mapping[str, object] | None = None) -> Self:
        """For a config whose source is from_program."""
        sender = cls.__new__(cls)
        sender._source = source = Source(config)
        sender._adopt(_native.start_sender_from(source.path, source.text, texts_of(keys)))
        return sender

    def _adopt(self, handle: "_native.Run") -> None:
        super()._adopt(handle)
        self._layout = Layout.of(_native.sender_format(handle))

    def _end(self) -> None:
        _native.end_sender(self._handle)

    def acquire(self, timeout: float | None = None) -> Slot:
        """Waits for a free slot, and at first for the receiver."""
        waits = self._waits(timeout, _native.sender_stalled, "free slot")
        with self._reporting():
            while (handle := _native.acquire(self._handle, next(waits))) is None:
                pass
        return Slot(handle, self._layout)

    def send(
        self,
        array: Any,
        time_ns: int | None = None,
        timeout: float | None = None,
        *,
        fields: Mapping[str, float] | None = None,
    ) -> None:
        """Copies a NumPy or GPU array into a slot and publishes it. On return the array is free to change."""
        if _dlpack.gpu_of(array) is not None:
            return self._send_from_gpu(array, time_ns, timeout, fields)
        on_host = _dlpack.on_host(array)
        self._layout.check(on_host.shape, str(on_host.dtype), on_host.flags.c_contiguous)
        with self._reporting(), self.acquire(timeout) as slot:
            _native.fill(slot._held(), on_host.ctypes.data)
            slot.publish(time_ns, fields)

    def _send_from_gpu(
        self, array: Any, time_ns: int | None, timeout: float | None, fields: Mapping[str, float] | None
    ) -> None:
        with self._reporting(), self.acquire(timeout) as slot:
            if (gpu := _dlpack.gpu_of(array)) != slot._gpu:
                raise InputError(
                    f"the array is on cuda:{gpu}, which this sender does not use; "
                    f"make it with memory='gpu', device='cuda:{gpu}'"
                )
            capsule = _dlpack.capsule_of(array, _native.stream(slot._held()))
            _native.fill(slot._held(), self._layout.address_in(capsule))
            slot.publish(time_ns, fields)

    def skip(self, frames: int = 1, reason: str = "sensor_lost") -> None:
        """Enters frames that the sensor has lost in both ends' ledgers, and passes over their IDs."""
        with self._reporting():
            _native.skip(self._handle, frames, reason)
