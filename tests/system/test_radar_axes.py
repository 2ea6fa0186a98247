"""Metres and speeds follow a later source's radar keys, and a recording that is read transposed."""

import itertools
import json

import numpy as np
import pytest
from harness import new_address, read, read_rows, refusal, status_of, write

LIGHT = 299792458
PULSED = {"sample_rate_hz": 1e7, "carrier_hz": 77e9, "pulse_interval_s": 5e-5}
FMCW = PULSED | {"slope_hz_per_s": 30e12, "range_offset_m": 3}
OTHER_PULSED = {"sample_rate_hz": 8e6, "carrier_hz": 60e9, "pulse_interval_s": 8e-5, "range_offset_m": 100}
OTHER_FMCW = OTHER_PULSED | {"slope_hz_per_s": 60e12}
RANGES, SPEEDS = {"type": "range_fft", "window": "hann"}, {"type": "doppler", "window": "hann"}
COMPRESS = {"type": "pulse_compress", "waveform": "pulse.npy"}
CROP, BIN = {"type": "crop", "rows": [3, 30], "columns": [5, 50]}, {"type": "bin"}
CFAR = {"type": "cfar", "path": "found.jsonl", "overwrite": True, "pfa": 0.05}


@pytest.fixture(autouse=True)
def samples(rig):
    random = np.random.default_rng(4)
    noise = random.normal(size=(1, 2, 33, 64, 2)) @ [1, 1j]
    np.save(rig / "noise.npy", noise.astype(np.complex64))
    np.save(rig / "real.npy", noise.real.astype(np.float32))
    tone = 3 * np.exp(2j * np.pi * (np.arange(32)[:, None] * 5 / 32 + np.arange(64) * 20 / 64))
    np.save(rig / "tone.npy", (noise[:, 0, :32] + tone).astype(np.complex64))
    np.save(rig / "pulse.npy", np.exp(1j * np.arange(7) ** 2).astype(np.complex64))


def found(rig, columns=("plane", "row", "column", "range_m", "velocity_mps")):
    return np.array([[row[name] for name in columns] for row in read_rows(rig / "found.jsonl")], float)


@pytest.mark.parametrize("earlier", [FMCW, {}])
@pytest.mark.parametrize("cut", [1, 2])
def test_a_receive_after_the_transforms_gives_the_formulas_values(rig, earlier, cut):
    steps = [RANGES, SPEEDS, {**CFAR, "pfa": 1e-8}]
    before = [read("tone.npy", radar=earlier), *steps[:cut]]
    rig.stream(new_address("tcp"), before, steps[cut:], receive={"radar": OTHER_FMCW})
    expected = [0, 21, 20, 100 + 20 * LIGHT * 8e6 / (2 * 64 * 60e12), 5 * LIGHT / (2 * 32 * 60e9 * 8e-5)]
    assert found(rig) == pytest.approx(np.array([expected]))


@pytest.mark.parametrize(
    ("steps", "earlier", "later"),
    [
        ([RANGES, SPEEDS, CROP, BIN], FMCW, OTHER_FMCW),
        ([RANGES, SPEEDS, BIN, {"type": "crop", "rows": [2, 15], "columns": [3, 30]}], {}, OTHER_FMCW),
        ([RANGES, CROP, {**SPEEDS, "shift": False}], FMCW, {"range_offset_m": -1, "carrier_hz": 24e9}),
        ([RANGES, {**SPEEDS, "shift": False}, CROP], {"sample_rate_hz": 1e7}, OTHER_FMCW),
        ([COMPRESS, SPEEDS, CROP, BIN], PULSED, OTHER_PULSED),
        ([CROP, COMPRESS, SPEEDS], {}, OTHER_PULSED),
        ([COMPRESS, SPEEDS, BIN], {}, OTHER_PULSED),
        ([SPEEDS, CROP], {}, OTHER_PULSED),
        # The slope turns the speeds' sign.
        ([{**SPEEDS, "output": "complex"}, RANGES], PULSED, {"slope_hz_per_s": 60e12}),
    ],
)
def test_keys_on_a_replay_are_as_keys_on_the_raw_samples(rig, steps, earlier, later):
    rig.run([read("noise.npy", radar=earlier | later), *steps, CFAR])
    direct = found(rig)
    assert len(direct) > 5
    assert np.isfinite(direct).all()
    for cut in range(1, len(steps) + 1):
        rig.run([read("noise.npy", radar=earlier), *steps[:cut], write(f"{cut}.npy")])
        rig.run([read(f"{cut}.npy", radar=later), *steps[cut:], CFAR])
        assert found(rig) == pytest.approx(direct, abs=1e-9)


def test_samples_that_are_binned_first_keep_their_metres_and_hertz(rig):
    np.save(rig / "beat.npy", np.load(rig / "tone.npy").real.repeat(2, 1).repeat(2, 2))
    fine = FMCW | {"sample_rate_hz": 2e7, "pulse_interval_s": 2.5e-5}
    rig.run([read("beat.npy", radar=fine), BIN, RANGES, SPEEDS, {**CFAR, "pfa": 1e-8}])
    expected = [0, 21, 20, 3 + 20 * LIGHT * 1e7 / (2 * 64 * 30e12), 5 * LIGHT / (2 * 32 * 77e9 * 5e-5)]
    assert found(rig) == pytest.approx(np.array([expected]))
    rig.run([read("beat.npy", radar=fine), BIN, {"type": "psd"}, write("psd.npy")])
    assert float(status_of(rig / "psd.npy")["attributes"]["columns.step"]) == pytest.approx(1e7 / 64)


@pytest.mark.parametrize("order", list(itertools.permutations([COMPRESS, {**SPEEDS, "output": "complex"}, CROP])))
def test_a_delay_gives_one_range_in_any_order_of_steps(rig, order):
    echoes = np.load(rig / "noise.npy")[:, 0]
    echoes[..., 30:37] += 9 * np.load(rig / "pulse.npy")
    np.save(rig / "echoes.npy", echoes)
    rig.run([read("echoes.npy", radar=PULSED), *order, CFAR])
    strongest = max(read_rows(rig / "found.jsonl"), key=lambda row: row["power"])
    assert strongest["range_m"] == pytest.approx(30 * LIGHT / 2e7)


@pytest.mark.parametrize("earlier", [{}, {"sample_rate_hz": 1e6}])
def test_frequencies_follow_the_sample_rate(rig, earlier):
    rig.run([read("tone.npy", radar=earlier), {"type": "psd"}, write("psd.npy")])
    rig.run([read("psd.npy", radar={"sample_rate_hz": 64e3}), write("out.npy")])
    attributes = status_of(rig / "out.npy")["attributes"]
    assert [float(attributes[f"columns.{name}"]) for name in ("first", "step")] == pytest.approx([-32e3, 1e3])


def test_keys_that_cannot_be_followed_are_refused(rig):
    rig.run([read("noise.npy"), SPEEDS, BIN, {"type": "crop", "columns": [3, 30]}, write("a.npy")])
    assert "'radar': the frames were processed without" in refusal(rig, [read("a.npy", radar=PULSED), CFAR])
    rig.run([read("noise.npy", radar=FMCW), RANGES, write("b.npy")])
    assert "2500e3" in refusal(rig, [read("b.npy", radar={"sample_rate_hz": 2500}), CFAR])
    status = status_of(rig / "b.npy")
    del status["attributes"]["slope_hz_per_s"]
    (rig / "b.npy.framewire.json").write_text(json.dumps(status))
    assert "without 'slope_hz_per_s'" in refusal(rig, [read("b.npy", radar=OTHER_FMCW), CFAR])


@pytest.mark.parametrize(
    ("source", "steps", "later", "keys"),
    [
        (read("noise.npy", radar=FMCW), [RANGES, {"type": "mti"}, SPEEDS], {}, {}),
        (read("noise.npy", radar=FMCW), [RANGES, {**SPEEDS, "output": "complex"}], OTHER_FMCW, {"combine": "sum"}),
        (read("real.npy"), [RANGES, SPEEDS], FMCW, {"guard": [1, 2], "train": [3, 6]}),
        (read("real.npy", radar=PULSED), [SPEEDS], {}, {}),
    ],
)
def test_a_transposed_map_has_the_same_detections(rig, device, source, steps, later, keys):
    rig.run([source, *steps, write("map.npy")])
    rig.run([read("map.npy", radar=later), {**CFAR, **keys}], settings={"device": device})
    values = "range_m", "velocity_mps", "power", "noise"
    upright = found(rig, ("plane", "column", "row", *values))
    assert len(upright) > 5
    swapped = {key: value[::-1] if isinstance(value, list) else value for key, value in keys.items()}
    rig.run([read("map.npy", radar=later, axes=[0, 2, 1]), {**CFAR, **swapped}], settings={"device": device})
    assert found(rig, ("plane", "row", "column", *values)) == pytest.approx(np.array(sorted(upright.tolist())))
