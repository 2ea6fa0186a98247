"""One target is one detection, in frames of any size."""

import numpy as np
import pytest
from harness import process, read_rows

CFAR = {"type": "cfar", "path": "found.jsonl", "pfa": 1e-8, "overwrite": True}
RANGES, SPEEDS = {"type": "range_fft", "window": "hann"}, {"type": "doppler", "window": "hann"}


def echo(pulses, samples, speed_bin, range_bin, amplitude=3):
    turns = np.arange(pulses)[:, None] * speed_bin / pulses + np.arange(samples) * range_bin / samples
    noise = np.random.default_rng(5).normal(size=(1, pulses, samples, 2)) @ [1, 1j]
    return (amplitude * np.exp(2j * np.pi * turns) + noise).astype(np.complex64)


def found(rig, device, frames, steps, **keys):
    process(rig, device, frames, [*steps, {**CFAR, **keys}])
    return [(row["row"], row["column"]) for row in read_rows(rig / "found.jsonl")]


@pytest.mark.parametrize(("range_bin", "column"), [(0.3, 0), (126.8, 127)])
def test_a_target_at_the_end_of_an_fft_has_no_ghost_at_the_other(rig, device, range_bin, column):
    frames = echo(32, 128, 5, range_bin)
    assert found(rig, device, frames, [RANGES, SPEEDS]) == [(21, column)]
    assert found(rig, device, frames, [{"type": "psd", "window": "hann", "shift": False}]) == [(0, column)]


def test_the_ends_of_a_crop_are_not_neighbours(rig, device):
    frames = echo(32, 128, 5, 10) + echo(32, 128, 5, 59, 6)
    assert found(rig, device, frames, [RANGES, SPEEDS, {"type": "crop", "columns": [10, 60]}]) == [(21, 0), (21, 49)]


@pytest.mark.parametrize("range_bin", [2, 30, 62])
@pytest.mark.parametrize("samples", [128, 127])
def test_real_samples_have_no_twin(rig, device, samples, range_bin):
    frames = echo(32, samples, 5, range_bin).real.copy()
    assert found(rig, device, frames, [RANGES, SPEEDS]) == [(21, range_bin)]
    assert found(rig, device, frames, [{"type": "psd", "window": "hann"}]) == [(0, samples // 2 + range_bin)]


def test_real_samples_have_no_twin_after_other_steps(rig, device):
    frames = echo(32, 128, 5, 30).real.copy()
    assert found(rig, device, frames, [{**SPEEDS, "output": "complex"}, RANGES]) == [(21, 30)]
    assert found(rig, device, frames, [RANGES, SPEEDS, {"type": "crop", "columns": [8, 128]}]) == [(21, 22)]
    assert found(rig, device, frames, [RANGES, SPEEDS, {"type": "crop", "columns": [70, 128]}]) == [(11, 28)]
    assert found(rig, device, frames, [RANGES, SPEEDS, {"type": "bin"}]) == [(10, 15)]
    pulsed = echo(64, 40, 0, 0, 0).real.copy()
    pulsed[0, :, 9] += 5 * np.cos(2 * np.pi * 12 / 64 * np.arange(64))
    assert found(rig, device, pulsed, [SPEEDS]) == [(44, 9)]


@pytest.mark.parametrize("step", [{"type": "range_fft"}, {"type": "psd", "shift": False}, {"type": "doppler"}])
def test_a_target_beside_its_own_mirror_image_is_found(rig, device, step):
    random = np.random.default_rng(7)
    tones = 30 * np.cos(2 * np.pi * 127 / 255 * np.arange(255) + random.uniform(0, 2 * np.pi, (40, 1, 1)))
    frames = random.normal(size=(40, 1, 255)) + tones
    place = (0, 127)
    if step["type"] == "doppler":
        frames, place = frames.swapaxes(1, 2), (254, 0)
    assert found(rig, device, frames.astype(np.float32), [step]) == [place] * 40


def test_words_that_iq_has_paired_are_not_real(rig, device):
    words = echo(32, 128, 5, 100).view(np.float32)
    assert found(rig, device, words, [{"type": "iq"}, RANGES, SPEEDS]) == [(21, 100)]


@pytest.mark.parametrize(
    ("shape", "guard", "train"),
    [
        ((16, 64), [2, 2], [5, 8]),
        ((6, 64), [2, 2], [0, 8]),
        ((3, 64), [1, 2], [0, 8]),
        ((1, 64), [0, 2], [0, 8]),
        ((1, 4), [0, 1], [0, 8]),
        ((5, 1), [1, 2], [1, 8]),
    ],
)
def test_the_default_window_shrinks_to_fit(rig, device, shape, guard, train):
    power = np.random.default_rng(6).exponential(size=(20, *shape)).astype(np.float32)
    by_default = found(rig, device, power, [], pfa=0.1)
    assert by_default == found(rig, device, power, [], pfa=0.1, guard=guard, train=train) != []


def test_nan_is_never_detected_and_spoils_only_the_windows_that_hold_it(rig, device):
    power = np.random.default_rng(6).exponential(size=(1, 40, 300)).astype(np.float32)
    keys = {"pfa": 0.3, "peaks": False, "guard": 1, "train": 3}
    clean = found(rig, device, power, [], **keys)
    power[0, 20, 150] = np.nan
    spared = [(row, column) for row, column in clean if max(abs(row - 20), abs(column - 150)) not in (0, 2, 3, 4)]
    assert found(rig, device, power, [], **keys) == spared != clean
