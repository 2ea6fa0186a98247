"""The rows that psd leaves are channels, which cfar searches each by itself."""

import numpy as np
import pytest
from harness import new_address, process, read, read_rows, write
from watching import preview, start_watched

PSD = {"type": "psd", "window": "hann"}
CFAR = {"type": "cfar", "path": "found.jsonl", "overwrite": True}
GAINS = np.array([1, 2, 1, 0.5])[:, None, None]


def samples(frames=3, pulses=32, tone=1):
    noise = np.random.default_rng(3).normal(size=(frames, 4, pulses, 256, 2)) @ [1, 1j]
    return (GAINS * (noise + tone * np.exp(2j * np.pi * np.arange(256) / 4))).astype(np.complex64)


def places(rig):
    return [(row["frame"], row["plane"], row["row"], row["column"]) for row in read_rows(rig / "found.jsonl")]


def beside(power, column, guard=2, train=8):
    """A cell's training cells in its own row."""
    return np.delete(
        power[..., column - guard - train : column + guard + train + 1], train + np.arange(2 * guard + 1), -1
    )


@pytest.mark.parametrize("keys", [{}, {"guard": [0, 2], "train": [0, 8]}, {"train": [0, 8]}, {"guard": 2, "train": 8}])
def test_a_tone_in_all_channels_is_found_in_each(rig, device, keys):
    power = process(rig, device, samples(), [PSD, {**CFAR, **keys}])
    assert places(rig) == [(frame, 0, channel, 192) for frame in range(3) for channel in range(4)]
    noise = [row["noise"] for row in read_rows(rig / "found.jsonl")]
    assert noise == pytest.approx(beside(power, 192).mean(-1).ravel(), rel=1e-5)


@pytest.mark.parametrize("channels", [(4,), (2, 2)])
def test_a_sum_is_of_all_channels(rig, device, channels):
    frames = (samples() / GAINS).astype(np.complex64).reshape(3, *channels, 32, 256)
    power = process(rig, device, frames, [PSD, {**CFAR, "combine": "sum"}]).reshape(3, 4, 256).sum(1)
    assert places(rig) == [(frame, 0, 0, 192) for frame in range(3)]
    found = [(row["power"], row["noise"]) for row in read_rows(rig / "found.jsonl")]
    assert np.allclose(found, np.transpose([power[:, 192], beside(power, 192).mean(-1)]), rtol=1e-5)


def test_channels_of_unequal_gain_have_the_same_false_alarms(rig, device):
    frames = samples(256, 2, tone=0)
    cfar = {**CFAR, "pfa": 1e-2, "peaks": False}
    process(rig, device, frames, [PSD, cfar])
    assert np.bincount([place[2] for place in places(rig)]) / 65536 == pytest.approx([1e-2] * 4, rel=0.2)
    process(rig, device, (frames / GAINS).astype(np.complex64), [PSD, {**cfar, "combine": "sum"}])
    assert len(places(rig)) / 65536 == pytest.approx(1e-2, rel=0.2)


def test_rows_that_the_user_names_are_trained_on(rig, device):
    frames = (samples(1, tone=np.array([0, 1, 0, 0])[:, None, None]) / GAINS).astype(np.complex64)
    power = process(rig, device, frames, [PSD, {**CFAR, "guard": [1, 2], "train": [0, 8]}])[0]
    assert places(rig) == [(0, 0, 1, 192)]
    assert read_rows(rig / "found.jsonl")[0]["noise"] == pytest.approx(beside(power[:3], 192).mean(), rel=1e-5)


def test_they_stay_channels_through_crops_links_and_recordings(rig, device):
    np.save(rig / "in.npy", samples(1))
    crop = {"type": "crop", "rows": [1, 4], "columns": [100, 250]}
    settings = {"device": device}
    rig.stream(new_address("tcp"), [read("in.npy"), PSD], [crop, CFAR, write("psd.npy")], settings=settings)
    assert places(rig) == [(0, 0, channel, 92) for channel in range(3)]
    rig.run([read("psd.npy"), CFAR], settings=settings)
    assert places(rig) == [(0, 0, channel, 92) for channel in range(3)]
    rig.run([read("psd.npy", axes=[1, 0]), CFAR], settings=settings)
    assert places(rig) == [(0, 0, 92, channel) for channel in range(3)]


@pytest.mark.parametrize("combine", ["none", "sum"])
def test_the_live_page_marks_each_channel(rig, device, combine):
    np.save(rig / "in.npy", samples(1))
    steps = [read("in.npy", loop=True, rate=50), PSD, {**CFAR, "combine": combine}]
    node, port = start_watched(rig, steps, settings={"device": device})
    _, caption = preview(port, step="psd")
    node.stop()
    assert sorted(caption["marks"]) == [[channel, 192] for channel in range(4)]
