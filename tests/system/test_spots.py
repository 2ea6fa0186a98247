"""Spot finding on each device, against DIALS and against its formulas in NumPy."""

import json
import shutil
import subprocess

import diffraction_reference as reference
import numpy as np
import pytest
from diffraction_reference import Poni
from harness import DATA, PATIENCE, generate, read, read_rows, recorded_ids, refusal, write

IMAGING = DATA / "imaging"
COLUMNS = ("row", "column", "pixels", "sum", "max")
# Every strong pixel is then in a listed spot.
UNFILTERED = {"min_pixels": 1, "max_pixels": 10**9, "max_separation": 10**9}


def scene(shape, seed, background=3.0, spots=40):
    """Spots of many sizes, some of them over the edges."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    mean = np.full(shape, float(background))
    for _ in range(spots):
        row, column = random.uniform(-1, np.array(shape) + 1)
        width = random.uniform(0.5, 1.6)
        height = 10 ** random.uniform(0.5, 2) * np.sqrt(max(background, 1))
        mean += height * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))
    return random.poisson(mean).astype(np.float64)


def search(rig, device, frames, source=None, **keys):
    """The rows of the list, and each frame's count and strong pixels."""
    np.save(rig / "in.npy", frames)
    steps = [
        read("in.npy", shape=list(frames.shape[1:]), **(source or {})),
        {"type": "spots", "path": "spots.jsonl", "overwrite": True, **keys},
        write("out.npy", overwrite=True, fields=["spots.count", "spots.strong_pixels"]),
    ]
    rig.run(steps, settings={"device": device})
    figures = np.loadtxt(rig / "out.npy.frames.csv", delimiter=",", skiprows=1, ndmin=2)
    return read_rows(rig / "spots.jsonl"), figures[:, -2:]


def table_of(rows, **where):
    chosen = [row for row in rows if all(row[key] == value for key, value in where.items())]
    return np.array([[row[column] for column in COLUMNS] for row in chosen]).reshape(-1, len(COLUMNS))


def assert_finds(rig, device, frames, images=None, source=None, **keys):
    """`images` are the frames with NaN for invalid pixels."""
    rows, figures = search(rig, device, frames, source, **keys)
    assert rows
    threshold = {key: keys[key] for key in ("radius", "sigma_background", "sigma_strong", "gain") if key in keys}
    for index, image in enumerate(np.asarray(frames if images is None else images, np.float64)):
        strong = reference.strong_pixels(image, **threshold)
        expected = reference.spots_of(image, strong, **{key: keys[key] for key in UNFILTERED if key in keys})
        assert figures[index].tolist() == [len(expected), strong.sum()]
        np.testing.assert_allclose(table_of(rows, frame=index), expected, rtol=1e-11)


@pytest.mark.parametrize("shape", [(150, 250), (58, 112), (59, 113), (200, 31), (3, 700), (1, 300), (300, 1)])
def test_frames_of_any_shape(rig, device, shape):
    frames = np.stack([scene(shape, seed, background) for seed, background in enumerate([3, 0.05, 300, 1, 3])])
    assert_finds(rig, device, frames.astype("u2"), **UNFILTERED)


@pytest.mark.parametrize("radius", range(1, 9))
def test_other_thresholds(rig, device, radius):
    random = np.random.default_rng(radius)
    keys = {"sigma_background": random.uniform(0, 6), "sigma_strong": random.uniform(0, 4), "gain": 0.5 * radius}
    frames = (scene((130, 240), radius)[None] * keys["gain"]).astype("f4")
    assert_finds(rig, device, frames, radius=radius, **keys, **UNFILTERED)


@pytest.mark.parametrize("keys", [{}, {"min_pixels": 6, "max_pixels": 12}, {"max_separation": 0.3}])
def test_filters(rig, device, keys):
    assert_finds(rig, device, scene((120, 200), 7, spots=150)[None].astype("u2"), **keys)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_type_with_invalid_negative_and_very_bright_pixels(rig, device, dtype):
    random = np.random.default_rng(4)
    images = np.minimum([scene((90, 170), seed) for seed in (1, 2)], 120) - (0 if dtype[0] == "u" else 3)
    if dtype[1] in "48":
        for value in [2**24 - 1, 2**24, 2**30] + [-(2**30)] * (dtype[0] != "u"):
            images[random.random(images.shape) < 0.001] = value
    invalid = random.random(images.shape) < 0.05
    invalid[0, 40:52] = True
    frames = np.where(invalid, np.nan if dtype[0] == "f" else 127, images).astype(dtype)
    mask = random.random(images.shape[1:]) < 0.05
    np.save(rig / "mask.npy", mask.astype("u1"))
    source = {} if dtype[0] == "f" else {"invalid": 127}
    assert_finds(rig, device, frames, np.where(invalid | mask, np.nan, images), source, mask="mask.npy", **UNFILTERED)


def test_winding_spots_are_whole(rig, device):
    """Above the percolation threshold, so that some span the frame and have many branches to join."""
    frames = (np.random.default_rng(5).random((6, 140, 200)) < 0.6).astype("u2") * np.uint16(1000)
    assert_finds(rig, device, frames, sigma_strong=0, **UNFILTERED)


def test_planes_are_searched_apart(rig, device):
    frames = np.stack([scene((40, 64), seed) for seed in range(3)])[None].astype("u2")
    frames[0, :, [0, -1], 10:13] = 900
    rows, _ = search(rig, device, frames)
    for plane, image in enumerate(frames[0].astype("f8")):
        np.testing.assert_allclose(
            table_of(rows, plane=plane), reference.spots_of(image, reference.strong_pixels(image))
        )


def test_resolution(rig, device):
    poni = Poni.random(2, (90, 120))
    rows, _ = search(rig, device, scene(poni.shape, 1)[None].astype("u2"), poni=poni.save(rig / "a.poni"))
    assert len(rows) > 10
    two_theta = poni.angles(*table_of(rows).T[:2])[0]
    np.testing.assert_allclose([row["d_angstrom"] for row in rows], poni.wavelength * 1e10 / 2 / np.sin(two_theta / 2))


def test_too_many_spots_are_counted_and_spoil_no_later_frame(rig, device):
    frames = np.stack([scene((100, 100), seed, spots=[60, 5][seed % 2]) for seed in range(24)]).astype("u2")
    everything, counted = search(rig, device, frames, max_separation=100)
    rows, figures = search(rig, device, frames, max_separation=100, max_spots=10)
    assert figures.tolist() == counted.tolist()
    assert rows
    assert [row | {"time_ns": 0} for row in rows] == [row | {"time_ns": 0} for row in everything if row["frame"] % 2]
    assert rig.nodes[-1].step("spots")["summary"] == {"spots": len(rows), "omitted": counted[::2, 0].sum()}
    assert "raise that" in rig.nodes[-1].log


def test_veto_on_the_count_is_a_hit_finder(rig, device):
    hits = [1, 4, 5, 11]
    frames = np.stack([scene((80, 80), seed, spots=30 * (seed in hits)) for seed in range(12)]).astype("u2")
    np.save(rig / "in.npy", frames)
    steps = [read("in.npy"), {"type": "spots"}, {"type": "veto", "field": "spots.count", "at_least": 5}]
    rig.run([*steps, write("hits.npy")], settings={"device": device})
    assert recorded_ids(rig / "hits.npy") == hits
    np.testing.assert_array_equal(np.load(rig / "hits.npy"), frames[hits])


@pytest.mark.skipif(not IMAGING.exists(), reason="no public sample files: set FRAMEWIRE_DATA")
def test_thaumatin(rig, device):
    facts = json.loads((IMAGING / "expected.json").read_text())["spots"]
    case = facts["cases"][0]
    every = {"type": "spots", "name": "every", "path": "every.jsonl", **UNFILTERED}
    rig.run(
        [read(IMAGING / facts["file"]), {"type": "spots", "path": "spots.jsonl"}, every], settings={"device": device}
    )
    components = table_of(read_rows(rig / "every.jsonl"))
    assert (len(components), components[:, 2].sum()) == (case["components"], case["strong_pixels"])
    found = table_of(read_rows(rig / "spots.jsonl"))
    x, y, intensity, pixels = np.loadtxt(IMAGING / case["result"], delimiter=",", skiprows=1, usecols=range(4)).T
    assert len(found) == len(x) == case["spots"]
    nearest = np.hypot(found[:, :1] + 0.5 - y, found[:, 1:2] + 0.5 - x).argmin(0)
    np.testing.assert_allclose(
        found[nearest, :4], np.stack([y - 0.5, x - 0.5, pixels, intensity], 1), rtol=0, atol=1e-3
    )


DIALS_THRESHOLD = """
import numpy as np
from dials.algorithms.image.threshold import DispersionThreshold
from dials.array_family import flex
from dxtbx import flumpy
images = np.load("images.npy")
strong = np.zeros(images.shape, bool)
for image, found in zip(images, strong):
    result = flex.bool(flex.grid(image.shape))
    threshold = DispersionThreshold(image.shape, (3, 3), 6, 3, 0, 2)
    threshold(flumpy.from_numpy(np.nan_to_num(image)), flumpy.from_numpy(~np.isnan(image)), result)
    found[:] = flumpy.to_numpy(result)
np.save("strong.npy", strong)
"""


@pytest.mark.skipif(not shutil.which("libtbx.python"), reason="DIALS is not on PATH")
def test_random_frames_as_dials(rig):
    images = np.stack([scene((200, 300), seed, 10.0 ** (seed % 5 - 2), 150) - seed // 5 for seed in range(10)])
    images[np.random.default_rng(1).random(images.shape) < 0.03] = np.nan
    images[3, 50, 50] = 2**24
    np.save(rig / "images.npy", images)
    subprocess.run(["libtbx.python", "-c", DIALS_THRESHOLD], cwd=rig.folder, check=True, timeout=PATIENCE)
    rows, _ = search(rig, "cpu", images, **UNFILTERED)
    for index, strong in enumerate(np.load(rig / "strong.npy")):
        assert strong.any()
        np.testing.assert_allclose(table_of(rows, frame=index), reference.spots_of(images[index], strong, **UNFILTERED))


@pytest.mark.parametrize(
    ("source", "keys", "words"),
    [
        ({}, {"min_pixels": 9, "max_pixels": 8}, "no spot would be kept"),
        ({}, {"radius": 9}, "radius"),
        ({}, {"poni": "a.poni"}, "is for a detector of 9 x 9 pixels"),
        ({"dtype": "ci16"}, {}, "takes real images"),
    ],
)
def test_mistakes(rig, source, keys, words):
    Poni((9, 9)).save(rig / "a.poni")
    assert words in refusal(rig, [generate(**source), {"type": "spots", "path": "spots.csv", **keys}])
