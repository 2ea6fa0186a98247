"""Recordings of several writers, and the master of parts: one stack to h5py and to `read`, wherever they are moved."""

import os
import shutil

import numpy as np
import pytest
from files import frames_and_ids, module, read_back, refusal
from harness import generate, new_address, random_frames, read, receive, send, wait_until, write
from harness import refusal as refused_by_check
from recordings import Stream, contents, replayed

FRAMES = random_frames((50, 2, 9, 7), np.int16)
OLD = random_frames((23, 2, 9, 7), np.int16, seed=2)
KINDS = {
    "writers": write("out.h5", writers=3),
    "folders": write("out.h5", writers=4, folders=["a", "b/c"]),
    "parts": write("part{part}.h5", frames_per_file=4, master="out.h5"),
    "both": write("p/{part}.h5", frames_per_file=5, writers=2, folders=["a"], master="out.h5"),
}


@pytest.fixture(autouse=True)
def h5py(rig):
    np.save(rig / "in.npy", FRAMES)
    np.save(rig / "old.npy", OLD)
    return module("h5py")


def assert_shows(path, frames):
    found, ids = frames_and_ids(path)
    assert ids == list(range(len(frames)))
    assert np.array_equal(found, frames)


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if ".h5" in path.name)


@pytest.mark.parametrize("kind", KINDS)
def test_master_holds_and_replays_what_one_file_does(rig, h5py, kind):
    plan = [None, None, "receiver_full", None, "vetoed", "vetoed", *[None] * 10, "receiver_full"]
    stream = Stream(FRAMES[:13, 0].view(np.uint16), plan, attributes={"bands": "2"}, missing_bands={103: 2, 108: 1})
    stream.play(rig, [KINDS[kind] | {"dataset": "exchange/data"}, write("one.h5")])
    expected = contents(rig / "one.h5")
    assert (expected["ids"], expected["gaps"]) == (stream.ids, stream.gaps)
    assert contents(rig / "out.h5") == expected
    assert replayed(rig, "out.h5") | {"node": None} == replayed(rig, "one.h5") | {"node": None}
    with h5py.File(rig / "out.h5") as master, h5py.File(rig / "one.h5") as one:
        assert master["exchange/data"].is_virtual
        assert dict(master["entry/data"].attrs).keys() == dict(one["entry/data"].attrs).keys()
        for name in ("status", "finished", "incomplete", "dropped", "part", "config"):
            assert master["entry/framewire"][name][()] == one["entry/framewire"][name][()]


@pytest.mark.parametrize("kind", ["writers", "both"])
def test_compressed_frames_keep_their_fields(rig, h5py, kind):
    module("hdf5plugin")
    rig.run([read("in.npy"), {"type": "stats"}, KINDS[kind] | {"compression": "bslz4", "fields": ["stats.max"]}])
    assert_shows(rig / "out.h5", FRAMES)
    rig.run([read("out.h5"), write("again.h5")])
    assert_shows(rig / "again.h5", FRAMES)
    with h5py.File(rig / "again.h5") as file:
        assert np.array_equal(file["entry/data/stats.max"], FRAMES.max(axis=(1, 2, 3)))


def test_data_files_take_the_frames_in_turn(rig, h5py):
    node = rig.run([read("in.npy"), KINDS["folders"]])
    names = ["a/out_w00.h5", "b/c/out_w01.h5", "a/out_w02.h5", "b/c/out_w03.h5"]
    assert [one["path"] for one in node.report["outputs"]] == [str(rig / name) for name in ["out.h5", *names]]
    for number, name in enumerate(names):
        frames, ids = frames_and_ids(rig / name)
        assert ids == list(range(number, 50, 4))
        assert np.array_equal(frames, FRAMES[number::4])
        with h5py.File(rig / name) as file:
            assert (file["entry/framewire/status"][()], file["entry/framewire/writer"][()]) == (b"ok", number)


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_any_length_and_a_glob_of_it_all(rig, count):
    if count == 0:
        Stream(FRAMES[:0].view(np.uint16), ["vetoed"]).play(rig, [KINDS["writers"]])
    else:
        rig.run([read("in.npy", frames=count), KINDS["writers"]])
        assert np.array_equal(read_back(rig, read("*.h5")), FRAMES[:count])
    assert_shows(rig / "out.h5", FRAMES[:count])
    assert names_in(rig.folder) == ["out.h5", *(f"out_w0{number}.h5" for number in range(min(count, 3)))]


def test_many_writers_parts_and_commits(rig):
    """The mappings outgrow their room, and the places for their versions are used again."""
    frames = random_frames((2500, 3), np.uint8)
    np.save(rig / "long.npy", frames)
    sinks = [write("wide.h5", writers=64), write("p{part}.h5", frames_per_file=60, master="long.h5")]
    rig.run([read("long.npy", shape=[3], slots=1), *sinks])
    for name in ("wide.h5", "long.h5"):
        assert_shows(rig / name, frames)
        assert (rig / name).stat().st_size < 2**24


def test_folder_can_be_moved_and_names_stay_text(rig):
    folders = ["run/{stream}", str(rig / "run/100%")]
    sinks = [
        write("run/masters/{stream}.h5", folders=folders),
        write("run/%b{stream}{part}.h5", frames_per_file=20, master="run/masters/{stream}-parts.h5"),
    ]
    for _ in range(2):
        rig.run([read("in.npy", stream_name="5%b é"), *(sink | {"overwrite": True} for sink in sinks)])
    (rig / "run").rename(rig / "moved")
    for name in ("5%b é.h5", "5%b é-parts.h5"):
        assert_shows(rig / "moved/masters" / name, FRAMES)
        assert np.array_equal(read_back(rig, read(f"moved/masters/{name}")), FRAMES)
    (rig / "moved/100%/5%b é_w01.h5").unlink()
    assert "_w01.h5" in refusal(rig, "moved/masters/5%b é.h5")


def test_files_from_another_disk_can_be_gathered(rig, other_disk):
    rig.run([read("in.npy"), write("out.h5", folders=[".", other_disk])])
    (rig / "all").mkdir()
    for name in ("out.h5", "out_w00.h5"):
        (rig / name).rename(rig / "all" / name)
    assert_shows(rig / "all/out.h5", FRAMES)
    shutil.move(other_disk / "out_w01.h5", rig / "all")
    assert_shows(rig / "all/out.h5", FRAMES)
    assert np.array_equal(read_back(rig, read("all/out.h5")), FRAMES)


@pytest.fixture
def other_disk(rig):
    folder = rig / f"/dev/shm/framewire-test-{os.getpid()}"
    if folder.parent.stat().st_dev == rig.folder.stat().st_dev:
        pytest.skip("the tests' folder is on /dev/shm")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ({"writers": 4, "folders": ["a", "b"]}, {"writers": 2}, ["out.h5", "out_w00.h5", "out_w01.h5"]),
        ({"writers": 3}, {"folders": ["a", "."]}, ["a/out_w00.h5", "out.h5", "out_w01.h5"]),
        ({"writers": 3}, {}, ["out.h5"]),
        ({}, {"writers": 2}, ["out.h5", "out_w00.h5", "out_w01.h5"]),
    ],
)
def test_replacement_takes_the_old_data_files_and_no_others(rig, old, new, left):
    rig.run([read("old.npy"), write("out.h5", **old), write("out_w07.h5")])
    (rig / "out.h5").chmod(0o600)
    rig.run([read("in.npy"), write("out.h5", overwrite=True, **new)])
    assert names_in(rig.folder) == sorted([*left, "out_w07.h5"])
    assert {(rig / name).stat().st_mode & 0o777 for name in left} == {0o600}
    assert_shows(rig / "out.h5", FRAMES)


def test_replacement_of_parts_by_fewer(rig):
    rig.run([read("in.npy"), KINDS["both"]])
    rig.run([read("old.npy", frames=6), KINDS["both"] | {"overwrite": True}])
    assert_shows(rig / "out.h5", OLD[:6])
    assert names_in(rig.folder) == [
        "a/0000_w00.h5",
        "a/0000_w01.h5",
        "a/0001_w00.h5",
        "out.h5",
        "p/0000.h5",
        "p/0001.h5",
    ]


def test_link_stands_for_its_target(rig):
    (rig / "disk").mkdir()
    (rig / "out.h5").symlink_to("disk/real.h5")
    for source, frames in (("old.npy", OLD), ("in.npy", FRAMES)):
        rig.run([read(source), write("out.h5", writers=2, overwrite=True)])
        assert names_in(rig.folder) == ["disk/real.h5", "disk/real_w00.h5", "disk/real_w01.h5", "out.h5"]
        for name in ("out.h5", "disk/real.h5"):
            assert_shows(rig / name, frames)
            assert np.array_equal(read_back(rig, read(name)), frames)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("owner", ["nobody", "a master that was renamed"])
def test_file_in_the_way_is_left_alone(rig, overwrite, owner):
    if owner == "nobody":
        rig.run([read("old.npy"), write("out_w01.h5"), *[write("out.h5")] * overwrite])
    else:
        rig.run([read("old.npy"), KINDS["writers"]])
        (rig / "out.h5").rename(rig / "kept.h5")
    before = {name: (rig / name).read_bytes() for name in names_in(rig.folder)}
    log = rig.run([read("in.npy"), KINDS["writers"] | {"overwrite": overwrite}], status=2).log
    assert ".h5' exists already" in log
    assert "out_w0" in log
    assert before == {name: (rig / name).read_bytes() for name in names_in(rig.folder)}


@pytest.mark.parametrize("kind", ["writers", "parts"])
@pytest.mark.parametrize("mistake", ["another recording's", "swapped"])
def test_wrong_file_under_a_right_name_is_refused(rig, kind, mistake):
    one, other = ("out_w00.h5", "out_w01.h5") if kind == "writers" else ("part0000.h5", "part0001.h5")
    rig.run([read("in.npy"), KINDS[kind]])
    (rig / one).rename(rig / "aside")
    if mistake == "swapped":
        (rig / other).rename(rig / one)
    else:
        for name in names_in(rig.folder):
            (rig / name).unlink()
        rig.run([read("in.npy"), KINDS[kind]])
    (rig / "aside").rename(rig / other)
    assert "is not the file that was recorded under that name" in refusal(rig, "out.h5")


def test_data_files_without_their_master_are_refused(rig):
    rig.run([read("in.npy"), KINDS["writers"]])
    assert "read their master" in refusal(rig, "out_w*.h5")


def test_replacing_a_copy_of_a_master_leaves_the_originals_frames(rig):
    rig.run([read("old.npy"), write("one/out.h5", folders=["a", "b"])])
    shutil.copytree(rig / "one", rig / "two")
    log = rig.run([read("in.npy"), write("two/out.h5", folders=["a", "b"], overwrite=True)], status=2).log
    assert "other 'folders'" in log
    rig.run([read("in.npy"), write("two/out.h5", overwrite=True)])
    assert_shows(rig / "one/out.h5", OLD)
    assert_shows(rig / "two/out.h5", FRAMES)


def test_more_files_than_h5py_keeps_open_are_warned_of(rig):
    sink = write("p{part}.h5", frames_per_file=3, writers=60, master="out.h5")
    assert rig.run([read("in.npy"), sink]).log.count("'ulimit -n'") == 1


def test_data_files_count_as_the_steps_files(rig):
    rig.run([read("in.npy"), KINDS["writers"]])
    assert "is an input" in refused_by_check(rig, [read("out_w02.h5"), write("out.h5", overwrite=True)])
    assert "too; give each" in refused_by_check(rig, [read("in.npy"), write("x.h5", writers=2), write("x_w01.h5")])
    same = write("x{part}.h5", frames_per_file=2, master="x0000.h5")
    assert "too; give each" in refused_by_check(rig, [read("in.npy"), same])


@pytest.mark.parametrize("kind", ["writers", "parts"])
def test_readable_while_it_is_written(rig, h5py, kind):
    sink = KINDS[kind] | ({"frames_per_file": 100} if kind == "parts" else {})
    steps = [read("in.npy", rate=500, loop=True), sink, {"type": "stats", "path": "progress.csv"}]
    node = rig.start(steps)
    wait_until(lambda: (rig / "out.h5").exists() and (rig / "out.h5").stat().st_size > 2**20, "a commit")
    assert "another process is recording" in rig.run(steps, status=2).log
    lengths = set()
    while len(lengths) < 8:
        with h5py.File(rig / "out.h5") as file:
            found = file["entry/data/data"][()]
        assert np.array_equal(found, FRAMES[np.arange(len(found)) % 50])
        lengths.add(len(found))
    assert np.array_equal(read_back(rig, read("out.h5", frames=7)), FRAMES[:7])
    assert_shows(rig / "out.h5", FRAMES[np.arange(node.stop().report["frames"]["completed"]) % 50])


def test_service_records_each_stream_and_keeps_nothing_open(rig):
    address = new_address("shm")
    service = rig.serve([receive(address), write("{stream}.h5", folders=["a/{stream}", "b"], overwrite=True)])
    counts = []
    for name, source in (("x", "old.npy"), ("y", "old.npy"), ("x", "in.npy")):
        rig.run([read(source, stream_name=name), send(address)])
        counts.append(len(counts) + 1)
        wait_until(lambda: service.log.count("ok: ") == counts[-1], "the stream's end")
    assert not [link for link in (rig / f"/proc/{service.process.pid}/fd").iterdir() if ".h5" in str(link.resolve())]
    service.stop()
    assert_shows(rig / "x.h5", FRAMES)
    assert_shows(rig / "y.h5", OLD)


@pytest.mark.parametrize(
    ("sink", "reason"),
    [
        (write("out.npy", writers=2), "or write .h5"),
        (write("out.raw", folders=["a"]), "or write .h5"),
        (write("out.h5", writers=0), "from 1 to 64"),
        (write("out.h5", writers=1, folders=["a", "b"]), "make it 2 or more"),
        (write("out.h5", folders=[]), "a list of folders"),
        (write("out.h5", folders=["in.npy"]), "is not a folder"),
        (write("out.h5", master="all.h5"), "'path' is the master"),
        (write("{part}.npy", frames_per_file=2, master="all.h5"), "only HDF5"),
        (write("{part}.h5", frames_per_file=2, master="all.npy"), "end its name in .h5"),
        (write("{part}.h5", frames_per_file=2, master="all{part}.h5"), "leave {part} out"),
        (write("{part}/x.h5", frames_per_file=2, folders=["a"]), "different names"),
        (write("{stream}/x.h5", folders=["a", "b/{stream}"]), "put {stream} in each folder"),
        (write("{part}.h5", frames_per_file=2, master="{stream}-all.h5"), "put {stream} in 'path' too"),
        (write("{part}.h5", frames_per_file=2, master="0001.h5"), "the name of a part"),
        (write("out.h5", writers=2) | {"from": "stats.rows"}, "this is a table"),
    ],
)
def test_wrong_keys(rig, sink, reason):
    assert reason in refused_by_check(rig, [generate(1), {"type": "stats"}, sink])
