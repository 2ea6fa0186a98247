"""Reading MRC that mrcfile has written."""

import struct

import numpy as np
import pytest
from files import cut, module, read_back, refusal
from harness import random_frames, read


def save(path, frames, **words):
    """`words` replace fields of the header."""
    with module("mrcfile").new(path) as file:
        file.set_data(frames)
        file.set_extended_header(np.frombuffer(b"extended" * 9, "V1"))
        for name, value in words.items():
            file.header[name] = value


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", ">u2", "<f4", ">f4", ">c8", "<f2", ">f2"])
def test_modes_in_both_byte_orders(rig, dtype):
    frames = random_frames((3, 17, 23), dtype.lstrip("<>")).astype(dtype)
    if dtype.endswith("f2"):
        frames[0, 0, :4] = [-6e-8, 1e-5, -200, 0]
    save(rig / "Tilt é.MRCS", frames)
    assert np.array_equal(read_back(rig, read("Tilt é.MRCS")), frames)


def test_old_file_without_a_machine_stamp(rig):
    frames = random_frames((2, 256, 256), np.int16).astype(">i2")
    save(rig / "in.st", frames, machst=0, map=b"")
    assert np.array_equal(read_back(rig, read("in.st")), frames)


def test_modes_that_mrcfile_lacks(rig):
    stored = random_frames((2, 5, 4), np.uint8)
    save(rig / "nibbles.mrc", stored.view("i1"), mode=101, nx=7)
    nibbles = np.stack([stored & 15, stored >> 4], -1).reshape(2, 5, 8)
    assert np.array_equal(read_back(rig, read("nibbles.mrc")), nibbles[..., :7])
    save(rig / "pairs.mrc", stored.view("i1"), mode=3, nx=1)
    assert read_back(rig, read("pairs.mrc", dtype="ci16")).tobytes() == stored.tobytes()
    save(rig / "imod.mrc", stored.view("i1"), extra2=bytes(40) + struct.pack("<ii", 1146047817, 0) + bytes(36))
    assert np.array_equal(read_back(rig, read("imod.mrc")), stored)


def imod(flags):
    return {"extra2": bytes(40) + struct.pack("<ii", 1146047817, flags) + bytes(36)}


@pytest.mark.parametrize(
    ("words", "dtype"),
    [
        ({"dmin": 0, "dmax": 255, "nversion": 0}, "u1"),
        ({"dmin": 11, "dmax": 128}, "u1"),
        ({"dmin": -128, "dmax": 127, "nversion": 0}, "i1"),
        ({"dmin": 0, "dmax": -1}, "i1"),
        ({"dmin": 0, "dmax": 255, **imod(1)}, "i1"),
        ({"dmin": 0, "dmax": 100, **imod(8)}, "u1"),
        ({"dmin": 3, "dmax": 60000}, "u2"),
        ({"dmin": -5, "dmax": 32767}, "i2"),
    ],
)
def test_flags_and_then_range_give_the_sign(rig, words, dtype):
    frames = random_frames((2, 5, 4), dtype)
    save(rig / "in.mrc", frames.view(dtype.replace("u", "i")), **words)
    assert np.array_equal(read_back(rig, read("in.mrc")), frames)


@pytest.mark.parametrize(
    "words", [imod(16), {"label": [b"SerialEMCCD: 4 bits packed"] + [b""] * 9}], ids=["flag", "label"]
)
def test_two_pixels_in_each_byte(rig, words):
    stored = random_frames((2, 8, 4), np.uint8)
    save(rig / "in.mrc", stored.view("i1"), **words)
    assert np.array_equal(read_back(rig, read("in.mrc")), np.stack([stored & 15, stored >> 4], -1).reshape(2, 8, 8))


def test_gzipped_map(rig):
    frames = random_frames((3, 5, 4), np.float32)
    module("mrcfile").write(rig / "in.map.gz", frames)
    assert np.array_equal(read_back(rig, read("in.map.gz")), frames)


@pytest.mark.parametrize(
    ("words", "keep", "reason"),
    [
        ({}, -1, "truncated"),
        ({}, 500, "truncated"),
        ({"nx": 2**31 - 1, "ny": 2**31 - 1, "nz": 2**31 - 1}, None, "truncated"),
        ({"nsymbt": 2**30}, None, "truncated"),
        ({"ny": -4}, None, "is damaged"),
        ({"mode": 16}, None, "colour"),
        ({"mode": 7}, None, "mode 7"),
    ],
    ids=str,
)
def test_bad_file(rig, words, keep, reason):
    save(rig / "in.map", random_frames((2, 4, 4), np.float32), **words)
    cut(rig / "in.map", keep)
    assert reason in refusal(rig, "in.map")


def test_bare_data_under_one_of_its_extensions(rig):
    frames = random_frames((3, 20, 30), np.uint16)
    frames.tofile(rig / "in.rec")
    assert np.array_equal(read_back(rig, read("in.rec", shape=[20, 30], dtype="u16")), frames)
