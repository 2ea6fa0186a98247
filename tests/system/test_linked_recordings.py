"""Recordings that are read and replaced through symbolic links."""

import json
import shutil

import numpy as np
import pytest
from harness import await_frames, random_frames, read, recorded_ids, status_of, write
from recordings import EXTENSIONS, Stream, replayed

# The first frames are the same, as two dark ones are, so that no status can tell the files apart.
OLD, NEW = (random_frames((4, 64, 64), np.uint16, seed) for seed in (1, 2))
NEW[0] = OLD[0]


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "old.npy", OLD)
    np.save(rig / "new.npy", NEW)
    (rig / "disk").mkdir()


def identity(rig, path):
    back = replayed(rig, path)
    return back["frames"], back["ids"], back["name"], back["gaps"]


def of_new():
    return [frame.tobytes() for frame in NEW], [500, 501, 502, 503], "new", {}


def write_new(rig, path):
    rig.run([read("new.npy", first_id=500, stream_name="new"), write(path, overwrite=True)])


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_link_is_read_and_replaced_as_its_target(rig, extension):
    real, between, latest = (f"{stem}.{extension}" for stem in ("disk/real", "disk/between", "latest"))
    stream = Stream(OLD, [None, "late", None, None, None], attributes={"invalid": "= 7", "columns.unit": "m"})
    stream.play(rig, [write(real)])
    (rig / between).symlink_to(f"real.{extension}")
    (rig / latest).symlink_to(between)
    back = replayed(rig, latest)
    assert (back["ids"], back["times"], back["gaps"]) == (stream.ids, stream.times, stream.gaps)
    assert (back["name"], back["attributes"]) == (stream.name, stream.attributes)

    write_new(rig, latest)
    assert identity(rig, real) == identity(rig, latest) == of_new()
    assert [path.is_symlink() for path in rig.folder.glob("latest*")] == [True]


def test_a_link_to_a_file_that_is_yet_to_be_written(rig):
    rig.run([read("old.npy"), write("disk/real.npy")])
    (rig / "disk/real.npy").unlink()
    (rig / "latest.npy").symlink_to("disk/real.npy")
    write_new(rig, "latest.npy")
    assert identity(rig, "disk/real.npy") == identity(rig, "latest.npy") == of_new()


@pytest.mark.parametrize("named", ["meta", "data"])
@pytest.mark.parametrize("linked", [["meta", "data"], []], ids=["both", "one"])
def test_either_name_of_a_sigmf_pair(rig, named, linked):
    rig.run([read("old.npy", first_id=100), write("disk/real.sigmf-meta")])
    for half in linked or [named]:
        (rig / f"latest.sigmf-{half}").symlink_to(f"disk/real.sigmf-{half}")
    assert identity(rig, f"latest.sigmf-{named}") == identity(rig, "disk/real.sigmf-meta")
    write_new(rig, f"latest.sigmf-{named}")
    assert identity(rig, f"latest.sigmf-{named}") == identity(rig, "disk/real.sigmf-meta") == of_new()
    assert all(path.is_symlink() for path in rig.folder.glob("latest*"))


@pytest.mark.parametrize("extension", ["npy", "tif", "sigmf-meta"])
def test_list_that_an_earlier_release_put_beside_the_link(rig, extension):
    """That wrote no status, and left the target's old list. SigMF's samples went beside the link too."""
    real, latest = rig / f"disk/real.{extension}", rig / f"latest.{extension}"
    rig.run([read("old.npy", first_id=100), write(real)])
    write_new(rig, latest)
    times = replayed(rig, latest)["times"]
    for status in rig.folder.rglob("*.framewire.json"):
        status.unlink()
    latest.replace(real)
    latest.symlink_to(real)
    back = replayed(rig, latest)
    assert (back["frames"], back["ids"], back["times"]) == (*of_new()[:2], times)

    rig.run([read("old.npy", first_id=900), write(latest, overwrite=True)])
    assert latest.is_symlink() and replayed(rig, latest)["ids"] == [900, 901, 902, 903]


def test_list_beside_a_link_gives_way_to_the_targets_status(rig):
    rig.run([read("old.npy", first_id=100), write("first.npy")])
    shutil.copy(rig / "first.npy.frames.csv", rig / "latest.npy.frames.csv")
    write_new(rig, "disk/real.npy")
    (rig / "latest.npy").symlink_to("disk/real.npy")
    assert identity(rig, "latest.npy") == of_new()


def test_store_in_which_every_file_is_a_link(rig):
    write_new(rig, "out.npy")
    for number, path in enumerate(sorted(rig.folder.glob("out.npy*"))):
        path.symlink_to(path.rename(rig / f"disk/{number}{path.suffix}"))
    assert identity(rig, "out.npy") == of_new()


def test_table_has_its_status_beside_the_target(rig):
    rig.run([read("old.npy", stream_name="old"), {"type": "stats", "path": "disk/real.csv"}])
    (rig / "latest.csv").symlink_to("disk/real.csv")
    rig.run([read("new.npy", stream_name="new", frames=3), {"type": "stats", "path": "latest.csv", "overwrite": True}])
    status = status_of(rig / "disk/real.csv")
    assert (status["stream"], status["frames"]) == ("new", 3)
    assert [path.is_symlink() for path in rig.folder.glob("latest*")] == [True]


def test_unfinished_recording_is_no_map_by_a_link_either(rig):
    rig.run([read("old.npy"), write("disk/dark.npy")])
    status = rig / "disk/dark.npy.framewire.json"
    status.write_text(json.dumps(status_of(rig / "disk/dark.npy") | {"status": "interrupted", "finished": False}))
    (rig / "dark.npy").symlink_to("disk/dark.npy")
    steps = [read("new.npy"), {"type": "correct", "dark": "dark.npy"}, write("out.npy")]
    assert "is an unfinished recording" in rig.run(steps, status=2).log


def test_killed_recording_is_taken_up_through_its_link(rig):
    (rig / "latest.npy").symlink_to("disk/real.npy")
    sink = write("latest.npy", overwrite=True)
    node = rig.start([read("new.npy", loop=25, rate=20), sink])
    await_frames(rig / "disk/real.npy", 3)
    node.kill()
    assert rig.run([read("new.npy", loop=25), sink]).report["completed_earlier"] >= 3
    assert np.array_equal(np.load(rig / "disk/real.npy"), np.tile(NEW, (25, 1, 1)))
    assert recorded_ids(rig / "disk/real.npy") == list(range(100))
