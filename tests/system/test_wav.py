"""I/Q and real samples in WAV files, with SciPy as their writer or other reader."""

import struct

import numpy as np
import pytest
from files import assert_good_part, assert_reads, attributes_of, cut, refusal
from harness import random_frames
from recordings import replayed

wavfile = pytest.importorskip("scipy.io.wavfile", reason="no SciPy")
PAIRS = random_frames((600, 2), np.int16)


def as_complex(pairs):
    """As a frame of them is written to .npy."""
    if pairs.dtype.kind == "f":
        return pairs.view(f"c{2 * pairs.itemsize}").T
    return pairs.view([("re", pairs.dtype), ("im", pairs.dtype)]).T


def chunk(name, body, length=None):
    return struct.pack("<4sI", name, len(body) if length is None else length) + body + bytes(len(body) % 2)


def wav(*chunks, channels=2, bits=16, coding=1, extensible=False, start=b"RIFF", first=b""):
    size = channels * bits // 8
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else coding, channels, 48000, 48000 * size, size, bits)
    if extensible:
        form += struct.pack("<HHII", 22, bits, 3, coding) + bytes.fromhex("000010008000 00aa00389b71")
    return chunk(start, b"WAVE" + first + chunk(b"fmt ", form) + b"".join(chunks))


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8"])
def test_stereo_is_iq_and_mono_is_real(rig, dtype):
    pairs = random_frames((600, 2), dtype)
    wavfile.write(rig / "iq.WAV", 250000, pairs)
    assert_reads(rig, "iq.WAV", as_complex(pairs.astype("f8") if dtype == "i4" else pairs).reshape(3, 200), shape=[200])
    wavfile.write(rig / "real.wav", 250000, pairs[1:, 0])
    assert_reads(rig, "real.wav", pairs[None, 1:, 0])


def test_more_channels_are_real(rig):
    samples = random_frames((60, 4), np.int16)
    wavfile.write(rig / "in.wav", 8000, samples)
    assert_reads(rig, "in.wav", samples.reshape(3, 20, 4).transpose(0, 2, 1), shape=[4, 20])


@pytest.mark.parametrize("channels", [1, 2])
def test_24_bits_in_the_extensible_format(rig, channels):
    data = chunk(b"data", random_frames(1800, np.uint8).tobytes())
    (rig / "in.wav").write_bytes(wav(chunk(b"LIST", b"odd"), data, channels=channels, bits=24, extensible=True))
    # SciPy puts them at the top of 32 bits.
    values = wavfile.read(rig / "in.wav")[1] >> 8
    assert_reads(rig, "in.wav", values[None] if channels == 1 else as_complex(values.astype("f4")))


@pytest.mark.parametrize("length", [0, 400, 0x7FFFFFFF, 0x7FFFF000, 0xFFFFFFFF])
def test_length_that_was_never_brought_up_to_date(rig, length):
    (rig / "in.wav").write_bytes(wav(chunk(b"data", PAIRS.tobytes(), length)))
    back = replayed(rig, "in.wav")
    assert back["frames"] == [PAIRS.tobytes()]
    assert "has a length that was left unfinished" in back["node"].log


TRAILERS = {
    "padding": bytes(468),
    "made ahead": bytes(300_000),
    "APE": b"APETAGEX" + struct.pack("<I", 2000) + random_frames(100_000, np.uint8).tobytes(),
    "ID3v1": b"TAG" + b"x" * 125,
    "unknown": b"\x01\xfe" * 50,
}


@pytest.mark.parametrize("name", TRAILERS)
def test_bytes_after_the_stated_length_are_no_samples(rig, name):
    (rig / "in.wav").write_bytes(wav(chunk(b"data", PAIRS.tobytes())) + TRAILERS[name])
    back = replayed(rig, "in.wav")
    assert back["frames"] == [wavfile.read(rig / "in.wav")[1].tobytes()]
    assert ("warning" in back["node"].log) == (name == "unknown")


def test_header_that_was_last_brought_up_to_date_long_before_the_end(rig):
    samples = random_frames((60_000, 2), np.int16)
    (rig / "in.wav").write_bytes(wav(chunk(b"data", samples[:40_000].tobytes())) + samples[40_000:].tobytes())
    assert_reads(rig, "in.wav", as_complex(samples))


@pytest.mark.parametrize("length", [0, PAIRS.nbytes])
def test_rf64(rig, length):
    sizes = chunk(b"ds64", struct.pack("<QQQI", 0, length, 0, 0))
    after = [chunk(b"LIST", bytes(100))] if length else []
    (rig / "in.wav").write_bytes(wav(chunk(b"data", PAIRS.tobytes(), 0xFFFFFFFF), *after, start=b"RF64", first=sizes))
    assert_reads(rig, "in.wav", as_complex(PAIRS))


def test_length_that_wrapped_past_4_gib(rig):
    head = wav(chunk(b"data", b"", PAIRS.nbytes))
    with (rig / "in.wav").open("wb") as file:
        file.write(head)
        file.seek(len(head) + 2**32)
        file.write(PAIRS.tobytes() + chunk(b"LIST", bytes(1000)))
    assert_reads(rig, "in.wav", as_complex(PAIRS).reshape(-1, 8), shape=[8], frames=[2**27, 2**27 + 75])
    assert "wrapped at 4 GiB" in replayed(rig, "in.wav", shape=[8], frames=1)["node"].log
    assert f"has {2**27 + 75} frames" in refusal(rig, "in.wav", shape=[8], frames=2**28)
    (rig / "in.wav").unlink()


@pytest.mark.parametrize(
    "auxi",
    [
        struct.pack("<H30xII124x", 2024, 2_400_000_000, 48000),
        '<?xml version="1.0"?><SDR-XML-Root><Definition RadioCenterFreq="2400000000"/></SDR-XML-Root>\0'.encode(
            "utf-16-le"
        ),
    ],
    ids=["binary", "xml"],
)
def test_rate_and_centre_frequency(rig, auxi):
    chunks = [chunk(b"auxi", auxi), chunk(b"data", PAIRS.tobytes())]
    for order in (chunks, chunks[::-1]):
        (rig / "in.wav").write_bytes(wav(*order))
        facts = attributes_of(rig, "in.wav")
        assert (float(facts["sample_rate_hz"]), float(facts["carrier_hz"])) == (48000, 2.4e9)
    assert_reads(rig, "in.wav", as_complex(PAIRS))


def test_no_frame_spans_a_retune_between_files(rig):
    for number, centre in enumerate([7_000_000, 7_000_000, 14_000_000, 7_000_000]):
        auxi = chunk(b"auxi", struct.pack("<H30xI128x", 2024, centre))
        (rig / f"{number}.wav").write_bytes(wav(auxi, chunk(b"data", PAIRS[150 * number :][:150].tobytes())))
    back = replayed(rig, "?.wav", shape=[100])
    assert back["frames"] == [PAIRS[start:][:100].tobytes() for start in (0, 100, 200, 300, 450)]
    assert back["node"].step("read")["summary"]["left_over_samples"] == 100
    assert "carrier_hz" not in back["attributes"]
    assert float(replayed(rig, "?.wav", shape=[100], frames=[3, 4])["attributes"]["carrier_hz"]) == 14e6


def test_files_at_other_rates_are_refused(rig):
    wavfile.write(rig / "a.wav", 48000, PAIRS[:150])
    wavfile.write(rig / "b.wav", 96000, PAIRS[150:300])
    log = refusal(rig, "?.wav", shape=[100])
    assert "have sample rates of 96000 and 48000 Hz; read them apart, or give 'radar: {sample_rate_hz" in log
    back = replayed(rig, "?.wav", shape=[100], radar={"sample_rate_hz": 50000})
    assert back["frames"] == [PAIRS[:100].tobytes(), PAIRS[150:250].tobytes()]
    assert float(back["attributes"]["sample_rate_hz"]) == 50000
    assert (np.diff(back["times"]), float(back["attributes"]["frame_interval_s"])) == (150 * 20_000, 100 / 50000)


def test_capture_that_ends_inside_a_frame_or_was_cut(rig):
    wavfile.write(rig / "in.wav", 8000, PAIRS)
    frames = as_complex(PAIRS[:512]).reshape(2, 256)
    assert_good_part(rig, "in.wav", frames, "does not divide", shape=[256])
    cut(rig / "in.wav", -5)
    assert_good_part(rig, "in.wav", frames, "598 of its 600 samples", shape=[256])
    assert_reads(rig, "in.wav", frames, shape=[256], dtype="ci16", offset=44, frames=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (wav(chunk(b"data", bytes(8)), coding=7, bits=8), "format 0x7"),
        (wav(chunk(b"data", bytes(8)), channels=0), "damaged header"),
        (wav(chunk(b"data", b"")), "0 of its 0 samples"),
        (wav(), "ends before its samples"),
        (b"these are not samples", "not a WAV file"),
    ],
    ids=range(5),
)
def test_bad_wav(rig, content, cause):
    (rig / "in.wav").write_bytes(content)
    assert cause in refusal(rig, "in.wav")
