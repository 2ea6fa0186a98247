"""HDF5 recordings, opened by h5py with the reference filter: finished, growing, killed and out of room."""

import json
import os
import shutil

import numpy as np
import pytest
from files import module, read_back, with_gaps
from harness import (
    await_frames,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    wait_until,
    write,
)

FRAMES = random_frames((5000, 2, 15, 7), np.int16)


@pytest.fixture
def h5py():
    module("hdf5plugin")
    return module("h5py")


def contents(h5py, path, **options):
    with h5py.File(path, **options) as file:
        return {name: dataset[()] for name, dataset in file["entry/data"].items()}


def assert_holds(h5py, path, frames):
    found = contents(h5py, path)
    assert np.array_equal(found["data"], frames)
    assert np.array_equal(found["frame"], range(len(frames)))
    assert len(found["time_ns"]) == len(frames)
    assert found["time_ns"].min() > 0


def killed_midway(rig, sink, frames):
    """A pipe that is read only so far keeps the stream from ending first."""
    np.save(rig / "in.npy", FRAMES)
    os.mkfifo(rig / "valve.raw")
    node = rig.start([read("in.npy"), sink, write("valve.raw", overwrite=True)])
    with (rig / "valve.raw").open("rb") as valve:
        assert valve.read(FRAMES[:frames].nbytes) == FRAMES[:frames].tobytes()
        node.kill()


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f4", "c8", "c16"])
def test_types_plain_and_compressed(rig, h5py, dtype):
    frames = (random_frames((3, 397, 331), np.uint8) // 9).astype(dtype)
    frames[1] = random_frames((397, 331), dtype)
    np.save(rig / "in.npy", frames)
    rig.run([read("in.npy"), write("plain.h5"), write("packed.NXS", compression="bslz4")])
    for name in ("plain.h5", "packed.NXS"):
        assert_holds(h5py, rig / name, frames)
        assert contents(h5py, rig / name)["data"].dtype == frames.dtype
    with h5py.File(rig / "packed.NXS") as file:
        assert file["entry/data/data"].chunks == (1, 397, 331)
        assert len(file["entry/data/data"].id.read_direct_chunk((0, 0, 0))[1]) < 0.75 * frames[0].nbytes


@pytest.mark.parametrize("shape", [[3], [2, 1, 2, 3]], ids=str)
def test_reads_back_with_its_shape(rig, h5py, shape):
    pairs = random_frames((4, *shape, 2), np.int16)
    pairs.tofile(rig / "in.raw")
    rig.run([read("in.raw", shape=shape, dtype="ci16"), write("out.h5", compression="bslz4")])
    assert np.array_equal(contents(h5py, rig / "out.h5")["data"]["im"], pairs[..., 1])
    assert np.array_equal(read_back(rig, read("out.h5"))["re"], pairs[..., 0])


def test_nexus_groups_times_and_config(rig, h5py):
    source = generate(3, stream_name="${SAMPLE}", metadata={"note": "é $${x}"}, first_id=2**40)
    steps = [source, write("out.h5", dataset="exchange/data"), write("out.npy")]
    rig.run(steps, arguments=["--set", "generate.seed=7"], env={**os.environ, "SAMPLE": "tooth"})
    listed = np.loadtxt(rig / "out.npy.frames.csv", np.int64, delimiter=",", skiprows=1)
    with h5py.File(rig / "out.h5") as file:
        entry = file[file.attrs["default"]]
        data = entry[entry.attrs["default"]]
        assert (entry.attrs["NX_class"], data.attrs["NX_class"]) == ("NXentry", "NXdata")
        assert data[data.attrs["signal"]] == file["exchange/data"]
        assert np.array_equal(np.stack([data["frame"], data["time_ns"]], 1, dtype=np.int64, casting="unsafe"), listed)
        assert entry["title"][()] == b"tooth"
        assert json.loads(entry["framewire/metadata"][()]) == {"note": "é ${x}"}
        (rig / "again").mkdir()
        (rig / "again/config.yaml").write_bytes(entry["framewire/config"][()])
    rig.start_config(rig / "again/config.yaml").finish()
    assert np.array_equal(contents(h5py, rig / "again/out.h5")["data"], np.load(rig / "out.npy"))


def test_library_can_add_to_a_long_recording(rig, h5py):
    """Three levels of the index of frames, and two of their IDs'."""
    frames = random_frames((66000, 1, 3), np.uint8)
    np.save(rig / "in.npy", frames)
    rig.run([read("in.npy"), write("out.h5")])
    with h5py.File(rig / "out.h5", "a") as file:
        assert np.array_equal(file["entry/data/frame"], range(66000))
        file["entry/data/data"].resize(66100, 0)
        file["entry/data/data"][66000:] = frames[:100]
    assert np.array_equal(read_back(rig, read("out.h5")), np.concatenate([frames, frames[:100]]))
    assert recorded_ids(rig / "back.npy") == list(range(66100))


def test_readable_while_it_is_written(rig, h5py):
    np.save(rig / "in.npy", FRAMES)
    steps = [read("in.npy", rate=5000, loop=True), write("out.h5", compression="bslz4")]
    node = rig.start([*steps, write("progress.raw")])
    await_frames(rig / "progress.raw", 100)
    assert "another process is recording" in rig.run(steps, status=2).log
    with h5py.File(rig / "out.h5", swmr=True) as file:
        data = file["entry/data/data"]
        for _ in range(20):
            known = len(data)
            wait_until(lambda known=known: data.refresh() or len(data) > known, "more frames")
            assert np.array_equal(data[known:], FRAMES[np.arange(known, len(data)) % len(FRAMES)])
    assert np.array_equal(read_back(rig, read("out.h5", frames=50)), FRAMES[:50])
    count = node.stop().report["frames"]["completed"]
    assert_holds(h5py, rig / "out.h5", FRAMES[np.arange(count) % len(FRAMES)])


@pytest.mark.parametrize(("compression", "count", "torn"), [("none", 400, 0), ("bslz4", 4400, 0), ("none", 1400, 1000)])
def test_killed_recording_opens_and_is_taken_up(rig, h5py, compression, count, torn):
    sink = write("out.h5", compression=compression)
    killed_midway(rig, sink, count)
    found = contents(h5py, rig / "out.h5")
    assert_holds(h5py, rig / "out.h5", FRAMES[: len(found["frame"])])
    if torn:
        with h5py.File(rig / "out.h5") as file:
            start = file["entry/data/data"].id.get_chunk_info(torn).byte_offset
        os.truncate(rig / "out.h5", start + 37)
    earlier = rig.run([read("in.npy"), sink]).report["completed_earlier"]
    assert earlier == (torn or len(found["frame"]))
    assert_holds(h5py, rig / "out.h5", FRAMES)
    assert np.array_equal(contents(h5py, rig / "out.h5")["time_ns"][:earlier], found["time_ns"][:earlier])
    assert "exists already" in rig.run([read("in.npy"), sink], status=2).log


def test_parts_through_a_kill(rig, h5py):
    sink = write("{part}.h5", frames_per_file=700)
    killed_midway(rig, sink, 1800)
    assert rig.run([read("in.npy"), sink]).report["completed_earlier"] > 0
    parts = [contents(h5py, path) for path in sorted(rig.folder.glob("*.h5"))]
    assert [len(part["data"]) for part in parts] == [700] * 7 + [100]
    assert np.array_equal(np.concatenate([part["frame"] for part in parts]), range(5000))
    assert np.array_equal(read_back(rig, read("*.h5")), FRAMES)


def test_recording_that_took_its_place_is_left_alone(rig):
    killed_midway(rig, write("out.h5"), 400)
    rig.run([read("in.npy", frames=9), write("other.h5")])
    shutil.copy(rig / "other.h5", rig / "out.h5")
    assert "is not the recording that was begun" in rig.run([read("in.npy"), write("out.h5")], status=2).log
    assert (rig / "out.h5").read_bytes() == (rig / "other.h5").read_bytes()


@pytest.mark.parametrize("compression", ["none", "bslz4"])
def test_full_disk_leaves_whole_frames_to_go_on_from(rig, h5py, compression):
    np.save(rig / "in.npy", FRAMES)
    steps = [read("in.npy"), write("out.h5", compression=compression)]
    count = rig.run(steps, status=1, prefix=["prlimit", "--fsize=1000000"]).report["frames"]["completed"]
    assert count > 1
    assert_holds(h5py, rig / "out.h5", FRAMES[:count])
    assert rig.run(steps).report["completed_earlier"] == count
    assert_holds(h5py, rig / "out.h5", FRAMES)


def test_ids_show_the_gaps(rig, h5py):
    sent = with_gaps(rig, write("out.h5"))
    found = contents(h5py, rig / "out.h5")
    assert 0 < len(found["frame"]) < len(sent)
    assert np.array_equal(found["data"], sent[found["frame"]])


def test_missing_bands(rig, h5py):
    address = new_address("shm")
    np.save(rig / "in.npy", FRAMES[:20, 0])
    receiver = rig.start([receive(address, senders=2, timeout=1), write("out.h5")]).await_log("listening on")
    rig.run([read("in.npy"), send(address, band=0)])
    receiver.finish()
    found = contents(h5py, rig / "out.h5")
    assert list(found["missing_bands"]) == [2] * 20
    assert np.array_equal(found["data"][:, :15], FRAMES[:20, 0])


@pytest.mark.parametrize(
    ("sink", "reason"),
    [
        (write("out.npy", compression="bslz4"), "is for HDF5"),
        (write("out.h5", dataset="/entry/data/frame"), "for itself"),
        (write("out.mrc"), "no format that framewire writes"),
    ],
)
def test_wrong_keys(rig, sink, reason):
    assert reason in rig.run([generate(1), sink], status=2).log
