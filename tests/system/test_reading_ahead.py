"""Frames that are read on several threads are those that others' readers find, in their order."""

import gzip

import numpy as np
import pytest
from files import module
from harness import await_frames, random_frames, read, recorded_ids, write
from test_compressed import PACKED, chunks_of, frames_of

# Large enough to be read in parallel, and no multiple of anything.
SIDES = (263, 257)
FRAMES = random_frames((24, *SIDES), np.uint16) >> 12
CHUNK = (1, *SIDES)


@pytest.fixture
def h5py():
    module("hdf5plugin")
    return module("h5py")


def read_in_parallel(node):
    return node.step("read").get("summary", {}).get("read_in_parallel", 0)


def assert_fetches(rig, path, expected, parallel=None, options=None, **keys):
    """All of them in parallel, unless `parallel` says how many."""
    node = rig.run([read(path, **keys), write("back.npy", overwrite=True)], **options or {})
    assert np.array_equal(np.load(rig / "back.npy"), expected)
    assert read_in_parallel(node) == (len(expected) if parallel is None else parallel)


def some_frames(random, count):
    dtype = np.dtype(random.choice(["u1", "i2", "u4", "f4", "f8", "c8"]))
    frames = random_frames((count, *random.integers(256, 300, 2)), dtype, random.integers(1000))
    return frames >> 8 * dtype.itemsize - 4 if dtype.kind in "iu" else frames.round(-1)


@pytest.mark.parametrize("slots", [1, 3, "auto"])
def test_a_frame_in_several_pieces(rig, device, slots):
    frames = random_frames((5, 2111, 2003), np.uint16)
    np.save(rig / "in.npy", frames.astype(">u2"))
    keys = {"slots": slots, "memory": "gpu" if device == "cuda" else "host", "frames": [1, 5]}
    assert_fetches(rig, "in.npy", frames[1:], options={"settings": {"device": device}}, **keys)


def test_frames_that_are_regrouped_reordered_or_widened(rig):
    for index, part in enumerate(np.split(FRAMES, [5, 6, 17])):
        np.save(rig / f"in{index}.npy", part)
    assert_fetches(rig, "in*.npy", np.tile(FRAMES, (3, 1, 1)), loop=3)
    assert_fetches(
        rig, "in*.npy", FRAMES.reshape(8, 3, *SIDES).transpose(0, 3, 1, 2), shape=[3, *SIDES], axes=[2, 0, 1]
    )
    np.save(rig / "half.npy", FRAMES.astype("f2"))
    assert_fetches(rig, "half.npy", FRAMES)
    (rig / "in.raw").write_bytes(b"abc" + b"".join(b"header!" + frame.tobytes() for frame in FRAMES))
    assert_fetches(rig, "in.raw", FRAMES, shape=SIDES, dtype="u16", offset=3, frame_header=7)


def test_frames_that_cannot_be_fetched_come_in_their_turn(rig):
    for index, part in enumerate(np.split(FRAMES, 6)):
        np.save(rig / f"in{index}.npy", np.asfortranarray(part) if index in (2, 5) else part)
    assert_fetches(rig, "in*.npy", FRAMES, parallel=16)


def test_gaps_and_stamps_stay_with_their_frames(rig):
    np.save(rig / "in.npy", FRAMES)
    means = FRAMES.mean((1, 2))
    kept = np.flatnonzero(means >= np.median(means))
    veto = {"type": "veto", "field": "stats.mean", "at_least": float(np.median(means))}
    rig.run([read("in.npy"), {"type": "stats"}, veto, write("kept.npy")])
    assert_fetches(rig, "kept.npy", np.tile(FRAMES[kept], (2, 1, 1)), loop=2, rate=500)
    assert recorded_ids(rig / "back.npy") == [*kept, *(kept + len(FRAMES))]
    assert (rig / "back.npy.frames.csv").read_text().startswith((rig / "kept.npy.frames.csv").read_text())


def test_a_file_that_is_cut_meanwhile_stops_frames_that_were_read_early(rig):
    np.save(rig / "in.npy", FRAMES)
    node = rig.start([read("in.npy", rate=50, loop=True), write("out.npy")])
    await_frames(rig / "out.npy", 2)
    with (rig / "in.npy").open("r+b") as file:
        file.truncate(FRAMES.nbytes // 2)
    node.finish(2)
    got = np.load(rig / "out.npy")
    assert np.array_equal(got, FRAMES[np.arange(len(got)) % len(FRAMES)])
    assert f"frame {len(got)}: " in node.log


def test_cbf_and_edf(rig):
    fabio = module("fabio")
    for index, frame in enumerate(FRAMES[:6].astype("i4")):
        fabio.cbfimage.CbfImage(frame).write(str(rig / f"in{index}.cbf"))
        fabio.edfimage.EdfImage(frame).write(str(rig / "one.edf"))
        (rig / f"in{index}.edf.gz").write_bytes(gzip.compress((rig / "one.edf").read_bytes(), 1))
    for pattern in ("in*.cbf", "in*.edf.gz"):
        assert_fetches(rig, pattern, FRAMES[:6])


@pytest.mark.parametrize("seed", range(8))
def test_tiff(rig, seed):
    random = np.random.default_rng(seed)
    frames = some_frames(random, 5) if seed else random_frames((2, 1500, 1501), np.uint16) >> 12
    options = {"compression": "zlib" if seed % 2 == 0 else None, "byteorder": random.choice(["<", "<", ">"])}
    options |= {"tile": (48, 80)} if seed % 3 == 2 else {"rowsperstrip": random.integers(1, 300)}
    module("tifffile").imwrite(rig / "in.tif", frames, photometric="minisblack", **options)
    assert_fetches(rig, "in.tif", frames)


def test_tiff_planes_that_no_page_lists(rig):
    for order in "<>":
        module("tifffile").imwrite(rig / "in.tif", FRAMES, imagej=True, truncate=True, byteorder=order)
        assert_fetches(rig, "in.tif", FRAMES)


@pytest.mark.parametrize("seed", range(20))
def test_hdf5(rig, h5py, seed):
    random, plugins = np.random.default_rng(seed), module("hdf5plugin")
    frames = some_frames(random, 7)
    filters = [{}, {}, {"compression": 1}, {"compression": "lzf"}, plugins.LZ4(), plugins.Zstd(), plugins.Blosc()]
    filters += [plugins.Bitshuffle(), plugins.Bitshuffle(cname="zstd"), plugins.Bitshuffle(cname="none")]
    tile = frames.shape[1:] if random.random() < 0.4 else random.integers(30, 256, 2)
    layout = {"chunks": (random.choice([1, 1, 3, 7]), *tile), "shuffle": seed >= 10, **filters[seed % 10]}
    # Each has another kind of index.
    layout["maxshape"] = [None, (None, *frames.shape[1:]), (None, None, None)][seed % 3]
    versions = ("earliest" if seed % 4 == 0 else "v110", "v110")
    with h5py.File(rig / "in.h5", "w", libver=versions, userblock_size=512 * (seed % 2)) as file:
        file.create_dataset("data", data=frames, **(layout if seed > 1 else {}))
    assert_fetches(rig, "in.h5", frames)


def test_hdf5_chunks_that_are_stored_otherwise(rig, h5py):
    expected = FRAMES.copy()
    expected[7] = 9
    with h5py.File(rig / "in.h5", "w") as file:
        data = file.create_dataset("data", FRAMES.shape, "u2", chunks=CHUNK, compression=1, shuffle=True, fillvalue=9)
        data[:7], data[8:] = FRAMES[:7], FRAMES[8:]
        data.id.write_direct_chunk((3, 0, 0), FRAMES[3].tobytes(), filter_mask=3)
        data.id.write_direct_chunk((4, 0, 0), FRAMES[4].view("u1").reshape(-1, 2).T.tobytes(), filter_mask=2)
    assert_fetches(rig, "in.h5", expected, parallel=23, unwritten="fill")


@pytest.mark.parametrize("sink", [PACKED, write("out.h5")], ids=["as chunks", "decoded"])
def test_frames_before_a_damaged_one_arrive(rig, h5py, sink):
    with h5py.File(rig / "in.h5", "w") as file:
        data = file.create_dataset("data", data=FRAMES, chunks=CHUNK, **module("hdf5plugin").Bitshuffle())
        for index in (13, 15):
            data.id.write_direct_chunk((index, 0, 0), data.id.read_direct_chunk((index, 0, 0))[1][:-999])
    log = rig.run([read("in.h5", first_id=100), sink], status=2).log
    assert "frame 113: " in log
    assert "in.h5' is damaged" in log
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES[:13])


def save_sources(rig, shares, growing=False):
    """In blocks that framewire would not choose. Returns the chunks by frame."""
    chunks = {}
    for index, share in enumerate(shares):
        with module("h5py").File(rig / f"part{index}.h5", "w") as file:
            options = {"chunks": CHUNK, "maxshape": (None, *SIDES) if growing else None}
            file.create_dataset(
                "entry/data/data", data=FRAMES[share], **options, **module("hdf5plugin").Bitshuffle(512)
            )
        chunks |= dict(zip(np.arange(len(FRAMES))[share], chunks_of(rig / f"part{index}.h5"), strict=True))
    return [chunks[index] for index in sorted(chunks)]


def assert_passes_chunks(rig, path, chunks, **options):
    node = rig.run([read(path), {**PACKED, "overwrite": True}], **options)
    assert chunks_of(rig / "out.h5") == chunks
    assert read_in_parallel(node) == len(FRAMES)
    assert_fetches(rig, path, FRAMES, options=options)


SHARES = {
    "in turn": [slice(index, None, 5) for index in range(5)],
    "in blocks": [slice(0, 7), slice(7, 8), slice(8, 24)],
    "backwards": [slice(12, 24), slice(0, 12)],
    "more than descriptors": [slice(index, None, 12) for index in range(12)],
}


@pytest.mark.parametrize("name", SHARES)
@pytest.mark.parametrize("singly", [False, True])
def test_chunks_of_a_virtual_dataset(rig, h5py, name, singly):
    chunks = save_sources(rig, SHARES[name])
    layout = h5py.VirtualLayout(FRAMES.shape, "u2")
    for index, share in enumerate(SHARES[name]):
        source = h5py.VirtualSource(f"part{index}.h5", "entry/data/data", FRAMES[share].shape)
        for target, taken in zip(range(24)[share], range(24), strict=False) if singly else [(share, ...)]:
            layout[target] = source[taken]
    with h5py.File(rig / "in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert_passes_chunks(rig, "in.h5", chunks, prefix=["prlimit", "--nofile=40"])


@pytest.mark.parametrize("numbered", [False, True])
def test_chunks_of_unlimited_mappings(rig, h5py, numbered):
    """Three sources take turns at two frames, or each numbered one has the next four."""
    turns = np.arange(24) // (4 if numbered else 2) % (6 if numbered else 3)
    chunks = save_sources(rig, [turns == index for index in np.unique(turns)], growing=True)
    endless = h5py.h5s.UNLIMITED

    def blocks(start, stride, length):
        space = h5py.h5s.create_simple(FRAMES.shape, (endless, *SIDES))
        space.select_hyperslab((start, 0, 0), (endless, 1, 1), (stride, 1, 1), (length, *SIDES))
        return space

    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if numbered:
        creation.set_virtual(blocks(0, 4, 4), b"part%b.h5", b"entry/data/data", h5py.h5s.create_simple((4, *SIDES)))
    for index in range(0 if numbered else 3):
        creation.set_virtual(blocks(2 * index, 6, 2), b"part%d.h5" % index, b"entry/data/data", blocks(0, 1, 1))
    with h5py.File(rig / "in.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, blocks(0, 1, 1), dcpl=creation)
    assert_passes_chunks(rig, "in.h5", chunks)


def test_chunks_of_linked_files_and_of_a_glob(rig, h5py):
    chunks = save_sources(rig, SHARES["in blocks"])
    with h5py.File(rig / "master.h5", "w") as file:
        for index in range(3):
            file[f"entry/data/data_{index + 1:06}"] = h5py.ExternalLink(f"part{index}.h5", "entry/data/data")
    for path in ("master.h5", "part*.h5"):
        assert_passes_chunks(rig, path, chunks)


@pytest.mark.parametrize("seed", range(6))
def test_any_virtual_dataset_is_as_h5py_reads_it(rig, h5py, seed):
    """Whole frames, single images and halves, with overlaps and holes."""
    random = np.random.default_rng(seed)
    with h5py.File(rig / "parts.h5", "w") as file:
        file["plain"], file["image"], file["wide"] = FRAMES, FRAMES[5] + 1, FRAMES.astype("u4") + 2
        file.create_dataset("packed", data=FRAMES + 3, chunks=(2, 100, 257), compression=1)
        sources = {name: h5py.VirtualSource(file[name]) for name in file}
    layout = h5py.VirtualLayout((20, *SIDES), "u2")
    for name, place in (("plain", 0), ("packed", 1)):
        start, step = random.integers(1, 3, 2)
        layout[place:18:2] = sources[name][start : start + 9 * step : step]
    places = random.choice(np.arange(2, 20), 4, replace=False)
    layout[places[0]] = sources["image"]
    layout[places[1]] = sources["wide"][3]
    layout[places[2], :100] = sources["plain"][7, 50:150]
    layout[places[3]] = sources["packed"][9]
    with h5py.File(rig / "in.h5", "w") as file:
        # Frame by frame, as overlaps elsewhere would keep the library from filling a hole.
        expected = np.array(list(file.create_virtual_dataset("data", layout, fillvalue=77)))
    overlaps = set(places[places < 18])
    parallel = 18 - len(overlaps) + sum(places[[0, 3]] >= 18)
    assert_fetches(rig, "in.h5", expected, parallel=parallel)
    assert_fetches(rig, "in.h5", expected[:2][None], shape=[2, *SIDES], frames=1)


def test_chunks_that_dwarf_their_frames_are_left_to_the_library(rig, h5py):
    with h5py.File(rig / "in.h5", "w") as file:
        file.create_dataset("data", data=FRAMES[:2], maxshape=[None] * 3, chunks=(1, 3000, 3000), compression="lzf")
    assert_fetches(rig, "in.h5", FRAMES[:2], parallel=0)
