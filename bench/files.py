"""Shows that reading takes no more memory for a longer file, in each format.

python3 bench/files.py [--folder FOLDER]

It needs h5py, and 10 GiB in FOLDER. Exits with 1 on a miss. `framewire bench --folder` measures how fast files are.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import product
from numpy.typing import NDArray
from targets import TABLE_HEAD, Row


def command(folder: Path, *steps: dict[str, Any]) -> list[str]:
    config = folder / "config.yaml"
    config.write_text(json.dumps({"device": "cpu", "pipeline": steps}))
    return [str(product.BIN / "framewire"), "run", str(config), "--log-level", "error"]


def peak_mib(folder: Path, source: dict[str, Any]) -> float:
    peak = 0.0
    with subprocess.Popen(command(folder, {"type": "read", "slots": 2, **source}, {"type": "stats"})) as process:
        while resident := product.peak_resident_mib(process.pid):
            peak = resident
            time.sleep(0.001)
    if process.returncode != 0:
        raise RuntimeError(f"reading {source['path']} failed")
    return peak


def save_inputs(folder: Path, frames: NDArray[np.uint16]) -> dict[str, str]:
    """The same frames in each format, and their paths."""
    share = len(frames) // 16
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
    writes = [{"type": "write", "overwrite": True, **keys} for keys in outputs]
    subprocess.run(command(folder, {"type": "read", "path": "in.npy"}, *writes), check=True)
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


def memory(folder: Path) -> Iterator[Row]:
    usual = np.random.default_rng(1).poisson(3, (64, 512, 1024)).astype(np.uint16)
    peaks = []
    for frames in (usual, np.tile(usual, (10, 1, 1))):
        peaks.append({name: peak_mib(folder, {"path": path}) for name, path in save_inputs(folder, frames).items()})
    for name, peak in peaks[1].items():
        yield Row(f"peak memory, 640 MiB of {name}", peak, "64 MiB of it", peaks[0][name], "MiB", at_most=1.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, default=Path.cwd())
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as folder:
        rows = list(memory(Path(folder)))
    print(TABLE_HEAD, *rows, sep="\n")
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
