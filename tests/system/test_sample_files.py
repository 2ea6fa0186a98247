"""Files from instruments and from each format's usual tools, against their published checksums."""

import json
import re
import zlib

import numpy as np
import pytest
from files import read_back, refusal
from harness import DATA, framewire, read, write

LISTING = DATA / "expected.json"
ENTRIES = json.loads(LISTING.read_text()) if LISTING.exists() else []
FIELD = json.loads((DATA / "field/expected.json").read_text()) if (DATA / "field/expected.json").exists() else []
pytestmark = pytest.mark.skipif(not ENTRIES, reason="no public sample files: set FRAMEWIRE_DATA")


@pytest.mark.parametrize("entry", ENTRIES, ids=[entry["file"] + entry.get("dataset", "") for entry in ENTRIES])
def test_reads_with_its_checksum(rig, entry):
    if entry.get("expect") == "refuse":
        assert "colour" in refusal(rig, DATA / entry["file"])
        return
    keys = {"dtype": entry["dtype"], **{key: entry[key] for key in ["dataset"] if key in entry}}
    if entry.get("shape_given"):
        keys["shape"] = [entry["height"], entry["width"]]
    frames = read_back(rig, read(DATA / entry["file"], **keys))
    assert frames.shape == (entry["frames"], entry["height"], entry["width"])
    assert zlib.crc32(frames.tobytes()) == entry["crc32"]


TYPES = {
    "u8": "u1",
    "u16": "u2",
    "u32": "u4",
    "i32": "i4",
    "f32": "f4",
    "cf32": "c8",
    "ci16": [("re", "i2"), ("im", "i2")],
}


@pytest.mark.parametrize("entry", FIELD, ids=[entry["file"] + entry.get("dataset", "") for entry in FIELD])
def test_files_from_the_field(rig, entry):
    path = DATA / "field" / entry["file"]
    keys = {key: entry[key] for key in ["dataset"] if key in entry}
    if entry.get("expect") == "refuse":
        frames, checksum = {"scan_master": (6, 1081122193), "overlong": (4, 2686388759)}[path.stem]
        assert f"'frames: {frames}'" in refusal(rig, path, **keys)
        assert zlib.crc32(read_back(rig, read(path, frames=frames)).tobytes()) == checksum
        return
    if "latest" in path.name and (result := framewire("check", rig.config([read(path)]))).returncode != 0:
        assert re.search(r"libhdf5 1\.\d+\.\d+ .*HDF5 2\.0", result.stderr) and "damaged" not in result.stderr
        return
    if entry["format"] == "raw":
        keys |= {"dtype": entry["dtype"], "shape": [entry["width"]]}
    frames = read_back(rig, read(path, **keys))
    assert frames.dtype == np.dtype(TYPES[entry["dtype"]])
    assert frames.shape == (entry["frames"], *[entry["height"]] * (entry["height"] > 1), entry["width"])
    assert zlib.crc32(frames.tobytes()) == entry["crc32"]


def test_tooth_with_its_own_darks_and_flats(rig):
    tooth = DATA / "tooth.h5"
    maps = {
        key: {"path": tooth, "dataset": f"/exchange/data_{name}"} for key, name in [("dark", "dark"), ("flat", "white")]
    }
    rig.run([read(tooth, dataset="/exchange/data"), {"type": "correct", **maps}, write("out.npy")])
    frames = np.load(rig / "out.npy").astype(np.float64)
    expected = next(entry["corrected"] for entry in ENTRIES if "corrected" in entry)
    found = {"sum": frames.sum(), "min": frames.min(), "max": frames.max()}
    assert found == pytest.approx(expected, rel=1e-6)


def test_dataset_is_found_or_the_candidates_are_listed(rig):
    assert read_back(rig, read(DATA / "chopper.nxs")).shape == (1, 148, 750)
    assert "/exchange/data (181 x 2 x 640 f32), /exchange/data_dark (10" in refusal(rig, DATA / "tooth.h5")
