"""Recordings and inputs that another program deletes, cuts or rewrites, and maps that change."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from files import cut, frames_and_ids, module
from harness import (
    await_frames,
    frames_in,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    status_of,
    wait_until,
    write,
)

DATA = random_frames((300, 24, 30), np.uint16)
VETO = {"type": "veto", "threshold": 65400, "min_pixels": 2}
HITS = np.flatnonzero((DATA > 65400).sum(axis=(1, 2)) >= 2)
# Slow enough for a test to step in before the end, on any host.
SLOW = read("in.npy", rate=40, slots=8)
PROGRESS = {"type": "stats", "path": "progress.csv", "from": "receive"}


def keep_six_frames(path):
    cut(path, 200 if path.suffix == ".csv" else (60000 if path.suffix == ".h5" else 192) + 6 * DATA[0].nbytes)


HARMS = {"deleted": lambda path: path.unlink(), "cut": keep_six_frames}


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "in.npy", DATA)


ALL = range(len(DATA))


def assert_whole(path, ids=ALL):
    if path.suffix == ".csv":
        rows = np.genfromtxt(path, delimiter=",", names=True)
        assert list(zip(rows["frame"], rows["sum"], strict=True)) == [(one, DATA[one].sum()) for one in ids]
        return
    frames, found = frames_and_ids(path)
    assert found == list(ids)
    assert np.array_equal(frames, DATA[ids])


def sink(name):
    return {"type": "stats", "name": "rows", "path": name} if name.endswith(".csv") else write(name)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["out.npy", "out.h5", "out.tif", "out.csv"])
def test_harm_during_a_run_fails_both_ends_and_a_rerun_mends_it(rig, name, harm):
    address = new_address("tcp")
    sender, receiver = rig.pair(address, [SLOW], [sink(name), PROGRESS])
    await_frames(rig / "progress.csv", 40)
    HARMS[harm](rig / name)
    for node in (sender, receiver):
        assert name in node.finish(1).report["error"]
    rig.stream(address, [read("in.npy")], [sink(name), PROGRESS])
    assert_whole(rig / name)


@pytest.mark.parametrize("harm", ["moved", "replaced", "ids cut"])
def test_harm_after_the_last_frame_is_found_at_closing(rig, harm):
    node = rig.start([read("-", shape=[24, 30], dtype="u16"), write("out.npy")], stdin=subprocess.PIPE)
    node.process.stdin.write(DATA[:9].tobytes())
    node.process.stdin.flush()
    await_frames(rig / "out.npy", 9)
    if harm == "moved":
        (rig / "out.npy").rename(rig / "other.npy")
    elif harm == "replaced":
        (rig / "out.npy").write_bytes((rig / "out.npy").read_bytes()[::-1])
    else:
        cut(rig / "out.npy.frames.csv", 60)
    node.process.stdin.close()
    assert "out.npy" in node.finish(1).report["error"]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("name", "gates"), [("out.npy", []), ("out.h5", []), ("out.csv", []), ("hits.npy", [VETO])])
def test_harm_between_a_kill_and_the_restart(rig, name, gates, harm):
    address = new_address("tcp")
    steps = [*gates, sink(name), PROGRESS]
    sender, receiver = rig.pair(address, [SLOW], steps)
    await_frames(rig / "progress.csv", 50)
    receiver.kill()
    HARMS[harm](rig / name)
    left = (rig / name).read_bytes() if harm == "cut" and name != "out.h5" else None
    for node in (rig.start([receive(address), *steps]), sender):
        assert name in node.finish(1).report["error"]
    assert left is None or left == (rig / name).read_bytes()
    _, receiver = rig.stream(address, [read("in.npy")], steps)
    assert "asked for again" in receiver.log
    assert_whole(rig / name, HITS if gates else ALL)


@pytest.mark.parametrize("fate", ["gone", "as it was earlier"])
def test_folder_that_is_lost_with_its_bookmark(rig, address, fate):
    steps = [write("disk/out.npy")]
    sender, receiver = rig.pair(address, [SLOW], steps)
    await_frames(rig / "disk/out.npy", 3)
    shutil.copytree(rig / "disk", rig / "earlier", ignore=shutil.ignore_patterns("*~"))
    await_frames(rig / "disk/out.npy", frames_in(rig / "disk/out.npy") + 20)
    receiver.kill()
    shutil.rmtree(rig / "disk")
    if fate != "gone":
        (rig / "earlier").rename(rig / "disk")
    for node in (rig.start([receive(address), *steps]), sender):
        assert "out.npy" in node.finish(1).report["error"]


@pytest.mark.parametrize("name", ["out.npy", "out.h5"])
def test_stretch_that_a_power_loss_kept_from_the_disk(rig, name):
    steps = [write(name), {"type": "stats", "path": "progress.csv"}]
    node = rig.start([SLOW, *steps])
    await_frames(rig / "progress.csv", 60)
    node.kill()
    bookmark = rig / f".{name}.resume"
    bookmark.write_text(json.dumps(json.loads(bookmark.read_text()) | {"boot": "an earlier one"}))
    if subprocess.run(["fallocate", "-p", "-o", "64KiB", "-l", "8KiB", rig / name], check=False).returncode != 0:
        pytest.skip("this file system has no holes")
    assert 0 < rig.run([read("in.npy"), *steps]).report["completed_earlier"] < 46
    assert_whole(rig / name)


@pytest.mark.parametrize("extension", ["npy", "h5"])
def test_closed_parts_may_be_moved_but_not_cut(rig, extension):
    def run_with(harm):
        folder = rig / harm.__name__
        steps = [write(f"{folder}/{{part}}.{extension}", frames_per_file=10), sink(f"{folder}/progress.csv")]
        node = rig.start([read("in.npy", rate=40, frames=80), *steps])
        await_frames(folder / "progress.csv", 25)
        harm(folder / f"0000.{extension}")
        return node

    def move(path):
        path.rename(rig / path.name)

    def shorten(path):
        cut(path, -100)

    run_with(move).finish()
    assert f"0000.{extension}' has been cut" in run_with(shorten).finish(1).report["error"]
    (rig / "shorten" / f"0000.{extension}").unlink()
    assert f"0000.{extension}' has been cut" in rig.start_config(rig / "node1.yaml").finish(1).report["error"]


@pytest.mark.parametrize("when", ["during the run", "while it and the sender are down"])
def test_one_of_two_receivers_loses_frames(rig, when):
    addresses = [new_address("tcp") for _ in range(2)]
    steps = [[receive(one), write(f"{n}.npy")] for n, one in enumerate(addresses)]
    receivers = [rig.start(one) for one in steps]
    sender = rig.start([SLOW, send(addresses)])
    await_frames(rig / "0.npy", 20)
    if when != "during the run":
        for node in (sender, receivers[0]):
            node.kill()
    keep_six_frames(rig / "0.npy")
    if when != "during the run":
        receivers[0], sender = rig.start(steps[0]), rig.start([SLOW, send(addresses)])
    for node in (sender, *receivers):
        node.finish(1)
    assert "0.npy" in receivers[0].log
    for node in [*map(rig.start, steps), rig.start([read("in.npy"), send(addresses)])]:
        node.finish()
    assert set(recorded_ids(rig / "0.npy") + recorded_ids(rig / "1.npy")) == set(range(len(DATA)))


def save(path, frames):
    if path.suffix == ".h5":
        with module("h5py").File(path, "w") as file:
            file["data"] = frames
    elif path.suffix == ".tif":
        module("tifffile").imwrite(path, frames)
    else:
        np.save(path, frames)


def write_over(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"other frames")


CHANGES = {
    "saved again": lambda path: (save(path.with_stem("new"), DATA[::-1]), shutil.copy(path.with_stem("new"), path)),
    "saved longer": lambda path: (
        save(path.with_stem("new"), np.concatenate([DATA[::-1], DATA])),
        shutil.copy(path.with_stem("new"), path),
    ),
    "written over": write_over,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["scan.npy", "scan.h5", "scan.tif"])
def test_input_that_changes_gives_only_its_old_frames(rig, name, change):
    save(rig / name, DATA)
    node = rig.start([read(name, rate=40), write("out.npy")])
    await_frames(rig / "out.npy", 3)
    CHANGES[change](rig / name)
    assert name in node.finish(2).report["error"]
    frames = np.load(rig / "out.npy")
    assert np.array_equal(frames, DATA[: len(frames)])


@pytest.mark.parametrize("joined_by", ["a glob", "a virtual dataset"])
def test_later_file_that_changes(rig, joined_by):
    h5py = module("h5py")
    layout = h5py.VirtualLayout((120, 24, 30), np.uint16)
    for n in range(2):
        save(rig / f"part{n}.h5", DATA[60 * n : 60 * n + 60])
        layout[60 * n : 60 * n + 60] = h5py.VirtualSource(f"part{n}.h5", "data", (60, 24, 30))
    with h5py.File(rig / "master.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    node = rig.start([read("part*.h5" if joined_by == "a glob" else "master.h5", rate=30), write("out.npy")])
    await_frames(rig / "out.npy", 1)
    save(rig / "new.h5", DATA[:60])
    (rig / "new.h5").rename(rig / "part1.h5")
    assert "part1.h5' has changed" in node.finish(2).report["error"]
    assert np.array_equal(np.load(rig / "out.npy"), DATA[:60])


@pytest.mark.parametrize("name", ["growing.npy", "growing.h5"])
def test_recording_can_be_read_while_it_grows_and_closes(rig, name):
    writer = rig.start([read("in.npy", rate=200, loop=True), write(name), sink("progress.csv")])
    await_frames(rig / "progress.csv", 70)
    reader = rig.start([read(name, frames=50, rate=50), write("out.npy")])
    await_frames(rig / "out.npy", 10)
    writer.stop()
    reader.finish()
    assert_whole(rig / "out.npy", range(50))


@pytest.mark.parametrize("change", ["new values", "new values at the old time", "the same values"])
def test_dark_that_changes_across_a_restart(rig, change):
    xxhash, h5py = module("xxhash"), module("h5py")
    dark = random_frames((24, 30), np.uint8)
    np.save(rig / "dark.npy", dark)
    before = (rig / "dark.npy").stat()
    address = new_address("tcp")
    steps = [{"type": "correct", "dark": "dark.npy"}, write("out.npy"), write("out.h5")]
    sender, receiver = rig.pair(address, [generate(shape=(24, 30), rate=100), write("sent.npy")], steps)
    await_frames(rig / "out.npy", 10)
    wait_until(lambda: h5py.is_hdf5(rig / "out.h5"), "the head of out.h5")
    receiver.kill()
    np.save(rig / "dark.npy", dark if change == "the same values" else dark[::-1])
    if change == "new values at the old time":
        os.utime(rig / "dark.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    receiver = rig.start([receive(address), *steps])
    if change == "the same values":
        await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 10)
        sender.stop()
        receiver.finish()
    else:
        for node in (sender, receiver):
            assert "the map 'correct.dark' has changed" in node.finish(2).log
    frames = np.load(rig / "out.npy")
    assert np.array_equal(frames, np.load(rig / "sent.npy")[: len(frames)].astype(np.float32) - dark)
    maps = {"correct.dark": xxhash.xxh3_128_hexdigest(dark.tobytes())}
    with h5py.File(rig / "out.h5") as file:
        assert json.loads(file["entry/framewire/maps"][()]) == status_of(rig / "out.npy")["maps"] == maps


def test_changed_dark_is_named_when_a_local_run_begins_again(rig):
    steps = [read("in.npy", rate=20), {"type": "correct", "dark": "dark.npy"}, write("out.npy")]
    np.save(rig / "dark.npy", DATA[0])
    node = rig.start(steps)
    await_frames(rig / "out.npy", 2)
    node.kill()
    np.save(rig / "dark.npy", DATA[1])
    assert "the map 'correct.dark' has changed" in rig.run(steps, status=2).log


def test_senders_dark_that_changes_makes_another_stream(rig):
    np.save(rig / "dark.npy", random_frames((24, 30), np.uint8))
    before = (rig / "dark.npy").stat()
    address = new_address("tcp")
    steps = [SLOW, {"type": "correct", "dark": "dark.npy"}, send(address)]
    service = rig.serve([receive(address, timeout=1), write("out.npy")])
    sender = rig.start(steps)
    await_frames(rig / "out.npy", 3)
    sender.kill()
    np.save(rig / "dark.npy", random_frames((24, 30), np.uint8, seed=2))
    os.utime(rig / "dark.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "exists already" in rig.run(steps, status=2).log
    service.stop()
