"""Reading SigMF, and writing what the sigmf package takes."""

import json

import numpy as np
import pytest
from files import cut, module, read_back, refusal, with_gaps
from harness import await_frames, random_frames, read, recorded_ids, write

PAIRS = random_frames((600, 2), np.int16)


def save(rig, data=PAIRS, datatype="ci16_le", captures=(), **fields):
    core = {f"core:{name}": value for name, value in {"datatype": datatype, "version": "1.0.0", **fields}.items()}
    captures = [{f"core:{name}": value for name, value in capture.items()} for capture in captures]
    (rig / "in.sigmf-meta").write_text(json.dumps({"global": core, "captures": captures, "annotations": []}))
    (rig / "in.sigmf-data").write_bytes(bytes(data))


def as_complex(frames):
    return frames["re"] + 1j * frames["im"] if frames.dtype.names else frames


@pytest.mark.parametrize(
    ("datatype", "dtype"),
    {"cf32_be": ">f4", "ci16_be": ">i2", "cu8": "u1", "ci32_le": "<i4", "cu16_be": ">u2", "rf64_le": "<f8"}.items(),
)
def test_datatypes(rig, datatype, dtype):
    stored = random_frames((120, 2), dtype.lstrip("<>")).astype(dtype)
    save(rig, stored, datatype)
    expected = stored if datatype[0] == "r" else stored[:, 0] + 1j * stored[:, 1]
    assert np.array_equal(as_complex(read_back(rig, read("in.sigmf-data", shape="3x10"))), expected.reshape(-1, 3, 10))


def test_metadata_as_people_save_it(rig):
    (rig / "Funk é.SIGMF-DATA").write_bytes(bytes(PAIRS))
    text = '{\r\n"global": {"core:datatype": "CI16_LE", "core:sample_rate": 2.5e6, "core:num_channels": 1.0}\r\n}\r\n'
    (rig / "Funk é.SIGMF-META").write_bytes(text.encode("utf-8-sig"))
    for name in ("Funk é.SIGMF-META", "Funk é.SIGMF-DATA", "Funk*"):
        assert read_back(rig, read(name)).tobytes() == PAIRS.tobytes()


def test_channels_are_never_mixed(rig):
    save(rig, num_channels=3)
    samples = (PAIRS[:, 0] + 1j * PAIRS[:, 1]).reshape(200, 3)
    parted = samples.reshape(-1, 5, 10, 3).transpose(0, 3, 1, 2)
    for keys, expected in [
        ({}, samples[None]),
        ({"shape": [50, 3]}, samples.reshape(-1, 50, 3)),
        ({"shape": [3, 5, 10]}, parted),
        ({"shape": [5, 10, 3], "axes": [2, 0, 1]}, parted),
    ]:
        assert np.array_equal(as_complex(read_back(rig, read("in.sigmf-meta", **keys))), expected)
    assert "has 3 channels, which frames of 10 x 10 would mix" in refusal(rig, "in.sigmf-meta", shape=[10, 10])
    assert "both begins and ends" in refusal(rig, "in.sigmf-meta", shape=[3, 4, 3])


def test_headers_and_trailing_bytes(rig):
    captures = [{"sample_start": 0, "header_bytes": 5}, {"sample_start": 250, "header_bytes": 3}]
    save(rig, b"", captures=captures, trailing_bytes=4, dataset="other.dat")
    (rig / "other.dat").write_bytes(b"first" + bytes(PAIRS[:250]) + b"2nd" + bytes(PAIRS[250:]) + b"tail")
    assert read_back(rig, read("in.sigmf-meta", shape=[100])).tobytes() == PAIRS.tobytes()
    (rig / "alias.raw").symlink_to("other.dat")
    assert "is an input" in rig.run([read("in.sigmf-meta"), write("alias.raw", overwrite=True)], status=2).log


def test_samples_are_left_out_only_on_request(rig):
    save(rig)
    assert "set 'frames: 2' to leave the rest out" in refusal(rig, "in.sigmf-meta", shape=[256])
    assert read_back(rig, read("in.sigmf-meta", shape=[256], frames=2)).tobytes() == PAIRS[:512].tobytes()


BAD_RECORDINGS = {
    "byte order": (lambda rig: save(rig, datatype="ci16"), "no byte order"),
    "datatype": (lambda rig: save(rig, datatype="cf16_le"), "not SigMF's"),
    "channels": (lambda rig: save(rig, num_channels=2**61), "claims"),
    "header": (lambda rig: save(rig, captures=[{"sample_start": 0, "header_bytes": 2**64 - 1}]), "truncated"),
    "short": (lambda rig: (save(rig), cut(rig / "in.sigmf-data", -1)), "truncated"),
    "json": (lambda rig: (save(rig), cut(rig / "in.sigmf-meta", -9)), "not valid SigMF metadata"),
    "alone": (lambda rig: (save(rig), (rig / "in.sigmf-data").unlink()), "keep the two files together"),
}


@pytest.mark.parametrize("name", BAD_RECORDINGS)
def test_bad_recording(rig, name):
    make, reason = BAD_RECORDINGS[name]
    make(rig)
    assert reason in refusal(rig, "in.sigmf-meta")


def validated(path):
    recording = module("sigmf").fromfile(str(path), autoscale=False)
    recording.validate()
    module("sigmf.validate").validate(json.loads(path.read_text()))
    return recording


def test_recording_is_valid_and_reads_back_with_its_shape(rig):
    frames = random_frames((5, 2, 6, 8), np.complex64)
    np.save(rig / "in.npy", frames)
    radar = {"sample_rate_hz": 2.5e6, "carrier_hz": 77e9, "pulse_interval_s": 1e-5}
    rig.run([read("in.npy", radar=radar), write("out.sigmf-meta")])
    recording = validated(rig / "out.sigmf-meta")
    assert np.array_equal(recording.read_samples(), frames.ravel())
    assert recording.get_global_field("core:sample_rate") == 2.5e6
    assert [capture["core:frequency"] for capture in recording.get_captures()] == [77e9]
    assert np.array_equal(read_back(rig, read("out.sigmf-data")), frames)
    rig.run([read("out.sigmf-meta", radar={"sample_rate_hz": 1e6}), write("again.sigmf-meta")])
    assert validated(rig / "again.sigmf-meta").get_global_field("framewire:radar") == {**radar, "sample_rate_hz": 1e6}


def test_channels_rate_and_carrier_pass_through(rig):
    captures = [{"sample_start": 0, "frequency": 1.09e9}]
    save(rig, PAIRS, "ri16_le", captures, num_channels=2, sample_rate=48000)
    rig.run([read("in.sigmf-meta", shape=[100, 2]), write("out{part}.sigmf-meta", frames_per_file=4)])
    first, second = (validated(rig / f"out000{part}.sigmf-meta") for part in (0, 1))
    assert np.array_equal(np.concatenate([first.read_samples(), second.read_samples()]), PAIRS)
    assert second.get_global_field("core:sample_rate") == 48000
    assert [(c["core:global_index"], c["core:frequency"]) for c in second.get_captures()] == [(400, 1.09e9)]
    assert np.array_equal(read_back(rig, read("out*")), PAIRS.reshape(6, 100, 2))
    rig.run([read("in.sigmf-meta", shape=[100, 2]), write("between.npy")])
    rig.run([read("between.npy"), write("later.sigmf-meta")])
    assert np.array_equal(validated(rig / "later.sigmf-meta").read_samples(), PAIRS)


def test_gaps_are_marked(rig):
    sent = with_gaps(rig, write("out.sigmf-meta"))
    ids = recorded_ids(rig / "out.sigmf-meta")
    recording = validated(rig / "out.sigmf-meta")
    assert np.array_equal(recording.read_samples(), sent[ids].ravel())
    starts = [(place, id) for place, id in enumerate(ids) if place == 0 or ids[place - 1] != id - 1]
    assert len(starts) > 1
    marked = [(capture["core:sample_start"], capture["core:global_index"]) for capture in recording.get_captures()]
    assert marked == [(place * sent[0].size, id * sent[0].size) for place, id in starts]


def test_killed_recording_is_valid_and_taken_up(rig):
    frames = random_frames((200, 3, 7), np.complex64)
    np.save(rig / "in.npy", frames)
    path = rig / "out.sigmf-meta"
    node = rig.start([read("in.npy", rate=100), write(path)])
    await_frames(path, 5)
    node.kill()
    captures = validated(path).get_captures()
    cut(rig / "out.sigmf-data", -37)
    cut(path, -20)
    assert rig.run([read("in.npy"), write(path)]).report["completed_earlier"] >= 4
    assert np.array_equal(validated(path).read_samples(), frames.ravel())
    assert validated(path).get_captures() == captures
    assert recorded_ids(path) == list(range(200))


def test_full_disk_leaves_a_valid_recording(rig):
    frames = random_frames((40, 100, 100), np.complex64)
    np.save(rig / "in.npy", frames)
    steps = [read("in.npy", rate=200), write("out.sigmf-meta")]
    count = rig.run(steps, status=1, prefix=["prlimit", "--fsize=1000000"]).report["frames"]["completed"]
    assert count > 1
    assert np.array_equal(validated(rig / "out.sigmf-meta").read_samples(), frames[:count].ravel())


def test_a_capture_past_the_end_of_the_samples(rig):
    save(rig, captures=[{"sample_start": 0}, {"sample_start": 601}], dataset=None)
    assert "it has 600 samples, and a capture begins at 601" in refusal(rig, "in.sigmf-meta")
