"""The CPU's bitshuffle-LZ4 against the reference package, each on one core.

`pip install --no-binary bitshuffle bitshuffle` builds the reference for this processor's vector instructions.
"""

import ctypes
import importlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import product
from peers import FRAME_BYTES, SIDE, Missing

ROUNDS = 5


@dataclass
class Rates:
    """In GB of pixels for each second of processor time."""

    ours: float
    reference: float


@contextmanager
def one_core() -> Iterator[None]:
    """For this thread, and the programs that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def reference_work() -> dict[str, Callable[[], int]]:
    """Its C functions, since its Python ones would be slowed by a new array for each frame."""
    try:
        library = ctypes.CDLL(importlib.import_module("bitshuffle.ext").__file__)
    except ImportError as error:
        raise Missing("no bitshuffle; pip install --no-binary bitshuffle bitshuffle") from error
    pixels = np.random.default_rng(1).poisson(3, SIDE * SIDE).astype(np.uint16)
    chunk, decoded = np.ones(2 * FRAME_BYTES, np.uint8), np.ones_like(pixels)
    for function in (library.bshuf_compress_lz4, library.bshuf_decompress_lz4):
        function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 3
        function.restype = ctypes.c_int64

    def encode() -> int:
        return int(library.bshuf_compress_lz4(pixels.ctypes.data, chunk.ctypes.data, pixels.size, pixels.itemsize, 0))

    def decode() -> int:
        return int(
            library.bshuf_decompress_lz4(chunk.ctypes.data, decoded.ctypes.data, pixels.size, pixels.itemsize, 0)
        )

    if encode() != decode() or not np.array_equal(decoded, pixels):
        raise Missing("the installed bitshuffle does not decode its own chunk")
    return {"encode": encode, "decode": decode}


def mean_seconds(work: Callable[[], int]) -> float:
    start, turns = time.process_time(), 0
    while time.process_time() - start < 0.5:
        work()
        turns += 1
    return (time.process_time() - start) / turns


def rates(rounds: int = ROUNDS) -> dict[str, Rates]:
    """For "encode" and "decode": the medians of rounds in which the two take turns, on Poisson counts of mean 3."""
    ours: dict[str, list[float]] = {"encode": [], "decode": []}
    theirs: dict[str, list[float]] = {"encode": [], "decode": []}
    with one_core():
        # OpenMP counts the cores when it is loaded.
        reference = reference_work()
        for _ in range(rounds):
            for name, row in product.kernels("^cpu_codec/").items():
                ours[name].append(FRAME_BYTES / row["cpu_time"] / 1e3)
                theirs[name].append(
                    FRAME_BYTES / statistics.median(mean_seconds(reference[name]) for _ in range(3)) / 1e9
                )
    return {name: Rates(statistics.median(ours[name]), statistics.median(theirs[name])) for name in ours}
