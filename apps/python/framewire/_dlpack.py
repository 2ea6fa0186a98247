"""DLPack's numbers, and the consumer's side of its protocol."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CPU, CUDA = 1, 2
LEGACY_DEFAULT_STREAM, NO_STREAM = 1, -1
READ_ONLY, IS_COPIED = 1, 2
VERSION = (1, 0)


def gpu_of(array: Any) -> int | None:
    """The GPU that holds the array, if one does."""
    kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (CPU, 0)
    return int(index) if kind == CUDA else None


def capsule_of(array: Any, stream: int) -> object:
    """The array's library makes `stream` wait for the work that fills it."""
    try:
        # A read-only array may be given only to a consumer that knows the flag for that.
        return array.__dlpack__(stream=stream, max_version=VERSION)
    except TypeError:
        return array.__dlpack__(stream=stream)


def on_host(array: Any) -> NDArray[Any]:
    """NumPy's asarray() does not try DLPack."""
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return np.asarray(array)
