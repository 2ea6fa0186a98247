"""Globs of HDF5 files that link to each other, or that keep their frames under different names."""

import numpy as np
import pytest
from files import assert_reads, module, refusal
from harness import random_frames

FRAMES = random_frames((12, 5, 7), np.uint16)


def save(path, name, data):
    with module("h5py").File(path, "a") as file:
        file[name] = data


def link(path, name, target, there="data"):
    save(path, name, module("h5py").ExternalLink(target, there))


def save_view(path, pieces):
    """A virtual dataset of a part of each run in turn."""
    h5py = module("h5py")
    sources = [h5py.VirtualSource(f"run_{run}.h5", "data", FRAMES[:4].shape)[part] for run, part in pieces]
    layout = h5py.VirtualLayout((sum(source.shape[0] for source in sources), *sources[0].shape[1:]), "u2")
    first = 0
    for source in sources:
        layout[first : first + source.shape[0]] = source
        first += source.shape[0]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)


@pytest.fixture
def runs(rig):
    for run in range(3):
        save(rig / f"run_{run}.h5", "data", FRAMES[4 * run : 4 * run + 4])
    return rig


@pytest.mark.parametrize(
    "parts", [[np.s_[:1]], [np.s_[::2]], [np.s_[:, :3]], [np.s_[:2], np.s_[:2]]], ids=["first", "odd", "crop", "twice"]
)
def test_a_view_of_some_values_does_not_stand_for_its_sources(runs, parts):
    save_view(runs / "preview.h5", [(run, part) for run in range(3) for part in parts])
    log = refusal(runs, "*.h5")
    assert "preview.h5' takes frames from" in log and "run_0.h5', which the glob matches too" in log
    assert_reads(runs, "run*.h5", FRAMES)


def test_a_view_of_all_values_does(runs):
    save_view(runs / "all.h5", [(run, part) for run in (1, 2) for part in (np.s_[:1], np.s_[1:])])
    assert_reads(runs, "*.h5", FRAMES)
    link(runs / "top.h5", "data", "all.h5")
    assert_reads(runs, "*.h5", FRAMES)


def test_a_link_is_read_in_the_place_of_its_target(runs):
    link(runs / "run_9_notes.h5", "data", "run_0.h5")
    assert_reads(runs, "*.h5", FRAMES)
    link(runs / "summary.h5", "data", "run_0.h5")
    log = refusal(runs, "*.h5")
    assert "and so does" in log and "run_9_notes.h5" in log and "summary.h5" in log


def test_a_link_to_other_than_the_frames(runs):
    save(runs / "run_1.h5", "dark", FRAMES[:1])
    link(runs / "z.h5", "data", "run_1.h5", "dark")
    assert "but not all that it has" in refusal(runs, "*.h5", dataset="data")


def test_a_view_that_skips_a_file(runs):
    save_view(runs / "ends.h5", [(0, np.s_[:]), (2, np.s_[:])])
    assert "run_1.h5' between them" in refusal(runs, "*.h5")


def test_a_file_with_frames_of_its_own_that_skips_one(runs):
    link(runs / "run_2.h5", "data_before", "run_0.h5")
    assert "run_1.h5' between them" in refusal(runs, "*.h5", dataset="data*")


def test_views_of_a_file_that_is_not_matched(runs):
    save_view(runs / "half_1.h5", [(0, np.s_[:2])])
    save_view(runs / "half_2.h5", [(0, np.s_[2:])])
    assert_reads(runs, "half_*.h5", FRAMES[:4])


def test_the_only_arrays_have_different_names(rig):
    save(rig / "a1.h5", "exchange/data", FRAMES[:8])
    save(rig / "a2.h5", "exchange/data_dark", FRAMES[8:])
    log = refusal(rig, "*.h5")
    assert "'/exchange/data_dark'" in log and "'/exchange/data'" in log and "'dataset: /'" in log
    assert_reads(rig, "*.h5", FRAMES, dataset="/")


@pytest.mark.parametrize("names", [("entry/data", "entry_0002/data"), ("9.1/data", "10.1/data"), ("iron/x", "zinc/x")])
def test_names_that_differ_in_a_number_or_the_files_own(rig, names):
    save(rig / "iron.h5", names[0], FRAMES[:8])
    save(rig / "zinc.h5", names[1], FRAMES[8:])
    assert_reads(rig, "*.h5", FRAMES)


def test_files_that_say_which_are_their_frames(rig):
    for name, signal, frames in (("a.h5", "before", FRAMES[:8]), ("b.h5", "after", FRAMES[8:])):
        with module("h5py").File(rig / name, "w") as file:
            file[f"entry/{signal}"] = frames
            file["entry"].attrs["signal"] = signal
    assert_reads(rig, "*.h5", FRAMES)
