"""Files that end early, and files whose names do not tell their format."""

import bz2
import gzip
import struct

import numpy as np
import pytest
from files import assert_good_part, assert_reads, cut, module, refusal
from harness import random_frames, read, write

FRAMES = random_frames((5, 32, 40), np.uint16)
RAW = {"shape": [32, 40], "dtype": "u16"}


def save_tiff(path, frames, **options):
    module("tifffile").imwrite(path, frames, photometric="minisblack", **options)


def save_pages(path, frames):
    with module("tifffile").TiffWriter(path) as file:
        for frame in frames:
            file.write(frame, metadata=None, compression="zlib")


def save_edf(path, frames):
    image = module("fabio.edfimage").EdfImage(frames[0])
    for frame in frames[1:]:
        image.append_frame(data=frame)
    image.write(str(path))


def save_hdf5(path, frames):
    with module("h5py").File(path, "w", userblock_size=512) as file:
        file["data"] = frames


STACKS = {
    "a.raw": lambda path, frames: frames.tofile(path),
    "a.npy": np.save,
    "a.mrc": lambda path, frames: module("mrcfile").write(path, frames),
    "a.edf": save_edf,
    "pages.tif": save_pages,
    "shaped.tif": save_tiff,
    "imagej.tif": lambda path, frames: save_tiff(path, frames, imagej=True),
    "volume.tif": lambda path, frames: save_tiff(path, frames, volumetric=True),
}


@pytest.mark.parametrize("name", STACKS)
def test_frames_takes_the_good_part(rig, name):
    keys = RAW if name.endswith(".raw") else {}
    STACKS[name](rig / name, FRAMES)
    cut(rig / name, (rig / name).stat().st_size * 7 // 10)
    assert_good_part(rig, name, FRAMES[:3], "is no whole number" if keys else "is truncated", **keys)
    assert "'frames: [1, 3]'" in refusal(rig, name, frames=[1, 4], **keys)


@pytest.mark.parametrize("keep", [0, 10])
@pytest.mark.parametrize("name", ["a.raw", "a.npy", "a.mrc", "a.edf", "pages.tif"])
def test_last_file_of_a_glob_is_empty_or_just_begun(rig, name, keep):
    for number in range(3):
        STACKS[name](rig / f"{number}{name}", FRAMES[2 * number :][:2])
    cut(rig / f"2{name}", keep)
    assert_good_part(rig, f"?{name}", FRAMES[:4], f"2{name}' is ", **(RAW if name.endswith(".raw") else {}))


def test_part_of_an_image_is_no_frame_but_part_of_a_capture_has_some(rig):
    np.save(rig / "in.npy", FRAMES.astype("u1").astype("f2").ravel())
    cut(rig / "in.npy", -1)
    assert "frames:" not in refusal(rig, "in.npy")
    assert_good_part(rig, "in.npy", FRAMES[:4].astype("u1").astype("f4"), "is truncated", shape=[32, 40])


def test_tiff_that_ends_inside_a_link(rig):
    save_pages(rig / "in.tif", FRAMES)
    with module("tifffile").TiffFile(rig / "in.tif") as file:
        page = file.pages[2]
        cut(rig / "in.tif", page.offset + 2 + 12 * len(page.tags) + 1)
    assert_good_part(rig, "in.tif", FRAMES[:2], "is truncated")


def test_pipe_that_ends_inside_a_frame(rig):
    (rig / "in.raw").write_bytes(b"".join(b"head" + frame.tobytes() for frame in FRAMES)[: 2 * 2564 + 4])
    with (rig / "in.raw").open("rb") as pipe:
        node = rig.run([read("-", frame_header=4, **RAW), write("out.npy")], status=2, stdin=pipe)
    assert "'frames: 2'" in node.log
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:2])


def bytes_of(content):
    return lambda path, frames: path.write_bytes(content + frames.tobytes())


KNOWN = {
    "a.tif": (save_tiff, "extension .tif"),
    "a.npy": (np.save, "extension .npy"),
    "a.h5": (save_hdf5, "extension .h5"),
    "a.mrc": (STACKS["a.mrc"], "extension .mrc"),
    "a.edf": (save_edf, "extension .edf"),
    "a.cbf": (lambda path, frames: module("fabio.cbfimage").CbfImage(frames[0]).write(str(path)), "extension .cbf"),
    "a.wav": (
        lambda path, frames: module("scipy.io.wavfile").write(path, 8000, frames.ravel().view("i2")),
        "extension .wav",
    ),
    "a.npz": (np.savez, "unzip"),
    "a.gz": (bytes_of(gzip.compress(b"frames")), "gunzip"),
    "a.bz2": (bytes_of(bz2.compress(b"frames")), "bunzip2"),
    "a.png": (bytes_of(b"\x89PNG\r\n\x1a\n"), "PNG image"),
    "a.pcap": (bytes_of(struct.pack("<IHH", 0xA1B2C3D4, 2, 4)), "packet capture"),
    "a.pcapng": (bytes_of(struct.pack("<IIIH", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1)), "packet capture"),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_format_is_never_taken_for_raw(rig, name):
    save, remedy = KNOWN[name]
    save(rig / name, FRAMES)
    (rig / name).rename(rig / "scan_0001")
    other = "b.npy" if name == "a.tif" else "b.tif"
    (rig / other).symlink_to("scan_0001")
    for path, keys in (("scan_0001", {}), ("scan_0001", {"shape": [1], "dtype": "u8"}), (other, {})):
        log = refusal(rig, path, **keys).replace(str(rig.folder), "")
        assert remedy in log
        assert "raw" not in log


def test_an_offset_says_that_the_bytes_are_meant(rig):
    np.save(rig / "in.npy", FRAMES)
    content = np.fromfile((rig / "in.npy").rename(rig / "in.bin"), "u1")
    keys = {"shape": [content.size], "dtype": "u8"}
    with (rig / "in.bin").open("rb") as pipe:
        assert "carries a NumPy file" in rig.run([read("-", **keys), write("piped.raw")], status=2, stdin=pipe).log
    rig.run([read("in.bin", offset=0, **keys), write("own.raw")])
    assert_reads(rig, "own.raw", content[None], **keys)


@pytest.mark.parametrize("name", ["in.wav", "in.stk", "in.edf"])
def test_bare_data_under_a_formats_extension(rig, name):
    FRAMES.tofile(rig / name)
    assert_reads(rig, name, FRAMES, **RAW)
