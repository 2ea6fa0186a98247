"""Recordings of frames that are large enough for direct I/O. Whether it is chosen depends on the disk."""

import json

import numpy as np
import pytest
from files import frames_and_ids, module
from harness import await_frames, random_frames, read, write

FRAMES = random_frames((5, 1024, 1024), np.uint16)


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "in.npy", FRAMES)


@pytest.mark.parametrize("name", ["out.npy", "out.h5"])
def test_long_enough_to_try_it(rig, name):
    module("h5py")
    rig.run([read("in.npy", loop=30), write(name)])
    frames, ids = frames_and_ids(rig / name)
    assert ids == list(range(150))
    assert (frames.reshape(30, *FRAMES.shape) == FRAMES).all()


@pytest.mark.parametrize("header_bytes", [4096, 192])
def test_npy_goes_on_with_the_header_that_it_began_with(rig, header_bytes):
    node = rig.start([read("in.npy", loop=4, rate=5), write("out.npy")])
    await_frames(rig / "out.npy", 3)
    node.kill()
    begun = (rig / "out.npy").read_bytes()
    assert begun.index(b"\n") == 4095
    header = begun[:8] + (header_bytes - 10).to_bytes(2, "little") + begun[10 : header_bytes - 1] + b"\n"
    (rig / "out.npy").write_bytes(header + begun[4096:])
    bookmark = json.loads((rig / ".out.npy.resume").read_text())
    bookmark["samples"][0][0] = header_bytes
    (rig / ".out.npy.resume").write_text(json.dumps(bookmark))
    assert rig.run([read("in.npy", loop=4), write("out.npy")]).report["completed_earlier"] >= 3
    frames = np.load(rig / "out.npy", mmap_mode="r")
    assert frames.offset == header_bytes
    assert np.array_equal(frames, np.tile(FRAMES, (4, 1, 1)))
