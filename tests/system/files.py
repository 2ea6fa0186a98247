"""What the tests of file formats share. Others' modules are imported late, as that is slow in an emulated guest."""

import json
import os

import numpy as np
import pytest
from harness import await_frames, generate, new_address, read, recorded_ids, write


def module(name):
    return pytest.importorskip(name, reason=f"no {name}: tools/test installs it")


def read_back(rig, source, **options):
    rig.run([source, write("back.npy", overwrite=True)], **options)
    return np.load(rig / "back.npy")


def refusal(rig, path, **keys):
    """The log of a run that is refused before it writes anything."""
    log = rig.run([read(path, **keys), write("refused.npy")], status=2).log
    assert not (rig / "refused.npy").exists()
    return log


def assert_reads(rig, path, expected, **keys):
    got = read_back(rig, read(path, **keys))
    assert (got.dtype, got.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    assert np.array_equal(got, expected)


def assert_good_part(rig, path, frames, cause, **keys):
    """The input is refused for `cause`, with the value of `frames` that then gives these."""
    log = refusal(rig, path, **keys)
    assert cause in log
    assert f"'frames: {len(frames)}'" in log
    assert_reads(rig, path, frames, frames=len(frames), **keys)


def attributes_of(rig, path, **keys):
    """Of the stream that is read from `path`, as a recording keeps them."""
    rig.run([read(path, **keys), write("facts.h5", overwrite=True)])
    with module("h5py").File(rig / "facts.h5") as file:
        return json.loads(file["entry/framewire/attributes"][()])


def frames_and_ids(path):
    """Of a recording in any format but raw, as others' readers find them."""
    if path.suffix == ".h5":
        with module("h5py").File(path) as file:
            return file["entry/data/data"][()], list(file["entry/data/frame"][()])
    return (module("tifffile").imread if path.suffix == ".tif" else np.load)(path), recorded_ids(path)


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def with_gaps(rig, sink):
    """Gives `sink` a stream of which frames were dropped while a pipe held it up. Returns all that were made."""
    os.mkfifo(rig / "valve.raw")
    source = [generate(200, slots=16, rate=2000), write("sent.npy")]
    sinks = [sink, write("valve.raw", overwrite=True)]
    nodes = rig.pair(new_address("shm"), source, sinks, send={"on_full": "drop_oldest"}, receive={"slots": 2})
    await_frames(rig / "sent.npy", 200)
    (rig / "valve.raw").read_bytes()
    for node in nodes:
        node.finish()
    return np.load(rig / "sent.npy")
