"""Masters through kills, full disks and lost files. They never show a fill value, and the stream goes on."""

import json
import os
import random
import shutil
import subprocess

import numpy as np
import pytest
from files import frames_and_ids, module
from harness import SANITIZED, await_frames, new_address, random_frames, read, receive, write
from test_masters import assert_shows, names_in

DATA = random_frames((120, 24, 30), np.uint16)
OLD = random_frames((11, 24, 30), np.uint16, seed=2)
SLOW = read("in.npy", rate=60, slots=8)
PROGRESS = {"type": "stats", "path": "progress.csv"}
WRITERS = write("out.h5", writers=3, folders=["a", "b"])
PARTS = write("part{part}.h5", frames_per_file=7, master="out.h5")
KILLS = int(os.environ.get("FRAMEWIRE_FAULTS", "4"))


@pytest.fixture(autouse=True)
def saved_frames(rig):
    module("h5py")
    np.save(rig / "in.npy", DATA)
    np.save(rig / "old.npy", OLD)


def shown(path, frames=DATA):
    """How many of `frames` it shows. It must show nothing else, and have as many IDs."""
    count = len(frames_and_ids(path)[1])
    assert_shows(path, frames[:count])
    return count


def killed_midway(rig, sink):
    node = rig.start([SLOW, sink, PROGRESS])
    await_frames(rig / "progress.csv", 30)
    node.kill()


def killing_at(call, number):
    """A prefix that sends SIGKILL as any thread is about to make that call for that time."""
    if (
        SANITIZED
        or not shutil.which("strace")
        or subprocess.run(["strace", "-o/dev/null", "true"], check=False).returncode
    ):
        pytest.skip("no strace, or it cannot trace this build here")
    return ["strace", "-fo/dev/null", f"-etrace={call}", f"-einject={call}:signal=KILL:when={number}"]


@pytest.mark.parametrize("sink", [WRITERS, PARTS, PARTS | {"writers": 2}], ids=["writers", "parts", "both"])
def test_kill_at_any_write(rig, sink):
    steps = [read("in.npy", frames=17, slots=2), sink]
    for number in random.Random(1).sample(range(1, 90), min(KILLS, 89)):
        for name in names_in(rig.folder):
            (rig / name).unlink()
        # The second strikes while the first is being mended.
        for nth in (number, number % 20 + 1):
            if (status := rig.start(steps, prefix=killing_at("pwrite64", nth)).process.wait()) == 0:
                break
            if (rig / "out.h5").exists() and (rig / "out.h5").stat().st_size > 0:
                shown(rig / "out.h5")
        if status != 0:
            rig.run(steps)
        assert_shows(rig / "out.h5", DATA[:17])
        assert not list(rig.folder.rglob(".*"))


@pytest.mark.parametrize("sink", [WRITERS, PARTS | {"writers": 2}], ids=["writers", "both"])
def test_kill_while_a_replacement_takes_its_names(rig, sink):
    sink = sink | {"overwrite": True}
    rig.run([read("in.npy", frames=9), sink])
    whole = names_in(rig.folder)
    moments = [(call, nth) for call in ("rename", "link", "unlink") for nth in range(1, 16)]
    for call, nth in random.Random(2).sample(moments, min(KILLS, len(moments))):
        rig.run([read("old.npy"), sink])
        node = rig.start([read("in.npy", frames=9), sink], prefix=killing_at(f"?{call},?{call}at", nth))
        if node.process.wait() != 0:
            if (rig / "out.h5").exists():
                frames = frames_and_ids(rig / "out.h5")[0]
                assert np.array_equal(frames, OLD) or np.array_equal(frames, DATA[:9])
            for draft in rig.folder.glob("out.unfinished-????????.h5"):
                assert draft.stat().st_size == 0 or shown(draft) <= 9
            rig.run([read("in.npy", frames=9), sink])
        assert_shows(rig / "out.h5", DATA[:9])
        # A small file may have been half written, under a name that nothing reads.
        assert [name for name in names_in(rig.folder) if not name.endswith("~")] == whole


@pytest.mark.parametrize(("first", "then"), [(WRITERS, write("out.h5")), (write("out.h5"), WRITERS)])
def test_recording_goes_on_as_it_began(rig, first, then):
    killed_midway(rig, first)
    before = [name for name in names_in(rig.folder) if not name.startswith(".")]
    count = shown(rig / "out.h5")
    assert rig.run([read("in.npy"), then, PROGRESS]).report["completed_earlier"] > 0 < count
    assert_shows(rig / "out.h5", DATA)
    assert names_in(rig.folder) == before


def cut_into_frame(path, frame):
    with module("h5py").File(path) as file:
        start = file["entry/data/data"].id.get_chunk_info(frame).byte_offset
    os.truncate(path, start + 37)


def cut_off_mappings(path):
    os.truncate(path, path.read_bytes().rindex(b"GCOL"))


HARMS = {
    "data file deleted": ("b/out_w01.h5", lambda path: path.unlink(), 1),
    "data file cut": ("b/out_w01.h5", lambda path: cut_into_frame(path, 4), 13),
    "master deleted": ("out.h5", lambda path: path.unlink(), 0),
}


@pytest.mark.parametrize("harm", HARMS)
def test_harm_during_a_run_fails_both_ends_and_a_rerun_mends_it(rig, harm):
    name, damage, _ = HARMS[harm]
    address = new_address("tcp")
    nodes = rig.pair(address, [SLOW], [WRITERS, PROGRESS])
    await_frames(rig / "progress.csv", 40)
    damage(rig / name)
    for node in nodes:
        assert name in node.finish(1).report["error"]
    rig.stream(address, [read("in.npy")], [WRITERS, PROGRESS])
    assert_shows(rig / "out.h5", DATA)


@pytest.mark.parametrize("harm", HARMS)
def test_harm_between_a_kill_and_the_restart(rig, harm):
    name, damage, whole = HARMS[harm]
    address = new_address("tcp")
    sender, receiver = rig.pair(address, [SLOW], [WRITERS, PROGRESS])
    await_frames(rig / "progress.csv", 40)
    receiver.kill()
    damage(rig / name)
    for node in (rig.start([receive(address), WRITERS, PROGRESS]), sender):
        assert name in node.finish(1).report["error"]
    _, receiver = rig.stream(address, [read("in.npy")], [WRITERS, PROGRESS])
    assert "asked for again" in receiver.log
    assert receiver.report["completed_earlier"] == whole
    assert_shows(rig / "out.h5", DATA)


@pytest.mark.parametrize("sink", [WRITERS, PARTS], ids=["writers", "parts"])
def test_master_that_lost_its_mappings(rig, sink):
    killed_midway(rig, sink)
    cut_off_mappings(rig / "out.h5")
    assert rig.run([read("in.npy"), sink, PROGRESS]).report["completed_earlier"] > 10
    assert_shows(rig / "out.h5", DATA)


def test_stretch_that_a_power_loss_kept_from_the_disk(rig):
    killed_midway(rig, WRITERS)
    bookmark = rig / ".out.h5.resume"
    bookmark.write_text(json.dumps(json.loads(bookmark.read_text()) | {"boot": "an earlier one"}))
    with module("h5py").File(rig / "a/out_w02.h5") as file:
        start = file["entry/data/data"].id.get_chunk_info(5).byte_offset // 4096 * 4096 + 4096
    if subprocess.run(["fallocate", "-p", f"-o{start}", "-l4KiB", rig / "a/out_w02.h5"], check=False).returncode != 0:
        pytest.skip("this file system has no holes")
    assert 0 < rig.run([read("in.npy"), WRITERS, PROGRESS]).report["completed_earlier"] < 21
    assert_shows(rig / "out.h5", DATA)


def test_other_file_in_the_place_of_a_data_file_is_left_alone(rig):
    killed_midway(rig, WRITERS)
    rig.run([read("old.npy"), write("other.h5", writers=2)])
    shutil.copy(rig / "other_w01.h5", rig / "b/out_w01.h5")
    assert "is not the data file" in rig.run([read("in.npy"), WRITERS, PROGRESS], status=2).log
    assert (rig / "b/out_w01.h5").read_bytes() == (rig / "other_w01.h5").read_bytes()


@pytest.mark.parametrize("fate", ["deleted", "named only now", "a part moved away", "deleted, and a part moved away"])
def test_master_of_parts_is_mended_from_them(rig, fate):
    killed_midway(rig, {key: value for key, value in PARTS.items() if key != "master" or fate != "named only now"})
    if "deleted" in fate:
        (rig / "out.h5").unlink()
    if "moved" in fate:
        (rig / "part0001.h5").rename(rig / "away")
    steps = [read("in.npy"), PARTS, PROGRESS]
    node = rig.run(steps, status=2 if "," in fate else 0)
    if "moved" in fate:
        (rig / "away").rename(rig / "part0001.h5")
    if "," in fate:
        assert "put those back" in node.log
        rig.run(steps)
    assert_shows(rig / "out.h5", DATA)


@pytest.mark.parametrize("compression", ["none", "bslz4"])
@pytest.mark.parametrize("full", ["a data file's", "the master's"])
def test_full_disk_keeps_what_was_committed(rig, small_disk, compression, full):
    module("hdf5plugin")
    folder = small_disk.folder
    path, folders = (rig / "out.h5", ["a", folder]) if full == "a data file's" else (folder / "out.h5", ["a", "b"])
    steps = [read("in.npy", slots=4), write(path, writers=4, folders=folders, compression=compression)]
    small_disk.fill(leaving=150_000 if full == "a data file's" else 70_000)
    node = rig.run(steps, status=1, prefix=small_disk.prefix)
    assert f"cannot write '{folder}/out" in node.report["error"]
    assert "free some space" in node.report["error"]
    count = node.report["frames"]["completed"]
    assert 0 < count == shown(small_disk.seen(path))
    assert len(frames_and_ids(rig / "a/out_w00.h5")[1]) == (count + 3) // 4
    small_disk.fill()
    rig.run(steps, status=1, prefix=small_disk.prefix)
    assert shown(small_disk.seen(path)) >= count
    small_disk.free()
    assert rig.run(steps, prefix=small_disk.prefix).report["completed_earlier"] >= count
    assert_shows(small_disk.seen(path), DATA)
