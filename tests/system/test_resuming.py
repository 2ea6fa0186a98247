"""What a restarted process does with the files that its last life left."""

import shutil

import numpy as np
import pytest
from harness import await_frames, random_frames, read, read_rows, receive, recorded_ids, send, write

tifffile = pytest.importorskip("tifffile", reason="no tifffile")
DATA = random_frames((300, 2, 9, 11), np.int16)
LOADERS = {"npy": np.load, "tif": tifffile.imread, "raw": lambda path: np.fromfile(path, np.int16)}


def killed_midway(rig, steps, watched, frames=10):
    np.save(rig / "in.npy", DATA)
    node = rig.start([read("in.npy", rate=100), *steps])
    await_frames(rig / watched, frames)
    node.kill()


@pytest.mark.parametrize("extension", LOADERS)
@pytest.mark.parametrize(("frames_change", "ids_change"), [(0, 0), (37, 0), (-37, 0), (0, -3), (None, None)], ids=str)
def test_torn_tail_is_dropped_and_the_rest_kept(rig, extension, frames_change, ids_change):
    path = rig / f"out.{extension}"
    killed_midway(rig, [write(path)], path)
    first_row = (rig / f"{path}.frames.csv").read_text().splitlines()[1]
    for file, change in ((path, frames_change), (rig / f"{path}.frames.csv", ids_change)):
        old = file.read_bytes()
        file.write_bytes(b"" if change is None else (old + b"\x55" * 99)[: len(old) + change])
    report = rig.run([read("in.npy"), write(path)]).report
    assert np.array_equal(LOADERS[extension](path).reshape(DATA.shape), DATA)
    assert recorded_ids(path) == list(range(len(DATA)))
    assert report["frames"]["completed"] == len(DATA)
    if frames_change is not None:
        assert report["completed_earlier"] >= 9
        assert first_row in (rig / f"{path}.frames.csv").read_text()
    assert "exists already" in rig.run([read("in.npy"), write(path)], status=2).log


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_sinks_that_stopped_at_different_frames(rig, name):
    steps = [write("out.npy"), {"type": "stats", "path": name}]
    killed_midway(rig, steps, name)
    (rig / name).write_bytes((rig / name).read_bytes()[:400])
    rig.run([read("in.npy"), *steps])
    assert np.array_equal(np.load(rig / "out.npy"), DATA)
    rows = np.genfromtxt(rig / name, delimiter=",", names=True) if name.endswith("csv") else read_rows(rig / name)
    assert [(row["frame"], row["sum"]) for row in rows] == list(enumerate(DATA.sum((1, 2, 3))))


def test_frames_processed_another_way_are_not_added(rig):
    np.save(rig / "dark.npy", random_frames((9, 11), np.int16))
    steps = [{"type": "correct", "dark": "dark.npy"}, write("out.npy")]
    killed_midway(rig, steps, "out.npy")
    dark = random_frames((9, 11), np.int16, seed=2)
    np.save(rig / "dark.npy", dark)
    assert "exists already" in rig.run([read("in.npy"), *steps], status=2).log
    rig.run([read("in.npy"), steps[0], write("out.npy", overwrite=True)])
    assert np.array_equal(np.load(rig / "out.npy"), DATA.astype(np.float32) - dark)


@pytest.mark.parametrize("name", ["out.npy", "out.raw", "out.tif", "rows.csv"])
def test_recording_that_took_its_place_is_left_alone(rig, name):
    def step(path):
        return {"type": "stats", "path": path} if name.endswith("csv") else write(path)

    killed_midway(rig, [step(name)], name)
    np.save(rig / "other.npy", DATA[::-1])
    rig.run([read("other.npy"), step(f"other/{name}")])
    for file in (rig / "other").iterdir():
        shutil.copy(file, rig.folder)
    assert "is not the recording that was begun" in rig.run([read("in.npy"), step(name)], status=2).log
    assert all(file.read_bytes() == (rig / file.name).read_bytes() for file in (rig / "other").iterdir())


def test_parts_that_were_moved_away_are_not_recorded_again(rig):
    steps = [write("{part}.npy", frames_per_file=7)]
    killed_midway(rig, steps, "0002.npy", 3)
    (rig / "archive").mkdir()
    for file in rig.folder.glob("000[01].npy*"):
        file.rename(rig / "archive" / file.name)
    rig.run([read("in.npy"), *steps])
    parts = sorted(rig.folder.rglob("0*.npy"), key=lambda path: path.name)
    assert np.array_equal(np.concatenate([np.load(part) for part in parts]), DATA)


def test_interrupted_file_is_continued(rig, address):
    np.save(rig / "in.npy", DATA)
    service = rig.serve([receive(address), write("out.npy")])
    sender = rig.start([read("in.npy", rate=20), write("sent.npy"), send(address)])
    await_frames(rig / "out.npy", 3)
    first = sender.stop().report["frames"]["completed"]
    assert rig.run([read("in.npy"), write("sent.npy"), send(address)]).report["completed_earlier"] == first
    assert [report["status"] for report in service.stop().reports] == ["interrupted", "ok"]
    assert np.array_equal(np.load(rig / "out.npy"), DATA)
    assert np.array_equal(np.load(rig / "sent.npy"), DATA)


def test_recording_that_is_still_being_written_is_left_alone(rig):
    np.save(rig / "in.npy", DATA)
    steps = [read("in.npy", rate=50, loop=True), write("out.npy")]
    first = rig.start(steps)
    await_frames(rig / "out.npy", 1)
    assert "another process is recording" in rig.run(steps, status=2).log
    count = first.stop().report["frames"]["completed"]
    assert np.array_equal(np.load(rig / "out.npy"), DATA[np.arange(count) % len(DATA)])


def test_full_disk_disables_one_sink_alone(rig):
    np.save(rig / "in.npy", DATA)
    steps = [read("in.npy", rate=2000), write("out.npy", on_error="disable"), {"type": "stats", "path": "rows.csv"}]
    node = rig.run(steps, prefix=["prlimit", "--fsize=60000"])
    kept = np.load(rig / "out.npy")
    assert 0 < len(kept) == node.step("write")["frames"] == len(recorded_ids(rig / "out.npy")) < len(DATA)
    assert np.array_equal(kept, DATA[: len(kept)])
    assert "File too large" in node.step("write")["disabled"]
    assert node.report["frames"]["completed"] == node.step("stats")["frames"] == len(DATA)
