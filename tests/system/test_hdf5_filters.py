"""Chunks that the reference filters have compressed, and forms that are newer than the library."""

import struct

import numpy as np
import pytest
from files import module, read_back, refusal
from harness import DATA, framewire, random_frames, read, write

FRAMES = random_frames((3, 211, 193), np.uint16) >> 12
CHUNK = (1, 211, 193)
FILTERS = {
    "lzf": lambda plugins: {"compression": "lzf"},
    "zstd": lambda plugins: plugins.Zstd(),
    "blosc": lambda plugins: plugins.Blosc(),
    "bitshuffle-zstd": lambda plugins: plugins.Bitshuffle(cname="zstd"),
    "bitshuffle-lz4": lambda plugins: plugins.Bitshuffle(),
}


def save(path, frames, **options):
    with module("h5py").File(path, "w") as file:
        file.create_dataset("data", data=frames, chunks=(1, *frames.shape[1:]), **options)


def first_chunk(path):
    with module("h5py").File(path) as file:
        skipped, chunk = file["data"].id.read_direct_chunk((0, 0, 0))
    assert not skipped
    return chunk


@pytest.mark.parametrize("codec", ["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"])
def test_blosc(rig, codec):
    for shuffle in range(3):
        save(rig / "in.h5", FRAMES, **module("hdf5plugin").Blosc(cname=codec, shuffle=shuffle))
        assert np.array_equal(read_back(rig, read("in.h5")), FRAMES)


@pytest.mark.parametrize("name", FILTERS)
def test_frames_that_shrink_little_much_or_not_at_all(rig, name):
    sparse = np.zeros((1, 211, 193), "u4")
    sparse[0, 5, 7] = 1
    frames = np.concatenate([FRAMES[:1], sparse, random_frames(CHUNK, np.uint32)])
    for others in ({}, {"shuffle": True, "fletcher32": True}):
        save(rig / "in.h5", frames, **FILTERS[name](module("hdf5plugin")), **others)
        assert np.array_equal(read_back(rig, read("in.h5")), frames)


@pytest.mark.parametrize("name", FILTERS)
def test_chunk_of_the_wrong_length(rig, name):
    options = FILTERS[name](module("hdf5plugin"))
    wrong = []
    for frames in (FRAMES[:, 1:], np.tile(FRAMES, 2), np.zeros((1, 2048, 2048), "u2")):
        save(rig / "other.h5", frames, **options)
        wrong.append(first_chunk(rig / "other.h5"))
    save(rig / "in.h5", FRAMES, **options)
    for chunk in (*wrong, first_chunk(rig / "in.h5")[:-9], b"\xff"):
        with module("h5py").File(rig / "in.h5", "a") as file:
            file["data"].id.write_direct_chunk((2, 0, 0), chunk)
        assert "a compressed chunk is" in rig.run([read("in.h5"), write("out.npy", overwrite=True)], status=2).log


@pytest.mark.parametrize(("plugin", "name"), [("Blosc2", "32026 (Blosc2)"), ("Zfp", "32013 (ZFP)"), ("BZip2", "bzip2")])
def test_other_filters_are_named(rig, plugin, name):
    save(rig / "in.h5", FRAMES.astype("f4"), **getattr(module("hdf5plugin"), plugin)())
    log = refusal(rig, "in.h5")
    assert name in log and "h5repack" in log


@pytest.mark.parametrize("name", ["latest_gzip.h5", "complex_latest.h5"])
def test_hdf5_2_is_read_or_named(rig, name):
    if not (DATA / "field" / name).exists():
        pytest.skip(f"no {name} in {DATA}")
    h5py = module("h5py")
    with h5py.File(rig / "master.h5", "w") as file:
        file["data"] = h5py.ExternalLink(str(DATA / "field" / name), "entry/data/data")
    for path in (DATA / "field" / name, "master.h5"):
        result = framewire("check", rig.config([read(path)]))
        assert result.returncode == 0 or ("HDF5 2.0" in result.stderr and "damaged" not in result.stderr)


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_a_damaged_version_is_not_taken_for_a_newer_one(rig, monkeypatch, libver):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # libhdf5 leaks a header that fails its checksum.
    with module("h5py").File(rig / "in.h5", "w", libver=(libver, "v110")) as file:
        offset = file.create_dataset("data", data=FRAMES).id.get_offset()
    content = bytearray((rig / "in.h5").read_bytes())
    content[content.index(struct.pack("<BQQ", 1, offset, FRAMES.nbytes)) - 1] = 9
    (rig / "in.h5").write_bytes(content)
    assert "is damaged" in refusal(rig, "in.h5")
