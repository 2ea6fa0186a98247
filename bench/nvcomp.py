"""nvCOMP's bitshuffle and LZ4, as a peer. It leaves its blocks where they are, and packs no chunk."""

import ctypes
import importlib.util
import time
from pathlib import Path
from typing import Any

from peers import Missing

BLOCK_BYTES = 8192
USHORT, LOW_BIT_FIRST, CUDA_BACKEND = 3, 2, 2
TURNS = 20


class Options(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 16),)


def library() -> ctypes.CDLL:
    nvidia = importlib.util.find_spec("nvidia")
    folders = (nvidia.submodule_search_locations or []) if nvidia else []
    found = [path for folder in folders for path in Path(folder).glob("libnvcomp/lib64/libnvcomp.so.6")]
    if not found or not importlib.util.find_spec("cupy"):
        raise Missing("nvCOMP 6 or CuPy is not installed; pip install nvidia-libnvcomp-cu13 cupy-cuda13x")
    return ctypes.CDLL(str(found[0]))


def microseconds(frame: bytes) -> tuple[float, float]:
    """To encode and to decode 16-bit pixels that fill whole blocks."""
    nvcomp = library()
    import cupy

    def call(name: str, *arguments: Any) -> None:
        values = [one.data.ptr if isinstance(one, cupy.ndarray) else one for one in arguments]
        words = [ctypes.c_size_t(one) if isinstance(one, int) else one for one in values]
        if status := getattr(nvcomp, f"nvcompBatchedLZ4{name}")(*words):
            raise RuntimeError(f"nvCOMP's {name} failed with {status}")

    def timed(name: str, *arguments: Any) -> float:
        for turns in (1, TURNS):
            start = time.perf_counter()
            for _ in range(turns):
                call(name, *arguments)
            cupy.cuda.Device().synchronize()
        return (time.perf_counter() - start) * 1e6 / TURNS

    count = len(frame) // BLOCK_BYTES
    packing, unpacking = Options((USHORT, LOW_BIT_FIRST)), Options((CUDA_BACKEND, 0, USHORT, LOW_BIT_FIRST))
    room, to_pack, to_unpack = (ctypes.c_size_t() for _ in range(3))
    call("CompressGetMaxOutputChunkSize", BLOCK_BYTES, packing, ctypes.byref(room))
    call("CompressGetTempSize", count, BLOCK_BYTES, packing, ctypes.byref(to_pack), len(frame), 0)
    call("DecompressGetTempSize", count, BLOCK_BYTES, unpacking, ctypes.byref(to_unpack), len(frame), 0)
    scratch = cupy.zeros(max(to_pack.value, to_unpack.value) + 1, "u1")
    pixels = cupy.frombuffer(frame, "u1").reshape(count, -1)
    blocks, result = cupy.zeros((count, -(-room.value // 16) * 16), "u1"), cupy.zeros_like(pixels)
    source, packed, target = (
        cupy.array([one.data.ptr + row * one.shape[1] for row in range(count)], "u8")
        for one in (pixels, blocks, result)
    )
    sizes, lengths, made = (cupy.full(count, BLOCK_BYTES, "u8") for _ in range(3))
    ending = cupy.zeros(count, "i4"), 0
    encode = timed(
        "CompressAsync", source, sizes, BLOCK_BYTES, count, scratch, to_pack, packed, lengths, packing, *ending
    )
    decode = timed(
        "DecompressAsync", packed, lengths, sizes, made, count, scratch, to_unpack, target, unpacking, *ending
    )
    if result.get().tobytes() != frame:
        raise RuntimeError("nvCOMP did not give the frame back")
    return encode, decode
