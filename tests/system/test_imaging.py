"""correct, bin and stats against float64 NumPy, on each device."""

import csv

import numpy as np
import pytest
import reference
from harness import DATA, generate, process, random_frames, read, read_rows, write

STATS = {"type": "stats", "path": "stats.jsonl"}


def save_maps(rig, shape):
    random = np.random.default_rng(2)
    dark = random.integers(80, 120, (3, *shape), np.uint16)
    flat = random.uniform(2000, 3000, shape).astype(np.float32)
    flat[0, 1] = 10
    np.save(rig / "dark.npy", dark)
    np.save(rig / "flat.npy", flat)
    return {"dark": dark.mean(axis=0), "flat": flat.astype(np.float64)}


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize(
    ("shape", "factor"), [((256, 512), 2), ((255, 517), 2), ((3, 67, 128), 4), ((2, 2, 31, 29), 3), ((9, 4100), 1)]
)
def test_the_three_together(rig, device, shape, factor, fuse):
    frames = random_frames((9, *shape), np.uint16)
    maps = save_maps(rig, shape[-2:])
    steps = [{"type": "correct", "dark": "dark.npy", "flat": "flat.npy"}, {"type": "bin", "factor": factor}, STATS]
    output = process(rig, device, frames, steps, fuse=fuse)
    expected = reference.binned(reference.correct(frames, **maps), factor)
    assert output.dtype == np.float32
    reference.assert_close(output, expected)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


def test_mask_saturation_scale_and_fill(rig, device):
    frames = random_frames((3, 40, 52), np.uint16)
    maps = save_maps(rig, (40, 52))
    mask = random_frames((40, 52), np.uint8) > 230
    np.save(rig / "mask.npy", mask)
    keys = {"saturation": 60000, "scale": "mean"}
    step = {"type": "correct", "dark": "dark.npy", "flat": "flat.npy", "mask": "mask.npy", "fill": "nan", **keys}
    expected = reference.correct(frames, **maps, mask=mask, fill=np.nan, **keys)
    reference.assert_close(process(rig, device, frames, [step, STATS]), expected)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


def test_gain_map_and_part_of_a_stack(rig, device):
    frames = random_frames((2, 33, 35), np.int32)
    stack = random_frames((6, 33, 35), np.float64, seed=3)
    np.save(rig / "stack.npy", stack)
    step = {"type": "correct", "gain": {"path": "stack.npy", "frames": [2, 5]}}
    reference.assert_close(process(rig, device, frames, [step]), frames * stack[2:5].mean(axis=0))


@pytest.mark.parametrize(
    ("dtype", "factor", "wide"),
    [("u1", 16, "u2"), ("u1", 17, "u4"), ("i1", 2, "i2"), ("u2", 4, "u4"), ("i2", 5, "i4"), ("u4", 2, "u8")],
)
def test_integer_sums_are_exact_and_cannot_overflow(rig, device, dtype, factor, wide):
    frames = random_frames((3, 53, 68), dtype)
    frames[1], frames[2] = np.iinfo(dtype).max, np.iinfo(dtype).min
    output = process(
        rig, device, frames, [{"type": "bin", "factor": factor}], {"dtype": frames.dtype.name, "invalid": "none"}
    )
    assert output.dtype == wide
    assert np.array_equal(output, reference.binned(frames, factor))


def test_std_of_a_large_steady_signal(rig, device):
    frames = (4_000_000_000 + np.random.default_rng(4).integers(0, 3, (2, 600, 700))).astype(np.uint32)
    process(rig, device, frames, [STATS])
    reference.assert_rows(read_rows(rig / "stats.jsonl"), frames)


def test_nan_and_infinity_in_rows(rig, device):
    frames = random_frames((3, 20, 20), np.float32)
    frames[0, 0, 0], frames[1], frames[2, 0, 0] = np.nan, np.nan, np.inf
    process(rig, device, frames, [STATS, {"type": "stats", "path": "stats.CSV"}])
    some, none, infinite = read_rows(rig / "stats.jsonl")
    reference.assert_rows([some], frames[:1])
    assert (none["count"], none["sum"], none["mean"], none["min"]) == (0, 0, None, None)
    assert (infinite["count"], infinite["min"]) == (400, frames[2].min())
    with (rig / "stats.CSV").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["frame", "time_ns", "count", "min", "max", "sum", "mean", "std"] == list(some)
    assert (float(rows[0]["std"]), rows[1]["mean"], rows[2]["max"], rows[2]["std"]) == (
        some["std"],
        "nan",
        "inf",
        "nan",
    )


def test_branches_each_get_their_own_frames(rig, device):
    frames = random_frames((20, 64, 48), np.uint16)
    dark = save_maps(rig, (64, 48))["dark"]
    steps = [
        {"type": "correct", "dark": "dark.npy"},
        {"type": "bin", "factor": 4, "mode": "mean"},
        write("small.npy"),
        {"type": "stats", "from": "read", "path": "raw.jsonl"},
        write("raw.npy"),
        {**STATS, "from": "correct"},
    ]
    corrected = reference.correct(frames, dark)
    reference.assert_close(process(rig, device, frames, steps), corrected)
    reference.assert_close(np.load(rig / "small.npy"), reference.binned(corrected, 4, "mean"))
    reference.assert_rows(read_rows(rig / "stats.jsonl"), corrected)
    reference.assert_rows(read_rows(rig / "raw.jsonl"), frames)
    assert np.array_equal(np.load(rig / "raw.npy"), frames)


def test_microscope_stack_from_another_process(rig, device, address):
    stack = DATA / "microscope_bigtiff_be_tiled_lzw.tif"
    if not stack.exists():
        pytest.skip("no public sample files: set FRAMEWIRE_DATA")
    maps = save_maps(rig, (256, 256))
    steps = [{"type": "correct", "dark": "dark.npy", "flat": "flat.npy"}, {"type": "bin"}, STATS, write("out.npy")]
    _, receiver = rig.stream(address, [read(stack), write("sent.npy")], steps, settings={"device": device})
    assert receiver.step("receive")["memory"] == ("gpu" if device == "cuda" else "host")
    # test_links holds what is read from this file to its published CRC.
    frames = np.load(rig / "sent.npy")
    expected = reference.binned(reference.correct(frames, **maps), 2)
    reference.assert_close(np.load(rig / "out.npy"), expected)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


def test_generate_is_seeded_stamped_and_the_same_in_any_ring(rig):
    for name, keys in {"a": {}, "b": {"slots": 3}, "c": {"seed": 1}}.items():
        rig.run([generate(300, **keys), write(f"{name}.npy")])
    a, b, c = (np.load(rig / f"{name}.npy") for name in "abc")
    assert np.array_equal(a, b)
    assert (a[:, 1:] != c[:, 1:]).mean() > 0.99
    assert np.array_equal(a[:, 0, 0] + 256 * a[:, 0, 1], np.arange(300))
    assert a[:7, 1:].std() == pytest.approx(65536 / 12**0.5, rel=0.02)
