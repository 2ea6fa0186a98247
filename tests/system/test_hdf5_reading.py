"""Reading HDF5 that h5py and the reference filters have written."""

import os
import struct
import zlib

import numpy as np
import pytest
from files import cut, module, read_back, refusal
from harness import await_frames, random_frames, read, write

FRAMES = random_frames((6, 67, 131), np.uint16) >> 6


@pytest.fixture
def h5py():
    return module("h5py")


def save(path, name="data", data=FRAMES, **options):
    with module("h5py").File(path, "a") as file:
        file.create_dataset(name, data=data, **options)


def save_virtual(path, sources, shape=FRAMES.shape):
    """`sources` maps a file to the place of its dataset `data` in the whole."""
    h5py = module("h5py")
    layout = h5py.VirtualLayout(shape, np.uint16)
    for name, place in sources.items():
        layout[place] = h5py.VirtualSource(name, "data", np.empty(shape)[place].shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)


@pytest.mark.parametrize(
    "options",
    [{}, {"dtype": ">u2"}, {"chunks": (4, 16, 50), "compression": "gzip", "shuffle": True}, {"chunks": (2, 67, 131)}],
    ids=str,
)
def test_layouts(rig, options):
    save(rig / "Scan é.H5", **options)
    assert np.array_equal(read_back(rig, read("Scan é.H5")), FRAMES)
    assert np.array_equal(read_back(rig, read("Scan é.H5", shape=[6, 67])), FRAMES.reshape(-1, 6, 67))


@pytest.mark.parametrize(
    ("dtype", "name", "options"),
    [
        ("u1", "Bitshuffle", {}),
        (">u2", "Bitshuffle", {"nelems": 136}),
        ("u4", "Bitshuffle", {"cname": "none"}),
        ("f8", "Bitshuffle", {}),
        ("c16", "Bitshuffle", {}),
        ("u4", "LZ4", {"nbytes": 5000}),
    ],
    ids=str,
)
def test_detectors_filters(rig, dtype, name, options):
    frames = (random_frames((3, 211, 193), np.uint8) // 3).astype(dtype)
    save(rig / "in.h5", data=frames, chunks=(1, 211, 193), **getattr(module("hdf5plugin"), name)(**options))
    assert np.array_equal(read_back(rig, read("in.h5")), frames)


def test_types(rig):
    values = random_frames((2, 5, 7), np.complex64)
    pairs = np.rec.fromarrays([FRAMES[:2], FRAMES[2:4]], dtype=[("Q", ">i2"), ("I", ">i2")])
    arrays = {"complex": values.astype(">c8"), "pairs": pairs, "mask": FRAMES > 500, "half": FRAMES.astype("f2")}
    for name, array in arrays.items():
        save(rig / "in.dat", name, array)
    assert np.array_equal(read_back(rig, read("in.dat", dataset="complex")), values)
    assert np.array_equal(read_back(rig, read("in.dat", dataset="pairs", dtype="ci16"))["re"], pairs["I"])
    assert np.array_equal(read_back(rig, read("in.dat", dataset="mask", dtype="u8")), FRAMES > 500)
    assert np.array_equal(read_back(rig, read("in.dat", dataset="half", dtype="f32")), FRAMES)


def test_which_dataset(rig, h5py):
    with h5py.File(rig / "in.nxs", "w") as file:
        file["scan/angles"] = np.arange(6.0)
        file["scan/plot/counts"] = FRAMES
        file["scan/detector/counts"] = file["scan/plot/counts"]
        file["scan/loop"] = h5py.SoftLink("/scan")
    assert np.array_equal(read_back(rig, read("in.nxs")), FRAMES)
    save(rig / "in.nxs", "other/dark", FRAMES[:2])
    assert "/other/dark (2 x 67 x 131 u16), /scan/detector/counts (6 x" in refusal(rig, "in.nxs")
    assert "has no dataset '/drak'; set 'dataset' to one of /other/dark" in refusal(rig, "in.nxs", dataset="drak")
    assert np.array_equal(read_back(rig, read("in.nxs", dataset="/other")), FRAMES[:2])
    with h5py.File(rig / "in.nxs", "a") as file:
        file["scan/plot"].attrs["signal"] = np.bytes_("counts")
    assert np.array_equal(read_back(rig, read("in.nxs")), FRAMES)
    with h5py.File(rig / "in.nxs", "a") as file:
        file.attrs["default"] = "other"
        file["other"].attrs["signal"] = "dark"
    assert np.array_equal(read_back(rig, read("in.nxs")), FRAMES[:2])


def test_external_links(rig, h5py):
    with h5py.File(rig / "master.h5", "w") as file:
        for number, frames in {1: FRAMES[:4], 2: FRAMES[4:]}.items():
            save(rig / f"{number}.h5", data=frames)
            file[f"entry/data_{number:06}"] = h5py.ExternalLink(f"{number}.h5", "data")
    source = read("master.h5", dataset="/entry/data_*")
    assert np.array_equal(read_back(rig, source), FRAMES)
    (rig / "alias.npy").symlink_to("2.h5")
    assert "is an input of step" in rig.run([source, write("alias.npy", overwrite=True)], status=2).log
    (rig / "2.h5").unlink()
    for keys in ({}, {"dataset": "/entry/data_*"}, {"dataset": "/entry/data_000002"}):
        assert "in '2.h5', which is missing" in refusal(rig, "master.h5", **keys)


def test_virtual_dataset_never_gives_zeros(rig):
    places = {"top.h5": np.s_[:, :30], "bottom.h5": np.s_[:, 30:]}
    for name, place in places.items():
        save(rig / name, data=FRAMES[place], compression="gzip")
    save_virtual(rig / "all.h5", places)
    assert np.array_equal(read_back(rig, read("all.h5")), FRAMES)
    cut(rig / "bottom.h5", -9)
    assert "in 'bottom.h5', which is truncated" in refusal(rig, "all.h5")
    (rig / "bottom.h5").unlink()
    assert "in 'bottom.h5', which is missing" in refusal(rig, "all.h5")
    save(rig / "bottom.h5", "renamed")
    assert "in 'bottom.h5', which is missing" in refusal(rig, "all.h5")
    save(rig / "bottom.h5", data=FRAMES[:3, 30:])
    assert "not all that are mapped" in refusal(rig, "all.h5")


def test_more_virtual_sources_than_descriptors(rig):
    frames = random_frames((100, 4, 5), np.uint16)
    for index in range(100):
        save(rig / f"{index}.h5", data=frames[index])
    save_virtual(rig / "all.h5", {f"{index}.h5": index for index in range(100)}, frames.shape)
    assert np.array_equal(read_back(rig, read("all.h5"), prefix=["prlimit", "--nofile=80"]), frames)
    node = rig.start([read("all.h5", rate=50, loop=True), write("out.npy")])
    await_frames(rig / "out.npy", 1)
    (rig / "20.h5").unlink()
    assert "20.h5', which has gone missing" in node.finish(2).log
    kept = np.load(rig / "out.npy")
    assert np.array_equal(kept, frames[np.arange(len(kept)) % 100])


def test_numbered_virtual_sources(rig, h5py):
    space = h5py.h5s.create_simple((0, 67, 131), (h5py.h5s.UNLIMITED, 67, 131))
    space.select_hyperslab((0, 0, 0), (h5py.h5s.UNLIMITED, 1, 1), (2, 1, 1), (2, 67, 131))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"part%b.h5", b"data", h5py.h5s.create_simple((2, 67, 131)))
    with h5py.File(rig / "all.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, space, creation)
    for block in range(3):
        save(rig / f"part{block}.h5", data=FRAMES[2 * block : 2 * block + 2])
    assert np.array_equal(read_back(rig, read("all.h5")), FRAMES)
    (rig / "part1.h5").unlink()
    assert "in 'part1.h5', which is missing" in refusal(rig, "all.h5")
    assert np.array_equal(read_back(rig, read("all.h5", frames=2)), FRAMES[:2])
    (rig / "part2.h5").unlink()
    save(rig / "part1.h5", data=FRAMES[2:3])
    assert "'frames: 3'" in refusal(rig, "all.h5")
    assert np.array_equal(read_back(rig, read("all.h5", frames=3)), FRAMES[:3])


def test_values_in_a_raw_file_of_their_own(rig, h5py):
    FRAMES.tofile(rig / "values.bin")
    save(rig / "in.h5", data=None, shape=FRAMES.shape, dtype="u2", external=[("values.bin", 0, FRAMES.nbytes)])
    assert np.array_equal(read_back(rig, read("in.h5")), FRAMES)
    cut(rig / "values.bin", -2)
    assert "missing or truncated" in refusal(rig, "in.h5")


def test_changed_source_is_another_stream(rig):
    save(rig / "part.h5")
    save_virtual(rig / "all.h5", {"part.h5": np.s_[:]})
    steps = [read("all.h5", rate=100, loop=100), write("out.npy")]
    node = rig.start(steps)
    await_frames(rig / "out.npy", 2)
    node.kill()
    os.utime(rig / "part.h5", (0, 0))
    assert "exists already" in rig.run(steps, status=2).log


def test_file_that_a_detector_is_still_writing(rig, h5py):
    with h5py.File(rig / "in.h5", "w", libver="latest") as file:
        file.create_dataset("data", data=FRAMES, maxshape=(None, 67, 131))
        file.flush()
        assert "open for writing in another program" in refusal(rig, "in.h5")
        file.swmr_mode = True
        assert np.array_equal(read_back(rig, read("in.h5")), FRAMES)


BAD_FILES = {
    "text": (lambda path: path.write_text("these are not frames"), "not an HDF5 file"),
    "short": (lambda path: (save(path), cut(path, -1)), "truncated"),
    "unwritten": (lambda path: save(path, data=None, shape=(10**9, 64, 64), dtype="u2"), "never filled"),
    "no chunks": (lambda path: save(path, data=None, shape=(10**9, 64, 64), dtype="u2", chunks=True), "never filled"),
    "words": (lambda path: save(path, data=np.full((3, 3), b"word")), "no array of numbers"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file(rig, name):
    make, reason = BAD_FILES[name]
    make(rig / "in.h5")
    assert reason in refusal(rig, "in.h5")


@pytest.mark.parametrize(
    ("place", "damage"), [(0, struct.pack(">Q", 1 << 40)), (0, struct.pack(">Q", 8192)), (12, b"\x7f")]
)
def test_damaged_chunk(rig, h5py, place, damage):
    save(rig / "in.h5", chunks=(1, 67, 131), **module("hdf5plugin").Bitshuffle())
    with h5py.File(rig / "in.h5", "a") as file:
        chunk = bytearray(file["data"].id.read_direct_chunk((2, 0, 0))[1])
        chunk[place : place + len(damage)] = damage
        file["data"].id.write_direct_chunk((2, 0, 0), chunk)
    assert "a compressed chunk is" in rig.run([read("in.h5"), write("out.npy")], status=2).log
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:2])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("chunk", [zlib.compress(b"\1" * 100), zlib.compress(bytes(FRAMES[0]))[:-9]], ids=len)
def test_short_gzip_chunk(rig, h5py, shuffle, chunk):
    save(rig / "in.h5", chunks=(1, 67, 131), compression="gzip", shuffle=shuffle)
    with h5py.File(rig / "in.h5", "a") as file:
        file["data"].id.write_direct_chunk((2, 0, 0), chunk)
    assert "is damaged" in rig.run([read("in.h5"), write("out.npy")], status=2).log


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"scaleoffset": 0}], ids=str)
def test_gzip_among_other_filters(rig, options):
    save(rig / "in.h5", compression="gzip", **options)
    assert np.array_equal(read_back(rig, read("in.h5")), FRAMES)


@pytest.mark.parametrize("name", ["half.h5", "virtual.h5"])
def test_unwritten_chunks_are_read_only_on_request(rig, h5py, name):
    with h5py.File(rig / "half.h5", "w") as file:
        file.create_dataset("data", FRAMES.shape, "u2", chunks=(1, 67, 131), fillvalue=7)[:2] = FRAMES[:2]
    save_virtual(rig / "virtual.h5", {"half.h5": np.s_[:]})
    assert "only 2 of the 6 chunks" in refusal(rig, name)
    assert np.array_equal(read_back(rig, read(name, frames=2)), FRAMES[:2])
    frames = read_back(rig, read(name, unwritten="fill"))
    assert np.array_equal(frames[:2], FRAMES[:2]) and (frames[2:] == 7).all()


@pytest.mark.parametrize("chunks", [None, (1, 37, 131)])
@pytest.mark.parametrize("name", ["dead.h5", "virtual.h5"])
def test_a_module_that_wrote_nothing(rig, h5py, name, chunks):
    save(rig / "live.h5", data=FRAMES[:, :30])
    save(rig / "dead.h5", data=None, shape=FRAMES[:, 30:].shape, dtype="u2", chunks=chunks, fillvalue=7)
    save_virtual(rig / "virtual.h5", {"live.h5": np.s_[:, :30], "dead.h5": np.s_[:, 30:]})
    assert "'unwritten: fill'" in refusal(rig, name)
    with h5py.File(rig / name) as file:
        assert np.array_equal(read_back(rig, read(name, unwritten="fill")), file["data"])


def test_only_datasets_that_can_be_read_are_offered(rig):
    save(rig / "first.h5", data=FRAMES[:3])
    save_virtual(rig / "all.h5", {"first.h5": np.s_[:3], "second.h5": np.s_[3:]})
    assert "set 'dataset'" not in refusal(rig, "all.h5", dataset="frames")
    save(rig / "all.h5", "flat", FRAMES[0])
    log = refusal(rig, "all.h5")
    assert "one of /flat (67 x 131 u16). " in log and "'second.h5', which is missing" in log


@pytest.mark.parametrize(("depth", "warnings"), [(32, 0), (33, 1)])
def test_chunks_that_overflow_the_cache(rig, h5py, depth, warnings):
    with h5py.File(rig / "in.h5", "w") as file:
        data = file.create_dataset("data", (depth, 2048, 2048), "u2", chunks=(depth, 64, 128), compression="gzip")
        data[0, :64, :128] = FRAMES[0, :64, :128]
    log = rig.run([read("in.h5", frames=1, unwritten="fill"), write("out.npy")]).log
    assert log.count("h5repack -l /data:CHUNK=1x2048x2048") == warnings
    assert np.array_equal(np.load(rig / "out.npy")[0, :64, :128], FRAMES[0, :64, :128])


@pytest.mark.parametrize("name", ["linked.h5", "virtual.h5"])
def test_another_scans_file_does_not_stand_in_for_a_missing_one(rig, h5py, name):
    (rig / "scan2").mkdir()
    save(rig / "source.h5")
    save_virtual(rig / "scan2/virtual.h5", {"source.h5": np.s_[:]})
    with h5py.File(rig / "scan2/linked.h5", "w") as file:
        file["data"] = h5py.ExternalLink("source.h5", "data")
    assert "is missing" in rig.run([read(f"scan2/{name}")], status=2, cwd=rig.folder).log


@pytest.mark.parametrize(
    "frames", [np.ones((3, 8, 8), [("r", "i4"), ("i", "i4")]), np.ones(4096, np.complex64)], ids=len
)
def test_a_small_image_is_not_taken_for_the_frames(rig, frames):
    save(rig / "in.h5", "frames", frames)
    save(rig / "in.h5", "mask", np.ones((2, 2)))
    assert "set 'dataset'" in refusal(rig, "in.h5")


def test_a_signal_with_numbered_siblings(rig, h5py):
    for number in (1, 2):
        save(rig / "in.h5", f"channel{number}")
    with h5py.File(rig / "in.h5", "a") as file:
        file.attrs["signal"] = "channel1"
    assert "set 'dataset: /channel*'" in rig.run([read("in.h5")]).log


def test_a_recording_keeps_its_radars_facts(rig):
    np.save(rig / "in.npy", random_frames((2, 8, 64), np.complex64))
    chirp = {"type": "pulse_compress", "waveform": {"bandwidth_hz": 1e6, "duration_s": 4e-6}}
    rig.run([read("in.npy", radar={"sample_rate_hz": 2e6}), write("raw.h5"), chirp, write("live.npy")])
    rig.run([read("raw.h5"), chirp, write("replayed.npy")])
    assert np.array_equal(np.load(rig / "live.npy"), np.load(rig / "replayed.npy"))
