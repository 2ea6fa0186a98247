"""Numbers that go with each frame: from files and steps, over links, into recordings and out of them again."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from cable import Cable
from files import module
from harness import (
    DATA,
    await_frames,
    new_address,
    random_frames,
    read,
    read_rows,
    receive,
    recorded_ids,
    refusal,
    send,
    write,
)

FRAMES = random_frames((40, 12, 17), np.uint16)
MEANS = FRAMES.mean((1, 2))
# The whole numbers have more digits than an f64.
NUMBERS = {
    "angle": random_frames(40, np.float64),
    "Encoder": random_frames(40, np.int64),
    "pulse": random_frames(40, np.uint64, seed=2),
}
IDS = range(40)
STATS = {"type": "stats"}


def save_scan(path, frames=FRAMES, numbers=NUMBERS, **keys):
    """Returns the step that reads it."""
    with module("h5py").File(path, "w") as file:
        file["frames"] = frames
        for name, values in numbers.items():
            file[f"motors/{name}"] = values
        if "angle" in numbers:
            file["motors/angle"].attrs["units"] = "degree"
    return read(path, dataset="/frames", fields={name: f"/motors/{name}" for name in numbers}, **keys)


@pytest.fixture
def scan(rig):
    return save_scan(rig / "scan.h5")


def columns_of(path):
    """Of a table or a recording, as lists."""
    if path.suffix == ".h5":
        with module("h5py").File(path) as file:
            return {name: dataset[()].tolist() for name, dataset in file["entry/data"].items()}
    if path.suffix == ".jsonl":
        rows = read_rows(path)
        return {name: [row[name] for row in rows] for name in rows[0]}
    lines = csv.reader(Path(path if path.suffix == ".csv" else f"{path}.frames.csv").read_text().splitlines())
    return {
        name: [int(cell) if cell.lstrip("-").isdigit() else float(cell) for cell in cells]
        for name, *cells in zip(*lines, strict=True)
    }


def assert_has_numbers(path, ids=IDS):
    found = columns_of(path)
    assert found["frame"] == list(ids)
    for name, values in NUMBERS.items():
        assert found[name] == values[np.array(ids) % 40].tolist(), name
    if "data" in found:
        assert np.array_equal(found["data"], FRAMES[np.array(ids) % 40])


@pytest.mark.skipif(not DATA.exists(), reason=f"no sample files in {DATA}")
def test_the_tooths_angles_arrive_in_another_nodes_recording(rig, address, device):
    source = read(DATA / "tooth.h5", dataset="/exchange/data", fields={"angle": "/exchange/theta"})
    rig.stream(address, [source], [write("out.h5")], settings={"device": device})
    with module("h5py").File(DATA / "tooth.h5") as tooth, module("h5py").File(rig / "out.h5") as file:
        assert np.array_equal(file["entry/data/angle"], tooth["exchange/theta"])
        assert np.array_equal(file["entry/data/data"], tooth["exchange/data"])


@pytest.mark.parametrize("checksum", [False, True])
def test_every_digit_crosses_a_link_into_every_sink(rig, scan, address, device, checksum):
    sinks = [write("out.h5"), write("out.npy"), {**STATS, "path": "rows.csv"}, {**STATS, "path": "rows.jsonl"}]
    _, receiver = rig.stream(address, [scan], sinks, send={"checksum": checksum}, settings={"device": device})
    for name in ("out.h5", "out.npy", "rows.csv", "rows.jsonl"):
        assert_has_numbers(rig / name)
    assert {field["name"]: (field["dtype"], field["unit"]) for field in receiver.report["stream"]["fields"]} == {
        "angle": ("f64", "degree"),
        "Encoder": ("i64", ""),
        "pulse": ("u64", ""),
    }
    with module("h5py").File(rig / "out.h5") as file:
        assert file["entry/data/angle"].attrs["units"] == "degree"


def test_they_pass_a_relay_and_its_steps(rig, scan, transport, device):
    first, second = new_address(transport), new_address(transport)
    last = rig.start([receive(second), write("out.npy")])
    rig.stream(first, [scan], [{"type": "convert", "dtype": "f32"}, send(second)], settings={"device": device})
    last.finish()
    assert_has_numbers(rig / "out.npy")
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


@pytest.mark.parametrize("extension", ["h5", "npy", "tif", "raw"])
def test_a_recording_plays_its_fields_again(rig, scan, extension):
    rig.run([scan, write(f"first.{extension}")])
    report = rig.run([read(f"first.{extension}"), write("again.h5")]).report
    assert_has_numbers(rig / "again.h5")
    assert {"name": "angle", "dtype": "f64", "unit": "degree"} in report["stream"]["fields"]


@pytest.mark.parametrize("extension", ["h5", "npy"])
def test_parts_of_a_recording_have_their_own(rig, scan, extension):
    rig.run([scan, write(f"part{{part}}.{extension}", frames_per_file=7)])
    rig.run([read(f"part*.{extension}"), write("again.h5")])
    assert_has_numbers(rig / "again.h5")


def test_they_follow_the_frames_that_are_chosen(rig, scan):
    rig.run([{**scan, "frames": [5, 9], "loop": 2}, write("out.h5")])
    found = columns_of(rig / "out.h5")
    assert np.array_equal(found["data"], FRAMES[[5, 6, 7, 8] * 2])
    assert found["angle"] == NUMBERS["angle"][[5, 6, 7, 8] * 2].tolist()


def test_narrow_types_one_number_for_all_and_values_that_are_not_finite(rig):
    odd = np.array([np.nan, np.inf, -np.inf, 5e-324, -1e308] * 8)
    numbers = {"key": random_frames(40, np.int8), "gain": random_frames(40, ">f4"), "energy": 12.4, "odd": odd}
    rig.run([save_scan(rig / "scan.h5", numbers=numbers), write("out.npy")])
    rig.run([read("out.npy"), write("again.h5")])
    for name, values in numbers.items():
        np.testing.assert_array_equal(columns_of(rig / "again.h5")[name], values)


def test_as_many_as_the_limit(rig, address):
    numbers = {f"{n:02}".rjust(32, "m"): random_frames(40, np.float64, n) for n in range(64)}
    rig.stream(address, [save_scan(rig / "scan.h5", numbers=numbers)], [write("out.h5")])
    found = columns_of(rig / "out.h5")
    assert all(found[name] == values.tolist() for name, values in numbers.items())


def test_veto_by_a_figure(rig, scan, device):
    lowest, highest = np.percentile(MEANS, [30, 90])
    kept = np.flatnonzero((lowest <= MEANS) & (highest >= MEANS))
    veto = {"type": "veto", "field": "stats.mean", "at_least": lowest, "at_most": highest, "path": "verdicts.csv"}
    node = rig.run([scan, STATS, veto, write("kept.h5")], settings={"device": device})
    assert_has_numbers(rig / "kept.h5", kept)
    assert columns_of(rig / "kept.h5")["stats.mean"] == pytest.approx(MEANS[kept], rel=1e-12)
    assert np.array_equal(np.flatnonzero(columns_of(rig / "verdicts.csv")["kept"]), kept)
    assert node.step("veto")["summary"] == {"kept": len(kept), "vetoed": 40 - len(kept)}
    assert node.report["frames"]["completed"] == 40


def test_veto_by_a_received_field_heeds_its_last_digit(rig, scan, address, device):
    bound = int(np.sort(NUMBERS["Encoder"])[10]) + 1
    veto = {"type": "veto", "field": "Encoder", "at_least": bound}
    rig.stream(address, [scan], [veto, write("kept.h5")], settings={"device": device})
    assert_has_numbers(rig / "kept.h5", np.flatnonzero(NUMBERS["Encoder"] >= bound))


def test_figures_go_only_where_they_are_named(rig, scan, device):
    sinks = [
        write("plain.h5"),
        write("out.h5", fields=["stats.max", "stats.count"]),
        write("out.npy", fields="stats.sum"),
    ]
    rig.run([scan, STATS, *({**sink, "from": "stats"} for sink in sinks)], settings={"device": device})
    assert columns_of(rig / "plain.h5").keys() == {"data", "frame", "time_ns", *NUMBERS}
    found = columns_of(rig / "out.h5")
    assert (found["stats.max"], found["stats.count"]) == (FRAMES.max((1, 2)).tolist(), [12 * 17] * 40)
    assert columns_of(rig / "out.npy")["stats.sum"] == FRAMES.sum((1, 2)).tolist()


def test_a_figure_that_is_sent_counts_as_the_next_nodes_field(rig, scan, address, device):
    receiver = rig.start([receive(address), {"type": "veto", "field": "stats.mean", "at_most": 32768}, write("out.h5")])
    rig.run([scan, STATS, send(address, fields=["stats.mean"])], settings={"device": device})
    receiver.finish()
    assert_has_numbers(rig / "out.h5", np.flatnonzero(MEANS <= 32768))
    assert columns_of(rig / "out.h5")["stats.mean"] == pytest.approx(MEANS[MEANS <= 32768], rel=1e-12)


def assert_has_sums(path, size):
    found = columns_of(path)
    groups = [range(40)[first : first + size] for first in range(0, 40, size)]
    assert found["summed"] == [len(group) for group in groups]
    assert found["frame"] == [group[-1] for group in groups]
    assert found["angle"] == [NUMBERS["angle"][group[-1]] for group in groups]
    assert np.array_equal(found["data"], [FRAMES[group].sum(0) for group in groups])


def test_a_short_last_sum_says_how_many_it_has(rig, scan, device):
    rig.run([scan, {"type": "accumulate", "frames": 7}, write("out.h5"), write("out.npy")], settings={"device": device})
    assert_has_sums(rig / "out.h5", 7)
    assert columns_of(rig / "out.npy")["summed"] == [7] * 5 + [5]


def test_a_sum_of_another_nodes_sums_counts_the_sources_frames(rig, scan, address, device):
    after = [write("sums.h5"), {"type": "accumulate", "frames": 4}, write("more.h5")]
    rig.stream(address, [scan, {"type": "accumulate", "frames": 3}], after, settings={"device": device})
    assert_has_sums(rig / "sums.h5", 3)
    assert_has_sums(rig / "more.h5", 12)


def test_veto_of_a_short_sum(rig, scan, device):
    steps = [{"type": "accumulate", "frames": 7}, {"type": "veto", "field": "summed", "at_least": 7}, write("out.npy")]
    assert rig.run([scan, *steps], settings={"device": device}).report["frames"]["completed"] == 40
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:35].reshape(5, 7, 12, 17).sum(1))


def test_missing_bands_is_a_field_like_any_other(rig, address, device):
    np.save(rig / "top.npy", FRAMES[:, :6])
    veto = {"type": "veto", "field": "missing_bands", "at_most": 0}
    onward = new_address("shm")
    last = rig.start([receive(onward), write("all.h5"), veto, write("whole.npy")], settings={"device": device})
    receiver = rig.start([receive(address, senders=2, deadline=60), send(onward)])
    reader, writer = os.pipe()
    top = rig.start([read("top.npy"), send(address, band=0)])
    bottom = rig.start([read("-", shape=[6, 17], dtype="u16"), send(address, band=1)], stdin=reader)
    os.close(reader)
    os.write(writer, FRAMES[:25, 6:].tobytes())
    os.close(writer)
    for node in (top, bottom, receiver, last):
        node.finish()
    assert columns_of(rig / "all.h5")["missing_bands"] == [0] * 25 + [2] * 15
    assert np.array_equal(np.load(rig / "whole.npy"), FRAMES[:25])
    rig.run([read("all.h5"), veto, write("again.npy")])
    assert np.array_equal(np.load(rig / "again.npy"), FRAMES[:25])


def test_bands_bring_their_fields(rig, address):
    receiver = rig.start([receive(address, senders=2, deadline=60), write("out.h5")])
    sources = [save_scan(rig / f"{band}.h5", FRAMES[:, 6 * band : 6 * band + 6]) for band in range(2)]
    for node in [*(rig.start([source, send(address, band=band)]) for band, source in enumerate(sources)), receiver]:
        node.finish()
    assert_has_numbers(rig / "out.h5")


def test_frames_that_are_sent_again_keep_theirs(rig, scan, device):
    address = new_address("tcp")
    with Cable(address) as cable:
        cable.damage(FRAMES[7, 5].tobytes()[:16], 2)
        # A sum holds frames back unacknowledged, so a cut finds some to send again.
        steps = [receive(address), write("out.h5"), write("out.npy"), {"type": "accumulate", "frames": 7}, STATS]
        receiver = rig.start(steps, settings={"device": device})
        sender = rig.start([{**scan, "loop": True, "rate": 500}, send(cable.address)])
        for cuts in range(1, 4):
            await_frames(rig / "out.npy", len(recorded_ids(rig / "out.npy")) + 60 if cuts > 1 else 45)
            cable.cut()
        await_frames(rig / "out.npy", len(recorded_ids(rig / "out.npy")) + 60)
        count = sender.stop().report["frames"]["completed"]
        receiver.finish()
    assert sender.step("send")["reconnects"] >= 1 and receiver.step("receive")["checksum_failures"] == 2
    assert_has_numbers(rig / "out.h5", range(count))
    assert_has_numbers(rig / "out.npy", range(count))


def test_a_field_that_is_damaged_on_its_way_is_not_recorded(rig, scan):
    address = new_address("tcp")
    with Cable(address) as cable:
        cable.damage(NUMBERS["angle"][9].tobytes(), 1)
        receiver = rig.start([receive(address), write("out.h5")])
        rig.run([scan, send(cable.address, checksum=True)])
        receiver.finish()
    assert cable.hits_left == 0
    assert_has_numbers(rig / "out.h5")


def test_killed_recordings_are_taken_up_with_theirs(rig, scan, device):
    steps = [write("out.h5"), {**STATS, "path": "rows.csv"}, write("out.npy", fields="stats.sum")]
    node = rig.start([{**scan, "loop": 10, "rate": 50}, *steps], settings={"device": device})
    for name in ("rows.csv", "out.npy"):
        await_frames(rig / name, 10)
    node.kill()
    assert rig.run([{**scan, "loop": 10}, *steps], settings={"device": device}).report["completed_earlier"] > 0
    for name in ("out.h5", "rows.csv", "out.npy"):
        assert_has_numbers(rig / name, range(400))
    assert columns_of(rig / "out.npy")["stats.sum"] == FRAMES.sum((1, 2)).tolist() * 10


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"angle": "/motors/absent"}, "has no dataset '/motors/absent'"),
        ({"angle": "/motors/short"}, "has 40 frames, and 39 numbers in '/motors/short'"),
        ({"angle": "/frames"}, "name a dataset with one for each frame"),
        ({"angle": "/motors/word"}, "has no real numbers"),
        *(({name: "/motors/angle"}, f"'{name}' is taken") for name in ("data", "frame", "time_ns", "missing_bands")),
        ({"angle": "/motors/angle", "Angle": "/motors/angle"}, "is taken"),
        ({"a/b": "/motors/angle"}, "cannot be a field's name"),
        ({f"f{n}": "/motors/angle" for n in range(65)}, "65 fields, and the limit is 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_fields_of_a_file(rig, fields, reason):
    source = save_scan(rig / "scan.h5", numbers={**NUMBERS, "short": NUMBERS["angle"][1:], "word": "tooth"})
    errors = refusal(rig, [{**source, "fields": fields}, write("out.h5")])
    assert reason in errors and "'fields'" in errors and len(errors.splitlines()) == 1


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([{"type": "veto", "field": "angel", "at_least": 1}], "no field 'angel'; did you mean 'angle'"),
        ([STATS, write("out.h5", fields="stats.meen")], "did you mean 'stats.mean'"),
        ([{"type": "veto", "field": "stats.mean", "at_least": 1}, STATS], "no field 'stats.mean'"),
        ([{"type": "veto", "field": "angle"}], "needs a bound"),
        (
            [{**STATS, "when": {"kind": "a"}}, {**write("out.h5", fields="stats.sum"), "from": "read"}],
            "the same 'when'",
        ),
        ([write("out.h5", dataset="/entry/data/angle")], "'dataset'"),
        ([{"type": "veto", "field": "angle", "at_least": 2, "at_most": 1}], "no frame would be kept"),
        ([STATS, {"type": "accumulate", "frames": 2}, write("out.h5", fields="stats.sum")], "is of single frames"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_uses(rig, scan, steps, reason):
    assert reason in refusal(rig, [scan, *steps])


def test_a_field_named_like_a_column(rig, scan):
    source = {**scan, "fields": {"mean": "/motors/angle"}}
    assert "'mean' is both a field and a column" in refusal(rig, [source, {**STATS, "path": "rows.csv"}])


def test_only_hdf5_has_datasets(rig):
    np.save(rig / "in.npy", FRAMES)
    assert "is not HDF5" in refusal(rig, [read("in.npy", fields={"angle": "/theta"}), write("out.npy")])


def test_a_sender_hears_that_it_lacks_a_field(rig, scan):
    address = new_address("shm")
    rig.serve([receive(address), {"type": "veto", "field": "energy", "at_least": 1}, write("out.npy")])
    assert "there is no field 'energy'" in rig.run([scan, send(address)], status=2).log
    assert not (rig / "out.npy").exists()


@pytest.mark.parametrize("name", ["out.h5", "out.npy"])
def test_a_recording_is_not_taken_up_with_a_field_that_it_lacks(rig, scan, name):
    source = {**scan, "loop": 10}
    node = rig.start([{**source, "rate": 50}, STATS, write(name, fields="stats.sum"), write("seen.npy")])
    await_frames(rig / "seen.npy", 20)
    node.kill()
    steps = [source, STATS, write(name, fields=["stats.sum", "stats.max"]), write("seen.npy")]
    assert "cannot be taken up again" in rig.run(steps, status=2).log


def test_a_unit_that_is_not_utf8(rig, scan):
    with module("h5py").File(rig / "scan.h5", "r+") as file:
        file["motors/angle"].attrs["units"] = np.bytes_(b"\xb0")
    rig.run([scan, {"type": "veto", "field": "angle", "at_most": NUMBERS["angle"][-1] - 1e-6}, write("out.h5")])
    assert columns_of(rig / "out.h5")["angle"] == [one for one in NUMBERS["angle"] if one < NUMBERS["angle"][-1]]


def test_carriers_outlive_a_resume_whose_list_has_none(rig):
    """As an earlier release left it."""
    np.random.default_rng(1).integers(-99, 99, (300, 64, 2), np.int16).tofile(rig / "in.sigmf-data")
    captures = [{"core:sample_start": 64 * at, "core:frequency": hz} for at, hz in ((0, 1e9), (5, 2e9), (250, 3e9))]
    meta = {"global": {"core:datatype": "ci16_le", "core:version": "1.0.0"}, "captures": captures, "annotations": []}
    (rig / "in.sigmf-meta").write_text(json.dumps(meta))
    source, listed = read("in.sigmf-meta", shape=[64]), rig / "out.sigmf-meta.frames.csv"
    node = rig.start([{**source, "rate": 50}, write("out.sigmf-meta")])
    await_frames(rig / "out.sigmf-meta", 10)
    node.kill()
    listed.write_text("".join(line.rsplit(",", 1)[0] + "\n" for line in listed.read_text().splitlines()))
    bookmark = json.loads((rig / ".out.sigmf-meta.resume").read_text())
    (rig / ".out.sigmf-meta.resume").write_text(json.dumps({**bookmark, "samples": bookmark["samples"][:1]}))
    assert rig.run([source, write("out.sigmf-meta")]).report["completed_earlier"] >= 10
    found = json.loads((rig / "out.sigmf-meta").read_text())["captures"]
    assert [{key: one[key] for key in captures[0]} for one in found] == captures
