"""Every plane that a TIFF file declares, as tifffile finds them."""

import numpy as np
import pytest
from files import assert_good_part, assert_reads, attributes_of, cut, refusal
from harness import random_frames

tifffile = pytest.importorskip("tifffile", reason="no tifffile")
FRAMES = random_frames((6, 21, 37), np.uint16)


def save(path, frames, **options):
    tifffile.imwrite(path, frames, **{"photometric": "minisblack", **options})


def set_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("name", ["in.stk", "in.tif"])
def test_metamorph_stack(rig, name):
    times = [1, 1, 2450000, 1, 2450000, 1] * len(FRAMES)
    tags = [(33628, 4, 2, [0, 0], True), (33629, 5, 3 * len(FRAMES), times, True)]
    save(rig / name, FRAMES, truncate=True, rowsperstrip=4, extratags=tags, metadata={"x": 0}, byteorder="<")
    set_tags(rig / name, ImageDescription="Exposure: 10 ms")
    # The tag's count is that of the planes, though each has three fractions.
    entry = np.array([33629 + (5 << 16), 3 * len(FRAMES)], "<u4")
    (rig / name).write_bytes(
        (rig / name).read_bytes().replace(entry.tobytes(), (entry // [1, 3]).astype("<u4").tobytes())
    )
    assert_reads(rig, name, tifffile.imread(rig / name))
    assert_reads(rig, name, FRAMES)
    cut(rig / name, -1)
    assert_good_part(rig, name, FRAMES[:5], "declares a stack of 6 planes")


@pytest.mark.parametrize(
    "options",
    [
        {"truncate": True},
        {"truncate": True, "byteorder": ">", "rowsperstrip": 4, "description": "a note of the user's"},
        {"truncate": True, "imagej": True},
        {"volumetric": True},
        {"volumetric": True, "truncate": True, "byteorder": ">"},
        {"volumetric": True, "rowsperstrip": 4, "compression": "zlib", "predictor": True, "byteorder": ">"},
        {"volumetric": True, "tile": (16, 16)},
        {"volumetric": True, "tile": (2, 16, 32), "compression": "zlib"},
        {"planarconfig": "separate", "rowsperstrip": 5},
        {"planarconfig": "separate", "truncate": True},
        {"planarconfig": "separate", "tile": (16, 16), "compression": "zlib"},
        {"planarconfig": "separate", "volumetric": True, "rowsperstrip": 5, "bigtiff": True},
        {"planarconfig": "separate", "volumetric": True, "tile": (2, 16, 16)},
    ],
    ids=str,
)
def test_planes_that_have_no_page_of_their_own(rig, options):
    save(rig / "in.tif", FRAMES.reshape(2, 3, 21, 37), **options)
    assert_reads(rig, "in.tif", FRAMES)


@pytest.mark.parametrize(
    "options", [{}, {"truncate": True}, {"tile": (16, 16), "compression": "zlib"}, {"volumetric": True}], ids=str
)
def test_interleaved_grey_samples(rig, options):
    save(rig / "in.tif", np.moveaxis(FRAMES.reshape(2, 3, 21, 37), 1, -1), planarconfig="contig", **options)
    assert_reads(rig, "in.tif", FRAMES)


def test_colour_and_alpha_are_no_frames(rig):
    save(rig / "colour.tif", FRAMES[:3], photometric="rgb", planarconfig="separate")
    assert "colour" in refusal(rig, "colour.tif").replace("colour.tif", "")
    save(rig / "grey.tif", FRAMES[:2], planarconfig="separate", extrasamples=["unassalpha"])
    assert "alpha" in refusal(rig, "grey.tif").replace(str(rig.folder), "")


def test_several_series_and_their_thumbnails(rig):
    with tifffile.TiffWriter(rig / "in.tif") as file:
        file.write(random_frames((4, 4, 3), "u1"), photometric="rgb", subfiletype=1)
        file.write(FRAMES[:2], subifds=1)
        file.write(FRAMES[:2, ::2, ::2], subfiletype=1)
        file.write(FRAMES[0, ::4, ::4], subfiletype=1)
    for part in (FRAMES[2:4], FRAMES[4:]):
        save(rig / "in.tif", part, truncate=True, append=True)
    assert_reads(rig, "in.tif", FRAMES)


@pytest.mark.parametrize("description", ['{"shape": [4, 21, 37]}', '{"shape": [9, 42, 74]}', "ImageJ=1.5\nimages=4\n"])
def test_a_description_that_was_copied_to_each_page(rig, description):
    with tifffile.TiffWriter(rig / "in.tif") as file:
        for frame in FRAMES:
            file.write(frame, description=description, metadata=None)
    assert_reads(rig, "in.tif", FRAMES)


def test_a_page_of_another_size_ends_the_good_part(rig):
    save(rig / "in.tif", FRAMES)
    save(rig / "in.tif", FRAMES[0, :9], append=True)
    assert_good_part(rig, "in.tif", FRAMES, "page 7 is 9 x 37 u16")


@pytest.mark.parametrize("bits", [*range(2, 8), *range(9, 16)])
def test_packed_samples(rig, bits):
    """tifffile needs imagecodecs to pack them, so NumPy does."""
    signed = bits % 3 == 0
    values = FRAMES[0] >> 16 - bits
    rows = np.unpackbits(values.astype(">u2").view("u1").reshape(21, 37, 2), axis=-1)[..., -bits:].reshape(21, -1)
    packed = np.packbits(rows, axis=-1).view("i1" if signed else "u1")
    save(
        rig / "in.tif", packed, rowsperstrip=4, metadata=None, byteorder="<>"[bits % 2], compression=bits % 5 and "zlib"
    )
    set_tags(rig / "in.tif", ImageWidth=37, BitsPerSample=bits)
    if signed:
        values = FRAMES[0].view("i2") >> 16 - bits
    assert_reads(rig, "in.tif", values[None].astype(f"{'i' if signed else 'u'}{1 + bits // 8}"))


@pytest.mark.parametrize("options", [{}, {"tile": (16, 16)}], ids=str)
def test_one_bit_masks(rig, options):
    save(rig / "in.tif", FRAMES > 40000, photometric=None, **options)
    assert_reads(rig, "in.tif", tifffile.imread(rig / "in.tif").astype("u1"))


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">", "truncate": True}, {"tile": (16, 16), "byteorder": ">"}], ids=str
)
def test_half_floats(rig, options):
    halves = random_frames(FRAMES.shape, np.float16)
    save(rig / "in.tif", halves, **options)
    assert_reads(rig, "in.tif", halves.astype("f4"))


@pytest.mark.parametrize(
    ("dtype", "options", "rule"),
    [
        ("i4", {"extratags": [(272, "s", 0, "PILATUS 300K, S/N 3-0101", True)]}, "< 0"),
        ("i4", {"description": "# Pixel_size 172e-6 m x 172e-6 m\r\n# Count_cutoff 1048575 counts\r\n"}, "< 0"),
        ("u2", {"description": "# Detector: Dectris EIGER2 1M"}, "= 65535"),
        ("i4", {"description": "Geiger counts, less the dark"}, "none"),
        ("u2", {}, "none"),
    ],
)
def test_invalid_pixels_by_the_header(rig, dtype, options, rule):
    save(rig / "in.tif", random_frames((4, 5), dtype), **options)
    assert attributes_of(rig, "in.tif").get("invalid", "none") == rule


def test_pages_split_off_a_stack_keep_its_description(rig):
    frames = random_frames((3, 9, 13), np.uint16)
    (rig / "split").mkdir()
    for number, frame in enumerate(frames):
        options = {"description": "ImageJ=1.53c\nimages=3\nslices=3\n", "metadata": None, "compression": "zlib"}
        tifffile.imwrite(rig / f"split/{number}.tif", frame, **options)
    assert_reads(rig, "split", frames)
