"""The test sensor's photon counts, and its compressed frames."""

import math

import numpy as np
import pytest
from files import module
from harness import generate, write


def frames_of(rig, frames, shape, **keys):
    rig.run([generate(frames, shape, pattern="poisson", **keys), write("out.npy", overwrite=True)])
    return np.load(rig / "out.npy")


@pytest.mark.parametrize(("mean", "dtype"), [(0.01, "u8"), (3, "u16"), (700.5, "f32"), (1e6, "u32")])
def test_counts_follow_poissons_law(rig, mean, dtype):
    frames = frames_of(rig, 2, (600, 500), mean=mean, dtype=dtype, stamp=False)
    found = np.cumsum(np.bincount(frames.astype(int).ravel())) / frames.size
    law = np.cumsum([math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(len(found))])
    # Kolmogorov's test, at a level of 0.001.
    assert np.abs(found - law).max() < 1.95 / math.sqrt(frames.size)
    assert frames.var(dtype=float) == pytest.approx(mean, rel=0.05)
    for one, other in ((frames[0], frames[1]), (frames[0, :, 1:], frames[0, :, :-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01


def test_counts_are_seeded_and_saturate(rig):
    wide = frames_of(rig, 2, (40, 50), mean=250, seed=5)
    assert wide.max() > 255
    assert np.array_equal(frames_of(rig, 2, (40, 50), mean=250, seed=5, dtype="u8"), np.minimum(wide, 255))
    assert not np.array_equal(frames_of(rig, 2, (40, 50), mean=250, seed=6), wide)


@pytest.mark.parametrize(
    ("shape", "dtype", "keys"),
    [
        ((300, 301), "u16", {}),
        ((300, 301), "u16", {"stamp": False}),
        ((90, 101), "f64", {"slots": 3}),
        ((50, 50), "cf32", {}),
        ((1, 9), "u8", {}),
        ((1, 5), "i32", {}),
    ],
)
def test_chunks_hold_the_same_frames_for_the_reference_filter(rig, shape, dtype, keys):
    module("hdf5plugin")
    keys = {"dtype": dtype, "first_id": 0x1234_5678_9ABC_DEF8, **keys}
    source = generate(17, shape, pattern="poisson", compression="bslz4", **keys)
    node = rig.run([source, write("out.h5", compression="bslz4")])
    assert node.report["stream"]["compression"] == "bslz4"
    with module("h5py").File(rig / "out.h5") as file:
        data = file["entry/data/data"]
        assert np.array_equal(data[()], frames_of(rig, 17, shape, **keys))
        assert node.step("generate")["bytes"] == data.id.get_storage_size()


@pytest.mark.parametrize(
    ("keys", "remedy"), [({"mean": 2}, "pattern: poisson"), ({"compression": "bslz4", "memory": "gpu"}, "host memory")]
)
def test_keys_that_do_not_go_together(rig, keys, remedy):
    assert remedy in rig.run([generate(1, **keys)], status=2).log
