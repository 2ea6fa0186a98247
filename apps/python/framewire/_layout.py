"""What a frame looks like as an array, and whether an array is such a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._errors import InputError


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, frames: "_native.Format") -> "Layout":
        """NumPy has no complex integers, so their two parts become a last axis."""
        shape, _, kind, size, is_complex = frames
        if is_complex and kind == "f":
            return cls(shape, np.dtype(f"c{2 * size}"))
        return cls((*shape, 2) if is_complex else shape, np.dtype(f"{kind}{size}"))

    def check(self, shape: tuple[int, ...], dtype: str, contiguous: bool) -> None:
        if shape != self.shape:
            raise InputError(f"the array's shape is {shape}, and this stream's frames are {self.shape}")
        if dtype != str(self.dtype):
            raise InputError(f"the array holds {dtype}, and this stream's frames hold {self.dtype}; convert it first")
        if not contiguous:
            raise InputError(
                "the array is not contiguous in C order; use ascontiguousarray() or .contiguous(), "
                "or assign it to a slot from acquire()"
            )

    def address_in(self, capsule: object) -> int:
        """Checks the array in a DLPack capsule."""
        address, shape, strides, kind, size = _native.inspect_tensor(capsule)
        step, contiguous = 1, True
        for length, stride in reversed(list(zip(shape, strides or (), strict=False))):
            contiguous &= length == 1 or stride == step
            step *= length
        self.check(shape, "another type" if kind == "?" else str(np.dtype(f"{kind}{size}")), contiguous)
        return address
