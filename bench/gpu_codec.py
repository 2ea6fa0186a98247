"""The GPU's codec on Poisson counts, and on the public samples where FRAMEWIRE_DATA names their folder."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from peers import SIDE
from product import BIN

#: Each with the most that its chunk may be, over liblz4's.
SAMPLES = {
    "the Eiger 4M sample": ("eiger4m_bslz4.h5", 1.1),
    "thaumatin on a Pilatus3 6M": ("imaging/spots/thaumatin.nxs", 1.25),
    "CeO2 on a Pilatus 1M": ("imaging/azint/ceo2.tif", 1.25),
    "a raw JUNGFRAU frame": ("imaging/jungfrau/raw.h5", 1.25),
}


def poisson(mean: float) -> NDArray[np.uint16]:
    return np.random.default_rng(1).poisson(mean, (SIDE, SIDE)).astype(np.uint16)


def samples() -> Iterator[tuple[str, NDArray[Any], float]]:
    """The first frame of each that is there."""
    folder = os.environ.get("FRAMEWIRE_DATA")
    for name, (file, limit) in SAMPLES.items():
        if not folder or not (path := Path(folder, file).resolve()).exists():
            continue
        with tempfile.TemporaryDirectory() as work:
            steps = [{"type": "read", "path": str(path)}, {"type": "write", "path": "frames.npy"}]
            Path(work, "node.yaml").write_text(json.dumps({"pipeline": steps}))
            subprocess.run([BIN / "framewire", "run", "node.yaml"], cwd=work, check=True, capture_output=True)
            yield name, np.load(Path(work, "frames.npy"))[0], limit


def measure(frame: NDArray[Any]) -> dict[str, float]:
    """encode_us, decode_us for liblz4's chunk, decode_own_us, bytes and liblz4_bytes."""
    with tempfile.NamedTemporaryFile() as file:
        frame.tofile(file.name)
        variables = os.environ | {"FRAMEWIRE_FRAME": file.name, "FRAMEWIRE_ELEMENT_BYTES": str(frame.itemsize)}
        options = ["--benchmark_filter=codec/gpu", "--benchmark_format=json"]
        (row,) = json.loads(subprocess.check_output([BIN / "microbenchmarks", *options], env=variables))["benchmarks"]
    if row.get("error_occurred"):
        raise RuntimeError(row["error_message"])
    return dict(row)
