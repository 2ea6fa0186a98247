"""Tables as values: over links, into files, programs and later steps."""

import numpy as np
import pytest
from cable import Cable
from files import module
from harness import (
    LIB,
    await_frames,
    new_address,
    python_package,
    random_frames,
    read,
    receive,
    refusal,
    send,
    write,
)
from test_fields import FRAMES, MEANS, NUMBERS, assert_has_numbers, columns_of, save_scan

EXTENSIONS = ["h5", "csv", "jsonl"]
CFAR = {"type": "cfar", "guard": 1, "train": 3}
DETECTIONS = {"from": "cfar.detections"}
PLUGINS = {"plugins": [LIB / "libtable_steps.so"]}
PEAKS = {"type": "peaks", "above": 65000}


def with_targets(counts):
    """Maps of power that is too even for false alarms, and the frame, row and column of each target."""
    random = np.random.default_rng(4)
    power = random.uniform(1, 2, (len(counts), 40, 50)).astype(np.float32)
    places = [
        (frame, 5 + 10 * int(cell // 5), 5 + 10 * int(cell % 5))
        for frame, count in enumerate(counts)
        for cell in np.sort(random.choice(20, count, replace=False))
    ]
    for place in places:
        power[place] = random.uniform(1000, 2000)
    return power, places


POWER, PLACES = with_targets([0, 3, 1, 0, 0, 20, 7, 2, 1, 0] * 4)


@pytest.fixture
def maps(rig):
    return save_scan(rig / "maps.h5", POWER)


def assert_has_targets(found, places=PLACES):
    assert list(zip(found["frame"], found["row"], found["column"], strict=True)) == places
    assert found["power"] == [POWER[frame % 40, row, column] for frame, row, column in places]
    for name, values in NUMBERS.items():
        assert found[name] == [values[frame % 40] for frame, _, _ in places]


@pytest.mark.parametrize("checksum", [False, True])
def test_detections_alone_cross_a_link(rig, maps, address, device, checksum):
    sinks = [write(f"far.{extension}") for extension in EXTENSIONS]
    receiver = rig.start([receive(address), *sinks], settings={"device": device})
    steps = [{**CFAR, "path": "near.h5"}, *(write(f"near.{one}", **DETECTIONS) for one in ("csv", "jsonl"))]
    sender = rig.run([maps, *steps, send(address, checksum=checksum, **DETECTIONS)], settings={"device": device})
    for node in (sender, receiver.finish()):
        assert node.report["frames"] == {"offered": 40, "completed": 40, "dropped": {}, "in_flight": 0}
    for extension in EXTENSIONS:
        assert_has_targets(columns_of(rig / f"far.{extension}"))
        np.testing.assert_equal(columns_of(rig / f"far.{extension}"), columns_of(rig / f"near.{extension}"))
    assert receiver.step("receive")["checksums"] is checksum
    # Only the rows that there are travel, and not the room for more.
    assert receiver.step("receive")["bytes"] == sender.step("send")["bytes"] < 100 * (len(PLACES) + 40)
    with module("h5py").File(rig / "far.h5") as file:
        assert (file["entry/data/row"].dtype, file["entry/data/snr_db"].attrs["units"]) == (np.uint32, "dB")


def test_a_stream_with_no_rows_at_all(rig, address, device):
    np.save(rig / "in.npy", with_targets([0] * 5)[0])
    receiver = rig.start([receive(address), *(write(f"far.{extension}") for extension in EXTENSIONS)])
    rig.run([read("in.npy"), CFAR, send(address, **DETECTIONS)], settings={"device": device})
    assert receiver.finish().report["frames"]["completed"] == 5
    assert columns_of(rig / "far.h5") == columns_of(rig / "far.csv")
    assert columns_of(rig / "far.h5")["snr_db"] == []
    assert (rig / "far.jsonl").read_text() == ""


def test_a_relay_passes_on_the_tables_that_it_does_not_veto(rig, maps, transport, device):
    first, second = new_address(transport), new_address(transport)
    last = rig.start([receive(second), write("far.h5")])
    relay = [{"type": "veto", "field": "cfar.count", "at_least": 3}, send(second)]
    rig.stream(first, [maps, CFAR], relay, send={**DETECTIONS, "fields": "cfar.count"}, settings={"device": device})
    assert last.finish().report["frames"]["completed"] == 40
    assert_has_targets(columns_of(rig / "far.h5"), [place for place in PLACES if place[0] % 10 in (1, 5, 6)])


def test_a_damaged_table_comes_again(rig, maps, device):
    address = new_address("tcp")
    with Cable(address) as cable:
        cable.damage(np.float64(POWER[PLACES[9]]).tobytes(), 2)
        receiver = rig.start([receive(address), write("far.h5")], settings={"device": device})
        rig.run([maps, CFAR, send(cable.address, **DETECTIONS)])
        assert receiver.finish().step("receive")["checksum_failures"] == 2
    assert_has_targets(columns_of(rig / "far.h5"))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_receiver_that_is_killed_has_each_row_once(rig, maps, address, extension):
    steps = [receive(address), write(f"far.{extension}"), write("progress.csv")]
    receiver = rig.start(steps)
    sender = rig.start([{**maps, "loop": True, "rate": 300}, CFAR, send(address, **DETECTIONS)])
    await_frames(rig / "progress.csv", 100)
    receiver.kill()
    receiver = rig.start(steps)
    await_frames(rig / "progress.csv", len((rig / "progress.csv").read_text().splitlines()) + 100)
    count = sender.stop().report["frames"]["completed"]
    receiver.finish()
    places = [(first + frame, *cell) for first in range(0, count, 40) for frame, *cell in PLACES]
    assert_has_targets(columns_of(rig / f"far.{extension}"), [place for place in places if place[0] < count])


def test_rows_of_stats_with_a_list_in_each(rig, address, device):
    stats = {"type": "stats", "histogram": {"bins": 8, "range": [0, 65536]}}
    receiver = rig.start([receive(address), *(write(f"far.{extension}") for extension in EXTENSIONS)])
    rig.run([save_scan(rig / "in.h5"), stats, send(address, **{"from": "stats.rows"})], settings={"device": device})
    receiver.finish()
    counts = [np.histogram(frame, 8, (0, 65536))[0].tolist() for frame in FRAMES]
    for extension in EXTENSIONS:
        assert_has_numbers(rig / f"far.{extension}")
        found = columns_of(rig / f"far.{extension}")
        assert (found["min"], found["sum"]) == (FRAMES.min((1, 2)).tolist(), FRAMES.sum((1, 2)).tolist())
        assert found["mean"] + found["std"] == pytest.approx([*MEANS, *FRAMES.std((1, 2))], rel=1e-9)
        assert (found.get("histogram") or np.transpose([found[f"histogram_{n}"] for n in range(8)]).tolist()) == counts


@pytest.mark.parametrize("link", [None, "shm", "tcp"])
def test_a_program_gets_arrays_by_column(rig, maps, device, link):
    fw = python_package()
    if link:
        address = new_address(link)
        rig.start([maps, CFAR, send(address, **DETECTIONS)])
        receiver = fw.Receiver(address, device=device)
    else:
        steps = [maps, CFAR, {"type": "to_program", **DETECTIONS}]
        receiver = fw.Receiver.from_config({"device": device, "pipeline": steps})
    found = {name: [] for name in ("frame", "row", "column", "power", *NUMBERS)}
    with receiver:
        for frame in receiver:
            for name, cells in found.items():
                same_for_all = {"frame": frame.id, **frame.fields}
                cells += [same_for_all[name]] * frame.shape[0] if name in same_for_all else frame.table[name].tolist()
            assert not frame.table["row"].flags.writeable
            assert (frame.units["snr_db"], frame.units["angle"]) == ("dB", "degree")
            with pytest.raises(fw.InputError, match="is a table"):
                frame.numpy()
    assert_has_targets(found)
    assert receiver.report["frames"]["completed"] == 40


def test_a_plugins_table_and_figure(rig, device):
    steps = [{**PEAKS, "path": "peaks.h5"}, write("out.npy", fields="peaks.count")]
    rig.run([save_scan(rig / "in.h5"), *steps], settings={"device": device, "lanes": 2, **PLUGINS})
    counts = FRAMES.max(2) > PEAKS["above"]
    found = columns_of(rig / "peaks.h5")
    assert np.array_equal(
        [found["frame"], found["row"], found["column"]], [*counts.nonzero(), FRAMES.argmax(2)[counts]]
    )
    assert columns_of(rig / "out.npy")["peaks.count"] == counts.sum(1).tolist()
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


@pytest.mark.parametrize("image", ["read", "invert"])
@pytest.mark.parametrize("vetoes", [False, True])
def test_a_plugin_takes_a_table_and_a_second_input(rig, device, image, vetoes):
    steps = [
        save_scan(rig / "in.h5", loop=5),
        {"type": "invert", "white": 65535},
        {"type": "veto", "from": "read", "field": "angle", "at_least": 100 if vetoes else -1e9},
        PEAKS,
        {"type": "pick", "from": "peaks.list", "image": image, "path": "values.csv"},
    ]
    rig.run(steps, settings={"device": device, "plugins": [*PLUGINS["plugins"], LIB / "libinvert.so"]})
    peaks = np.tile(FRAMES.max(2), (5, 1))
    counts = (peaks > PEAKS["above"]) & (np.tile(NUMBERS["angle"], 5)[:, None] >= steps[2]["at_least"])
    found = columns_of(rig / "values.csv")
    assert np.array_equal([found["frame"], found["row"]], counts.nonzero())
    assert np.array_equal(found["value"], (peaks if image == "read" else 65535 - peaks)[counts])


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([{"type": "pick", "image": "read"}], "takes a table, and is given arrays"),
        ([{"type": "pick", "from": "peaks.list"}], "'image' is missing"),
        ([{"type": "pick", "from": "peaks.list", "image": "raed"}], "did you mean 'read'"),
        ([{"type": "pick", "from": "peaks.list", "image": "peaks.list"}], "takes arrays of u16"),
        (
            [{"type": "veto", "threshold": 1}, {"type": "pick", "from": "peaks.list", "image": "veto"}],
            "only the frames that 'veto' lets on",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_second_inputs(rig, steps, reason):
    np.save(rig / "in.npy", FRAMES)
    assert reason in rig.run([read("in.npy"), PEAKS, *steps], status=2, settings=PLUGINS).log


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (write("out.h5", **{"from": "cfar.detection"}), "it has cfar, cfar.detections"),
        (write("out.npy", **DETECTIONS), "rows are written as .jsonl or .csv or .h5"),
        (write("out.csv"), "such a file holds a table"),
        (write("out.h5", compression="bslz4", **DETECTIONS), "is for arrays"),
        (send("shm://nobody", compression="bslz4", **DETECTIONS), "is for arrays"),
        (send("shm://nobody", band=0, **DETECTIONS), "is given a table"),
        ({"type": "stats", **DETECTIONS}, "is given a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_uses(rig, step, reason):
    np.save(rig / "in.npy", random_frames((2, 40, 50), np.float32))
    assert reason in refusal(rig, [read("in.npy"), CFAR, step])


def test_a_receiver_that_needs_arrays_says_so_to_the_sender(rig, maps):
    address = new_address("shm")
    rig.serve([receive(address), {"type": "stats"}])
    assert "is given a table" in rig.run([maps, CFAR, send(address, **DETECTIONS)], status=2).log


def test_a_recorded_table_is_not_read_as_frames(rig, maps):
    rig.run([maps, {**CFAR, "path": "found.h5"}])
    assert "is a recording of a table" in refusal(rig, [read("found.h5"), write("out.npy")])
