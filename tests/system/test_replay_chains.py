"""To record a stream half-way through its steps and replay it is to run them all at once."""

import random

import numpy as np
import pytest
from harness import read, write
from recordings import CI16, Stream, contents

REASONS = ["receiver_full", "camera_missing", "sensor_overrun", "vetoed", "summed"]
RADAR = {"sample_rate_hz": "10000000", "carrier_hz": "77000000000", "pulse_interval_s": "0.0001"}
WRITES = {
    "plain.h5": {},
    "bslz4.h5": {"compression": "bslz4"},
    "cut.npy": {},
    "cut.tif": {},
    "cut.raw": {},
    "cut.sigmf-meta": {},
}
FRAMES = 14


def crop(choose, shape):
    """Takes a little off each side of `shape`, which it changes."""
    step = {"type": "crop"}
    for axis, name in [(-1, "columns"), (-2, "rows")][: len(shape)]:
        step[name] = [choose.randint(1, 3), shape[axis] - choose.randint(0, 2)]
        shape[axis] = step[name][1] - step[name][0]
    return step


def imaging(rig, choose, numbers):
    shape = choose.choice([[24, 32], [24, 32], [3, 12, 16], [2, 2, 12, 16], [64]])
    frames = numbers.integers(0, 4, (FRAMES, *shape)).astype(choose.choice(["u2", "u4", "f4"]))
    bright = numbers.permutation(FRAMES)[:9]
    frames[bright] += numbers.integers(3000, 4000, frames[bright].shape).astype(frames.dtype)
    attributes = choose.choice([{}, {"invalid": "= 3"}, {"invalid": ">= 3990", "made_up.later": "é, \n"}])
    steps = []
    for kind in choose.sample(["crop", "bin", "convert", "correct", "accumulate", "veto"], 4):
        if kind == "crop":
            steps.append(crop(choose, shape))
        elif kind == "bin" and len(shape) > 1:
            steps.append({"type": "bin", "mode": choose.choice(["sum", "mean"])})
            shape[-2:] = [shape[-2] // 2, shape[-1] // 2]
        elif kind == "convert":
            steps.append({"type": "convert", "dtype": choose.choice(["i32", "f32", "u32"]), "scale": 2})
        elif kind == "correct":
            np.save(rig / "dark.npy", numbers.random([1, *shape][-2:], np.float32))
            steps.append({"type": "correct", "dark": "dark.npy"})
        elif kind == "accumulate":
            steps.append({"type": "accumulate", "frames": choose.randint(2, 3), "mode": choose.choice(["sum", "mean"])})
        elif kind == "veto":
            steps.append({"type": "veto", "threshold": 500})
    return frames, attributes, [*steps, {"type": "stats", "centroid": True}]


def radar(_rig, choose, numbers):
    shape = [*choose.choice([[], [2]]), 32, 64]
    frames = numbers.integers(-2000, 2000, (FRAMES, *shape, 2), np.int16).view(CI16)[..., 0]
    window = {"window": choose.choice(["none", "hann"])}
    kind = choose.choice(["fmcw", "fmcw", "pulsed", "pulsed", "spectrum"])
    steps = [crop(choose, shape)] if kind != "fmcw" else []
    if kind == "spectrum":
        steps += [{"type": "psd", "length": 32, **window}, {"type": "accumulate", "frames": 2}]
        return frames, RADAR, [*steps, {"type": "stats"}]
    chirp = {"type": "pulse_compress", "waveform": {"bandwidth_hz": 5e6, "duration_s": 8e-7}}
    steps.append({"type": "range_fft", **window} if kind == "fmcw" else chirp)
    if choose.random() < 0.5:
        steps.append({"type": "mti"})
    steps.append({"type": "doppler", **window})
    later = [
        {"type": "crop", "columns": [5, 45], "rows": [1, 25]},
        {"type": "bin"},
        {"type": "accumulate", "frames": 3},
    ]
    steps += later[: choose.randint(0, 3)]
    attributes = RADAR | ({"slope_hz_per_s": "30000000000000"} if kind == "fmcw" else {})
    return frames, attributes, [*steps, {"type": "cfar", "guard": 1, "train": 3, "pfa": 0.1}]


def random_stream(choose, frames, attributes):
    plan = [None] * FRAMES + choose.choices(REASONS, k=choose.randint(2, 8))
    choose.shuffle(plan)
    stream = Stream(frames, plan, first_id=choose.choice([0, 100, 2**40]), attributes=dict(attributes))
    if choose.random() < 0.5:
        stream.attributes["bands"] = "2"
        stream.missing_bands = {one: choose.randint(1, 2) for one in choose.sample(stream.ids, 3)}
    return stream


def ending(steps, name):
    """The last step gets a table, and its frames are recorded."""
    return [*steps[:-1], {**steps[-1], "path": f"{name}.csv"}, write(f"{name}.h5")]


CASES = [(chain, seed, None) for chain in (imaging, radar) for seed in range(8)]
CASES += [(imaging, 8, "vetoed"), (imaging, 9, "vetoed"), (imaging, 10, "dropped"), (radar, 8, "dropped")]


@pytest.mark.parametrize(("make_chain", "seed", "all_are"), CASES)
def test_replay_equals_the_direct_run(rig, device, make_chain, seed, all_are):
    choose = random.Random(f"{make_chain.__name__} {seed}")
    frames, attributes, steps = make_chain(rig, choose, np.random.default_rng(seed))
    stream = random_stream(choose, frames, attributes)
    cut = choose.randrange(len(steps))
    is_complex = make_chain is radar and not {"doppler", "psd"} & {step["type"] for step in steps[:cut]}
    if all_are == "vetoed":
        steps.insert(0, {"type": "veto", "threshold": 10000, "name": "none_pass"})
        cut += 1
    if all_are == "dropped":
        stream = Stream(frames[:0], choose.choices(REASONS, k=9), stream.first_id, attributes=stream.attributes)
    writes = {}
    for name, keys in WRITES.items():
        # TIFF leaves no file without a frame.
        if name.endswith(".tif") and (is_complex or all_are):
            continue
        parts = {"frames_per_file": choose.randint(1, 5)} if choose.random() < 0.5 else {}
        writes[name.replace(".", "-{part}.") if parts else name] = keys | parts
    # Sums of 32-bit integers have 64 bits.
    if any(step["type"] in ("accumulate", "bin") for step in steps[:cut]) and make_chain is imaging:
        steps.insert(cut, {"type": "convert", "dtype": "f64", "name": "widen"})
        cut += 1

    settings = {"device": device}
    recorders = [write(path, **keys) for path, keys in writes.items()]
    direct = stream.play(rig, [*steps[:cut], *recorders, *ending(steps[cut:], "direct")], settings=settings)
    expected = contents(rig / "direct.h5")
    if all_are:
        assert (expected["ids"], expected["gaps"]) == ([], stream.gaps | dict.fromkeys(stream.ids, "vetoed"))
    else:
        assert len(expected["ids"]) > 1
        assert len((rig / "direct.csv").read_text().splitlines()) > 1
    assert stream.gaps.items() <= expected["gaps"].items()
    for number, path in enumerate(writes):
        node = rig.run([read(path.replace("{part}", "*")), *ending(steps[cut:], number)], settings=settings)
        assert contents(rig / f"{number}.h5") == expected, path
        assert (rig / f"{number}.csv").read_text() == (rig / "direct.csv").read_text(), path
        for key in ("frames", "status"):
            assert node.report[key] == direct.report[key], path
