"""unpack, crop, convert, fill: neighbours and the details of stats, against NumPy, on each device."""

import csv

import numpy as np
import pytest
import reference
from harness import generate, process, random_frames, read_rows, refusal

REAL_TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


@pytest.mark.parametrize(("bits", "shape"), [(10, (37, 52)), (12, (37, 50)), (10, (300, 1024)), (12, (2, 5, 6))])
def test_unpack(rig, device, bits, shape):
    pixels = random_frames((3, *shape), np.uint16) >> (16 - bits)
    rows = reference.packed(pixels, bits).reshape(3, *shape[:-1], -1)
    output = process(rig, device, rows, [{"type": "unpack", "format": f"Mono{bits}p"}])
    assert output.dtype == np.uint16
    assert np.array_equal(output, pixels)


def test_unpack_rows_that_end_inside_a_byte(rig, device):
    pixels = random_frames((3, 7, 13), np.uint16) >> 6
    step = {"type": "unpack", "format": "mono10p", "shape": [7, 13]}
    assert np.array_equal(process(rig, device, reference.packed(pixels, 10), [step]), pixels)


def test_unpack_gige_vision_pairs(rig, device):
    pixels = random_frames((2, 9, 22), np.uint16) >> 4
    first, second = pixels[..., 0::2], pixels[..., 1::2]
    rows = np.stack([first >> 4, first & 15 | (second & 15) << 4, second >> 4], axis=-1).astype(np.uint8)
    output = process(rig, device, rows.reshape(2, 9, 33), [{"type": "unpack", "format": "Mono12Packed"}])
    assert np.array_equal(output, pixels)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f8", "c8"])
def test_byte_order(rig, device, dtype):
    pixels = random_frames((2, 11, 13), dtype)
    step = {"type": "unpack", "format": "big_endian"}
    assert np.array_equal(process(rig, device, pixels.byteswap(), [step]), pixels)
    as_bytes = pixels.byteswap().view(np.uint8)
    assert np.array_equal(process(rig, device, as_bytes, [{**step, "dtype": pixels.dtype.name}]), pixels)
    step = {**step, "format": "little_endian", "dtype": pixels.dtype.name}
    assert np.array_equal(process(rig, device, pixels.view(np.uint8), [step]), pixels)


@pytest.mark.parametrize("seed", range(10))
def test_crop(rig, device, seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(1, 4, seed % 3), random.integers(1, 40), random.integers(1, [300, 9][seed % 2]))
    frames = random_frames((2, *shape), ["u1", "u2", "f4", "c16", "u1"][seed % 5])
    rows, columns = (sorted(random.choice(length + 1, 2, replace=False).tolist()) for length in shape[-2:])
    output = process(rig, device, frames, [{"type": "crop", "rows": rows, "columns": columns}])
    assert np.array_equal(output, frames[..., slice(*rows), slice(*columns)])


@pytest.mark.parametrize(("given", "wanted"), list(zip(REAL_TYPES, REAL_TYPES[3:] + REAL_TYPES[:3], strict=True)))
def test_convert_rounds_to_even_and_saturates(rig, device, given, wanted):
    frames = random_frames((2, 23, 31), given)
    values = frames.astype(np.float64) * -2.5 + 300
    if frames.dtype.kind == "f":
        frames[0, 0, :3], values[0, 0, :3] = [np.nan, np.inf, -np.inf], [np.nan, -np.inf, np.inf]
    output = process(
        rig, device, frames, [{"type": "convert", "dtype": np.dtype(wanted).name, "scale": -2.5, "offset": 300}]
    )
    if wanted[0] in "iu":
        limits = np.iinfo(wanted)
        highest = np.nextafter(limits.max, 0) if limits.bits == 64 else limits.max - (given in ("u4", "f4", "f8"))
        values = np.nan_to_num(np.clip(np.rint(values), limits.min, highest), nan=limits.max)
    assert output.dtype == wanted
    assert np.array_equal(output, values.astype(wanted))


def test_convert_clips_complex_values_and_keeps_nan(rig, device):
    frames = random_frames((2, 5, 7), np.complex128)
    frames[0, 0, 0] = np.nan
    output = process(rig, device, frames, [{"type": "convert", "dtype": "cf32", "clip": [-20.5, 110]}])
    assert np.array_equal(output.view("f4"), np.clip(frames.view("f8"), -20.5, 110).astype("f4"), equal_nan=True)


@pytest.mark.parametrize(("shape", "dtype"), [((40, 52), "u2"), ((3, 13, 11), "u4"), ((1, 9), "f4")])
def test_fill_from_neighbours(rig, device, shape, dtype):
    frames = random_frames((3, *shape), dtype)
    dark, gain = random_frames((2, *shape[-2:]), np.float32, seed=2)
    mask = random_frames(shape[-2:], np.uint8) > 200
    mask[:4, :4] = True
    for name, image in {"dark": dark, "gain": gain, "mask": mask}.items():
        np.save(rig / f"{name}.npy", image)
    level = float(np.quantile(frames, 0.95))
    step = {"type": "correct", "dark": "dark.npy", "gain": "gain.npy", "mask": "mask.npy", "saturation": level}
    output = process(rig, device, frames, [{**step, "fill": "neighbours"}, {"type": "stats", "path": "stats.jsonl"}])
    expected = reference.filled_from_neighbours(reference.correct(frames, dark, None, gain, mask, level, fill=np.nan))
    reference.assert_close(output, expected)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


@pytest.mark.parametrize(
    ("dtype", "shape", "bins", "ends"),
    [
        ("u2", (700, 1024), 256, [0, 65536]),
        ("u2", (61, 83), 1000, [100.5, 33333]),
        ("u1", (2, 45, 67), 255, [0, 255]),
        ("i1", (45, 67), 30, [-100, 20]),
        ("i2", (45, 64), 8192, [-7, 9]),
        ("u4", (45, 67), 7, [0, 4e9]),
        ("f4", (3, 45, 67), 30, [0.1, 170.3]),
        ("f8", (45, 67), 1, [90, 100]),
    ],
)
def test_regions_centroids_and_histogram(rig, device, dtype, shape, bins, ends):
    frames = random_frames((3, *shape), dtype)
    if frames.dtype.kind == "f":
        frames[frames > 190] = np.nan
    regions = {"beam": {"rows": [3, 40], "columns": [5, 58]}, "one pixel": {"rows": [44, 45], "columns": [63, 64]}}
    frames[..., 44, 63] = 9
    step = {"type": "stats", "path": "stats.jsonl", "centroid": True, "histogram": {"bins": bins, "range": ends}}
    process(rig, device, frames, [{**step, "regions": regions}])
    rows = read_rows(rig / "stats.jsonl")
    reference.assert_rows(rows, frames)
    for row, frame in zip(rows, frames.astype(np.float64), strict=True):
        assert (row["centroid_row"], row["centroid_column"]) == pytest.approx(reference.centroid(frame))
        assert row["histogram"] == np.histogram(frame[~np.isnan(frame)], bins, ends)[0].tolist()
        assert (row["below"], row["above"]) == ((frame < ends[0]).sum(), (frame > ends[1]).sum())
        for name, region in regions.items():
            inside = np.full_like(frame, np.nan)
            where = ..., slice(*region["rows"]), slice(*region["columns"])
            inside[where] = frame[where]
            for figure, value in reference.statistics(inside).items():
                assert row[f"{name}_{figure}"] == pytest.approx(value), figure
            found = row[f"{name}_centroid_row"], row[f"{name}_centroid_column"]
            assert found == pytest.approx(reference.centroid(inside))


def test_region_names_stay_text(rig):
    step = {"type": "stats", "regions": {'=a,"b"\n': {"rows": [0, 2]}}, "histogram": {"bins": 2, "range": [0, 65536]}}
    rig.run([generate(2), {**step, "path": "rows.csv"}, {**step, "path": "rows.jsonl"}])
    with (rig / "rows.csv").open() as file:
        for in_csv, in_json in zip(csv.DictReader(file), read_rows(rig / "rows.jsonl"), strict=True):
            assert int(in_csv['\'=a,"b"\\x0a_count']) == in_json['=a,"b"\n_count'] == 128
            assert [int(in_csv["histogram_0"]), int(in_csv["histogram_1"])] == in_json["histogram"]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"type": "crop", "rows": [10, 49]}, "reaches past the frame's 48 rows"),
        ({"type": "crop", "columns": [5, 5]}, "selects nothing"),
        ({"type": "unpack", "format": "mono10p"}, "128 bytes is no whole number of 10-bit pixels"),
        ({"type": "unpack", "format": "mono12p", "shape": [48, 64]}, "take 4608 bytes, and the frames have 6144"),
        ({"type": "convert", "dtype": "cf32"}, "the step 'iq' pairs real values"),
        ({"type": "convert", "clip": [3, 1]}, "must be above the first"),
        ({"type": "stats", "centroid": True}, "give it a 'path'"),
        ({"type": "stats", "path": "a.csv", "regions": {"a": {"columns": [0, 65]}}}, "'a': [0, 65] reaches past"),
        ({"type": "stats", "path": "a.csv", "histogram": {"bins": 4}}, "'range' is missing"),
        ({"type": "veto", "threshold": 1, "min_pixels": 5, "max_pixels": 4}, "no frame would be kept"),
    ],
)
def test_refusals(rig, step, reason):
    assert reason in refusal(rig, [generate(1), step])
