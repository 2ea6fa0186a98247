"""What the dectris step makes of a series' messages: recorded ones, and ones written from the specifications."""

import json
import os
import shutil
import zlib

import numpy as np
import pytest
from dectris_runs import assert_recorded, both_protocols, counts, experiment, summary, take
from fake_dectris import DATE_NS, Stream1, Stream2, bslz4, json_part
from files import module
from harness import DATA, ROOT, new_address, read_rows, read_stamps, receive, refusal, send, status_of, write

LISTING = DATA / "imaging/expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {}
TYPES = {"u16": "u2", "u32": "u4", "f32": "f4"}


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
        assert read_stamps(rig / "out.npy")[0]["time_ns"] == "1696348069434000000"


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
    angles = {name: float(value) for name, value in read_stamps(rig / "out.npy")[1].items() if "angle" in name}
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
