"""Holds recording and reading to their targets, each as a ratio to something measured in turn with it.

python3 bench/files.py [GROUP]... [--folder FOLDER] [--gib N] [--rounds N]

The groups are disk, bslz4 and memory; by default all. FOLDER is on the disk to be measured. The last two need
h5py and hdf5plugin. Exits with 1 on a miss.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import product
from numpy.typing import NDArray
from targets import TABLE_HEAD, Row

# Where tools/test puts hdf5plugin.
sys.path.append(str(product.ROOT / "build" / "python"))
SHAPE = (4096, 4096)
FRAME_BYTES = 2 * SHAPE[0] * SHAPE[1]


@dataclass
class Bench:
    folder: Path
    frames: int
    rounds: int

    def command(self, *steps: dict[str, Any]) -> list[str]:
        config = self.folder / "config.yaml"
        config.write_text(json.dumps({"device": "cpu", "pipeline": steps}))
        return [str(product.BIN / "framewire"), "run", str(config), "--log-level", "error"]

    def run(self, *steps: dict[str, Any]) -> None:
        subprocess.run(self.command(*steps), check=True)

    def rates(self, works: dict[str, Callable[[], object]]) -> dict[str, float]:
        """Median GB/s of each, from its start until its file is on disk."""
        seconds: dict[str, list[float]] = {name: [] for name in works}
        for turn in range(self.rounds):
            # What ran just before bears on how quickly a virtual machine finds free memory.
            for name in random.Random(turn).sample(list(works), len(works)):
                os.sync()
                start = time.perf_counter()
                works[name]()
                seconds[name].append(time.perf_counter() - start)
                for path in self.folder.glob("out*"):
                    path.unlink()
        return {name: self.frames * FRAME_BYTES / statistics.median(times) / 1e9 for name, times in seconds.items()}


def disk(bench: Bench) -> Iterator[Row]:
    def record(path: str) -> None:
        source = {"type": "generate", "shape": SHAPE, "frames": bench.frames, "slots": 2, "distinct": 1}
        bench.run(source, {"type": "write", "path": path})

    def dd(*options: str) -> None:
        sizes = [f"bs={FRAME_BYTES}", f"count={bench.frames}"]
        command = ["dd", "if=/dev/zero", f"of={bench.folder / 'out'}", *sizes, "conv=fsync", "status=none", *options]
        subprocess.run(command, check=True)

    rates = bench.rates(
        {
            "raw": partial(record, "out.raw"),
            "dd": dd,
            "HDF5": partial(record, "out.h5"),
            "direct": partial(dd, "oflag=direct"),
        }
    )
    for name in ("raw", "HDF5"):
        yield Row(f"recording {name}", rates[name], "dd conv=fsync", rates["dd"], "GB/s", at_least=0.9)
        yield Row(f"recording {name}", rates[name], "the same with oflag=direct", rates["direct"], "GB/s")


def photon_counts(shape: tuple[int, ...]) -> NDArray[np.uint16]:
    return np.random.default_rng(1).poisson(3, shape).astype(np.uint16)


def bslz4(bench: Bench) -> Iterator[Row]:
    import h5py
    import hdf5plugin

    frames = photon_counts((2, *SHAPE))
    np.save(bench.folder / "in.npy", frames)

    def reference() -> None:
        with h5py.File(bench.folder / "out.h5", "w") as file:
            data = file.create_dataset(
                "data", (bench.frames, *SHAPE), "u2", chunks=(1, *SHAPE), **hdf5plugin.Bitshuffle()
            )
            for index in range(bench.frames):
                data[index] = frames[index % 2]
            file.flush()
            os.fsync(file.id.get_vfd_handle())

    source = {"type": "read", "path": "in.npy", "loop": bench.frames // 2, "slots": 2}
    ours = partial(bench.run, source, {"type": "write", "path": "out.h5", "compression": "bslz4"})
    rates = bench.rates({"ours": ours, "h5py": reference})
    yield Row("recording bslz4", rates["ours"], "h5py with the reference filter", rates["h5py"], "GB/s", at_least=1)


def peak_mib(bench: Bench, source: dict[str, Any]) -> float:
    peak = 0.0
    with subprocess.Popen(bench.command({"type": "read", "slots": 2, **source}, {"type": "stats"})) as process:
        while resident := product.peak_resident_mib(process.pid):
            peak = resident
            time.sleep(0.001)
    if process.returncode != 0:
        raise RuntimeError(f"reading {source['path']} failed")
    return peak


def save_inputs(bench: Bench, frames: NDArray[np.uint16]) -> dict[str, str]:
    """The same frames in each format, and their paths."""
    import h5py

    folder, share = bench.folder, len(frames) // 16
    np.save(folder / "in.npy", frames)
    np.save(folder / "fortran.npy", np.asfortranarray(frames))
    header = np.zeros(256, "<i4")
    header[:4] = *frames.shape[::-1], 6
    (folder / "in.mrc").write_bytes(header.tobytes() + frames.tobytes())
    outputs: list[dict[str, Any]] = [
        {"path": "in.tif"},
        {"path": "in.sigmf-meta"},
        {"path": "in.h5", "compression": "bslz4"},
        {"path": "tiffs/{part}.tif", "frames_per_file": 1},
        {"path": "parts/{part}.h5", "frames_per_file": share},
    ]
    bench.run({"type": "read", "path": "in.npy"}, *({"type": "write", "overwrite": True, **keys} for keys in outputs))
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    for part in range(16):
        source = h5py.VirtualSource(f"parts/{part:04}.h5", "entry/data/data", frames[:share].shape)
        layout[share * part : share * (part + 1)] = source
    with h5py.File(folder / "virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    return {
        ".npy": "in.npy",
        ".npy in Fortran order": "fortran.npy",
        "TIFF": "in.tif",
        "a folder of TIFFs": "tiffs",
        "HDF5, bslz4": "in.h5",
        "a virtual dataset of 16 files": "virtual.h5",
        "MRC": "in.mrc",
        "SigMF": "in.sigmf-meta",
    }


def memory(bench: Bench) -> Iterator[Row]:
    usual = photon_counts((64, 512, 1024))
    peaks = []
    for frames in (usual, np.tile(usual, (10, 1, 1))):
        peaks.append({name: peak_mib(bench, {"path": path}) for name, path in save_inputs(bench, frames).items()})
    for name, peak in peaks[1].items():
        yield Row(f"peak memory, 640 MiB of {name}", peak, "64 MiB of it", peaks[0][name], "MiB", at_most=1.1)


def main() -> int:
    groups = {"disk": disk, "bslz4": bslz4, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP")
    parser.add_argument("--folder", type=Path, default=Path.cwd())
    parser.add_argument("--gib", type=int, default=2, help="the size of each recording")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"no such group: {', '.join(unknown)}")
    print(TABLE_HEAD)
    missed = False
    for name in arguments.groups or groups:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            for row in groups[name](Bench(Path(folder), (arguments.gib << 30) // FRAME_BYTES, arguments.rounds)):
                print(row, flush=True)
                missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
