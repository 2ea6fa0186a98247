"""The test sensor's photon counts, and its compressed frames."""

import math

import numpy as np
import pytest
from files import module
from harness import generate, read_rows, write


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
    ("keys", "remedy"),
    [
        ({"mean": 2}, "pattern: poisson"),
        ({"compression": "bslz4", "memory": "gpu"}, "host memory"),
        ({"spots": 2}, "pattern: diffraction"),
        ({"pattern": "diffraction"}, "room for 20 spots"),
        ({"pattern": "diffraction", "spots": 2, "distinct": 7}, "a multiple of 10"),
        ({"pattern": "diffraction", "shape": [2, 50, 50]}, "two axes"),
    ],
)
def test_keys_that_do_not_go_together(rig, keys, remedy):
    assert remedy in rig.run([generate(1, **keys)], status=2).log


def diffraction(frames, **keys):
    return generate(frames, (300, 400), pattern="diffraction", **keys)


@pytest.mark.parametrize("beam_center_x", [150, -100])
def test_powder_rings_are_where_the_geometry_puts_them(rig, beam_center_x):
    place = {"distance_m": 0.04, "beam_center_x": beam_center_x, "beam_center_y": 120, "pixel_size_m": 1e-4}
    rig.run([diffraction(4, spots=0, mean=16, geometry=place | {"wavelength_angstrom": 1.5}), write("out.npy")])
    rows, columns = np.indices((300, 400)) + 0.5
    q = 4 * np.pi / 0.15 * np.sin(np.arctan2(np.hypot(rows - 120, columns - beam_center_x) * 1e-4, 0.04) / 2)
    frames = np.load(rig / "out.npy")
    assert frames[:, q < 17].mean() == pytest.approx(16, rel=0.01)
    assert frames[:, q < 17].var() == pytest.approx(16, rel=0.03)
    # The 111 ring of CeO2, and its two flanks.
    before, peak, after = (frames[:, abs(q - 20.11 - off) < 0.05].mean() for off in (-0.5, 0, 0.5))
    assert peak == pytest.approx(32, rel=0.02)
    assert before == pytest.approx(after, rel=0.03)
    assert before < 0.9 * peak


def test_hits_have_their_spots_and_every_frame_its_angle(rig):
    source = diffraction(7, spots=40, hit_every=3, rings=False, geometry={"distance_m": 0.2})
    rig.run([source, write("out.npy"), {"type": "stats", "path": "rows.jsonl"}])
    found = [module("scipy.ndimage").label(frame > 25)[1] for frame in np.load(rig / "out.npy")]
    assert found == [40, 0, 0, 40, 0, 0, 40]
    assert [row["angle"] for row in read_rows(rig / "rows.jsonl")] == pytest.approx(np.arange(7) / 10)
