"""Places in a ring that are lent to the program, and become arrays with no copy."""

import sys
import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _native
from ._errors import InputError
from ._layout import Layout


class _ArrayBase:
    """What a NumPy array refers to, and so keeps."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def array_at(address: int, layout: Layout, owner: object, read_only: bool) -> NDArray[Any]:
    interface = {"shape": layout.shape, "typestr": layout.dtype.str, "data": (address, read_only), "version": 3}
    return np.asarray(_ArrayBase(owner, interface))


class _Loan:
    _READ_ONLY: ClassVar[bool]

    def __init__(self, handle: "_native.Loan", address: int, layout: Layout) -> None:
        self._handle: _native.Loan | None = handle
        self._address = address
        self._on_gpu, self._gpu = _native.place(handle)
        self.shape = layout.shape
        self.dtype = layout.dtype

    @property
    def device(self) -> str:
        """Where its memory is: "cpu" or "cuda:N"."""
        return f"cuda:{self._gpu}" if self._on_gpu else "cpu"

    @property
    def address(self) -> int:
        self._held()
        return self._address

    def numpy(self) -> NDArray[Any]:
        """The same memory. A received frame's is read-only."""
        if self._on_gpu:
            raise InputError(f"this frame is on {self.device}; use from_dlpack of PyTorch or CuPy, or memory='host'")
        return array_at(self._array_address(), Layout(self.shape, self.dtype), self._held(), self._READ_ONLY)

    def _array_address(self) -> int:
        return self._address

    def used_on(self, stream: Any) -> None:
        """Orders the slot's next use after the work on a CUDA stream: PyTorch's, CuPy's, or its address."""
        address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        _native.used_on(self._held(), address)
        if hasattr(stream, "ptr"):
            _keep_alive(stream, self._held())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numpy().astype(dtype or self.dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._gpu) if self._on_gpu else (_dlpack.CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if (copy and self._on_gpu) or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"this frame is lent where it is, on {self.device}; copy the array that you get")
        if stream is not None and not self._on_gpu:
            raise ValueError("this frame is on the host, for which DLPack's stream must be None")
        if stream is not None and stream < 1 and stream != _dlpack.NO_STREAM:
            raise ValueError(f"DLPack has no CUDA stream {stream}; the default stream is 1, or 2 for each thread's")
        if self._on_gpu and stream != _dlpack.NO_STREAM:
            self.used_on(_owner_of(stream or _dlpack.LEGACY_DEFAULT_STREAM))
        versioned = max_version is not None and max_version[0] >= _dlpack.VERSION[0]
        flags = _dlpack.IS_COPIED if copy else _dlpack.READ_ONLY if self._READ_ONLY else 0
        return _native.export_tensor(self._held(), self._array_address(), bool(versioned), flags)

    def __enter__(self) -> Self:
        return self

    def _held(self) -> "_native.Loan":
        if self._handle is None:
            raise InputError("this frame has been published or released, so its memory is no longer yours")
        return self._handle


# CuPy destroys a stream with its last reference, which may go before the array does. PyTorch never does.
_streams_in_use: list[tuple[object, object]] = []
_streams_lock = threading.Lock()


def _keep_alive(stream: object, loan: "_native.Loan") -> None:
    """A loan may end on any thread, without the GIL. So those that have are only looked for here."""
    with _streams_lock:
        _streams_in_use[:] = [entry for entry in _streams_in_use if _native.is_alive(entry[1])]
        _streams_in_use.append((stream, _native.watch(loan)))


def _owner_of(stream: int) -> object:
    current = sys.modules["cupy"].cuda.get_current_stream() if "cupy" in sys.modules else None
    return current if current is not None and current.ptr == stream else stream


class Frame(_Loan):
    """A received frame. Its slot is free again when this, and every array made from it, is gone."""

    _READ_ONLY = True

    def __init__(
        self,
        handle: "_native.Loan",
        address: int,
        layout: Layout,
        stamp: "_native.Stamp",
        labels: "_native.Labels",
        columns: "_native.Columns | None",
    ) -> None:
        super().__init__(handle, address, layout)
        self.id, self.time_ns, self.fields = stamp
        self.stream_name, self.metadata, self.attributes, self.units = labels
        self._columns = columns
        if columns is not None:
            self.shape = columns[0][2][0][:1]

    @property
    def missing_bands(self) -> int:
        return int(self.fields.get("missing_bands", 0))

    @property
    def table(self) -> dict[str, NDArray[Any]]:
        """For a frame that is a table: a read-only array for each column, in the same memory."""
        if self._columns is None:
            raise InputError("this frame is an array, not a table; use numpy()")
        return {name: array_at(at, Layout.of(cells), self._held(), True) for name, at, cells in self._columns}

    def _array_address(self) -> int:
        if self._columns is not None:
            raise InputError("this frame is a table, not an array; use its `table`")
        return self._address

    def release(self) -> None:
        """Gives up this object's own hold on the slot. Arrays keep theirs."""
        self._handle = None

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if kind is not None:
            self._mark_unfinished()
        self.release()

    def _mark_unfinished(self) -> None:
        if self._handle is not None:
            _native.mark_unfinished(self._handle)

    def __repr__(self) -> str:
        value = f"{self.shape} {self.dtype}" if self._columns is None else f"a table of {self.shape[0]} rows"
        return f"<Frame {self.id}: {value} on {self.device}>"


class Slot(_Loan):
    """Memory to fill and publish. A `with` block publishes it at its end, unless that is an exception."""

    _READ_ONLY = False

    def __init__(self, handle: "_native.Loan", layout: Layout) -> None:
        super().__init__(handle, _native.slot_address(handle), layout)
        self.fields: dict[str, float] = {}

    def publish(self, time_ns: int | None = None, fields: Mapping[str, float] | None = None) -> None:
        """Makes it the next frame, captured at `time_ns` (UTC) or else now. Write no more to its arrays."""
        for name, value in (self.fields | dict(fields or {})).items():
            _native.set_field(self._held(), name, value)
        _native.publish(self._held(), time_ns)
        self._handle = None

    def release(self) -> None:
        """Gives it back unused, once every array made from it is gone."""
        self._handle = None

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        try:
            if kind is None and self._handle is not None:
                self.publish()
        finally:
            self.release()
