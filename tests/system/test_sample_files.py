"""Files from instruments and from each format's usual tools, against their published checksums."""

import json
import zlib

import numpy as np
import pytest
from files import read_back, refusal
from harness import DATA, read, write

LISTING = DATA / "expected.json"
ENTRIES = json.loads(LISTING.read_text()) if LISTING.exists() else []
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
