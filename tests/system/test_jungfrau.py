"""jungfrau and jungfrau_pedestal against float64 NumPy, and against PSI's own conversion of a real recording."""

import json
import os
import shutil

import numpy as np
import pytest
import reference
from harness import (
    DATA,
    ROOT,
    await_frames,
    framewire,
    free_port,
    new_address,
    process,
    read,
    read_rows,
    receive,
    refusal,
    send,
    write,
)

h5py = pytest.importorskip("h5py")
STATS = {"type": "stats", "path": "stats.jsonl"}
JUNGFRAU = {"type": "jungfrau", "pedestal": "pedestal.npy", "gain": "gain.npy"}
PEDESTAL = {"type": "jungfrau_pedestal"}
GAIN_BITS = np.array([0, 0x4000, 0xC000])
NO_READINGS = [0x4000, 0x8000, 0x9234, 0xBFFF, 0xC000, 0xFFFF]
NO_PHOTONS = np.iinfo(np.int32).max


def by_gain(values):
    return np.reshape(values, (3, 1, 1))


def make_maps(shape, seed=1):
    random = np.random.default_rng(seed)
    pedestal = random.normal(by_gain([2400, 13600, 14100]), 200, (3, *shape))
    gain = by_gain([41, -1.44, -0.11]) * random.uniform(0.9, 1.1, (3, *shape))
    return pedestal.astype(np.float32), gain.astype(np.float32)


def save_maps(rig, pedestal, gain):
    np.save(rig / "pedestal.npy", pedestal)
    np.save(rig / "gain.npy", gain)
    return pedestal, gain


def spoil(words, random):
    return np.where(random.random(words.shape) < 0.01, random.choice(NO_READINGS, words.shape), words).astype("u2")


def make_words(shape, switched=0.3, seed=2):
    random = np.random.default_rng(seed)
    gains = random.choice(3, shape, p=[1 - switched, switched / 2, switched / 2])
    words = GAIN_BITS[gains] | random.integers(0, 0x4000, shape)
    return spoil(words, random) if switched > 0.01 else words.astype("u2")


def make_darks(pedestal, gains, seed=3):
    """A frame in each of `gains`."""
    random = np.random.default_rng(seed)
    adc = np.rint(random.normal(pedestal[gains], 12)).astype(int)
    return spoil(GAIN_BITS[gains, None, None] | adc, random)


def split(words):
    """Each word's gain, and its ADC value or NaN."""
    bits = words >> 14
    no_reading = (bits == 2) | np.isin(words, [0x4000, 0xC000, 0xFFFF])
    return np.minimum(bits, 2), np.where(no_reading, np.nan, words & 0x3FFF)


def kev(words, pedestal, gain):
    gains, adc = split(words)
    return (adc - np.choose(gains, pedestal)) / np.choose(gains, gain)


def means(darks):
    gains, adc = split(darks)
    counted = np.array([(gains == gain) & ~np.isnan(adc) for gain in range(3)])
    with np.errstate(invalid="ignore"):
        return np.where(counted, adc, 0).sum(axis=1) / counted.sum(axis=1)


def assert_kev(actual, expected, atol=0.0):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=atol)


def with_nan(counts):
    return np.where(counts == np.iinfo(counts.dtype).max, np.nan, counts)


def assert_photons(actual, exact):
    assert actual.dtype == np.int32
    assert np.array_equal(actual == NO_PHOTONS, np.isnan(exact))
    # The nearest, but for f32's rounding at a half.
    assert np.nanmax(np.abs(actual - exact) - 3e-7 * np.abs(exact)) <= 0.5


def test_every_word(rig, device):
    words = np.random.default_rng(1).permutation(1 << 16).astype("u2").reshape(1, 128, 512)
    expected = kev(words, *save_maps(rig, *make_maps((128, 512))))
    assert np.isnan(expected).sum() == (1 << 14) + 3
    assert_kev(process(rig, device, words, [JUNGFRAU]), expected)
    assert_photons(process(rig, device, words, [{**JUNGFRAU, "photon_kev": 12.4}]), expected / 12.4)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize(
    ("shape", "factor", "mode", "switched"),
    [
        ((64, 1024), 1, "sum", 0.001),
        ((31, 37), 1, "mean", 0.3),
        ((67, 128), 2, "sum", 0.3),
        ((66, 132), 2, "mean", 0.3),
        ((67, 128), 4, "sum", 0.002),
        ((35, 2100), 4, "mean", 0.3),
        ((31, 1030), 3, "sum", 0.3),
        ((33, 41), 5, "mean", 0.3),
    ],
)
def test_with_bin_and_stats(rig, device, shape, factor, mode, switched, fuse):
    def binned(frames):
        if mode == "sum":
            return reference.binned(frames, factor)
        with np.errstate(invalid="ignore"):
            return reference.binned(np.nan_to_num(frames), factor) / reference.binned(1.0 - np.isnan(frames), factor)

    words = make_words((3, *shape), switched)
    energy = kev(words, *save_maps(rig, *make_maps(shape)))
    after = [{"type": "bin", "factor": factor, "mode": mode}, STATS]
    reference.assert_close(process(rig, device, words, [JUNGFRAU, *after], fuse=fuse), binned(energy))
    reference.assert_rows(read_rows(rig / "stats.jsonl"), binned(energy))
    assert rig.nodes[-1].step("jungfrau")["summary"] == {"bad_pixels": np.isnan(energy).sum(), "bad_in_maps": 0}

    step = {**JUNGFRAU, "photon_kev": 0.1}
    photons = process(rig, device, words, [step, {**STATS, "overwrite": True}], fuse=fuse)
    assert_photons(photons, energy / 0.1)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), with_nan(photons))
    bins = process(rig, device, words, [step, after[0], {**STATS, "overwrite": True}], fuse=fuse)
    expected = binned(with_nan(photons))
    if mode == "sum":
        assert bins.dtype == np.int64
        assert np.array_equal(with_nan(bins), expected, equal_nan=True)
    else:
        assert_kev(bins, expected)
    reference.assert_rows(read_rows(rig / "stats.jsonl"), expected)


def test_sums_of_photons_are_exact_beyond_a_floats_bits(rig, device):
    save_maps(rig, np.zeros((3, 8, 8), "f4"), np.ones((3, 8, 8), "f4") / by_gain([1, 4096, 1]))
    words = make_words((2, 8, 8), 0) | np.arange(64, dtype="u2").reshape(8, 8) % 2 * 0x4000
    photons = (words & 0x3FFF).astype(int) * np.where(words >= 0x4000, 4096, 1)
    bins = process(rig, device, words, [{**JUNGFRAU, "photon_kev": 1}, {"type": "bin", "factor": 4}])
    assert np.array_equal(bins, reference.binned(photons, 4))


def test_it_is_one_pass_with_what_follows(rig):
    save_maps(rig, *make_maps((8, 8)))
    np.save(rig / "in.npy", make_words((1, 8, 8)))
    plan = framewire("check", rig.config([read("in.npy"), JUNGFRAU, {"type": "bin"}, STATS])).stdout
    assert "jungfrau+bin+stats" in plan.replace(" ", "")


@pytest.mark.parametrize("shape", [(40, 64), (39, 63)])
def test_unusable_calibration_masks_and_the_sources_rule(rig, device, shape):
    words, (pedestal, gain) = make_words((6, *shape)), make_maps(shape)
    random = np.random.default_rng(4)
    unusable = random.random(gain.shape) < 0.05, random.random(gain.shape) < 0.05
    mask = random.random(shape) < 0.05
    words[random.random(words.shape) < 0.05] = 0x4321
    expected = kev(words, np.where(unusable[0] | unusable[1], np.nan, pedestal), gain)
    expected[mask | (words == 0x4321)] = np.nan
    pedestal[unusable[0]] = random.choice([np.nan, np.inf, -1, 16384, 1e30], unusable[0].sum())
    pedestal[2, unusable[0][2]] = 0
    gain[unusable[1]] = random.choice([np.nan, np.inf, -np.inf, 0, 1e-38], unusable[1].sum())
    save_maps(rig, pedestal, gain)
    np.save(rig / "mask.npy", mask)
    step, source = {**JUNGFRAU, "mask": "mask.npy"}, {"dtype": "u16", "invalid": 0x4321}
    assert_kev(process(rig, device, words, [step], source), expected)
    assert rig.nodes[-1].step("jungfrau")["summary"] == {
        "bad_pixels": np.isnan(expected).sum(),
        "bad_in_maps": (unusable[0][0] | unusable[1][0] | mask).sum(),
    }
    assert_photons(process(rig, device, words, [{**step, "photon_kev": 8}], source), expected / 8)
    # A recording of photons says which are invalid.
    rig.run([read("out.npy"), STATS])
    reference.assert_rows(read_rows(rig / "stats.jsonl"), with_nan(np.load(rig / "out.npy")))


def test_a_real_recording(rig, device):
    folder = DATA / "imaging"
    if not folder.exists():
        pytest.skip("no public sample files: set FRAMEWIRE_DATA")
    for case in json.loads((folder / "expected.json").read_text())["jungfrau"]["cases"]:
        maps = {"type": "jungfrau", "pedestal": folder / case["calibration"], "gain": folder / case["calibration"]}
        steps = [read(folder / case["raw"], dataset=case["dataset"]), maps, write("kev.npy", overwrite=True)]
        counting = {**maps, "name": "photons", "from": "read", "photon_kev": case["energy_kev"]}
        rig.run([*steps, counting, write("photons.npy", overwrite=True)], settings={"device": device})
        photons = np.load(rig / "kev.npy").astype(np.float64) / case["energy_kev"]
        for frame, expected in zip(photons, case["frames"], strict=True):
            assert np.isnan(frame).sum() == expected["saturated"]
            assert np.nansum(frame) == pytest.approx(expected["photons_sum"], rel=1e-5)
            assert np.nanmax(frame) == pytest.approx(expected["photons_max"], rel=1e-5)
        np.testing.assert_allclose(np.nansum(photons, 2), np.load(folder / case["row_sums"]), rtol=1e-5, atol=1e-5)
        pixels = np.genfromtxt(folder / case["pixels"], delimiter=",", names=True)
        pixels = pixels[pixels["word"] != 0xC000]
        places = tuple(pixels[axis].astype(int) for axis in ("frame", "row", "column"))
        np.testing.assert_allclose(photons[places], pixels["photons"], rtol=1e-5, atol=1e-5)
        assert_photons(np.load(rig / "photons.npy")[places], pixels["photons"])


def save_all(rig, pattern, arrays):
    for index, array in enumerate(arrays):
        np.save(rig / pattern.format(index), array)
    return [pattern.format(index) for index in range(len(arrays))]


def test_maps_in_every_layout(rig):
    tifffile = pytest.importorskip("tifffile")
    pedestal, gain = make_maps((24, 16))
    pedestal, words = np.rint(pedestal), make_words((2, 24, 16))
    with h5py.File(rig / "both.h5", "w") as file:
        file["pedestal"], file["gain"] = pedestal, gain.astype(">f8")
    with h5py.File(rig / "psi.h5", "w") as file:
        file["gains"], file["gainsRMS"] = pedestal, gain
    tifffile.imwrite(rig / "pedestal.tif", pedestal.astype("u2"), photometric="minisblack")
    tifffile.imwrite(rig / "gain.tif", gain, photometric="minisblack")
    gain.tofile(rig / "gain.raw")
    np.save(rig / "modules_first.npy", np.split(gain, 2, axis=1))
    np.save(rig / "gains_first.npy", pedestal.reshape(3, 3, 8, 16))
    save_all(rig, "module{}.npy", np.split(gain, 12, axis=1))
    for pedestal_key, gain_key in [
        ("both.h5", "both.h5"),
        ({"path": "psi.h5", "dataset": "gains"}, {"path": "gain.raw", "shape": [3, 24, 16], "dtype": "f32"}),
        ("pedestal.tif", "gain.tif"),
        (save_all(rig, "p{}.npy", pedestal.astype("u2")), save_all(rig, "g{}.npy", gain)),
        (save_all(rig, "band{}.npy", np.split(pedestal.astype("u2"), 3, axis=1)), "module[0-9]*.npy"),
        ({"path": "gains_first.npy", "shape": [24, 16]}, "modules_first.npy"),
    ]:
        step = {"type": "jungfrau", "pedestal": pedestal_key, "gain": gain_key}
        assert_kev(process(rig, "cpu", words, [step]), kev(words, pedestal, gain))


def test_psi_gain_files_for_two_modules(rig, device):
    words, (pedestal, gain) = make_words((1, 1024, 1024), 0.01), save_maps(rig, *make_maps((1024, 1024)))
    names = ["gainMaps_M420.bin", "gainMaps_M022.bin"]
    gain[:, :512].astype("f8").tofile(rig / names[0])
    np.concatenate([gain, 2 * gain])[:, 512:].astype("f8").tofile(rig / names[1])
    step = {**JUNGFRAU, "gain": names, "high_gain": False}
    assert_kev(process(rig, device, words, [step]), kev(words, pedestal, gain))
    assert "cover 512 rows, and the frames have 1024" in refusal(rig, [read("in.npy"), {**step, "gain": names[0]}])
    # Just as large as f64's three planes.
    np.concatenate([gain, gain])[:, :512].tofile(rig / names[0])
    assert "not its f64 values" in rig.run([read("in.npy"), step], status=2).log


@pytest.mark.parametrize(("planes", "used"), [(4, [3, 1, 2]), (6, [3, 4, 5])])
def test_high_gain(rig, planes, used):
    words, (pedestal, gain) = make_words((2, 8, 12)), make_maps((8, 12))
    gain = save_maps(rig, pedestal, np.concatenate([gain, 2.5 * gain])[:planes])[1]
    assert_kev(process(rig, "cpu", words, [{**JUNGFRAU, "high_gain": True}]), kev(words, pedestal, gain[used]))
    assert_kev(process(rig, "cpu", words, [{**JUNGFRAU, "high_gain": False}]), kev(words, pedestal, gain[:3]))
    assert "'high_gain: false'" in refusal(rig, [read("in.npy"), JUNGFRAU])


@pytest.mark.parametrize("shape", [(32, 64), (7, 9)])
def test_pedestal_from_darks(rig, device, shape):
    darks = make_darks(make_maps(shape)[0], np.repeat([0, 1, 2], 10))
    darks[:, 0, 0] = 0xFFFF
    darks[10:, 0, 1] = 2345
    made = process(rig, device, darks, [PEDESTAL])
    assert np.array_equal(made, means(darks)[None].astype("f4"), equal_nan=True)
    groups = process(rig, device, darks, [{**PEDESTAL, "frames": 12}])
    expected = [means(darks[first : first + 12]) for first in (0, 12, 24)]
    assert np.array_equal(groups, np.float32(expected), equal_nan=True)


def test_pedestal_takes_darks_or_what_is_made_of_them(rig):
    words, (pedestal, gain) = make_words((2, 16, 24)), save_maps(rig, *make_maps((16, 24)))
    runs = [make_darks(pedestal, np.full(8, one), seed=one) for one in range(3)]
    for index, name in enumerate(save_all(rig, "dark{}.npy", runs)):
        rig.run([read(name), PEDESTAL, write(f"made{index}.h5")])
    made = ["made.h5", "made.npy", "made.raw"]
    rig.run([read("dark?.npy"), PEDESTAL, *map(write, made)])
    expected = kev(words, means(np.concatenate(runs)), gain)
    for key in ["dark?.npy", ["dark2.npy", "dark0.npy", "dark1.npy"], "made?.h5", *made]:
        # A pedestal is kept as f32.
        assert_kev(process(rig, "cpu", words, [{**JUNGFRAU, "pedestal": key}]), expected, atol=0.01)


@pytest.mark.parametrize("gains", [[0, 1, 2], [2, 1, 0], [0, 0, 0], [0], [0, 0, 1, 1]])
def test_a_few_darks_are_not_taken_for_planes(rig, gains):
    words, (pedestal, gain) = make_words((2, 16, 24)), make_maps((16, 24))
    darks = save_maps(rig, make_darks(pedestal, np.array(gains)), gain)[0]
    assert_kev(process(rig, "cpu", words, [JUNGFRAU]), kev(words, means(darks), gain), atol=0.01)
    assert ("lack a pedestal or a gain in G2" in rig.nodes[-1].log) == (2 not in gains)


def test_a_module_that_misses_frames(rig, device):
    pedestal, gain = save_maps(rig, *make_maps((20, 36)))
    darks, address = make_darks(pedestal, np.tile([0, 1, 2], 3)), new_address("tcp")
    steps = [receive(address, senders=2, shape=[20, 36], deadline=2, timeout=60), write("darks.npy")]
    steps += [JUNGFRAU, write("kev.npy"), {**PEDESTAL, "from": "receive", "frames": 9}, write("made.npy")]
    receiver = rig.start(steps, settings={"device": device})
    np.save(rig / "top.npy", darks[:, :10])
    top = rig.start([read("top.npy"), send(address, band=0)])
    reader, writer = os.pipe()
    bottom = rig.start([read("-", shape=[10, 36], dtype="u16"), send(address, band=1)], stdin=reader)
    os.close(reader)
    os.write(writer, darks[:6, 10:].tobytes())
    await_frames(rig / "darks.npy", 9)
    os.close(writer)
    top.finish(), bottom.finish(), receiver.finish()
    darks[6:, 10:] = 0xFFFF
    assert_kev(np.load(rig / "kev.npy"), kev(darks, pedestal, gain))
    assert_kev(np.load(rig / "made.npy")[0], means(darks))
    words = make_words((2, 20, 36))
    for name in ("darks.npy", "made.npy"):
        output = process(rig, device, words, [{**JUNGFRAU, "pedestal": name}])
        assert_kev(output, kev(words, means(darks), gain), atol=0.01)


def test_the_walk_through(rig, device):
    config, address = shutil.copy(ROOT / "config" / "jungfrau.yaml", rig.folder), f"udp://127.0.0.1:{free_port()}"

    def simulate(*arguments):
        result = framewire("simulate", "jungfrau", "--to", address, "--rate", 50, *arguments)
        assert result.returncode == 0, result.stderr

    def start(kind, frames):
        variables = {"LISTEN": address, "KIND": kind, "FRAMES": str(frames)}
        node = rig.start_config(config, ["--set", f"device={device}"], env=os.environ | variables)
        return node.await_log("listening on")

    simulate("--frames", 0, "--calibration", rig / "output")
    node = start("dark", 24)
    for gain in range(3):
        simulate("--frames", 8, "--dark", f"g{gain}", "--first-frame", 1 + 8 * gain)
    node.finish()
    with h5py.File(rig / "output" / "pedestal.h5") as file:
        error = file["entry/data/data"][0] - np.load(rig / "output" / "pedestal.npy")
    # Of the noise, which is at most 8 ADU, a mean leaves less. A busy host may lose packets.
    assert (np.nanstd(error, axis=(1, 2)) < 6).all()
    assert (np.abs(np.nanmean(error, axis=(1, 2))) < 0.1).all()

    node = start("sample", 2)
    simulate("--frames", 2, "--mean", 5, "--spots", 0)
    node.finish()
    (recording,) = (rig / "output").glob("photons-*.h5")
    rig.run([read(recording), write("photons.npy")])
    assert np.nanmedian(with_nan(np.load(rig / "photons.npy"))) == pytest.approx(5, abs=1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gain": None}, "gain"),
        ({"gain": []}, "or a list of those"),
        ({"gain": "absent.bin"}, "absent.bin"),
        ({"gain": "short.bin"}, "give 'shape' and 'dtype'"),
        ({"gain": np.ones((8, 12))}, "makes 1 plane;"),
        ({"gain": np.ones((2, 8, 12))}, "makes 2 planes"),
        ({"gain": np.ones((3, 8, 12), "c8")}, "complex"),
        ({"gain": np.ones((3, 12, 8))}, "the frames are 8 x 12"),
        ({"gain": np.ones((3, 4, 12))}, "cover 4 rows"),
        ({"gain": ["gain.npy", "gain.npy"]}, "cover 16 rows"),
        ({"gain": np.ones((4, 3, 2, 12))}, "with the gains or with the modules"),
        ({"pedestal": np.ones((20, 8, 12), "f4")}, "or dark frames as u16"),
        ({"pedestal": np.ones((20, 4, 12), "u2")}, "use dark frames of the same modules"),
        ({"mask": np.ones((4, 12))}, "the frames need 8 x 12"),
        ({"high_gain": True}, "no fourth plane"),
        ({"photon_kev": 12400}, "from 0.1 to 1000"),
        ({"photon_kev": 0}, "from 0.1 to 1000"),
    ],
)
def test_mistakes_that_check_finds(rig, keys, message):
    save_maps(rig, *make_maps((8, 12)))
    np.save(rig / "in.npy", make_words((1, 8, 12)))
    (rig / "short.bin").write_bytes(bytes(1000))
    ((key, value),) = keys.items()
    if isinstance(value, np.ndarray):
        (value,) = save_all(rig, "wrong{}.npy", [value])
    step = {name: one for name, one in {**JUNGFRAU, key: value}.items() if one is not None}
    assert message in refusal(rig, [read("in.npy"), step])


@pytest.mark.parametrize("step", [JUNGFRAU, PEDESTAL])
def test_frames_that_are_no_words(rig, step):
    save_maps(rig, *make_maps((8, 12)))
    floats, stack = save_all(rig, "in{}.npy", [np.ones((1, 8, 12), "f4"), make_words((1, 2, 4, 12))])
    assert "raw u16 words" in refusal(rig, [read(floats), step])
    assert "'shape: [8, 12]'" in refusal(rig, [read(stack), step])


def test_maps_that_are_something_else(rig):
    pedestal, gain = make_maps((8, 12))
    np.save(rig / "in.npy", make_words((1, 8, 12)))
    for maps, message in [
        ((gain, pedestal), "is it the gain"),
        ((pedestal + by_gain(GAIN_BITS), gain), "with their gain bits"),
        ((pedestal, 0 * gain), "no pixel has both"),
        ((make_darks(pedestal, np.full(8, 1)), gain), "a run with no gain forced"),
    ]:
        save_maps(rig, *maps)
        assert message in rig.run([read("in.npy"), JUNGFRAU], status=2).log
