"""Reading and writing, checked by NumPy and tifffile."""

import os
import signal
import subprocess

import numpy as np
import pytest
from files import cut, read_back, refusal
from harness import SANITIZED, generate, random_frames, read, recorded_ids, write

tifffile = pytest.importorskip("tifffile", reason="no tifffile")
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "f4", "f8", "c8", "c16"]
FRAMES = random_frames((5, 37, 53), np.uint16)
HALVES = random_frames((5, 37, 53), np.float16)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_through_every_format(rig, dtype):
    frames = random_frames((3, 5, 7), dtype)
    np.save(rig / "in.npy", frames)
    rig.run([read("in.npy"), write("out.npy"), write("out.raw"), write("out.tif")])
    for written in (np.load(rig / "out.npy"), tifffile.imread(rig / "out.tif"), read_back(rig, read("out.tif"))):
        assert written.dtype == frames.dtype
        assert np.array_equal(written, frames)
    assert (rig / "out.raw").read_bytes() == frames.tobytes()
    assert recorded_ids(rig / "out.tif") == [0, 1, 2]


def test_bigtiff_when_asked_for_or_the_length_is_unknown(rig):
    FRAMES.tofile(rig / "in.raw")
    source = read("in.raw", shape=[37, 53], dtype="u16")
    rig.run([source, write("small.tif"), write("asked.btf")])
    with (rig / "in.raw").open("rb") as pipe:
        rig.run([{**source, "path": "-"}, write("unknown.tif")], stdin=pipe)
    for name in ("small.tif", "asked.btf", "unknown.tif"):
        with tifffile.TiffFile(rig / name) as file:
            assert file.is_bigtiff == (name != "small.tif")
            assert np.array_equal(file.asarray(), FRAMES)


def test_complex_integers_are_records(rig):
    pairs = random_frames((4, 6, 8, 2), np.int16)
    pairs.tofile(rig / "iq.bin")
    rig.run([read("iq.bin", shape="6x8", dtype="ci16"), write("iq.npy")])
    assert np.array_equal(read_back(rig, read("iq.npy"))["im"], pairs[..., 1])


@pytest.mark.parametrize(
    "layout",
    [{}, {"tile": (16, 32)}, {"rowsperstrip": 5, "byteorder": ">"}, {"bigtiff": True, "compression": "zlib"}],
    ids=str,
)
def test_tiff_layouts(rig, layout):
    tifffile.imwrite(rig / "Scan é 1.TIFF", FRAMES, photometric="minisblack", **layout)
    assert np.array_equal(read_back(rig, read("Scan é 1.TIFF")), FRAMES)


def test_imagej_stack_with_one_listed_page(rig):
    tifffile.imwrite(rig / "in.tif", FRAMES, imagej=True, truncate=True, byteorder=">")
    assert np.array_equal(read_back(rig, read("in.tif")), FRAMES)


@pytest.mark.parametrize(
    ("array", "keys", "expected"),
    [
        (FRAMES[0], {}, FRAMES[:1]),
        (FRAMES[0, 0], {}, FRAMES[0, :1]),
        (FRAMES.astype(">u2"), {}, FRAMES),
        (np.asfortranarray(FRAMES.astype(">u2")), {}, FRAMES),
        (np.asfortranarray(FRAMES[0]), {}, FRAMES[:1]),
        (np.asfortranarray(FRAMES), {"shape": [53], "frames": [30, 90]}, FRAMES.reshape(-1, 53)[30:90]),
        (HALVES.astype(">f2"), {"dtype": "f32"}, HALVES),
        (np.asfortranarray(HALVES), {"dtype": "f32"}, HALVES),
        (FRAMES, {"axes": [1, 0]}, FRAMES.transpose(0, 2, 1)),
        (FRAMES, {"frames": 2}, FRAMES[:2]),
        (FRAMES, {"frames": [1, 3], "loop": 2}, FRAMES[[1, 2, 1, 2]]),
        (FRAMES, {"shape": [5, 37, 53]}, FRAMES[None]),
        (FRAMES, {"shape": [53], "dtype": "UINT16"}, FRAMES.reshape(-1, 53)),
    ],
)
def test_how_an_array_becomes_frames(rig, array, keys, expected):
    np.save(rig / "in.npy", array)
    assert np.array_equal(read_back(rig, read("in.npy", **keys)), expected)


@pytest.mark.parametrize("path", ["in.raw", "-"])
def test_raw_with_an_offset(rig, path):
    (rig / "in.raw").write_bytes(b"header!" + FRAMES.tobytes())
    source = read(path, shape=[37, 53], dtype="<u2", offset=7, frames=[1, 4])
    with subprocess.Popen(["cat", rig / "in.raw"], stdout=subprocess.PIPE) as cat:
        assert np.array_equal(read_back(rig, source, stdin=cat.stdout), FRAMES[1:4])


@pytest.mark.parametrize("path", ["in.raw", "-"])
@pytest.mark.parametrize("header", [3, 70000])
def test_raw_with_a_header_before_each_frame(rig, path, header):
    (rig / "in.raw").write_bytes(b"first" + b"".join(b"h" * header + frame.tobytes() for frame in FRAMES))
    source = read(path, shape=[37, 53], dtype="u16", offset=5, frame_header=header, frames=[1, 5], axes=[1, 0])
    with subprocess.Popen(["cat", rig / "in.raw"], stdout=subprocess.PIPE) as cat:
        assert np.array_equal(read_back(rig, source, stdin=cat.stdout), FRAMES[1:].transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("path", "dtype", "axes"),
    [
        ("in.raw", "u1", [3, 1, 0, 2]),
        ("-", "u2", [1, 0, 2, 3]),
        ("in.raw", "c16", [0, 3, 2, 1]),
        ("-", "f4", [2, 0, 1, 3]),
    ],
)
def test_raw_in_another_order_of_axes(rig, path, dtype, axes):
    frames = random_frames((3, 2, 35, 1, 41), dtype)
    frames.tofile(rig / "in.raw")
    with (rig / "in.raw").open("rb") as pipe:
        got = read_back(rig, read(path, shape=[2, 35, 1, 41], dtype=f"<{dtype}", axes=axes), stdin=pipe)
    assert np.array_equal(got, [frame.transpose(axes) for frame in frames])


@pytest.mark.parametrize(("axes", "reason"), [([0, 0], "each of a frame's axes once"), ([2, 1, 0], "lists 3 axes")])
def test_axes_must_be_the_frames_own(rig, axes, reason):
    np.save(rig / "in.npy", FRAMES)
    assert reason in refusal(rig, "in.npy", axes=axes)


@pytest.mark.parametrize("shape", [(9, 3, 500, 400), (5000, 30, 40)], ids=str)
def test_fortran_order_in_several_passes(rig, shape):
    frames = random_frames(shape, np.uint64)
    np.save(rig / "in.npy", np.asfortranarray(frames))
    assert np.array_equal(read_back(rig, read("in.npy")), frames)


@pytest.mark.parametrize("path", ["Prüfung [1]", "Prüfung [1]/*.tif", "Pr*/img_*"])
def test_glob_or_folder_in_natural_order(rig, path):
    folder = rig / "Prüfung [1]"
    folder.mkdir()
    for name, frames in {"img_100.tif": FRAMES[4], "img_10.TIF": FRAMES[2:4], "img_2.tif": FRAMES[0]}.items():
        tifffile.imwrite(folder / name, frames, photometric="minisblack")
    tifffile.imwrite(folder / "img_003.tif", FRAMES[1])
    for other in ("._img_1.tif", "notes.txt", "img_2.tif.frames.csv"):
        (folder / other).write_text("not frames")
    assert np.array_equal(read_back(rig, read(path)), FRAMES)
    assert "is an input of step" in rig.run([read(path), write(folder / "img_100.tif", overwrite=True)], status=2).log


@pytest.mark.parametrize(
    "names",
    [
        ["run.tif", "run-1.tif", "run-2.tif", "run-10.tif"],
        ["run.tif", "run (2).tif", "run (10).tif"],
        ["run.tif", "run.part2.tif", "run_1.tif"],
        ["MMStack.ome.tif", "MMStack-1.ome.tif", "MMStack_2.ome.tif"],
        ["run/b.tif", "run-1/a.tif"],
    ],
    ids=str,
)
def test_the_part_without_a_number_comes_first(rig, names):
    for name, frame in zip(names, FRAMES, strict=False):
        (rig / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(rig / "in" / name, frame)
    assert np.array_equal(read_back(rig, read("in/*/*.tif" if "/" in names[0] else "in")), FRAMES[: len(names)])


def test_glob_of_any_format(rig):
    np.save(rig / "a1.npy", FRAMES[0])
    tifffile.imwrite(rig / "a2.tif", FRAMES[1:3], photometric="minisblack")
    np.save(rig / "a3.npy", FRAMES[3:])
    assert np.array_equal(read_back(rig, read("a?.*", frames=[1, 5], loop=2)), FRAMES[[1, 2, 3, 4] * 2])
    np.save(rig / "a4.npy", FRAMES[0].T.copy())
    assert "a4.npy' has frames of 53 x 37 u16" in refusal(rig, "a?.*")
    assert "matches no file" in refusal(rig, "b*.tif")
    (rig / "empty").mkdir()
    assert "no TIFF, CBF or EDF files" in refusal(rig, "empty")


def test_config_as_a_windows_editor_saves_it(rig):
    FRAMES.tofile(rig / "Messung é.BIN")
    lines = ["pipeline:", "- type: read", "  path: Messung é.BIN", "  shape: 37x53", "  dtype: UINT16", "  rate: 1e+5"]
    for encoding in ("utf-8-sig", "utf-16"):
        text = "\r\n".join([*lines, f"- {{type: write, path: {encoding}.NPY}}", ""])
        (rig / "config.YAML").write_bytes(text.encode(encoding))
        rig.start_config(rig / "config.YAML").finish()
        assert np.array_equal(np.load(rig / f"{encoding}.NPY"), FRAMES)


def test_silent_pipe_does_not_block_a_stop(rig):
    os.mkfifo(rig / "pipe")
    node = rig.run([read("pipe", shape=[4], dtype="u8")], arguments=["--seconds", 0.2])
    assert node.report["frames"]["offered"] == 0


def test_frames_per_file(rig):
    np.save(rig / "in.npy", FRAMES)
    rig.run([read("in.npy"), write("new/folder/{part}.npy", frames_per_file=2)])
    parts = sorted((rig / "new/folder").glob("*.npy"))
    assert [recorded_ids(part) for part in parts] == [[0, 1], [2, 3], [4]]
    assert np.array_equal(np.concatenate([np.load(part) for part in parts]), FRAMES)


def test_parts_of_an_earlier_stream(rig):
    (rig / "p0002.npy").write_text("precious")
    assert "p0002.npy' exists" in rig.run([generate(4), write("p{part}.npy", frames_per_file=2)], status=2).log
    node = rig.run([generate(4), write("p{part}.npy", frames_per_file=2, overwrite=True)])
    assert "p0002.npy' and any later parts are an earlier stream's" in node.log
    assert (rig / "p0002.npy").read_text() == "precious"


@pytest.mark.skipif(SANITIZED, reason="takes minutes there")
def test_tiff_of_over_a_million_pages(rig):
    """Each page is a pixel, a byte of padding, and a directory: width, length, bits, the strip's place and size."""
    frames = random_frames((1050, 1000, 1, 1), np.uint8)
    entry = [("tag", "<u2"), ("type", "<u2"), ("count", "<u4"), ("value", "<u4")]
    pages = np.zeros(frames.size, [("pixel", "<u2"), ("count", "<u2"), ("entries", entry, 5), ("next", "<u4")])
    starts = 8 + pages.itemsize * np.arange(frames.size)
    pages["pixel"], pages["count"], pages["next"][:-1] = frames.ravel(), 5, starts[1:] + 2
    pages["entries"] = [(256, 4, 1, 1), (257, 4, 1, 1), (258, 3, 1, 8), (273, 4, 1, 0), (279, 4, 1, 1)]
    pages["entries"]["value"][:, 3] = starts
    (rig / "long.tif").write_bytes(b"II*\0\x0a\0\0\0" + pages.tobytes())
    rig.run([read("long.tif", shape=[1000, 1, 1], frames=[1040, 1050]), write("back.npy")])
    assert np.array_equal(np.load(rig / "back.npy"), frames[1040:])


def test_pipe_that_ends_early(rig):
    (rig / "in.raw").write_bytes(bytes(range(200)))
    with (rig / "in.raw").open("rb") as pipe:
        node = rig.run([read("-", shape=[100], dtype="u8", frames=5), write("out.raw")], status=2, stdin=pipe)
    assert "ended after 2 of the 5 frames" in node.log
    assert (rig / "out.raw").read_bytes() == bytes(range(200))


def tiff_stack(path, **options):
    with tifffile.TiffWriter(path) as file:
        for frame in FRAMES:
            file.write(frame, **options)


BAD_FILES = {
    "missing.tif": (lambda path: None, "does not exist"),
    "empty.npy": (lambda path: path.touch(), "truncated"),
    "text.npy": (lambda path: path.write_text("these are not frames"), "not a .npy file"),
    "text.tif": (lambda path: path.write_text("these are not frames"), "not a TIFF"),
    "short.npy": (lambda path: (np.save(path, FRAMES), cut(path, -1)), "truncated"),
    "last_page.tif": (lambda path: (tiff_stack(path), cut(path, -100)), "truncated"),
    "half.tif": (lambda path: (tiff_stack(path), cut(path, 10000)), "truncated"),
    "packed.tif": (lambda path: (tiff_stack(path, compression="zlib"), cut(path, -100)), "truncated"),
    "one_page.tif": (lambda path: (tifffile.imwrite(path, FRAMES[0]), cut(path, 2000)), "truncated"),
    "colour.tif": (lambda path: tifffile.imwrite(path, random_frames((8, 8, 3), "u1"), photometric="rgb"), "colour"),
    "mixed.tif": (lambda path: (tiff_stack(path), tifffile.imwrite(path, FRAMES[0, :9], append=True)), "pages that"),
    "fortran.npy": (lambda path: (np.save(path, np.asfortranarray(FRAMES)), cut(path, -1)), "truncated"),
    "dates.npy": (lambda path: np.save(path, FRAMES[0, :2, :2].astype("M8[s]")), "type <M8[s]"),
    "unshaped.raw": (lambda path: path.write_bytes(b"1234"), "give 'shape' and 'dtype'"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file_is_refused_before_anything_is_written(rig, name):
    make, reason = BAD_FILES[name]
    make(rig / name)
    log = rig.run([read(name), write("out.npy")], status=2).log
    assert name in log
    assert reason in log.replace(name, "")
    assert not (rig / "out.npy").exists()


def test_raw_file_must_be_whole_frames(rig):
    (rig / "in.raw").write_bytes(bytes(1000))
    log = rig.run([read("in.raw", shape=[10, 15], dtype="u16")], status=2).log
    assert "3 frames of 10 x 15 u16 (300 bytes each) and 100 bytes over" in log


@pytest.mark.parametrize("existing", ["out.npy", "out.npy.frames.csv"])
def test_output_that_exists_is_kept(rig, existing):
    (rig / existing).write_text("precious")
    assert "overwrite: true" in rig.run([generate(2), write("out.npy")], status=2).log
    assert (rig / existing).read_text() == "precious"
    rig.run([generate(2), write("out.npy", overwrite=True)])
    assert len(np.load(rig / "out.npy")) == 2


def test_overwrite_never_takes_an_input_or_another_output(rig):
    np.save(rig / "in.npy", FRAMES)
    (rig / "link.npy").symlink_to("in.npy")
    assert "is an input of step 'read'" in rig.run([read("in.npy"), write("link.npy", overwrite=True)], status=2).log
    assert "writes" in rig.run([read("in.npy"), write("a.npy"), write("./a.npy")], status=2).log
    assert np.array_equal(np.load(rig / "in.npy"), FRAMES)


def test_overwrite_spares_the_old_file_until_a_frame_comes(rig):
    (rig / "out.npy").write_text("precious")
    steps = [generate(), write("out.npy", overwrite=True), {"type": "send", "listen": f"shm://{os.getpid()}"}]
    node = rig.start(steps).await_log("listening on")
    node.process.send_signal(signal.SIGINT)
    assert node.finish().report["status"] == "interrupted"
    assert (rig / "out.npy").read_text() == "precious"


@pytest.mark.parametrize("extension", ["npy", "raw", "tif"])
def test_full_disk_leaves_whole_frames(rig, extension):
    frames = random_frames((40, 400, 400), np.uint16)
    np.save(rig / "in.npy", frames)
    node = rig.run(
        [read("in.npy", rate=200), write(f"out.{extension}")], status=1, prefix=["prlimit", "--fsize=5000000"]
    )
    load = {"npy": np.load, "tif": tifffile.imread, "raw": lambda path: np.fromfile(path, "u2").reshape(-1, 400, 400)}
    count = node.report["frames"]["completed"]
    assert count > 1
    assert np.array_equal(load[extension](rig / f"out.{extension}"), frames[:count])
    assert recorded_ids(rig / f"out.{extension}") == list(range(count))
    assert node.report["frames"]["dropped"]["stream_failed"] > 0
