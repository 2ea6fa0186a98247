"""OME-TIFF sets, with tifffile as their other reader."""

import numpy as np
import pytest
from files import assert_good_part, assert_reads, cut, refusal
from harness import random_frames, read, write

tifffile = pytest.importorskip("tifffile", reason="no tifffile")
# By time and channel. Each channel has a file.
PLANES = random_frames((3, 2, 9, 11), np.uint16)
FRAMES = PLANES.reshape(-1, 9, 11)
NAMES = ["cell é_C0.ome.tif", "cell é_C1.ome.tif"]


def ome(body, uuid=None):
    root = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"' + (
        f' UUID="urn:uuid:{uuid}"' if uuid else ""
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>{root}>{body}</OME>'


def image(entries, times=3, channels=2):
    sizes = f'SizeX="11" SizeY="9" SizeZ="1" SizeC="{channels}" SizeT="{times}"'
    return (
        f'<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{"".join(entries)}</Pixels></Image>'
    )


def entry(name, uuid, **numbers):
    keys = " ".join(f'{key}="{value}"' for key, value in numbers.items())
    return f'<TiffData {keys}><UUID FileName="{name}">urn:uuid:{uuid}</UUID></TiffData>'


def save(path, frames, xml, **options):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, frames, photometric="minisblack", description=xml.encode(), metadata=None, **options)


def save_set(folder, holder="each"):
    body = image(entry(NAMES[c], f"c{c}", FirstC=c, FirstT=t, IFD=t) for c in (1, 0) for t in range(3))
    for c, name in enumerate(NAMES):
        own = holder in ("each", name)
        save(folder / name, PLANES[:, c], ome(body if own else f'<BinaryOnly MetadataFile="{holder}"/>', f"c{c}"))
    if holder.endswith(".ome"):
        (folder / holder).write_text(ome(body, "companion"))


@pytest.mark.parametrize("holder", ["each", NAMES[0], "cell.companion.ome", "z.companion.ome"])
def test_any_name_for_a_set_gives_its_frames_once(rig, holder):
    save_set(rig / "set", holder)
    if holder.endswith(".ome"):
        assert_reads(rig, f"set/{holder}", FRAMES)
    else:
        assert np.array_equal(tifffile.imread(rig / "set" / NAMES[0]), PLANES)
    for path in (f"set/{NAMES[1]}", "set", "set/*"):
        assert_reads(rig, path, FRAMES)


def test_uuids_find_a_renamed_file_unless_they_are_shared(rig):
    save_set(rig / "set")
    (rig / "set" / NAMES[1]).rename(rig / "set" / "new.tif")
    assert_reads(rig, "set/new.tif", FRAMES)
    body = image(entry(f"{t}.tif", "same", FirstT=t) for t in range(3))
    for t, planes in enumerate(PLANES):
        save(rig / f"{t}.tif", planes, ome(body, "same"))
    assert_reads(rig, "1.tif", FRAMES)


def test_a_file_alone(rig):
    save_set(rig / "set")
    assert_reads(rig, f"set/{NAMES[1]}", PLANES[:, 1], ome="file")
    assert_reads(rig, "set", np.concatenate([PLANES[:, 0], PLANES[:, 1]]), ome="file")


def test_every_member_is_an_input(rig):
    save_set(rig / "set")
    steps = [read(f"set/{NAMES[0]}"), write(f"set/{NAMES[1]}", overwrite=True)]
    assert "is an input of step" in rig.run(steps, status=2).log


def test_micro_manager_positions_in_parts(rig):
    """Its XML has no UUID of its own, and ImageJ's description follows it."""
    names = ["run_MMStack_Pos0.ome.tif", "run_MMStack_Pos0_1.ome.tif", "run_MMStack_Pos1.ome.tif"]
    first = [entry(names[t // 2], t // 2, FirstT=t, IFD=t % 2, PlaneCount=1) for t in range(4)]
    xml = ome(image(first, 4, 1) + image([entry(names[2], 2)], 2, 1))
    for number, name in enumerate(names):
        imagej = [(270, "s", 0, "ImageJ=1.51\nimages=4\n", True)]
        save(rig / "run" / name, FRAMES[2 * number :][:2], xml, extratags=imagej)
    assert_reads(rig, "run", FRAMES)
    assert_reads(rig, f"run/{names[2]}", FRAMES[4:], ome="file")
    cut(rig / "run" / names[2], 100)
    assert_good_part(rig, "run", FRAMES[:4], f"{names[2]}' is truncated")
    (rig / "run" / names[1]).unlink()
    assert_good_part(rig, f"run/{names[0]}", FRAMES[:2], f"lacks '{rig / 'run' / names[1]}'")


def test_pages_in_another_order_in_a_renamed_file(rig):
    order = [3, 0, 5, 1, 2, 4]
    entries = [entry("old name.ome.tif", 1, IFD=page, FirstT=n // 2, FirstC=n % 2) for page, n in enumerate(order)]
    save(rig / "in.tif", FRAMES[order], ome(image(entries)))
    assert_reads(rig, "in.tif", FRAMES)


@pytest.mark.parametrize("options", [{}, {"planarconfig": "separate"}, {"subifds": 1}], ids=str)
def test_as_tifffile_writes_it(rig, options):
    with tifffile.TiffWriter(rig / "in.ome.tif") as file:
        for part in (PLANES[:1], PLANES[1:]):
            file.write(part, photometric="minisblack", **options)
            if "subifds" in options:
                file.write(part[..., ::2, ::2], photometric="minisblack", subfiletype=1)
    assert_reads(rig, "in.ome.tif", FRAMES)


def test_pages_that_the_xml_leaves_out_follow(rig):
    save(rig / "in.tif", FRAMES, ome(image(["<TiffData/>"], 1, 2)))
    assert_reads(rig, "in.tif", FRAMES)


@pytest.mark.parametrize(
    ("entries", "count", "cause"),
    [
        (["<TiffData/>"], 6, "lacks plane 7"),
        (['<TiffData PlaneCount="8"/>'], 6, "names page 8"),
        (['<TiffData PlaneCount="2"/>', '<TiffData FirstT="2" IFD="2" PlaneCount="4"/>'], 2, "lacks plane 3"),
    ],
)
def test_fewer_planes_than_declared(rig, entries, count, cause):
    save(rig / "in.tif", FRAMES, ome(image(entries, times=4)))
    assert_good_part(rig, "in.tif", FRAMES[:count], cause)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (ome('<BinaryOnly MetadataFile="gone.companion.ome"/>'), "gone.companion.ome', which is missing"),
        (ome(image(["<TiffData/>"]))[:-9], "damaged OME-XML"),
        (ome(image(['<TiffData IFD="-1"/>'])), "no valid IFD"),
        (ome(image([entry("a.tif", 1), entry("b.tif", 2, FirstT=2)])), "not among the files"),
    ],
    ids=["companion", "cut", "number", "renamed"],
)
def test_a_set_that_cannot_be_told(rig, xml, cause):
    save(rig / "in.tif", FRAMES, xml)
    log = refusal(rig, "in.tif")
    assert cause in log
    assert "'ome: file'" in log
    assert_reads(rig, "in.tif", FRAMES, ome="file")
