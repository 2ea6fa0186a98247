"""What detectors write in HDF5: series, stopped ones too, and what says which pixels are not data."""

import base64
import json
import operator
import re
import shutil
import zlib

import numpy as np
import pytest
from files import cut, module, read_back, refusal
from harness import random_frames, read, write

FRAMES = random_frames((10, 9, 13), np.uint16) >> 4
MASK = np.random.default_rng(2).choice(np.array([0, 0, 0, 0, 1, 2, 256, 1 << 31, 1 << 31 | 8], "u4"), FRAMES.shape[1:])
MASKED = MASK & 0xFFFF != 0
DETECTOR = "entry/instrument/detector"


@pytest.fixture
def h5py():
    return module("h5py")


def edit(path, **options):
    return module("h5py").File(path, "a", **options)


def data_file(rig, number, frames, first=None, **options):
    with module("h5py").File(rig / f"scan_{number}.h5", "w", **options) as file:
        data = file.create_dataset("entry/data/data", data=frames, chunks=(1, *frames.shape[1:]), compression="gzip")
        data.attrs["image_nr_low"] = first or 4 * number - 3


def eiger(rig, frames=FRAMES, links=True, virtual=None, **fields):
    """A master, with data files of four frames. `virtual` is the type of a dataset that has them all."""
    h5py = module("h5py")
    layout = h5py.VirtualLayout(frames.shape, virtual or frames.dtype)
    with h5py.File(rig / "master.h5", "w") as file:
        for number, first in enumerate(range(0, len(frames), 4), 1):
            own = frames[first : first + 4]
            data_file(rig, number, own)
            layout[first : first + len(own)] = h5py.VirtualSource(f"scan_{number}.h5", "entry/data/data", own.shape)
            if links:
                file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"scan_{number}.h5", "entry/data/data")
        if virtual:
            file.require_group("entry/data").create_virtual_dataset("data", layout)
        file[f"{DETECTOR}/detectorSpecific/flatfield"] = np.ones(frames.shape[1:], "f4")
        for name, value in fields.items():
            file[f"{DETECTOR}/{name}"] = value


def nexus(rig, frames, **fields):
    with module("h5py").File(rig / "in.nxs", "w") as file:
        file["scan/plot/counts"] = frames
        for name, kind in {"": "entry", "plot": "data", "id1": "instrument", "id1/camera": "detector"}.items():
            file.require_group(f"scan/{name}").attrs["NX_class"] = f"NX{kind}"
        file["scan/plot"].attrs["signal"] = "counts"
        for name, value in fields.items():
            file[f"scan/id1/camera/{name}"] = value


def invalid_in(rig, path, **keys):
    """Which pixels the stream's attributes rule out, as docs/protocol.md explains them."""
    rig.run([read(path, **keys), write("out.h5", overwrite=True)])
    with module("h5py").File(rig / "out.h5") as file:
        frames, facts = file["entry/data/data"][()], json.loads(file["entry/framewire/attributes"][()])
    invalid = np.zeros(frames.shape, bool)
    for sign, value in re.findall(r"(<|>=|=) ([^,]+)", facts.get("invalid", "")):
        invalid |= {"<": operator.lt, ">=": operator.ge, "=": operator.eq}[sign](frames.astype("f8"), float(value))
    if "invalid.mask" in facts:
        pixels, text = facts["invalid.mask"].split(":")
        bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(text)), "u1"), bitorder="little")
        invalid |= np.resize(bits[: int(pixels)], frames.shape) != 0
    return invalid


def assert_good_part(rig, path, count, cause, **keys):
    log = refusal(rig, path, **keys)
    assert cause in log and f"'frames: {count}'" in log
    assert f"'frames: [1, {count}]'" in refusal(rig, path, frames=[1, count + 1], **keys)
    assert np.array_equal(read_back(rig, read(path, frames=count, **keys)), FRAMES[:count])


@pytest.mark.parametrize("virtual", [None, "u2"])
@pytest.mark.parametrize("signal", [None, "data", "data_000001"])
def test_a_master_needs_no_dataset(rig, signal, virtual):
    eiger(rig, virtual=virtual, **{"detectorSpecific/nimages": 5, "detectorSpecific/ntrigger": 2})
    if signal:
        with edit(rig / "master.h5") as file:
            file["entry/data"].attrs["signal"] = signal
    assert np.array_equal(read_back(rig, read("master.h5")), FRAMES)
    assert np.array_equal(read_back(rig, read("master.h5", dataset="/entry/data")), FRAMES)
    assert np.array_equal(read_back(rig, read("master.h5", dataset="/entry/data/data_000002")), FRAMES[4:8])


def test_a_virtual_dataset_of_some_frames_is_not_the_series(rig, h5py):
    eiger(rig)
    layout = h5py.VirtualLayout(FRAMES[:4].shape, "u2")
    layout[:] = h5py.VirtualSource("scan_1.h5", "entry/data/data", FRAMES[:4].shape)
    with edit(rig / "master.h5") as file:
        file["entry/data"].create_virtual_dataset("data", layout)
    assert np.array_equal(read_back(rig, read("master.h5")), FRAMES)


def test_fewer_frames_than_were_planned(rig):
    plan = {"detectorSpecific/nimages": 10, "detectorSpecific/ntrigger": 10}
    eiger(rig, **plan)
    assert_good_part(rig, "master.h5", 10, "10 of the 100 frames")
    assert np.array_equal(read_back(rig, read("master.h5", dataset="/entry/data/data_00000[12]")), FRAMES[:8])
    eiger(rig, **plan, **{"detectorSpecific/trigger_mode": "exte"})
    assert np.array_equal(read_back(rig, read("master.h5")), FRAMES)


def leave_open(rig):
    data_file(rig, 3, FRAMES[8:], libver="latest")
    with edit(rig / "scan_3.h5", libver="latest") as file:
        file.flush()
        shutil.copy(rig / "scan_3.h5", rig / "copy")
    (rig / "copy").rename(rig / "scan_3.h5")


def leave_unwritten(rig):
    with module("h5py").File(rig / "scan_2.h5", "w") as file:
        data = file.create_dataset("entry/data/data", FRAMES[4:8].shape, "u2", chunks=(1, 5, 13))
        data[:2], data[2, :5], data[3] = FRAMES[4:6], FRAMES[6, :5], FRAMES[7]


STOPS = {
    "missing": (lambda rig: (rig / "scan_3.h5").unlink(), 8, "missing"),
    "hole": (lambda rig: (rig / "scan_2.h5").unlink(), 4, "missing"),
    "cut": (lambda rig: cut(rig / "scan_3.h5", -9), 8, "truncated"),
    "empty": (lambda rig: cut(rig / "scan_3.h5", 0), 8, "is empty"),
    "open": (leave_open, 8, "open for writing"),
    "unwritten": (leave_unwritten, 6, "only 7 of the 8 chunks"),
    "short": (lambda rig: data_file(rig, 2, FRAMES[4:7]), 7, ""),
}


@pytest.mark.parametrize("virtual", [None, "u2"])
@pytest.mark.parametrize("stop", STOPS)
def test_the_good_part_of_a_stopped_series(rig, stop, virtual):
    harm, count, cause = STOPS[stop]
    eiger(rig, virtual=virtual)
    harm(rig)
    assert_good_part(rig, "master.h5", count, cause)


def test_data_files_of_a_stopped_series(rig):
    eiger(rig)
    cut(rig / "scan_3.h5", -9)
    assert_good_part(rig, "scan_*.h5", 8, "truncated")
    for name in ("scan_1.h5", "scan_3.h5"):
        assert "is an input" in rig.run([read("master.h5", frames=8), write(name, overwrite=True)], status=2).log


def test_a_link_that_is_left_out(rig):
    eiger(rig)
    with edit(rig / "master.h5") as file:
        del file["entry/data/data_000002"]
    assert_good_part(rig, "master.h5", 4, "lacks frames between")


@pytest.mark.parametrize("sliced", [False, True])
def test_writers_that_took_turns(rig, h5py, sliced):
    layout = h5py.VirtualLayout(FRAMES.shape, "u2")
    for turn, written in enumerate([5, 3]):
        data_file(rig, turn, FRAMES[turn::2][:written], 1)
        source = h5py.VirtualSource(f"scan_{turn}.h5", "entry/data/data", (5, 9, 13))
        layout[turn::2] = source[:5] if sliced else source
    with edit(rig / "all.h5") as file:
        file.create_virtual_dataset("data", layout)
    assert_good_part(rig, "all.h5", 7, "not all that are mapped")


def test_part_of_an_image_is_no_frame(rig):
    with edit(rig / "in.h5") as file:
        file.create_dataset("data", (9, 13), "u2", chunks=(3, 13))[:6] = FRAMES[0, :6]
    assert "only 2 of the 3 chunks" in refusal(rig, "in.h5", frames=1)


def with_marks(dtype, mark):
    frames = (FRAMES >> 5).astype(dtype)
    frames[FRAMES % 5 == 0] = mark
    return frames


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_an_eiger_marks_pixels_with_its_types_maximum(rig, dtype):
    frames = with_marks(dtype, np.iinfo(dtype).max)
    marked = FRAMES % 5 == 0
    eiger(rig, frames, bit_depth_readout=8, bit_depth_image=8 * frames.itemsize)
    assert np.array_equal(invalid_in(rig, "master.h5"), marked)
    assert np.array_equal(invalid_in(rig, "scan_*.h5"), marked)
    for virtual in (dtype, "i4", "f4"):
        eiger(rig, frames, links=False, virtual=virtual)
        assert np.array_equal(invalid_in(rig, "master.h5"), marked)


def test_narrow_values_in_a_wide_type(rig):
    frames = with_marks("u4", 65535)
    eiger(rig, frames, bit_depth_image=16)
    assert np.array_equal(invalid_in(rig, "master.h5"), frames == 65535)
    eiger(rig, frames, bit_depth_image=32, bit_depth_readout=16)
    assert not invalid_in(rig, "master.h5").any()
    nexus(rig, frames.astype("u2"), bit_depth_readout=16)
    assert not invalid_in(rig, "in.nxs").any()


def test_a_masters_mask(rig, h5py):
    with edit(rig / "meta.h5") as file:
        file.create_dataset("mask", data=MASK, **module("hdf5plugin").Bitshuffle())
    eiger(rig, **{"detectorSpecific/pixel_mask": h5py.ExternalLink("meta.h5", "mask")})
    assert (invalid_in(rig, "master.h5") == MASKED).all()
    assert (invalid_in(rig, "master.h5", dataset="/entry/data/data_000003", axes=[1, 0]) == MASKED.T).all()
    assert not invalid_in(rig, "master.h5", invalid="none").any()
    for name in ("pixel_mask", "flatfield"):
        assert not invalid_in(rig, "master.h5", dataset=f"{DETECTOR}/detectorSpecific/{name}").any()
    (rig / "meta.h5").unlink()
    assert "pixel_mask is not used" in rig.run([read("master.h5")]).log


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_limits_are_valid_themselves(rig, dtype):
    frames = (FRAMES % 9).astype(dtype) - 3
    nexus(rig, frames, saturation_value=4, underload_value=[-1], pixel_mask=MASK.astype("i4"))
    assert np.array_equal(invalid_in(rig, "in.nxs"), (frames > 4) | (frames < -1) | MASKED)
    nexus(rig, frames, saturation_value=0, underload_value=0)
    assert not invalid_in(rig, "in.nxs").any()


def test_masks_of_other_shapes(rig):
    each = FRAMES % 40 == 0
    nexus(rig, FRAMES, pixel_mask=each)
    assert (invalid_in(rig, "in.nxs") == each.any(0)).all()
    modules = FRAMES.reshape(5, 2, 9, 13)
    nexus(rig, modules, pixel_mask=MASK[None], pixel_mask_2=each[:2], pixel_mask_applied=True)
    assert (invalid_in(rig, "in.nxs") == each[:2] | MASKED).all()
    nexus(rig, FRAMES[:, :5], pixel_mask=MASK, saturation_value=3000)
    assert np.array_equal(invalid_in(rig, "in.nxs"), FRAMES[:, :5] > 3000)


def test_each_dataset_has_its_own_detector(rig, h5py):
    nexus(rig, FRAMES, pixel_mask=MASK, data=h5py.SoftLink("/scan/plot/counts"))
    with edit(rig / "in.nxs") as file:
        other = file.create_group("scan/id1/other")
        other.attrs["NX_class"] = "NXdetector"
        other["data"], other["saturation_value"] = FRAMES, 2000
        file["scan/result/data"] = FRAMES.astype("f4")
    with edit(rig / "outer.h5") as file:
        file["frames"] = h5py.ExternalLink("in.nxs", "/scan/id1/other/data")
    assert (invalid_in(rig, "in.nxs") == MASKED).all()
    assert np.array_equal(invalid_in(rig, "in.nxs", dataset="/scan/id1/other/data"), FRAMES > 2000)
    assert np.array_equal(invalid_in(rig, "outer.h5"), FRAMES > 2000)
    assert not invalid_in(rig, "in.nxs", dataset="/scan/result").any()


def test_a_glob_of_a_master_and_its_data_files_gives_each_frame_once(rig):
    eiger(rig)
    assert np.array_equal(read_back(rig, read("[ms]*.h5")), FRAMES)


def test_a_glob_of_data_files_that_lacks_one(rig):
    eiger(rig)
    assert "lacks images 5 to 8" in refusal(rig, "scan_[13].h5")
    assert np.array_equal(read_back(rig, read("scan_[13].h5", missing_parts="allow")), FRAMES[[0, 1, 2, 3, 8, 9]])


@pytest.mark.parametrize("virtual", ["u4", "i8"])
def test_an_eiger_that_is_known_only_by_name_behind_a_wider_virtual_dataset(rig, virtual):
    eiger(rig, np.where(MASKED, 65535, FRAMES).astype("u2"), links=False, virtual=virtual, description="Eiger 16M")
    for path in rig.folder.glob("scan_*.h5"):
        with edit(path) as file:
            del file["entry/data/data"].attrs["image_nr_low"]
    assert (invalid_in(rig, "master.h5") == MASKED).all()


@pytest.mark.parametrize(
    ("field", "name", "dtype", "mark"),
    [
        ("description", "Dectris Pilatus 2M", "i4", -2),
        ("description", "Eiger 16M", "i4", -1),
        ("model", "Eiger2", "u2", 65535),
    ],
)
def test_detectors_that_nexus_only_names(rig, field, name, dtype, mark):
    nexus(rig, np.where(MASKED, mark, FRAMES.astype(dtype)).astype(dtype), **{field: name})
    assert (invalid_in(rig, "in.nxs") == MASKED).all()
