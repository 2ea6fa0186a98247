"""Files that go on after the frames that their headers count."""

import struct

import numpy as np
import pytest
from files import module
from harness import random_frames, read, write

FRAMES = random_frames((6, 5, 7), np.uint8)


def log_of_reading(rig, path, expected):
    log = rig.run([read(path), write("out.npy", overwrite=True)]).log
    assert np.array_equal(np.load(rig / "out.npy"), expected)
    return log


@pytest.mark.parametrize(("dtype", "order"), [("u2", "C"), ("f2", "C"), ("u2", "F")])
def test_several_arrays_in_one_npy_file(rig, dtype, order):
    with open(rig / "in.npy", "wb") as file:
        for frame in FRAMES:
            np.save(file, frame.astype(dtype, order))
    assert log_of_reading(rig, "in.npy", FRAMES[:1]).count("save them all as one array") == 1


@pytest.mark.parametrize("dtype", ["u2", "f2"])
def test_an_mrc_file_with_a_stale_count(rig, dtype):
    module("mrcfile").new(rig / "in.mrc", FRAMES.astype(dtype)).close()
    stored = bytearray((rig / "in.mrc").read_bytes())
    (rig / "in.mrc").write_bytes(stored + bytes(FRAMES[0].size * 2 - 1))
    assert "warning" not in log_of_reading(rig, "in.mrc", FRAMES)
    struct.pack_into("<i", stored, 8, 2)
    (rig / "in.mrc").write_bytes(stored)
    assert log_of_reading(rig, "in.mrc", FRAMES[:2]).count("enough for 4 more") == 1
