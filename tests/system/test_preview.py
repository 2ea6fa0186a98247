"""/preview.png against NumPy."""

import socket

import numpy as np
import pytest
import reference
from harness import generate, new_address, random_frames, read, read_rows, receive, send, wait_until, write
from watching import get, preview, start_watched, status

REAL_TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
COMPLEX_TYPES = {"cu8": "u1", "ci8": "i1", "ci16": "i2", "cf32": "f4", "cf64": "f8"}

RADAR = {"sample_rate_hz": 10e6, "carrier_hz": 77e9, "pulse_interval_s": 100e-6, "slope_hz_per_s": 30e12}
TARGETS = [{"range_m": 12, "velocity_mps": 3, "snr_db": -5}, {"range_m": 20, "velocity_mps": -6, "snr_db": -5}]
RADAR_MAP = [
    generate(shape=(64, 256), pattern="radar", radar=RADAR, targets=TARGETS, rate=50),
    {"type": "range_fft", "window": "hann"},
    {"type": "doppler", "window": "hann"},
]


def shrunk(values, height, width, reduce):
    down, across = -(-values.shape[0] // height), -(-values.shape[1] // width)
    padded = np.pad(values.astype(float), [(0, -values.shape[0] % down), (0, -values.shape[1] % across)], "empty")
    padded[values.shape[0] :] = padded[:, values.shape[1] :] = np.nan
    blocks = np.ma.masked_invalid(padded).reshape(-1, down, padded.shape[1] // across, across)
    blocks = blocks[:, :: -(-down // 64), :, :: -(-across // 64)]
    return (blocks.max((1, 3)) if reduce == "peak" else blocks.mean((1, 3))).filled(np.nan)


def assert_shows(picture, values, height=512, width=512):
    levels, caption = picture
    expected = shrunk(values, height, width, caption["reduce"])
    assert (caption["min"], caption["max"]) == pytest.approx((np.nanmin(expected), np.nanmax(expected)), rel=1e-6)
    scaled = np.log if caption["scale"] == "log" else np.asarray
    low, high = scaled(caption["low"]), scaled(caption["high"])
    share = (scaled(np.clip(expected, caption["low"], caption["high"])) - low) / (high - low)
    np.testing.assert_allclose(levels, np.nan_to_num(1 + 254 * share), rtol=0, atol=0.51)


def memory_of(device):
    return "gpu" if device == "cuda" else "host"


def test_every_element_type(rig, device):
    address = new_address("shm")
    steps = [receive(address, memory=memory_of(device))]
    service, port = start_watched(rig, steps, command="serve", settings={"device": device})
    for number, dtype in enumerate([*REAL_TYPES, *COMPLEX_TYPES]):
        shape = [2, 3, 37 + number, 300]
        if dtype in COMPLEX_TYPES:
            raw = random_frames((2, *shape, 2), COMPLEX_TYPES[dtype])
            values = np.hypot(*np.moveaxis(raw.astype(float) - (127.5 if dtype == "cu8" else 0), -1, 0))
        else:
            raw = values = random_frames((2, *shape), dtype)
        raw.tofile(rig / f"{dtype}.raw")
        name = dtype if dtype in COMPLEX_TYPES else np.dtype(dtype).name
        sender = rig.start([read(f"{dtype}.raw", shape=shape, dtype=name, loop=True, rate=100), send(address)])
        reduce = ("mean", "peak")[number % 2]
        picture = preview(
            port, lambda one, own=shape: one["shape"] == own, plane=4, height=10, width=160, reduce=reduce
        )
        assert_shows(picture, values[picture[1]["frame"] % 2, 1, 1], 10, 160)
        assert picture[1]["made_on"] == ("gpu" if device == "cuda" else "cpu")
        sender.stop()
    service.stop()


def test_regions_scales_and_values_that_are_not_finite(rig, device):
    frame = np.exp(random_frames((700, 1100), np.float32) / 30)
    frame[:9, :9], frame[40, 50], frame[41, 50], frame[600:, 3] = np.nan, np.inf, -np.inf, -2
    np.save(rig / "in.npy", frame)
    steps = [read("in.npy", loop=True, rate=100, memory=memory_of(device))]
    node, port = start_watched(rig, steps, settings={"device": device})

    levels, caption = whole = preview(port)
    assert_shows(whole, frame)
    assert (levels.shape, levels[0, 0], caption["reduce"], caption["scale"]) == ((350, 367), 0, "mean", "linear")
    values = shrunk(frame, 512, 512, "mean")
    assert np.mean(values < caption["low"]) == pytest.approx(0.005, rel=0.3)
    assert np.mean(values > caption["high"]) == pytest.approx(0.001, rel=0.6)

    assert_shows(preview(port, height=1024, width=1024, scale="log"), frame, 1024, 1024)
    assert_shows(preview(port, rows="33:90", columns="41:5000", reduce="peak"), frame[33:90, 41:])
    assert_shows(preview(port, height=3, width=5), frame, 3, 5)
    fixed = preview(port, rows="690:700", low=10, high=50)
    assert_shows(fixed, frame[690:])
    assert (fixed[1]["low"], fixed[1]["high"]) == (10, 50)
    assert preview(port, rows="9000:9001", plane=7)[1]["rows"] == {"first": 699, "count": 1, "factor": 1, "axis": None}
    node.stop()


@pytest.mark.parametrize("dispatch", ["poll", "doorbell"])
def test_pictures_are_whole_and_results_unchanged_under_a_backlog(rig, device, dispatch):
    if (device, dispatch) == ("cpu", "doorbell"):
        pytest.skip("only a GPU has doorbells")
    frames = random_frames((7, 256, 320), np.uint16)
    np.save(rig / "in.npy", frames)
    address = new_address("shm")
    steps = [receive(address, slots=2), {"type": "bin"}, {"type": "stats", "path": "stats.jsonl"}]
    receiver, port = start_watched(rig, steps, settings={"device": device, "dispatch": dispatch, "lanes": 2})
    sender = rig.start([read("in.npy", loop=True), send(address)])
    binned = reference.binned(frames, 2)
    for step, expected in [("receive", frames), ("bin", binned), ("stats", binned)] * 3:
        picture = preview(port, step=step)
        assert_shows(picture, expected[picture[1]["frame"] % 7])
    sender.stop()
    report = receiver.finish().report
    assert report["dispatch"]["mode"] == (dispatch if device == "cuda" else "inline")
    sums = [row["sum"] for row in read_rows(rig / "stats.jsonl")]
    np.testing.assert_allclose(sums, np.resize(binned.sum((1, 2)), report["frames"]["offered"]), rtol=1e-6)


def test_behind_a_gate_only_its_sums_are_shown(rig, device):
    frames = random_frames((6, 20, 30), np.uint16)
    np.save(rig / "in.npy", frames)
    steps = [read("in.npy", loop=True, rate=200), {"type": "accumulate", "frames": 3}]
    node, port = start_watched(rig, steps, settings={"device": device})
    for _ in range(3):
        picture = preview(port)
        last = picture[1]["frame"] % 6
        assert_shows(picture, frames[last - 2 : last + 1].sum(0))
    node.stop()


def test_map_has_units_and_its_own_frames_detections(rig, device):
    steps = [*RADAR_MAP, {"type": "cfar", "pfa": 1e-3, "path": "found.jsonl"}]
    node, port = start_watched(rig, steps, settings={"device": device})
    _, caption = preview(port, step="doppler", columns="0:200")
    node.stop()
    rows = [row for row in read_rows(rig / "found.jsonl") if row["frame"] == caption["frame"] and row["column"] < 200]
    assert len(rows) >= 2
    assert sorted(caption["marks"]) == [[row["row"], row["column"]] for row in rows]
    ranges, speeds = caption["columns"]["axis"], caption["rows"]["axis"]
    assert (ranges["unit"], speeds["unit"], caption["reduce"], caption["scale"]) == ("m", "m/s", "peak", "log")
    for row in rows:
        assert ranges["first"] + row["column"] * ranges["step"] == pytest.approx(row["range_m"])
        assert speeds["first"] + row["row"] * speeds["step"] == pytest.approx(row["velocity_mps"], abs=1e-9)


def test_detections_are_marked_behind_a_later_veto(rig, device):
    steps = [
        *RADAR_MAP,
        {"type": "cfar", "path": "found.jsonl"},
        {"type": "veto", "field": "cfar.count", "at_least": 1},
    ]
    node, port = start_watched(rig, steps, settings={"device": device})
    _, caption = preview(port, step="veto")
    node.stop()
    rows = [row for row in read_rows(rig / "found.jsonl") if row["frame"] == caption["frame"]]
    assert rows
    assert sorted(caption["marks"]) == [[row["row"], row["column"]] for row in rows]


def test_tables_have_their_own_frames_first_rows_on_both_sides_of_a_link(rig, device):
    address = new_address("shm")
    receiver, receivers_port = start_watched(rig, [receive(address)], settings={"device": "cpu"})
    cfar = {"type": "cfar", "pfa": 0.05, "path": "found.jsonl"}
    steps = [*RADAR_MAP, cfar, send(address, **{"from": "cfar.detections"})]
    sender, port = start_watched(rig, steps, settings={"device": device})
    pictures = {
        "cfar.detections": preview(port, step="cfar"),
        "send": preview(port, step="send"),
        "receive": preview(receivers_port),
    }
    sender.stop()
    receiver.finish()
    found = read_rows(rig / "found.jsonl")
    for name, (levels, caption) in pictures.items():
        is_table = name != "cfar.detections"
        assert (caption["is_table"], levels.tolist() == [[0]]) == (is_table, is_table)
        rows = [row for row in found if row["frame"] == caption["frame"]]
        (table,) = caption["tables"]
        assert (table["name"], table["rows"]) == (name, len(rows))
        assert len(rows) > 100
        assert [column["unit"] for column in table["columns"][-3:]] == ["dB", "m", "m/s"]
        for column in table["columns"]:
            assert column["values"] == pytest.approx([row[column["name"]] for row in rows[:100]])


def test_fields_are_the_frames_own_and_keep_every_digit(rig, device):
    frames = random_frames((5, 20, 30), np.uint16)
    h5py = pytest.importorskip("h5py")
    with h5py.File(rig / "scan.h5", "w") as file:
        file["data"], file["theta"], file["tick"] = frames, np.arange(5) / 3, 2**63 + np.arange(5, dtype=np.uint64)
        file["theta"].attrs["units"] = "deg"
    steps = [
        read("scan.h5", dataset="/data", fields={"angle": "/theta", "tick": "/tick"}, loop=True, rate=100),
        {"type": "stats"},
        {"type": "veto", "field": "stats.max", "at_least": 0},
    ]
    node, port = start_watched(rig, steps, settings={"device": device})
    for _ in range(3):
        _, caption = preview(port)
        index = caption["frame"] % 5
        angle, tick, largest = caption["fields"]
        assert (angle["name"], angle["unit"], float(angle["value"])) == ("angle", "deg", index / 3)
        assert tick == {"name": "tick", "dtype": "u64", "unit": "", "value": str(2**63 + index)}
        assert (largest["name"], float(largest["value"])) == ("stats.max", frames[index].max())
    node.stop()


def test_compressed_frames_are_shown_decoded(rig, device):
    frames = random_frames((3, 40, 50), np.uint16) >> 6
    np.save(rig / "in.npy", frames)
    address = new_address("shm")
    steps = [receive(address), write("out.h5", compression="bslz4")]
    receiver, port = start_watched(rig, steps, settings={"device": device})
    sender = rig.start([read("in.npy", loop=True, rate=50), send(address, compression="bslz4")])
    for step in ("receive", "write"):
        picture = preview(port, step=step)
        assert_shows(picture, frames[picture[1]["frame"] % 3])
    assert status(port)["steps"][0]["output"]["compression"] == "bslz4"
    sender.stop()
    receiver.finish()


def test_says_why_there_is_no_picture(rig):
    steps = [generate(rate=100), {"type": "correct"}, {"type": "bin"}, write("dark.npy", when={"kind": "dark"})]
    steps.append(write("kept.npy", **{"from": "bin"}))
    node, port = start_watched(rig, steps, settings={"device": "cpu"})
    assert preview(port)[1]["step"] == "write2"
    reasons = [step["no_picture"] for step in status(port)["steps"]]
    assert (reasons[0], reasons[2]) == (None, None)
    assert "fuse=false" in reasons[1]
    assert "'when'" in reasons[3]
    for query, code, text in [
        ("step=correct", 409, "fuse=false"),
        ("step=bun", 404, "did you mean 'bin'"),
        ("widht=3", 400, "did you mean 'width'"),
        ("width=1025", 400, "from 1 to 1024"),
        ("rows=5:5", 400, "FIRST:END"),
        ("scale=cubic", 400, "linear or log"),
        ("low=nan", 400, "a number"),
        ("low=0&scale=log", 400, "above 0"),
    ]:
        answer = get(port, "/preview.png?" + query)
        assert (answer[0], text in answer[1]) == (code, True), answer
    node.stop()


def test_clients_that_wait_or_never_read_hold_up_nothing(rig):
    address = new_address("shm")
    service, port = start_watched(rig, [receive(address)], command="serve", settings={"device": "cpu"})
    with socket.create_connection(("127.0.0.1", port)) as stalled:
        stalled.sendall(b"GET /preview.png?width=1024&height=1024 HTTP/1.1\r\n\r\n")
        assert get(port, "/healthz") == (200, "ok\n")
        rig.run([generate(30, shape=(1024, 1024)), send(address)])
        wait_until(lambda: status(port)["streams"]["ok"] == 1, "the stream's end")
    assert get(port, "/preview.png")[0] == 503
    assert service.stop().reports[0]["frames"]["completed"] == 30
