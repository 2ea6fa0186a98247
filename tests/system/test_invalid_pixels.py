"""Pixels that are not data, in every step and on each device, against NumPy with NaN in their place."""

import os
import warnings

import numpy as np
import pytest
import reference
from diffraction_reference import Poni, integrate, spots_of, strong_pixels
from harness import (
    DATA,
    ROOT,
    await_frames,
    framewire,
    generate,
    new_address,
    process,
    random_frames,
    read,
    read_rows,
    receive,
    refusal,
    send,
    write,
)
from test_preview import assert_shows, memory_of
from watching import preview, start_watched

h5py = pytest.importorskip("h5py")
STATS = {"type": "stats", "path": "stats.jsonl"}
EIGER = DATA / "eiger4m_bslz4.h5"
needs_eiger = pytest.mark.skipif(not EIGER.exists(), reason="no public sample files: set FRAMEWIRE_DATA")


def counts(shape, dtype, seed=1):
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def scattered(shape, share=0.1, seed=2):
    """True here and there, and in a corner that is larger than a bin."""
    places = np.random.default_rng(seed).random(shape) < share
    places[..., :9, :9] = True
    return places


def save_nexus(path, frames, **detector):
    with h5py.File(path, "w") as file:
        for name in ("entry", "entry/data", "entry/instrument", "entry/instrument/detector"):
            file.create_group(name).attrs["NX_class"] = "NX" + name.rpartition("/")[2]
        file["entry/data/data"] = frames
        file["entry/data"].attrs["signal"] = "data"
        for name, value in detector.items():
            file[f"entry/instrument/detector/{name}"] = value


def with_nan(frames):
    """What steps have marked."""
    marked = frames == np.iinfo(frames.dtype).max if frames.dtype.kind in "iu" else False
    return np.where(marked, np.nan, frames.astype(np.float64))


def joined(values, axes, mode):
    with warnings.catch_warnings(action="ignore"):
        return np.nanmean(values, axes) if mode == "mean" else values.sum(axes)


def binned(values, factor, mode):
    *planes, rows, columns = values.shape
    cut = values[..., : rows // factor * factor, : columns // factor * factor]
    return joined(cut.reshape(*planes, rows // factor, factor, columns // factor, factor), (-3, -1), mode)


def random_source(rig, random):
    """A source with some kind of invalid pixels, and its frames with NaN for those."""
    dtype = np.dtype(random.choice(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"]))
    shape = (6, *[2] * (random.random() < 0.25), random.integers(30, 50), random.choice([48, 64, 53, 301]))
    frames, invalid = counts(shape, dtype, random), scattered(shape, 0.03, random)
    kinds = ["equal", "nexus", *["negative"] * (dtype.kind != "u"), *["auto"] * (dtype in ("u4", "f4", "f8"))]
    kind = random.choice(kinds)
    if kind == "nexus":
        mask = scattered(shape[-2:], 0.03, random)
        frames[invalid] = 101
        save_nexus(rig / "in.h5", frames, pixel_mask=mask.astype(np.uint32), saturation_value=99)
        return read("in.h5"), np.where(invalid | mask, np.nan, frames)
    value = {"equal": int(random.choice([0, 120])), "negative": -2, "auto": np.nan if dtype.kind == "f" else 2**32 - 1}
    frames[invalid] = value[kind]
    np.save(rig / "in.npy", frames)
    return read("in.npy", invalid=value[kind] if kind == "equal" else kind), np.where(invalid, np.nan, frames)


def random_step(rig, random, kind, values):
    mode = random.choice(["sum", "mean"])
    if kind == "crop":
        return {"rows": [2, values.shape[-2]], "columns": [3, values.shape[-1] - 1]}, values[..., 2:, 3:-1]
    if kind == "bin":
        factor = int(random.integers(1, 6))
        return {"factor": factor, "mode": mode}, binned(values, factor, mode)
    if kind == "accumulate":
        return {"frames": 4, "mode": mode}, np.stack([joined(part, 0, mode) for part in np.split(values, [4])])
    if kind == "convert":
        return {"dtype": random.choice(["f32", "f64"]), "scale": 3, "offset": 1}, values * 3 + 1
    np.save(rig / "dark.npy", dark := -counts(values.shape[-2:], np.float32, random))
    return {"dark": "dark.npy"}, values - dark


@pytest.mark.parametrize("seed", range(40))
def test_random_chains(rig, device, seed):
    random = np.random.default_rng(seed)
    source, values = random_source(rig, random)
    steps = []
    for kind in random.permutation(["crop", "bin", "accumulate", "convert", "correct"])[: seed % 4 + 1]:
        keys, values = random_step(rig, random, kind, values)
        steps.append({"type": kind, **keys})
    if {"bin", "accumulate"} <= {step["type"] for step in steps}:  # No integer holds sums of 64-bit sums.
        steps.insert(0, {"type": "convert", "name": "to_float", "dtype": "f32"})
    rig.run([source, *steps, STATS, write("out.npy")], settings={"device": device, "fuse": bool(seed % 3)})
    if [step["type"] for step in steps] != ["crop"]:
        reference.assert_close(with_nan(np.load(rig / "out.npy")), values)
    rows = read_rows(rig / "stats.jsonl")
    reference.assert_rows([{**row, "frame": index} for index, row in enumerate(rows)], values)


@pytest.mark.parametrize("seed", range(12))
def test_veto_regions_centroid_and_histogram(rig, device, seed):
    source, values = random_source(rig, np.random.default_rng(100 + seed))
    details = {"regions": {"a": {"rows": [3, 20], "columns": [5, 41]}}, "histogram": {"bins": 9, "range": [5, 95]}}
    veto = {"type": "veto", "threshold": -5, "path": "veto.jsonl"}
    rig.run([source, {**STATS, **details, "centroid": True}, veto], settings={"device": device})
    reference.assert_rows(read_rows(rig / "stats.jsonl"), values)
    for row, vetoed, frame in zip(read_rows(rig / "stats.jsonl"), read_rows(rig / "veto.jsonl"), values, strict=True):
        valid = frame[~np.isnan(frame)]
        assert vetoed["pixels"] == valid.size
        assert row["a_mean"] == pytest.approx(np.nanmean(frame[..., 3:20, 5:41]))
        assert (row["centroid_row"], row["centroid_column"]) == pytest.approx(reference.centroid(frame))
        assert row["histogram"] == np.histogram(valid, 9, (5, 95))[0].tolist()
        assert (row["below"], row["above"]) == ((valid < 5).sum(), (valid > 95).sum())


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
def test_an_integer_keeps_its_maximum_for_invalid_pixels(rig, device, dtype):
    frames, invalid = random_frames((2, 21, 23), np.float64) ** 11, scattered((2, 21, 23))
    frames[invalid] = np.nan
    step = {"type": "convert", "dtype": np.dtype(dtype).name}
    output = process(rig, device, frames, [step, STATS])
    assert np.array_equal(output == np.iinfo(dtype).max, invalid)
    assert output[~invalid].max() == np.iinfo(dtype).max - (1023 if dtype == "i8" else 1)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), np.where(invalid, np.nan, output))


@pytest.mark.parametrize(("dtype", "keys"), [("u2", {}), ("i4", {}), ("u4", {"invalid": "none"})])
def test_a_plain_cameras_extremes_stay_data(rig, device, dtype, keys):
    frames = random_frames((2, 20, 24), dtype)
    frames[scattered(frames.shape)] = np.iinfo(dtype).max
    np.save(rig / "in.npy", frames)
    rig.run([read("in.npy", **keys), STATS, {"type": "convert"}, write("out.npy")], settings={"device": device})
    reference.assert_rows(read_rows(rig / "stats.jsonl"), frames)
    assert np.array_equal(np.load(rig / "out.npy"), frames)


@pytest.mark.parametrize(
    ("factor", "columns", "fill"), [(2, 40, None), (3, 41, None), (4, 44, 5), (2, 43, "neighbours")]
)
def test_correct_obeys_its_maps_invalid_pixels_and_counts_the_bad(rig, device, factor, columns, fill):
    shape = (23, columns)
    frames, darks, flat = counts((3, 2, *shape), "u4"), counts((4, *shape), "u4", 3), counts(shape, "i4", 4) + 200
    for seed, (array, mark) in enumerate([(frames, 2**32 - 1), (darks, 2**32 - 1), (flat, -1)]):
        array[scattered(array.shape, 0.2, seed)] = mark
    np.save(rig / "dark.npy", darks)
    np.save(rig / "flat.npy", flat)
    step = {"type": "correct", "dark": "dark.npy", "flat": {"path": "flat.npy", "invalid": "negative"}}
    steps = [
        {**step, "saturation": 95, **({"fill": fill} if fill else {})},
        {"type": "bin", "factor": factor, "mode": "mean"},
    ]
    output = process(rig, device, frames, steps)
    dark = joined(with_nan(darks), 0, "mean")
    gain = 1 / (np.where(flat < 0, np.nan, flat) - dark)
    expected = (np.where(frames >= 95, np.nan, frames) - dark) * gain
    summary = {"bad_pixels": np.isnan(expected).sum(), "bad_in_maps": np.isnan(gain).sum()}
    assert rig.nodes[-1].step("correct")["summary"] == summary
    if fill:
        expected = (
            reference.filled_from_neighbours(expected) if fill == "neighbours" else np.nan_to_num(expected, nan=5)
        )
    reference.assert_close(output, binned(expected, factor, "mean"))


def test_radar_steps_take_invalid_samples_for_silence(rig, device):
    samples, invalid = random_frames((2, 16, 64), np.int16) // 2, scattered((2, 16, 64))
    samples[invalid] = -32768
    output = process(rig, device, samples, [{"type": "doppler", "shift": False}], {"dtype": "i16", "invalid": -32768})
    reference.assert_close(output, np.abs(np.fft.fft(np.where(invalid, 0, samples), axis=1)) ** 2)


def test_cfar_detects_no_invalid_cell(rig, device):
    power = np.random.default_rng(1).exponential(1, (1, 64, 128)).astype(np.float32)
    power[0, 10, 20], power[0, 40, 90] = 9999, 500
    np.save(rig / "in.npy", power)
    rig.run([read("in.npy", invalid=9999), {"type": "cfar", "path": "found.jsonl"}], settings={"device": device})
    assert [(row["row"], row["column"]) for row in read_rows(rig / "found.jsonl")] == [(40, 90)]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["u8", "f32"])
def test_a_users_kernel_keeps_them_invalid(rig, dtype):
    frames, invalid = counts((2, 20, 33), "u4"), scattered((2, 20, 33))
    frames[invalid] = 2**32 - 1
    (rig / "a.cu").write_text(
        "__global__ void process(const fw::In* in, fw::Out* out) {"
        "for (int i = 0; i < fw::input::elements; ++i) out[i] = 256 - in[i]; }"
    )
    output = process(
        rig, "cuda", frames, [{"type": "kernel", "path": "a.cu", "dtype": dtype, "grid": 1, "block": 1}, STATS]
    )
    expected = np.where(invalid, np.nan, np.minimum(256.0 - frames, 254 if dtype == "u8" else 255))
    assert np.array_equal(with_nan(output), expected, equal_nan=True)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


def test_rule_and_a_large_mask_cross_a_relay_and_are_recorded(rig, transport, device):
    frames, mask = counts((3, 700, 900), "u2"), scattered((700, 900), 0.4)
    save_nexus(rig / "in.h5", frames, pixel_mask=mask.astype(np.uint32), saturation_value=90)
    near, far = new_address(transport), new_address(transport)
    last = rig.start([receive(far), STATS, write("out.npy")], settings={"device": device})
    relay = rig.start([receive(near), {"type": "crop", "rows": [5, 700]}, send(far)])
    rig.run([read("in.h5"), send(near)])
    relay.finish(), last.finish()
    expected = np.where(mask | (frames > 90), np.nan, frames)[:, 5:]
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)
    assert np.array_equal(np.load(rig / "out.npy"), frames[:, 5:])
    rig.run([read("out.npy"), {**STATS, "path": "again.jsonl"}])
    reference.assert_rows(read_rows(rig / "again.jsonl"), expected)
    rig.run([read("out.npy", invalid="none"), {**STATS, "path": "all.jsonl"}])
    reference.assert_rows(read_rows(rig / "all.jsonl"), frames[:, 5:])


def test_a_mask_follows_its_pixels_through_axes(rig):
    frames, mask = counts((2, 20, 30), "u2"), scattered((20, 30))
    save_nexus(rig / "in.h5", frames, pixel_mask=mask.astype(np.uint32))
    rig.run([read("in.h5", axes=[1, 0]), {"type": "convert", "dtype": "f32"}, write("out.npy")])
    assert np.array_equal(np.load(rig / "out.npy"), np.where(mask, np.nan, frames).swapaxes(1, 2), equal_nan=True)


def test_missing_bands_rows_between_bands_and_a_bands_mask(rig, device):
    frames, mask = counts((8, 25, 36), "u2"), scattered((10, 36))
    address = new_address("tcp")
    steps = [
        receive(address, senders=2, shape=[25, 36], deadline=2, timeout=60),
        write("raw.npy"),
        STATS,
        {"type": "crop", "rows": [3, 24]},
        {"type": "bin", "factor": 2, "mode": "mean"},
        write("binned.npy"),
        {"type": "accumulate", "from": "crop", "frames": 8, "mode": "mean"},
        write("mean.npy"),
        {"type": "spots", "from": "receive", "path": "spots.jsonl", "min_pixels": 1},
        {"type": "integrate", "poni": (poni := Poni((25, 36))).save(rig / "a.poni"), "bins": 9, "range": [0, 15]},
        write("profile.npy"),
    ]
    receiver = rig.start(steps, settings={"device": device})
    save_nexus(rig / "top.h5", frames[:, :10], pixel_mask=mask.astype(np.uint32))
    top = rig.start([read("top.h5"), send(address, band=0)])
    reader, writer = os.pipe()
    bottom = rig.start([read("-", shape=[12, 36], dtype="u16"), send(address, band=1, first_row=13)], stdin=reader)
    os.close(reader)
    os.write(writer, frames[:3, 13:].tobytes())
    await_frames(rig / "raw.npy", 8)
    os.close(writer)
    top.finish(), bottom.finish(), receiver.finish()
    expected = frames.astype(np.float64)
    expected[:, :10][:, mask] = expected[:, 10:13] = expected[3:, 13:] = np.nan
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)
    reference.assert_close(np.load(rig / "binned.npy"), binned(expected[:, 3:24], 2, "mean"))
    reference.assert_close(np.load(rig / "mean.npy")[0], joined(expected[:, 3:24], 0, "mean"))
    reference.assert_close(np.load(rig / "profile.npy"), integrate(poni, expected, bins=9, range=[0, 15])[0])
    sums = np.concatenate([spots_of(image, strong_pixels(image), min_pixels=1)[:, 3] for image in expected])
    assert [row["sum"] for row in read_rows(rig / "spots.jsonl")] == sums.tolist() != []
    rig.run([read("raw.npy"), {**STATS, "path": "again.jsonl"}], settings={"device": device})
    assert read_rows(rig / "again.jsonl") == read_rows(rig / "stats.jsonl")
    # As a map, frames that lack a band leave its pixels bad.
    np.save(rig / "in.npy", frames)
    rig.run([read("raw.npy", frames=[3, 8]), write("dark.npy")])
    rig.run([read("in.npy"), {"type": "correct", "dark": "dark.npy"}, write("out.npy")])
    reference.assert_close(np.load(rig / "out.npy"), frames - expected[3:].mean(0))


def test_the_live_picture_leaves_them_out(rig, device):
    frame, mask = counts((1, 300, 400), "u2"), scattered((300, 400))
    frame[0, mask], frame[0, 100:103] = 60000, 65535
    save_nexus(rig / "in.h5", frame, pixel_mask=mask.astype(np.uint32), saturation_value=65534)
    steps = [read("in.h5", loop=True, rate=100, memory=memory_of(device))]
    node, port = start_watched(rig, steps, settings={"device": device})
    assert_shows(preview(port, height=100, width=100), np.where(mask, np.nan, with_nan(frame[0])), 100, 100)
    node.stop()


@needs_eiger
def test_a_real_eiger_frame(rig, device):
    veto = {"type": "veto", "threshold": 1208081}
    node = rig.run([read(EIGER), STATS, veto], settings={"device": device})
    (row,) = read_rows(rig / "stats.jsonl")
    assert (row["count"], row["max"], row["mean"]) == (2167 * 2070 - 251302, 1208081, pytest.approx(39.776, abs=5e-4))
    assert node.step("veto")["summary"] == {"kept": 0, "vetoed": 1}


def test_the_shipped_gpu_config_assumes_no_pixel_type(rig):
    frames = counts((2, 20, 24), "u4") * 70000
    np.save(rig / "in.npy", frames)
    address = new_address("shm")
    arguments = ["--set", f"receive.listen={address}", "--set", f"stats.path={rig / 'stats.jsonl'}"]
    receiver = rig.start_config(ROOT / "config/gpu.yaml", arguments)
    rig.run([read("in.npy"), send(address)])
    receiver.finish()
    reference.assert_rows(read_rows(rig / "stats.jsonl"), reference.binned(frames, 2))


def test_check_shows_the_rule_and_refuses_one_that_no_pixel_can_meet(rig):
    steps = [generate(1, dtype="i16", invalid="negative"), {"type": "bin"}, {"type": "correct"}]
    lines = [" ".join(line.split()) for line in framewire("check", rig.config(steps)).stdout.splitlines()]
    assert lines[lines.index("after invalid pixels") + 1 :][:3] == ["generate < 0", "bin = 2147483647", "correct nan"]
    assert "no u16 pixel can be -1" in refusal(rig, [generate(1, invalid=-1)])
    assert "auto, a number, negative or none" in refusal(rig, [generate(1, invalid="max")])
