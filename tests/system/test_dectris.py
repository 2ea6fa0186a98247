"""The dectris step, against recorded messages and a detector that is written from the specifications."""

import csv
import json
import os
import random
import shutil
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from fake_dectris import DATE_NS, Detector, Stream1, Stream2, bslz4, cbor2, json_part, zmq
from files import module
from harness import (
    DATA,
    ROOT,
    new_address,
    random_frames,
    read_rows,
    receive,
    recorded_ids,
    refusal,
    send,
    status_of,
    wait_until,
    write,
)
from watching import metrics, start_watched

LISTING = DATA / "imaging/expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {}
both_protocols = pytest.mark.parametrize("kind", [Stream2, Stream1])
TYPES = {"u16": "u2", "u32": "u4", "f32": "f4"}


@pytest.fixture
def detector():
    made = Detector()
    yield made
    made.switch_off(linger=0)


def counts(images, dtype="u2", shape=(67, 131), seed=1):
    """Of a size that ends in a short block and raw elements."""
    return np.random.default_rng(seed).poisson(3, (images, *shape)).astype(dtype)


def take(rig, detector, kind, messages, steps=(), **keys):
    node = rig.start([detector.source(kind, **keys), *steps, write("out.npy")], settings={"device": "cpu"})
    detector.send(*messages)
    return node.finish()


def assert_recorded(path, images, ids):
    assert recorded_ids(path) == list(ids)
    assert np.array_equal(np.load(path), images[list(ids)])


def stamps(path):
    with Path(f"{path}.frames.csv").open() as file:
        return list(csv.DictReader(file))


def summary(node):
    return {name: count for name, count in node.step("dectris")["summary"].items() if count}


def recorded_part(part):
    if isinstance(part, str):
        return (DATA / "imaging" / part).read_bytes()
    return np.full(part["repeat"]["count"], part["repeat"]["value"], TYPES[part["repeat"]["dtype"]]).tobytes()


@pytest.mark.skipif(not EXPECTED, reason="no public sample files: set FRAMEWIRE_DATA")
@pytest.mark.parametrize(
    ("kind", "case"),
    [
        pytest.param(kind, case, id=case["name"])
        for kind in (Stream2, Stream1)
        for case in EXPECTED.get(kind.protocol, {}).get("cases", [])
    ],
)
def test_recorded_messages_give_their_values(rig, detector, kind, case):
    messages = [list(map(recorded_part, message)) for message in case["messages"]]
    node = take(rig, detector, kind, messages, [{"type": "stats", "path": "stats.jsonl"}], deadline=0.05)
    (image,) = case["images"]
    channels = list(image.get("channels", {"": image}).values())
    frames = np.load(rig / "out.npy")
    assert frames.dtype == TYPES[case["dtype"]]
    planes = frames.reshape(len(channels), case["height"], case["width"])
    assert [zlib.crc32(plane.tobytes()) for plane in planes] == [channel["crc32"] for channel in channels]
    (row,) = read_rows(rig / "stats.jsonl")
    assert row["count"] == frames.size - sum(channel["invalid"] for channel in channels)
    assert row["sum"] == sum(channel["sum_valid"] for channel in channels)
    assert row["max"] == max(channel["max_valid"] for channel in channels)
    assert node.report["stream"]["metadata"]["series_id"] == str(case["series_id"])
    assert node.report["frames"]["offered"] == case.get("announced", 1)
    assert not summary(node)
    if case["name"] == "eiger2_16m":
        attributes = status_of(rig / "out.npy")["attributes"]
        corner = list(map(float, attributes["geometry.corner_m"].split()))
        assert corner == pytest.approx([0.1537038068, 0.1622715786, 0.2371591996])
        assert attributes["detector.threshold_energy_ev"] == "6750.149914699146"
        assert stamps(rig / "out.npy")[0]["time_ns"] == "1696348069434000000"


@both_protocols
@pytest.mark.parametrize(
    ("packing", "dtype"),
    [("bslz4", "u1"), ("bslz4", "u2"), ("bslz4", "u4"), ("framed", "u2"), ("bare", "u4"), ("raw", "u1")],
)
def test_every_packing_and_type(rig, detector, kind, packing, dtype):
    images = counts(3, dtype)
    node = take(rig, detector, kind, kind().whole(images, packing))
    assert_recorded(rig / "out.npy", images, range(3))
    assert node.report["stream"].get("compression") == ("bslz4" if packing == "bslz4" else None)
    assert (node.report["status"], node.report["tail"], summary(node)) == ("ok", "known", {})


def test_chunks_reach_a_far_file_untouched(rig, detector):
    h5py = module("h5py")
    images, series, address = counts(3), Stream2(), new_address("tcp")
    # No encoder of framewire's has blocks of this size.
    chunks = [bslz4(image, 2048) for image in images]
    receiver = rig.start([receive(address), write("out.h5", compression="bslz4")])
    sender = rig.start([detector.source(), send(address)])
    pictures = [series.image(number, images[number], data=chunk) for number, chunk in enumerate(chunks)]
    detector.send(series.start(images, goniometer={"phi": {"start": 4, "increment": 2}}), *pictures, series.end())
    sender.finish()
    receiver.finish()
    with h5py.File(rig / "out.h5") as file:
        assert [file["entry/data/data"].id.read_direct_chunk((index, 0, 0))[1] for index in range(3)] == chunks
        assert list(file["entry/data/angle"]) == [4, 6, 8]


def test_images_that_are_packed_otherwise_than_the_first(rig, detector, device):
    images, series = counts(4), Stream2()
    images[3] = np.random.default_rng(1).integers(0, 60000, images[3].shape)
    pictures = [series.image(number, images[number], how) for number, how in enumerate(["bslz4", "raw", "framed"])]
    too_long_for_a_slot = series.image(3, images[3], data=bslz4(images[3], 16))
    steps = [detector.source(), {"type": "crop", "rows": [0, 67]}, write("out.npy")]
    node = rig.start(steps, settings={"device": device})
    detector.send(series.start(images), *pictures, too_long_for_a_slot, series.end())
    node.finish()
    assert_recorded(rig / "out.npy", images, range(4))


@pytest.mark.parametrize("channel", [None, "threshold_2"])
def test_thresholds_are_planes_with_their_own_masks(rig, detector, channel):
    images, series = counts(2, shape=(2, 30, 41)), Stream2()
    masks = np.random.default_rng(2).choice(np.array([0, 0, 0, 1, 16, 256, 1 << 31], "u4"), (2, 30, 41))
    images[:, 0, 5, 6], images[:, 1, 7, 8], images[:, :, 9, 9] = 65535, 501, 500
    start = {
        "channels": ["threshold_1", "threshold_2"],
        "threshold_energy": {"threshold_2": 9000.0, "threshold_1": 4500.5, "threshold_3": 1.0},
        "pixel_mask": {"threshold_2": series.array(masks[1], "raw"), "threshold_1": series.array(masks[0])},
        "saturation_value": 500,
    }
    stats = {"type": "stats", "path": "stats.jsonl"}
    keys = {"channel": channel} if channel else {}
    node = take(rig, detector, Stream2, series.whole(images, **start), [stats], **keys)
    if channel:
        images, masks = images[:, 1], masks[1]
    assert_recorded(rig / "out.npy", images, range(2))
    assert node.report["stream"].get("compression") == ("bslz4" if channel else None)
    valid = (images <= 500) & (masks & 0xFFFF == 0)
    expected = [(good.sum(), image[good].sum()) for image, good in zip(images, valid, strict=True)]
    assert [(row["count"], row["sum"]) for row in read_rows(rig / "stats.jsonl")] == expected
    thresholds = status_of(rig / "out.npy")["attributes"]["detector.threshold_energy_ev"]
    assert thresholds == ("9000" if channel else "4500.5 9000")


def test_a_channel_that_the_series_lacks(rig, detector):
    node = rig.start([detector.source(channel="threshold1")])
    detector.send(*Stream2().whole(counts(1, shape=(2, 8, 8)))[:2], Stream2().end())
    assert "set 'channel' to one of threshold_1, threshold_2" in node.finish(2).log


def experiment(kind, mask, **more):
    shared = {"beam_center_x": 60.5, "beam_center_y": 20, "count_time": 0.005, "sensor_material": "CdTe"}
    if kind is Stream1:
        place = {"detector_distance": 0.2, "x_pixel_size": 1e-4, "y_pixel_size": 2e-4, "wavelength": 0.9}
        axes = {"omega_start": -10, "omega_increment": 0.25, "chi_start": 30, "chi_increment": 0}
        return {**shared, **place, **axes, "mask": mask, **more}
    place = {"detector_translation": [0.00605, 0.004, -0.2], "pixel_size_x": 1e-4, "pixel_size_y": 2e-4}
    axes = {"chi": {"start": 30.0, "increment": 0.0}, "omega": {"start": -10, "increment": 0.25}}
    axes["two_theta"] = {"start": more.get("two_theta_start", 0.0), "increment": 0.0}
    masks = {"threshold_1": Stream2.array(mask, "framed")}
    return {**shared, **place, "incident_wavelength": 0.9, "goniometer": axes, "pixel_mask": masks}


@both_protocols
def test_the_start_describes_the_stream(rig, detector, kind):
    images = counts(4)
    mask = (counts(1, seed=3)[0] == 0).astype("u4")
    messages = kind().whole(images, **experiment(kind, mask))
    del messages[3]
    take(rig, detector, kind, messages, [{"type": "stats", "path": "stats.jsonl"}], deadline=0.05, first_id=100)
    attributes = status_of(rig / "out.npy")["attributes"]
    expected = {
        "geometry.corner_m": [0.00605, 0.004, 0.2],
        "geometry.row_step_m": [0, -2e-4, 0],
        "geometry.column_step_m": [-1e-4, 0, 0],
        "beam.wavelength_angstrom": [0.9],
        "detector.count_time_s": [0.005],
        "scan.increment_deg": [0.25],
        "scan.still_deg.chi": [30],
    }
    for name, values in expected.items():
        assert list(map(float, attributes[name].split())) == pytest.approx(values)
    assert (attributes["scan.axis"], attributes["detector.sensor_material"]) == ("omega", "CdTe")
    rows = read_rows(rig / "stats.jsonl")
    assert [(row["frame"], row["angle"]) for row in rows] == [(100, -10), (101, -9.75), (103, -9.25)]
    assert {(row["count"], row["real_time"]) for row in rows} == {((mask == 0).sum(), 0.005)}
    first = DATE_NS if kind is Stream2 else rows[0]["time_ns"]
    assert [row["time_ns"] - first for row in rows] == [0, 10**7, 3 * 10**7]


def test_several_axes_that_turn(rig, detector):
    axes = {name: {"start": 1, "increment": step} for step, name in enumerate(["chi", "kappa", "omega", "two_theta"])}
    take(rig, detector, Stream2, Stream2().whole(counts(2), goniometer=axes))
    angles = {name: float(value) for name, value in stamps(rig / "out.npy")[1].items() if "angle" in name}
    assert angles == {"angle_kappa": 2, "angle": 3, "angle_two_theta": 4}


@both_protocols
def test_a_turned_detector_has_no_geometry(rig, detector, kind):
    images = counts(1)
    start = experiment(kind, np.zeros_like(images[0], "u4"), two_theta_start=20.0)
    assert "is turned" in take(rig, detector, kind, kind().whole(images, **start)).log
    assert "geometry.corner_m" not in status_of(rig / "out.npy")["attributes"]


def test_keys_go_before_the_start(rig, detector):
    images = counts(1)
    images[0, 0, 0] = 65535
    start = experiment(Stream2, np.ones_like(images[0], "u4"))
    keys = {"invalid": "none", "geometry": {"distance_m": 0.5}, "metadata": {"kind": "mine"}}
    messages = Stream2().whole(images, **start, user_data={"kind": "dark", "sample": "lysozyme", "run": 3})
    node = take(rig, detector, Stream2, messages, [{"type": "stats", "path": "stats.jsonl"}], **keys)
    assert read_rows(rig / "stats.jsonl")[0]["count"] == images.size
    assert float(status_of(rig / "out.npy")["attributes"]["geometry.corner_m"].split()[2]) == pytest.approx(0.5)
    labels = {"kind": "mine", "sample": "lysozyme", "run": "3", "series_id": "7", "series_unique_id": "unique-7"}
    assert node.report["stream"]["metadata"] == labels


@both_protocols
def test_joining_in_mid_series(rig, detector, kind):
    images = counts(9)
    node = take(rig, detector, kind, [kind(6).end(), *kind().whole(images)[6:]], deadline=0.05)
    assert_recorded(rig / "out.npy", images, range(5, 9))
    assert node.report["frames"]["dropped"] == {"before_joining": 5}
    assert node.report["status"] == "ok"


@both_protocols
@pytest.mark.parametrize("sent", [0, 2])
def test_an_aborted_series_replaces_nothing(rig, detector, kind, sent):
    images = counts(5)
    np.save(rig / "out.npy", images[:1])
    node = rig.start([detector.source(kind, deadline=0.05), write("out.npy", overwrite=True)])
    detector.send(*kind().whole(images)[: 1 + sent], kind().end())
    report = node.finish().report
    assert (report["status"], report["frames"]["dropped"]) == ("interrupted", {"ended_early": 5 - sent})
    assert report["frames"]["completed"] == sent
    assert np.array_equal(np.load(rig / "out.npy"), images[:1])


def test_a_series_of_which_nothing_is_known(rig, detector):
    head = [json_part(htype="dheader-1.0", series=7, header_detail="none")]
    node = take(rig, detector, Stream1, [head, Stream1().end()], deadline=0.05)
    assert node.report["stream"] is None
    assert "has had no image" in node.log


def test_a_header_without_settings_and_messages_sent_as_one(rig, detector):
    images = counts(3)
    head = [json_part(htype="dheader-1.0", series=7, header_detail="none"), json_part(sample="x", nimages=1)]
    parts = [part for message in [head, *Stream1().whole(images)[1:]] for part in message]
    node = take(rig, detector, Stream1, [parts])
    assert_recorded(rig / "out.npy", images, range(3))
    assert (node.report["status"], node.report["stream"]["metadata"]["sample"]) == ("ok", "x")


def test_images_outweigh_a_wrong_start(rig, detector):
    images = counts(10)
    take(rig, detector, Stream2, Stream2().whole(images, image_size_x=5))
    assert_recorded(rig / "out.npy", images, range(10))


def serve(rig, detector, kind, **keys):
    return rig.serve([detector.source(kind, **keys), write("{meta.series_id}-{time}.npy")], settings={"device": "cpu"})


def await_reports(node, count):
    wait_until(lambda: len(node.reports) >= count or node.process.poll() is not None, f"{count} reports")
    return node.reports


def outcome(report):
    return report["stream"]["metadata"]["series_id"], report["status"], report["frames"]["dropped"]


@both_protocols
def test_each_series_is_a_stream(rig, detector, kind):
    """All are sent at once, so a series' messages wait in the socket while the last one's files are closed."""
    stacks = [counts(4, dtype, (20 + seed, 33), seed) for seed, dtype in enumerate(["u2", "u4", "u1", "u2", "u2"])]
    whole, endless, startless, empty, last = (kind(number).whole(stack) for number, stack in enumerate(stacks))
    node = serve(rig, detector, kind, deadline=0.1)
    stragglers = [whole[2], whole[-1]]
    detector.send(*whole, *stragglers, *endless[:3], *startless[1:], empty[0], empty[-1], *last, *last)
    reports = await_reports(node, 6)
    node.stop()
    assert list(map(outcome, node.reports)) == [
        ("0", "ok", {}),
        ("1", "interrupted", {"ended_early": 2}),
        ("2", "ok", {}),
        ("3", "interrupted", {"ended_early": 4}),
        ("4", "ok", {}),
        ("4", "ok", {}),
    ]
    for report, stack in zip(reports, [*stacks, stacks[-1]], strict=True):
        if frames := report["frames"]["completed"]:
            assert_recorded(report["outputs"][0]["path"], stack, range(frames))


@both_protocols
def test_a_detector_that_restarts_and_numbers_anew(rig, detector, kind):
    before, after = counts(4), counts(3, seed=2)
    node = serve(rig, detector, kind)
    detector.send(*kind().whole(before)[:3])
    node.await_log("begins")
    detector.switch_off()
    detector.switch_on()
    detector.send(*kind().whole(after))
    first, second = await_reports(node, 2)
    assert [outcome(first), outcome(second)] == [("7", "interrupted", {"ended_early": 2}), ("7", "ok", {})]
    assert_recorded(second["outputs"][0]["path"], after, range(3))


def test_a_series_goes_on_over_a_new_connection(rig, detector):
    images = counts(5)
    messages = Stream2().whole(images)
    node = rig.start([detector.source(deadline=0.05), write("out.npy")])
    detector.send(*messages[:3])
    detector.switch_off()
    detector.switch_on()
    detector.send(*messages[4:])
    assert node.finish().report["frames"]["dropped"] == {"missing": 1}
    assert node.step("dectris")["reconnects"] == 1
    assert_recorded(rig / "out.npy", images, [0, 1, 3, 4])


def test_a_detector_that_stays_away(rig, detector):
    images = counts(5)
    node = rig.start([detector.source(connect_timeout=1.5), write("out.npy")])
    detector.send(*Stream2().whole(images)[:3])
    detector.switch_off()
    assert "has not come back" in node.finish(1).log
    assert (node.report["tail"], node.report["frames"]["dropped"]) == ("unknown", {"ended_early": 3})
    assert_recorded(rig / "out.npy", images, range(2))
    assert "no connection to" in rig.run([detector.source(connect_timeout=0.1)], status=1).log


def test_a_failed_stream_does_not_hold_up_the_next_series(rig, detector):
    node = rig.serve([detector.source(), {"type": "crop", "rows": [0, 50]}], settings={"device": "cpu"})
    detector.send(*Stream2(1).whole(counts(40, shape=(8, 8))), *Stream2(2).whole(counts(2)))
    failed, good = await_reports(node, 2)
    assert (failed["status"], outcome(good)) == ("failed", ("2", "ok", {}))
    assert good["steps"][0]["summary"]["late_images"] == 39


def test_a_stop_keeps_the_images_that_wait(rig, detector):
    images = counts(5)
    messages = Stream2().whole(images)
    node, port = start_watched(rig, [detector.source(deadline=1000), write("out.npy")])
    detector.send(*messages[:2], *messages[3:5], [b"after them"])
    wait_until(lambda: any("checksum_failures" in name and count for name, count in metrics(port).items()), "a count")
    node.process.send_signal(signal.SIGINT)
    assert node.finish().report["frames"]["dropped"] == {"missing": 1}
    assert_recorded(rig / "out.npy", images, [0, 2, 3])


def test_a_slow_pipeline_holds_the_detector_up(rig, detector):
    images = counts(60, shape=(16, 16))
    address = new_address("tcp")
    sender = rig.start([detector.source(slots=1, queue=1, reorder=0, deadline=0.001), send(address)])
    detector.send(*Stream2().whole(images))
    rig.run([receive(address, slots=1), write("out.npy")])
    assert sender.finish().report["status"] == "ok"
    assert_recorded(rig / "out.npy", images, range(60))


@both_protocols
def test_a_stray_start_ends_no_series(rig, detector, kind):
    images = counts(12)
    messages = kind(1).whole(images)
    messages.insert(3, kind(9).start(images))
    node = take(rig, detector, kind, messages, deadline=100)
    assert_recorded(rig / "out.npy", images, range(12))
    assert (node.report["status"], summary(node)) == ("ok", {"foreign_messages": 1})


@both_protocols
def test_starts_that_come_early_or_again_cost_no_image(rig, detector, kind):
    images = counts(4)
    one, two, three = (kind(number).whole(images) for number in (1, 2, 3))
    node = serve(rig, detector, kind, deadline=100)
    detector.send(*one[:-2], two[0], *one[-2:], two[1], one[0], *two[2:], *three[:-1], *one)
    reports = await_reports(node, 4)
    assert list(map(outcome, node.stop().reports)) == [(number, "ok", {}) for number in "1231"]
    assert "began before" not in node.log
    for report in reports:
        assert_recorded(report["outputs"][0]["path"], images, range(4))


def test_late_repeated_and_wrong_numbers(rig, detector):
    images, series = counts(12), Stream2()
    numbers = [0, 2, 1, 1, 4, 5, 6, 3, 12, 7, 11, 8, 9, 10]
    messages = [series.start(images), *(series.image(number, images[number % 12]) for number in numbers), series.end()]
    node = take(rig, detector, Stream2, messages, reorder=2, deadline=100)
    assert_recorded(rig / "out.npy", images, [number for number in range(12) if number != 3])
    assert node.report["frames"]["dropped"] == {"missing": 1}
    assert summary(node) == {"late_images": 1, "repeated_images": 1, "foreign_messages": 1}


def test_silence_ends_a_series_only_if_asked_to(rig, detector):
    node = take(rig, detector, Stream2, Stream2().whole(counts(3))[:2], timeout=0.1)
    assert (node.report["status"], node.report["frames"]["dropped"]) == ("interrupted", {"ended_early": 2})


@both_protocols
@pytest.mark.parametrize("seed", range(4))
def test_every_frame_is_exact_or_counted(rig, detector, kind, seed):
    chance = random.Random(seed)
    images = counts(150, shape=(9, 23), seed=seed)
    start, *pictures, end = kind().whole(images)
    copies = [(number, chance.choices([0, 1, 2, 3], [10, 75, 10, 5])[0]) for number in range(len(images))]
    places = [(number + chance.expovariate(0.25), number) for number, times in copies for _ in range(times)]
    sent = [number for _, number in sorted(places)]
    messages = [start, *(pictures[number] for number in sent), end]
    messages.insert(chance.randrange(1, 100), start)
    node = take(rig, detector, kind, messages, reorder=8 if seed % 2 else 200, deadline=0.5)
    ids = recorded_ids(rig / "out.npy")
    assert_recorded(rig / "out.npy", images, ids)
    assert ids == sorted(set(ids))
    assert set(ids) <= set(sent)
    frames, refused = node.report["frames"], summary(node)
    assert (frames["offered"], frames["completed"]) == (len(images), len(ids))
    assert refused.get("late_images", 0) == sum(number not in ids for number in sent)
    assert len(ids) + sum(refused.values()) == len(sent)


def damaged_chunks(image):
    chunk = bslz4(image)
    first_block_end = 16 + int.from_bytes(chunk[12:16], "big")
    return [
        chunk[:-1],
        chunk[:12],
        b"",
        (1 << 40).to_bytes(8, "big") + chunk[8:],
        chunk[:12] + b"\xff" * 4 + chunk[16:],
        # Every length is right, and the first block is no LZ4.
        chunk[:16] + bytes(first_block_end - 16) + chunk[first_block_end:],
    ]


def bad_messages(kind, image):
    series = kind()
    good = series.image(1, image)
    bad = [[b""], [b"GET / HTTP/1.1\r\n"], [random.Random(1).randbytes(5000)], [b"[" * 200_000], [b"\x81" * 200_000]]
    bad += [series.image(1, image, data=chunk) for chunk in damaged_chunks(image)]
    bad += [series.image(1, image, packing, data=b"\x10ab" * 50) for packing in ("raw", "bare")]
    bad += [series.image(0, image[:5]), series.image(1, image.astype("u4")), series.image(1 << 63, image)]
    if kind is Stream1:
        huge = series.image(1, image, shape=[30000, 17000])
        head, settings = series.start(image[None])
        bad += [[head], [head, settings[:-9]]]
        return [
            *bad,
            huge,
            good[:1],
            good[:2],
            [good[0][:20]],
            series.image(1, image, encoding="zstd<"),
            Stream2().end(),
        ]
    huge = series.image(1, np.broadcast_to(image[0, 0], (17000, 30000)), data=b"x")
    lengths = [[bytes([head]) + b"\xff" * 8 + b"abc"] for head in (0x5B, 0x7B, 0x9B, 0xBB)]
    nested = [b"\xa1\x61a" + b"\x81" * 200_000 + b"\0"]
    cut = [[good[0][:length]] for length in range(1, len(good[0]), len(good[0]) // 40)]
    other = [series.message("calibration"), [cbor2.dumps([1, 2])], series.message("image"), Stream1().end()]
    return [*bad, huge, *lengths, *([b"\xa1\x61a" + one] for (one,) in lengths), nested, *cut, *other]


@both_protocols
def test_bad_messages_are_counted_and_the_series_goes_on(rig, detector, kind):
    images = counts(3)
    start, *rest = kind().whole(images)
    bad = bad_messages(kind, images[1])
    odd_first = bad.pop(bad.index(kind().image(0, images[1][:5])))
    foreign = [*[kind(99).image(1, images[0])] * 20, kind(99).end(), kind(98).end()]
    node = take(rig, detector, kind, [start, odd_first, rest[0], *bad * 5, *foreign, *rest[1:]], deadline=100)
    assert_recorded(rig / "out.npy", images, range(3))
    assert summary(node) == {"bad_messages": 1 + 5 * len(bad), "foreign_messages": len(foreign)}
    assert node.report["status"] == "ok"
    assert 5 < node.log.count("is refused") < 25
    assert f"set 'protocol: {'stream1' if kind is Stream2 else 'stream2'}'" in node.log


@both_protocols
def test_a_damaged_image_is_dropped_as_that(rig, detector, kind):
    images, series = counts(8), kind()
    messages = series.whole(images)
    for number, chunk in zip([0, 2, 3, 4, 6, 7], damaged_chunks(images[0]), strict=True):
        messages[1 + number] = series.image(number, images[0], data=chunk)
    node = take(rig, detector, kind, messages, deadline=0.05)
    assert_recorded(rig / "out.npy", images, [1, 5])
    assert node.report["frames"]["dropped"] == {"damaged": 6}


def test_whatever_passes_the_check_of_blocks_decodes(rig, detector, device):
    """A chunk has no checksum, so a changed literal passes. None may fail the stream."""
    chance, series = random.Random(5), Stream2()
    images = np.broadcast_to(counts(1, shape=(200, 201)) // 4, (100, 200, 201))
    chunk = bslz4(images[0])
    node = rig.start([detector.source(deadline=0.05), {"type": "stats"}], settings={"device": device})
    detector.send(series.start(images))
    for number in range(len(images)):
        changed = bytearray(chunk)
        changed[chance.randrange(12, len(chunk))] ^= 1 << chance.randrange(8)
        detector.send(series.image(number, images[0], data=bytes(changed)))
    detector.send(series.end())
    frames = node.finish().report["frames"]
    assert frames["dropped"] == {"damaged": 100 - frames["completed"]}
    assert 10 < frames["completed"] < 90


@pytest.mark.parametrize("check_blocks", [True, False])
def test_a_chunk_that_is_copied_in_pieces(rig, detector, check_blocks):
    images, series = random_frames((1, 1501, 1201), "u4").repeat(3, axis=0), Stream2()
    chunk = bslz4(images[0])
    pictures = [series.image(number, images[0], data=data) for number, data in enumerate([chunk, chunk[:-1], chunk])]
    messages = [series.start(images), *pictures, series.end()]
    node = take(rig, detector, Stream2, messages, check_blocks=check_blocks, deadline=0.05)
    assert_recorded(rig / "out.npy", images, [0, 2])
    assert node.report["frames"]["dropped"] == {"damaged": 1}


def test_an_oversized_message_is_never_held(rig, detector):
    images = counts(4)
    messages = Stream2().whole(images)
    node = rig.start([detector.source(max_message_mib=1), write("out.npy")])
    detector.send(*messages[:3], [bytes(2 << 20)])
    node.await_log("over 'max_message_mib'")
    detector.send(*messages[3:])
    assert summary(node.finish()) == {"bad_messages": 1}
    assert_recorded(rig / "out.npy", images, range(4))


def test_another_kind_of_socket(rig, detector):
    detector.switch_off()
    detector.switch_on(zmq.PUB)
    rig.start([detector.source()]).await_log("is no ZeroMQ PUSH socket").stop()


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"connect": "127.0.0.1"}, "31001 for Stream2"),
        ({"connect": "rdma://127.0.0.1:31001"}, "tcp://HOST:PORT"),
        ({"connect": "tcp://*:31001"}, "tcp://HOST:PORT"),
        ({"protocol": "stream1", "channel": "threshold_1"}, "Stream v1 has only one"),
        ({"protocol": "cbor"}, "stream2"),
    ],
)
def test_wrong_keys(rig, keys, remedy):
    assert remedy in refusal(rig, [{"type": "dectris", "connect": "127.0.0.1:31001", **keys}])


@pytest.mark.parametrize("has_geometry", [True, False])
def test_the_shipped_config(rig, detector, has_geometry):
    h5py = module("h5py")
    module("hdf5plugin")
    images = counts(3)
    config = shutil.copy(ROOT / "config/dectris.yaml", rig.folder)
    node = rig.start_config(config, env=os.environ | {"DETECTOR": detector.address})
    start = experiment(Stream2, np.zeros_like(images[0], "u4")) if has_geometry else {}
    detector.send(*Stream2().whole(images, **start))
    node.finish()
    (path,) = (rig / "output").glob("series-7-*.nxs")
    with h5py.File(path) as file:
        assert np.array_equal(file["entry/data/data"][:], images)
        assert ("definition" in file["entry"]) == has_geometry
