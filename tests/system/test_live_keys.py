"""Keys that a program changes while frames flow."""

import numpy as np
import pytest
from diffraction_reference import spots_of, strong_pixels
from files import module
from harness import LIB, await_frames, new_address, python_package, read, send, status_of, write
from test_fields import FRAMES, MEANS, columns_of, save_scan
from test_spots import scene
from test_tables import CFAR

fw = python_package()
STATS = {"type": "stats"}
BY_MEAN = {"type": "veto", "field": "stats.mean", "at_least": 32768}


def sender_to(steps, device="cpu", frames=FRAMES, **settings):
    source = {"type": "from_program", "shape": frames.shape[1:], "dtype": frames.dtype}
    return fw.Sender.from_config({"device": device, **settings, "pipeline": [source, *steps]})


def send_with_a_change(sender, keys, frames=FRAMES):
    """Twice, with the change between. Frames that were sent before it may still be waiting, and get the new value."""
    for frame in frames:
        sender.send(frame)
    first = sender.change(keys)
    assert 0 <= first <= len(frames)
    for frame in frames:
        sender.send(frame)
    return first


def changes_in(path):
    if path.suffix != ".h5":
        return status_of(path).get("changes", [])
    with module("h5py").File(path) as file:
        rows = file["entry/framewire/changes"][()]
    return [{"from_frame": first, "key": key.decode(), "value": value.decode()} for first, key, value in rows]


def test_report_and_recordings_say_from_which_frame_it_holds(rig, device):
    with sender_to([STATS, BY_MEAN, write(rig / "out.h5"), write(rig / "out.npy")], device) as sender:
        first = send_with_a_change(sender, {"veto.at_least": 31000, "veto.at_most": 32768})
    means = np.tile(MEANS, 2)
    kept = np.where(np.arange(80) < first, means >= 32768, (means >= 31000) & (means <= 32768))
    expected = [
        {"from_frame": first, "key": "veto.at_least", "value": "31000"},
        {"from_frame": first, "key": "veto.at_most", "value": "32768"},
    ]
    assert sender.report["changes"] == expected
    for path in (rig / "out.h5", rig / "out.npy"):
        assert columns_of(path)["frame"] == np.flatnonzero(kept).tolist()
        assert changes_in(path) == expected


def test_a_spot_finders_threshold_and_filters(rig, device):
    frames = np.stack([scene((60, 70), seed) for seed in range(6)]).astype("u2")
    with sender_to([{"type": "spots", "path": rig / "spots.csv"}], device, frames) as sender:
        keys = {"spots.sigma_strong": 5, "spots.radius": 4, "spots.min_pixels": 2, "spots.max_separation": 0.5}
        first = send_with_a_change(sender, keys, frames)
    sums = []
    for index, image in enumerate(np.tile(frames, (2, 1, 1)).astype("f8")):
        before, after = (
            spots_of(image, strong_pixels(image)),
            spots_of(image, strong_pixels(image, 4, 6, 5), 2, 1000, 0.5),
        )
        sums += (before if index < first else after)[:, 3].tolist()
    assert columns_of(rig / "spots.csv")["sum"] == sums
    assert sender.report["steps"][1]["summary"]["spots"] == len(sums)


def test_it_holds_from_the_next_frame_when_none_is_waiting(rig, device):
    with sender_to([{"type": "veto", "threshold": 100, "path": rig / "rows.csv"}], device) as sender:
        for index, frame in enumerate(FRAMES[:8]):
            assert sender.change({"veto.threshold": 8000 * index}) == index
            sender.send(frame)
            await_frames(rig / "rows.csv", index + 1)
    assert columns_of(rig / "rows.csv")["pixels"] == [(FRAMES[index] > 8000 * index).sum() for index in range(8)]
    assert len(sender.report["changes"]) == 8


@pytest.mark.parametrize("dispatch", ["auto", pytest.param("doorbell", marks=pytest.mark.gpu)])
def test_no_frame_is_lost_or_judged_by_another_value_in_a_full_pipeline(rig, device, dispatch):
    address = new_address("shm")
    node = rig.start([save_scan(rig / "in.h5", loop=True), send(address)])
    steps = [
        {"type": "receive", "listen": address, "slots": 12},
        {"type": "veto", "threshold": 0, "min_pixels": 0, "path": rig / "rows.h5"},
        {"type": "accumulate", "frames": 3},
        {"type": "to_program"},
    ]
    changes = [(0, 0)]
    with fw.Receiver.from_config({"device": device, "dispatch": dispatch, "pipeline": steps}) as receiver:
        for threshold in range(5000, 60000, 5000):
            # The program still has a frame in hand.
            with receiver.receive():
                changes.append((receiver.change({"veto.threshold": threshold}), threshold))
            for _ in range(5):
                receiver.receive().release()
    node.finish()
    found = columns_of(rig / "rows.h5")
    assert found["frame"] == list(range(len(found["frame"])))
    thresholds = [next(value for first, value in changes[::-1] if first <= one) for one in found["frame"]]
    assert found["pixels"] == [(FRAMES[one % 40] > value).sum() for one, value in enumerate(thresholds)]
    listed = [(one["from_frame"], int(one["value"])) for one in changes_in(rig / "rows.h5")]
    assert listed == changes[1:]


def test_a_change_after_which_no_frame_is_kept_is_recorded(rig):
    with sender_to([STATS, {**BY_MEAN, "at_least": 0}, write(rig / "out.h5"), write(rig / "out.npy")]) as sender:
        sender.send(FRAMES[0])
        await_frames(rig / "out.npy", 1)
        sender.change({"veto.at_least": 70000})
        sender.send(FRAMES[1])
    assert changes_in(rig / "out.h5") == [{"from_frame": 1, "key": "veto.at_least", "value": "70000"}]


def test_the_rate_of_false_alarms(rig, device):
    power = np.random.default_rng(3).exponential(size=(10, 40, 50)).astype(np.float32)
    np.save(rig / "in.npy", np.tile(power, (2, 1, 1)))
    fixed = [{**CFAR, "pfa": pfa, "path": f"{pfa}.csv"} for pfa in (0.001, 0.02)]
    rig.run([read("in.npy"), *fixed], settings={"device": device})
    with sender_to([{**CFAR, "pfa": 0.001, "path": rig / "live.csv"}], device, power) as sender:
        first = send_with_a_change(sender, {"cfar.pfa": 0.02}, power)

    def cells(name):
        found = columns_of(rig / name)
        return list(zip(found["frame"], found["row"], found["column"], strict=True))

    expected = [one for one in cells("0.001.csv") if one[0] < first]
    expected += [one for one in cells("0.02.csv") if one[0] >= first]
    assert cells("live.csv") == expected
    assert sender.report["steps"][1]["summary"]["detections"] == len(expected)


def test_a_plugins_key(rig, device):
    steps = [{"type": "peaks", "above": 65000, "path": rig / "peaks.csv"}]
    config = rig.config(
        [{"type": "from_program", "shape": [12, 17], "dtype": "u16"}, *steps],
        device=device,
        plugins=[LIB / "libtable_steps.so"],
    )
    with fw.Sender.from_config(config) as sender:
        first = send_with_a_change(sender, {"peaks.above": 60000})
    found = columns_of(rig / "peaks.csv")
    bounds = np.where(np.arange(80) < first, 65000, 60000)[:, None]
    assert np.array_equal([found["frame"], found["row"]], np.nonzero(np.tile(FRAMES.max(2), (2, 1)) > bounds))


def test_a_later_part_has_the_values_that_hold_for_it(rig):
    steps = [STATS, {**BY_MEAN, "at_least": 0}, write(rig / "{part}.h5", frames_per_file=30)]
    with sender_to(steps) as sender:
        first = send_with_a_change(sender, {"veto.at_least": 1})
    assert changes_in(rig / "0002.h5") == [{"from_frame": first, "key": "veto.at_least", "value": "1"}]


REFUSED = [
    ({"veto.field": "stats.max"}, "cannot be changed while frames flow; its live keys are"),
    ({"write.path": "other.h5"}, "cannot be changed while frames flow"),
    ({"vito.at_least": 1}, "vito"),
    ({"veto.at_least": "much"}, "a number"),
    ({"veto.at_most": 1}, "no frame would be kept"),
    ({"veto.threshold": 1}, "is for counting pixels"),
    ({"veto.at_least": 0, "veto.field": "stats.max"}, "cannot be changed"),
    ({"veto.at_least": 1, "veto.at_most": 0}, "no frame would be kept"),
]


def test_a_refused_change_alters_nothing(rig, device):
    with sender_to([STATS, BY_MEAN, write(rig / "out.h5")], device) as sender:
        for (keys, reason), frames in zip(REFUSED, np.split(FRAMES, len(REFUSED)), strict=True):
            with pytest.raises(fw.InputError, match=reason):
                sender.change(keys)
            for frame in frames:
                sender.send(frame)
    assert columns_of(rig / "out.h5")["frame"] == np.flatnonzero(MEANS >= 32768).tolist()
    assert sender.report["changes"] == changes_in(rig / "out.h5") == []


def test_a_stream_that_has_ended(rig):
    with sender_to([STATS, BY_MEAN]) as sender:
        sender.send(FRAMES[0])
    with pytest.raises(fw.InputError, match="has ended"):
        sender.change({"veto.at_least": 1})


def test_a_change_after_the_last_full_part_is_recorded(rig):
    steps = [STATS, {**BY_MEAN, "at_least": 0}, write(rig / "{part}.h5", frames_per_file=1), write(rig / "out.npy")]
    with sender_to(steps) as sender:
        sender.send(FRAMES[0])
        await_frames(rig / "out.npy", 1)
        sender.change({"veto.at_least": 70000})
        sender.send(FRAMES[1])
    assert changes_in(rig / "0000.h5") == [{"from_frame": 1, "key": "veto.at_least", "value": "70000"}]


def test_a_program_that_has_yet_to_take_the_last_frames_is_answered(rig):
    steps = [{"type": "generate", "shape": [4], "frames": 3}, {"type": "veto", "threshold": 0, "min_pixels": 0}]
    with fw.Receiver.from_config({"device": "cpu", "pipeline": [*steps, {"type": "to_program"}]}) as receiver:
        with pytest.raises(fw.InputError, match="has ended"):
            while True:
                receiver.change({"veto.threshold": 1})
        assert [frame.id for frame in receiver] == [0, 1, 2]
