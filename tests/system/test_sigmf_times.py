"""SigMF's sample times: pauses and jitter that are read, and breaks that are recorded again."""

import shutil

import numpy as np
import pytest
from files import cut, refusal
from harness import await_frames, random_frames, read, write
from recordings import replayed
from test_sigmf import PAIRS, save, validated
from test_sigmf_captures import NOON, frames_at


def at(sample, microseconds, **fields):
    return {"sample_start": sample, "datetime": f"{np.datetime64(NOON + int(microseconds) * 1000, 'ns')}Z", **fields}


def captures_of(path):
    """Each one's first sample, index, and microseconds since the first."""
    captures = validated(path).get_captures()
    times = np.array([one["core:datetime"].rstrip("Z") for one in captures], "datetime64[ns]").astype(np.int64)
    later = ((times - times[0]) / 1000).tolist()
    return [
        (one["core:sample_start"], one.get("core:global_index"), time)
        for one, time in zip(captures, later, strict=True)
    ]


def without_lists(rig):
    for path in [*rig.folder.glob("*.csv"), *rig.folder.glob("*.framewire.json")]:
        path.unlink()


@pytest.mark.parametrize("index", [{}, {"global_index": 250}])
@pytest.mark.parametrize("microseconds", [5_000_000, -5_000_000, 2000])
def test_a_time_that_jumps_is_a_break(rig, microseconds, index):
    save(rig, captures=[at(0, 0), at(250, microseconds, **index)], sample_rate=1e6)
    back = replayed(rig, "in.sigmf-meta", shape=[100])
    assert back["frames"] == frames_at([0, 100, 250, 350, 450])
    assert back["times"] == [NOON + 1000 * time for time in (0, 100, *range(microseconds, microseconds + 300, 100))]


@pytest.mark.parametrize("clock", ["jitter", "drift", "whole seconds"])
def test_stamps_of_each_block_are_no_breaks(rig, clock):
    starts = np.arange(0, 600, 30)
    due = starts * 10_000
    stamps = {
        "jitter": due + np.random.default_rng(1).integers(0, 40_000, len(due)),
        "drift": due * 1.00005,
        "whole seconds": due // 10**6 * 10**6 - 250_000,
    }[clock]
    save(rig, captures=[at(int(start), time) for start, time in zip(starts, stamps, strict=True)], sample_rate=100)
    back = replayed(rig, "in.sigmf-meta", shape=[100])
    assert (back["frames"], set(np.diff(back["times"]))) == (frames_at(range(0, 600, 100)), {10**9})
    rig.run([read("in.sigmf-meta", shape=[100]), write("out.sigmf-meta")])
    assert captures_of(rig / "out.sigmf-meta") == [(0, 0, 0)]


def test_files_at_other_rates_are_refused(rig):
    for name, rate in {"a": 1e6, "b": 1_000_000, "c": 2e6}.items():
        save(rig, PAIRS[:150], sample_rate=rate)
        for extension in ("meta", "data"):
            shutil.move(rig / f"in.sigmf-{extension}", rig / f"{name}.sigmf-{extension}")
    assert "have sample rates of 2000000 and 1000000 Hz; read them apart" in refusal(rig, "?.sigmf-meta", shape=[100])
    back = replayed(rig, "[ab].sigmf-meta", shape=[100])
    assert (len(back["frames"]), float(back["attributes"]["sample_rate_hz"])) == (3, 1e6)


@pytest.mark.parametrize("stated", [{}, {"sample_rate": 1e6}])
def test_given_rate_decides_the_times(rig, stated):
    save(rig, captures=[at(0, 0), {"sample_start": 300, "global_index": 340}], **stated)
    back = replayed(rig, "in.sigmf-meta", shape=[100], radar={"sample_rate_hz": 2e6})
    assert back["times"] == [NOON + 500 * index for index in (0, 100, 200, 340, 440, 540)]
    assert float(back["attributes"]["frame_interval_s"]) == 100 / 2e6


BREAKS = {
    "pause": ([at(0, 0, frequency=1e8), at(300, 60e6, frequency=2e8)], (300, None, 60e6)),
    "short loss": ([at(0, 0), {"sample_start": 300, "global_index": 350}], (300, 350, 350)),
    "long loss": ([at(0, 0), {"sample_start": 250, "global_index": 500}], (200, 500, 500)),
    "no times": ([{"sample_start": 0}, {"sample_start": 300, "global_index": 350}], (300, 350, 350)),
}


@pytest.mark.parametrize("name", BREAKS)
def test_breaks_are_recorded_again(rig, name):
    captures, second = BREAKS[name]
    save(rig, captures=captures, sample_rate=1e6)
    parts = [write(f"p{size}-{{part}}.sigmf-meta", frames_per_file=size) for size in (1, 4)]
    rig.run([read("in.sigmf-meta", shape=[100]), write("out.sigmf-meta"), write("between.h5"), *parts])
    rig.run([read("between.h5"), write("later.sigmf-meta")])
    assert captures_of(rig / "out.sigmf-meta") == captures_of(rig / "later.sigmf-meta") == [(0, 0, 0), second]
    without_lists(rig)
    for length in (100, 200):
        direct = replayed(rig, "in.sigmf-meta", shape=[length])
        for path in ("out.sigmf-meta", "p1-*.sigmf-meta", "p4-*.sigmf-meta"):
            back = replayed(rig, path, shape=[length])
            assert (back["frames"], back["times"]) == (direct["frames"], direct["times"]), (path, length)


def test_retunes_are_recorded_again(rig):
    tuned = [at(0, 0, frequency=1e8), {"sample_start": 200, "frequency": 2e8}]
    save(rig, captures=[*tuned, {"sample_start": 400, "global_index": 600, "frequency": 1e8}], sample_rate=1e6)

    def frequencies(name):
        return [(one["core:sample_start"], one.get("core:frequency")) for one in validated(rig / name).get_captures()]

    rig.run([read("in.sigmf-meta", shape=[100], first_id=7), write("out.sigmf-meta")])
    rig.run([read("out.sigmf-meta"), write("again.sigmf-meta")])
    for name in ("out.sigmf-meta", "again.sigmf-meta"):
        assert frequencies(name) == [(0, 1e8), (200, 2e8), (400, 1e8)]
        assert captures_of(rig / name) == [(0, 0, 0), (200, 200, 200), (400, 600, 600)]
    rig.run([read("out.sigmf-meta", frames=[1, 4], loop=2), write("looped.sigmf-meta")])
    assert frequencies("looped.sigmf-meta") == [(0, 1e8), (100, 2e8), (300, 1e8), (400, 2e8)]
    rig.run([read("out.sigmf-meta"), {"type": "accumulate", "frames": 6}, write("sum.sigmf-meta")])
    assert frequencies("sum.sigmf-meta") == [(0, None)]


def test_cropped_frames_keep_their_times_and_make_no_captures(rig):
    save(rig, captures=BREAKS["short loss"][0], sample_rate=1e6)
    rig.run([read("in.sigmf-meta", shape=[100]), {"type": "crop", "columns": [0, 80]}, write("out.sigmf-meta")])
    assert captures_of(rig / "out.sigmf-meta") == [(0, 0, 0), (240, 280, 350)]
    without_lists(rig)
    assert replayed(rig, "out.sigmf-meta")["times"] == [NOON + 1000 * time for time in (0, 100, 200, 350, 450, 550)]


def test_times_that_are_not_of_samples_make_no_captures(rig):
    save(rig, captures=[at(0, 0)], sample_rate=1e6)
    rig.run([read("in.sigmf-meta", shape=[10, 10]), write("out.npy")])
    rig.run([read("out.npy", shape=[2, 10, 10]), write("regrouped.sigmf-meta")])
    (rig / "out.npy.frames.csv").unlink()
    rig.run([read("out.npy"), write("unlisted.sigmf-meta")])
    assert captures_of(rig / "regrouped.sigmf-meta") == captures_of(rig / "unlisted.sigmf-meta") == [(0, 0, 0)]


def test_a_killed_recording_is_taken_up_with_its_breaks(rig):
    captures = [{"sample_start": start, "global_index": start + start // 100} for start in range(0, 2000, 500)]
    captures.insert(1, {"sample_start": 20, "global_index": 21})
    save(rig, random_frames((2000, 2), np.int16), captures=captures, sample_rate=1e6)
    path = rig / "out.sigmf-meta"
    node = rig.start([read("in.sigmf-meta", shape=[10], rate=40), write(path)])
    await_frames(path, 5)
    node.kill()
    cut(path, -20)
    assert rig.run([read("in.sigmf-meta", shape=[10]), write(path)]).report["completed_earlier"] >= 4
    assert captures_of(path) == [(one["sample_start"], one["global_index"], one["global_index"]) for one in captures]
