"""Others' SigMF: times, gaps and retunes, stopped captures, and archives."""

import gzip
import io
import json
import re
import tarfile
import zlib

import numpy as np
import pytest
from files import cut, module, refusal
from harness import DATA, random_frames, read, write
from recordings import replayed
from test_sigmf import PAIRS, save

NOON = int(np.datetime64("2024-02-29T12:00:00.25", "ns").astype(np.int64))


def frames_at(starts, length=100):
    return [PAIRS[start : start + length].tobytes() for start in starts]


def test_no_frame_spans_a_gap_or_a_retune(rig):
    captures = [
        {"sample_start": 0, "global_index": 5000, "frequency": 1e8, "datetime": "2024-02-29T12:00:00.25Z"},
        {"sample_start": 50, "global_index": 5050},
        {"sample_start": 230, "global_index": 5550},
        {"sample_start": 340, "frequency": 2e8},
        {"sample_start": 440, "frequency": 2e8, "datetime": "2024-02-29T14:00:09.25+02:00"},
    ]
    save(rig, captures=captures, sample_rate=1000)
    back = replayed(rig, "in.sigmf-meta", shape=[100])
    assert back["frames"] == frames_at([0, 100, 230, 340, 440])
    assert (back["ids"], back["gaps"]) == ([0, 1, 5, 6, 7], dict.fromkeys((2, 3, 4), "samples_lost"))
    assert back["times"] == [NOON + milliseconds * 10**6 for milliseconds in (0, 100, 550, 660, 9000)]
    assert back["node"].step("read")["summary"] == {"lost_samples": 320, "left_over_samples": 30 + 10 + 60}
    assert back["node"].report["frames"]["dropped"] == {"samples_lost": 3}
    assert "carrier_hz" not in back["attributes"]

    back = replayed(rig, "in.sigmf-meta", shape=[100], frames=[3, 5])
    assert (back["frames"], float(back["attributes"]["carrier_hz"])) == (frames_at([340, 440]), 2e8)
    assert "set 'shape: [230]'" in refusal(rig, "in.sigmf-meta")
    assert replayed(rig, "in.sigmf-meta", shape=[230])["frames"] == frames_at([0], 230)


def test_indices_count_from_the_offset_and_go_on_in_the_next_file(rig):
    save(rig, PAIRS[:250], captures=[{"sample_start": 1000}, {"sample_start": 1100, "global_index": 1200}], offset=1000)
    for extension in ("meta", "data"):
        (rig / f"in.sigmf-{extension}").rename(rig / f"first.sigmf-{extension}")
    save(rig, PAIRS[250:], captures=[{"sample_start": 0, "global_index": 1350}])
    back = replayed(rig, "*.sigmf-meta", shape=[100])
    assert (back["frames"], back["ids"]) == (frames_at(range(0, 600, 100)), [0, 2, 3, 4, 5, 6])


def save_split(rig, name, first, end, timed):
    """As the sigmf package writes a part of a longer recording."""
    (rig / f"{name}.sigmf-data").write_bytes(bytes(PAIRS[first:end]))
    fields = {"core:datatype": "ci16_le", "core:sample_rate": 1000, "core:offset": first}
    part = module("sigmf").SigMFFile(data_file=str(rig / f"{name}.sigmf-data"), global_info=fields)
    part.add_capture(first, {"core:datetime": f"{np.datetime64(NOON + first * 10**6, 'ns')}Z"} if timed else {})
    (rig / f"{name}.sigmf-meta").write_text(part.dumps())


@pytest.mark.parametrize("timed", [False, True])
def test_offsets_say_whether_split_files_follow_on(rig, timed):
    for name, first, end in [("a", 0, 150), ("b", 150, 370), ("c", 370, 600), ("d", 0, 100)]:
        save_split(rig, name, first, end, timed)
    for names, starts, ids, lost, left_over in [
        ("abc", range(0, 600, 100), range(6), 0, 0),
        ("ac", [0, 370, 470], [0, 3, 4], 220, 50 + 30),
        ("bcd", [150, 250, 350, 450, 0], range(5), 0, 50),
    ]:
        back = replayed(rig, f"[{names}].sigmf-meta", shape=[100])
        assert (back["frames"], back["ids"]) == (frames_at(starts), list(ids))
        assert back["node"].step("read")["summary"] == {"lost_samples": lost, "left_over_samples": left_over}
        assert not timed or back["times"] == [NOON + start * 10**6 for start in starts]


def test_offsets_go_on_after_samples_that_were_lost(rig):
    save(rig, PAIRS[:250], captures=[{"sample_start": 0}, {"sample_start": 100, "global_index": 300}])
    for extension in ("meta", "data"):
        (rig / f"in.sigmf-{extension}").rename(rig / f"first.sigmf-{extension}")
    save(rig, PAIRS[250:], captures=[{"sample_start": 250}], offset=250)
    back = replayed(rig, "*.sigmf-meta", shape=[100])
    assert (back["frames"], back["ids"]) == (frames_at(range(0, 600, 100)), [0, 3, 4, 5, 6, 7])


def test_log_says_which_frames_have_which_frequency(rig):
    captures = [{"sample_start": 0, "frequency": 1e8}, {"sample_start": 200, "frequency": 433.92e6}]
    save(rig, captures=captures, sample_rate=1e6)
    for name, frames in {"a": [0, 2], "b": [2, 6]}.items():
        node = rig.run([read("in.sigmf-meta", shape=[100], frames=frames), write(f"{name}.npy")])
        assert "several frequencies" not in node.log
    rig.run([read("in.sigmf-meta", shape=[100], frames=6, radar={"carrier_hz": 1e8}), write("edited.sigmf-meta")])
    edited = json.loads((rig / "edited.sigmf-meta").read_text())
    edited["captures"].append({"core:sample_start": 200, "core:frequency": 433.92e6})
    (rig / "edited.sigmf-meta").write_text(json.dumps(edited))
    for path in ("in.sigmf-meta", "[ab].npy", "edited.sigmf-meta"):
        log = replayed(rig, path, shape=[100], frames=[1, 5])["node"].log
        assert "'frames: [1, 2]' at 100 MHz, 'frames: [2, 5]' at 433.92 MHz" in log
        back = replayed(rig, path, shape=[100], frames=[2, 5])
        assert (back["frames"], float(back["attributes"]["carrier_hz"])) == (frames_at([200, 300, 400]), 433.92e6)


def test_times_as_tools_write_them(rig):
    for written in ("2024-02-29 12:00:00.250", "2024-02-29T06:30:00,2500000001-0530", "2024-02-29T12:00:00.25+00:00Z"):
        save(rig, captures=[{"sample_start": 0, "datetime": written}], sample_rate=3)
        assert replayed(rig, "in.sigmf-meta", shape=[200])["times"] == [NOON + round(n * 2e11 / 3) for n in range(3)]
    save(rig, captures=[{"sample_start": 0, "datetime": "01/02/2024 12:00"}])
    assert "has the 'core:datetime' \"01/02/2024 12:00\"" in refusal(rig, "in.sigmf-meta")


@pytest.mark.parametrize(("datatype", "zero"), [("cu16_le", 2**15), ("cu32_le", 2**31), ("ci32_le", 0)])
def test_widened_samples_say_where_their_zero_is(rig, datatype, zero):
    save(rig, datatype=datatype)
    assert float(replayed(rig, "in.sigmf-meta")["attributes"].get("sample_zero", 0)) == zero


def advised_frames(rig, path, **keys):
    """Reads with the value that the refusal gives."""
    advice = re.search(r"'frames: (.*?)'", refusal(rig, path, **keys))[1]
    return replayed(rig, path, **keys | {"frames": json.loads(advice)})["frames"]


def test_each_refusal_of_a_stopped_capture_gives_a_value_that_works(rig):
    save(rig)
    for name in ("a", "c"):
        for extension in ("meta", "data"):
            (rig / f"{name}.sigmf-{extension}").write_bytes((rig / f"in.sigmf-{extension}").read_bytes())
    cut(rig / "in.sigmf-data", 4 * 450 + 3)
    assert advised_frames(rig, "in.sigmf-meta") == frames_at([0], 450)
    assert advised_frames(rig, "in.sigmf-meta", shape=[10, 10]) == frames_at([0, 100, 200, 300])
    assert advised_frames(rig, "in.sigmf-meta", shape=[100], frames=[2, 6]) == frames_at([200, 300])
    assert advised_frames(rig, "in.sigmf-meta", shape=[100], frames=[5, 6]) == frames_at([0, 100, 200, 300])
    cut(rig / "c.sigmf-data", 4 * 250 + 1)
    assert advised_frames(rig, "*.sigmf-meta", shape=[100], frames=[5, 99]) == frames_at([500, 0, 100])
    cut(rig / "c.sigmf-data", 1)
    assert advised_frames(rig, "*.sigmf-meta", shape=[200]) == frames_at([0, 200, 400], 200)
    save(rig, captures=[{"sample_start": 0}, {"sample_start": 900, "header_bytes": 8}], datatype="cu16_le")
    assert len(advised_frames(rig, "in.sigmf-meta", shape=[250])) == 2


def pack(rig, members, form=tarfile.PAX_FORMAT):
    with tarfile.open(rig / "in.sigmf", "w", format=form) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_archive_with_long_names(rig, form):
    save(rig, captures=[{"sample_start": 0, "header_bytes": 8}], trailing_bytes=2)
    stem = "Funk é " * 20
    members = {
        f"{stem}/._{stem}.sigmf-meta": b"\0\5\26\7",
        f"{stem}/{stem}.sigmf-meta": (rig / "in.sigmf-meta").read_bytes(),
        f"{stem}/{stem}.sigmf-data": b"header: " + bytes(PAIRS) + b"..",
        "README": b"last",
    }
    pack(rig, members, form)
    assert replayed(rig, "in.sigmf", shape=[100])["frames"] == frames_at(range(0, 600, 100))
    cut(rig / "in.sigmf", (rig / "in.sigmf").read_bytes().index(b"header: ") + 8 + 4 * 300)
    assert advised_frames(rig, "in.sigmf", shape=[100]) == frames_at([0, 100, 200])


def test_archive_by_the_sigmf_package(rig):
    frames = random_frames((3, 50), np.complex64)
    np.save(rig / "in.npy", frames[:, None])
    rig.run([read("in.npy", first_id=7, stream_name="sweep"), write("out.sigmf-meta")])
    module("sigmf").fromfile(str(rig / "out.sigmf-meta")).archive(str(rig / "packed.sigmf"))
    back = replayed(rig, "packed.sigmf")
    assert (back["frames"], back["ids"], back["name"]) == ([one.tobytes() for one in frames], [7, 8, 9], "sweep")


def test_archives_that_cannot_be_read_name_the_remedy(rig):
    save(rig)
    pair = {f"a/a.sigmf-{extension}": (rig / f"in.sigmf-{extension}").read_bytes() for extension in ("data", "meta")}
    pack(rig, pair | {name.replace("a/a", "b/b"): content for name, content in pair.items()})
    assert "holds several recordings, such as 'a/a.sigmf-meta' and 'b/b.sigmf-meta'; unpack" in refusal(rig, "in.sigmf")
    pack(rig, {"a.sigmf-meta": pair["a/a.sigmf-meta"]})
    assert "lacks its samples, 'a.sigmf-data'" in refusal(rig, "in.sigmf")
    pack(rig, pair)
    whole = (rig / "in.sigmf").read_bytes()
    cut(rig / "in.sigmf", 2000)
    assert "is truncated" in refusal(rig, "in.sigmf")
    (rig / "in.sigmf").write_bytes(gzip.compress(whole))
    assert "is compressed, so its samples cannot be read in place; unpack it" in refusal(rig, "in.sigmf")
    assert "write .sigmf-meta" in rig.run([read("in.sigmf-meta"), write("out.sigmf")], status=2).log


def test_public_archive(rig):
    if not (DATA / "field" / "tone_archive.sigmf").exists():
        pytest.skip("no sample files")
    entries = json.loads((DATA / "field" / "expected.json").read_text())
    expected = next(entry for entry in entries if entry["file"] == "tone_archive.sigmf")
    back = replayed(rig, DATA / "field" / "tone_archive.sigmf")
    assert [zlib.crc32(frame) for frame in back["frames"]] == [expected["crc32"]]
    assert [float(back["attributes"][name]) for name in ("sample_rate_hz", "carrier_hz")] == [250e3, 433.92e6]
