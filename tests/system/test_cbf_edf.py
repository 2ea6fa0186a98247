"""CBF and EDF, with FabIO as their writer or other reader."""

import gzip
import zlib

import numpy as np
import pytest
from files import assert_good_part, assert_reads, attributes_of, cut, refusal
from harness import random_frames, read, write

fabio = pytest.importorskip("fabio", reason="no fabio")
FRAMES = random_frames((4, 13, 17), np.int32) >> np.random.default_rng(2).integers(2, 32, (4, 13, 17), np.int32)
PILATUS = "# Detector: PILATUS 6M, S/N 60-0100\r\n# Pixel_size 172e-6 m x 172e-6 m"


def save_cbf(path, frame, contents=None):
    fabio.cbfimage.CbfImage(frame).write(str(path))
    if contents:
        lines = f"_array_data.header_contents\r\n;\r\n{contents}\r\n;\r\n\r\n_array_data.data"
        path.write_bytes(path.read_bytes().replace(b"_array_data.data", lines.encode()))


def save_edf(path, frames, **header):
    image = fabio.edfimage.EdfImage(frames[0], header)
    for frame in frames[1:]:
        image.append_frame(data=frame, header=header)
    image.write(str(path))


def cbf_section(data, conversions=None, **fields):
    lines = ["--CIF-BINARY-FORMAT-SECTION--", "Content-Type: application/octet-stream"]
    lines[1] += f';\n     conversions="x-CBF_{conversions}"' if conversions else ""
    fields = {"Size": len(data), "Size_Fastest_Dimension": 17, "Size_Second_Dimension": 13, **fields}
    lines += [f"X-Binary-{name.replace('_', '-')}: {value}" for name, value in fields.items()]
    return (
        "\n".join(lines).encode()
        + b"\n\n\x0c\x1a\x04\xd5"
        + data
        + bytes(4095)
        + b"\n--CIF-BINARY-FORMAT-SECTION----\n;\n"
    )


def edf_block(data, length=0, newline="\n", **keys):
    keys = {
        "ByteOrder": "LowByteFirst",
        "DataType": "SignedInteger",
        "Dim_1": 17,
        "Dim_2": 13,
        "Size": len(data),
        **keys,
    }
    lines = "".join(f"{key} = {value} ;{newline}" for key, value in keys.items() if value is not None)
    return (f"{{{newline}{lines}".ljust(length - 1 - len(newline)) + f"}}{newline}").encode() + data


@pytest.mark.parametrize("dtype", ["i4", "u4", "i2", "u2", "u1", "i8"])
def test_byte_offset_of_every_width(rig, dtype):
    frame = (FRAMES[0] if dtype != "i8" else FRAMES[0].astype(dtype) << 20).astype(dtype)
    save_cbf(rig / "in.CBF", frame)
    assert_reads(rig, "in.CBF", frame[None])


def test_uncompressed_cbf_in_several_sections(rig):
    floats = FRAMES.astype("f4")
    kind = {"Element_Type": '"signed 32-bit real IEEE"'}
    first = cbf_section(floats[0].tobytes(), **kind)
    rest = cbf_section(
        floats[1:].astype(">f4").tobytes(), Size_Third_Dimension=3, Element_Byte_Order="BIG_ENDIAN", **kind
    )
    (rig / "in.cbf").write_bytes(b"###CBF: VERSION 1.5\n" + first + rest)
    assert_reads(rig, "in.cbf", floats)
    cut(rig / "in.cbf", len(first) + 100)
    assert_good_part(rig, "in.cbf", floats[:1], "is truncated")


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (cbf_section(bytes(300), "PACKED"), "compression x-cbf_packed"),
        (cbf_section(bytes(9), "BYTE_OFFSET"), "damaged header"),
        (cbf_section(bytes(300), "BYTE_OFFSET", Number_of_Elements=5), "damaged header"),
        (cbf_section(bytes(300), "BYTE_OFFSET", Size=2**40, Size_Second_Dimension=2**30), "over the limit"),
        (cbf_section(bytes(300), Size_Second_Dimension="?"), "no valid X-Binary-Size-Second-Dimension"),
        (b"--CIF-BINARY-FORMAT-SECTION--\nContent-Transfer-Encoding: BASE64\n\nAAAA\n", "as base64 text"),
    ],
    ids=range(6),
)
def test_bad_cbf(rig, section, cause):
    (rig / "in.cbf").write_bytes(b"###CBF: VERSION 1.5\n" + section)
    assert cause in refusal(rig, "in.cbf")


def test_cbf_is_checked_against_its_md5(rig):
    save_cbf(rig / "in.cbf", np.arange(221, dtype="i4").reshape(13, 17))
    (rig / "in.cbf").write_bytes((rig / "in.cbf").read_bytes().replace(b"\1\1\1", b"\1\2\1", 1))
    assert "has damaged pixel data" in rig.run([read("in.cbf"), write("out.npy")], status=2).log


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_edf_of_every_type(rig, dtype):
    frames = random_frames((3, 13, 17), dtype)
    save_edf(rig / "in.edf", frames, title="a {note} " * 200)
    assert_reads(rig, "in.edf", frames)


@pytest.mark.parametrize(
    "blocks",
    [
        [edf_block(frame.astype(">i4").tobytes(), 1024, ByteOrder="HighByteFirst") for frame in FRAMES],
        [edf_block(frame.tobytes() + bytes(140), 512, "\r\n", DataType="Signed32") for frame in FRAMES],
        [edf_block(zlib.compress(frame.tobytes()), 512, Compression="ZCompression") for frame in FRAMES],
        [edf_block(gzip.compress(FRAMES.tobytes()), 512, Compression="GzipCompression", Dim_3=4)],
    ],
    ids=["big-endian", "padded", "zlib", "volume"],
)
def test_edf_as_other_programs_write_it(rig, blocks):
    (rig / "in.edf").write_bytes(b"".join(blocks))
    with fabio.open(str(rig / "in.edf")) as file:
        assert np.array_equal(np.reshape([frame.data for frame in file.frames()], FRAMES.shape), FRAMES)
    assert_reads(rig, "in.edf", FRAMES)


def test_edf_with_a_general_header(rig):
    general = b"\n" + edf_block(b"", EDF_DataFormatVersion=2.42, EDF_DataBlocks=4, Size=None)
    blocks = [b"\n" + edf_block(frame.tobytes(), DataType=None, Size=None) for frame in FRAMES]
    (rig / "in.edf").write_bytes(general + b"".join(blocks))
    assert_reads(rig, "in.edf", FRAMES)
    (rig / "in.edf").write_bytes(general + b"".join(blocks[:3]))
    assert_good_part(rig, "in.edf", FRAMES[:3], "3 of its 4 blocks")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (edf_block(bytes(884), DataType="QuadrupleValue"), "DataType 'quadruplevalue'"),
        (edf_block(bytes(884), ByteOrder=None), "no valid ByteOrder"),
        (edf_block(bytes(884), Compression="BZ2"), "compression bz2"),
        (edf_block(bytes(884), Compression="Z", Dim_1=10000, Dim_2=10000), "damaged header"),
        (edf_block(bytes(884)) + edf_block(bytes(52), Dim_1=1), "frame 2 is 13 x 1 i32"),
        (b"0       an EEG in the European Data Format", "not in the ESRF Data Format"),
    ],
    ids=range(6),
)
def test_bad_edf(rig, content, cause):
    (rig / "in.edf").write_bytes(content)
    assert cause in refusal(rig, "in.edf")


@pytest.mark.parametrize("extension", ["cbf", "edf", "cbf.gz", "edf.gz"])
def test_folder_of_a_series_that_was_stopped(rig, extension):
    (rig / "scan").mkdir()
    (rig / "scan" / "scan.log").write_text("not frames")
    for number, frame in enumerate(FRAMES, 8):
        last = rig / "scan" / f"scan_{number}.{extension}"
        save_cbf(last, frame) if "cbf" in extension else save_edf(last, [frame])
    assert_reads(rig, "scan", FRAMES)
    cut(last, 200)
    assert_good_part(rig, "scan", FRAMES[:3], f"{last.name}' is truncated")


def test_folder_of_several_kinds(rig):
    (rig / "scan").mkdir()
    save_cbf(rig / "scan" / "scan_1.cbf", FRAMES[0])
    save_edf(rig / "scan" / "mask.edf", FRAMES[:1])
    assert "0 TIFF, 1 CBF and 1 EDF files" in refusal(rig, "scan")


@pytest.mark.parametrize(
    ("dtype", "contents", "rule"),
    [
        ("i4", PILATUS, "< 0"),
        ("i4", "# Detector: Dectris Eiger 9M", "< 0"),
        ("u2", "# Detector: EIGER2", "= 65535"),
        ("i4", None, "none"),
    ],
)
def test_invalid_pixels_of_cbf(rig, dtype, contents, rule):
    save_cbf(rig / "in.cbf", FRAMES[0].astype(dtype), contents)
    assert attributes_of(rig, "in.cbf").get("invalid", "none") == rule


@pytest.mark.parametrize(
    ("dtype", "header", "rule"),
    [
        ("i4", {"title": "# Detector: PILATUS 1M"}, "< 0"),
        ("i4", {"Dummy": -10, "DDummy": 0.1}, "= -10"),
        ("f4", {"Dummy": -0.3}, f"= {float(np.float32(-0.3))}, nan"),
        ("i4", {"Dummy": -1, "DDummy": 1}, "= -1"),
        ("i4", {"Dummy": 0}, "none"),
        ("u2", {"Dummy": -1}, "none"),
    ],
)
def test_invalid_pixels_of_edf(rig, dtype, header, rule):
    save_edf(rig / "in.edf", FRAMES.astype(dtype), **header)
    assert attributes_of(rig, "in.edf").get("invalid", "none") == rule


def test_edf_frames_with_different_dummies(rig):
    for number, dummy in enumerate([-1, -2]):
        save_edf(rig / f"{number}.edf", FRAMES[:1].astype("i4"), Dummy=dummy)
    (rig / "in.edf").write_bytes((rig / "0.edf").read_bytes() + (rig / "1.edf").read_bytes())
    assert "different Dummy values" in refusal(rig, "in.edf")
    assert_reads(rig, "in.edf", FRAMES[[0, 0]].astype("i4"), invalid="negative")


def test_edf_read_as_raw(rig):
    save_edf(rig / "in.edf", FRAMES[:1])
    assert_reads(rig, "in.edf", FRAMES[:1, 1:], shape=[12, 17], dtype="i32", offset=512 + 68)
    assert_reads(rig, "in.edf", FRAMES[:1], shape=[13, 17], dtype="i32")
