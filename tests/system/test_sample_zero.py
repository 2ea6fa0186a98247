"""Unsigned samples are centred by whichever radar step first takes them, whatever came before it."""

import numpy as np
import pytest
from harness import DATA, new_address, process, random_frames, read, read_rows, refusal, write

signal = pytest.importorskip("scipy.signal")
import radar_reference as reference  # noqa: E402

CU8 = {"shape": [6, 40], "dtype": "cu8"}
FFT = {"type": "range_fft"}


def bytes_and_samples(frames):
    parts = random_frames((frames, 6, 40, 2), "u1")
    return parts, (parts - 127.5) @ [1, 1j]


@pytest.mark.parametrize("dtype", ["cu8", "u1", "u2", "u4"])
def test_each_step_centres(rig, device, dtype):
    if dtype == "cu8":
        (stored, samples), source = bytes_and_samples(2), CU8
    else:
        # A weak signal, which a float beside 2^31 would lose.
        zero = {"u1": 127.5, "u2": 2**15, "u4": 2**31}[dtype]
        stored, source = (random_frames((2, 6, 40), "i1").astype(int) // 2 + int(zero)).astype(dtype), None
        samples = stored.astype(float) - zero
    pulse = random_frames((7, 2), "u1")
    pulse.tofile(rig / "pulse.raw")
    centred_pulse = (pulse - 127.5) @ [1, 1j]
    for step, expected in [
        (FFT, reference.range_fft(samples)),
        ({"type": "mti"}, reference.mti(samples, "two_pulse")),
        ({"type": "doppler", "output": "complex"}, reference.doppler(samples)),
        ({"type": "psd", "shift": False}, np.mean(np.abs(np.fft.fft(samples)) ** 2, axis=1) / 40),
        (
            {"type": "pulse_compress", "waveform": {"path": "pulse.raw", "shape": [7], "dtype": "cu8"}},
            reference.pulse_compress(samples, centred_pulse),
        ),
    ]:
        reference.assert_close(process(rig, device, stored, [step], source), expected)


@pytest.mark.parametrize("bits", [10, 12])
def test_packed_samples_are_centred_on_half_their_own_range(rig, device, bits):
    samples = random_frames((2, 6, 40), "u2") >> 16 - bits
    each_bit = samples[..., None] >> np.arange(bits) & 1
    packed = np.packbits(each_bit.reshape(2, 6, -1), -1, "little")
    result = process(rig, device, packed, [{"type": "unpack", "format": f"mono{bits}p"}, FFT])
    reference.assert_close(result, reference.range_fft(samples - 2.0 ** (bits - 1)))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        # The last sum has one frame of three.
        ([{"type": "accumulate", "frames": 3}], lambda x: np.array([x[:3].sum(0), x[3]])),
        ([{"type": "accumulate", "frames": 3, "mode": "mean"}], lambda x: np.array([x[:3].mean(0), x[3]])),
        ([{"type": "crop", "columns": [3, 30]}], lambda x: x[..., 3:30]),
        ([{"type": "convert", "dtype": "cf32", "scale": 0.5}], lambda x: x / 2),
        ([{"type": "convert", "dtype": "ci16", "scale": 2, "offset": 5}], lambda x: x * 2),
        ([{"type": "convert", "dtype": "cf32", "offset": -128}], lambda x: x - 0.5 - 0.5j),
        ([{"type": "convert", "dtype": "cf32"}, {"type": "iq", "offset": 127}], lambda x: x + 0.5 + 0.5j),
        ([{"type": "convert", "dtype": "cf32"}, {"type": "iq"}, {"type": "iq"}], lambda x: x),
    ],
)
def test_the_zero_follows_other_steps(rig, device, steps, expected):
    stored, samples = bytes_and_samples(4)
    for fuse in True, False:
        output = process(rig, device, stored, [*steps, FFT], CU8, fuse=fuse)
        reference.assert_close(output, reference.range_fft(expected(samples)))


@pytest.mark.parametrize("modes", ["sum mean", "mean sum", "sum sum", "sum mean sum", "mean sum mean"])
@pytest.mark.parametrize("frames", [7, 9, 11, 17])
def test_the_zero_of_a_short_last_sum_of_sums(rig, device, modes, frames):
    stored, expected = bytes_and_samples(frames)
    steps = []
    for mode, count in zip(modes.split(), [2, 3, 2], strict=False):
        # Each offset moves the zero further out.
        steps += [{"type": "accumulate", "frames": count, "mode": mode}, {"type": "convert", "scale": 2, "offset": 9}]
        groups = [expected[first : first + count] for first in range(0, len(expected), count)]
        expected = 2 * np.array([getattr(group, mode)(0) for group in groups])
    reference.assert_close(process(rig, device, stored, [*steps, FFT], CU8), reference.range_fft(expected))


def test_correct_keeps_the_zero_unless_it_has_a_dark_or_gains(rig, device):
    words = random_frames((2, 6, 40), "u1")
    gain = np.random.default_rng(1).uniform(0.5, 2, (6, 40)).astype("f4")
    for name, values in {"gain": gain, "mask": np.zeros((6, 40), "u1"), "dark": np.full((6, 40), 120, "f4")}.items():
        np.save(rig / f"{name}.npy", values)
    with_gain = {"type": "correct", "gain": "gain.npy"}
    centre = {"type": "convert", "dtype": "f32", "offset": -127.5}
    for steps, expected in [
        ([{"type": "correct", "mask": "mask.npy"}], words - 127.5),
        ([{**with_gain, "dark": "dark.npy"}], (words - 120.0) * gain),
        ([centre, with_gain], (words - 127.5) * gain),
        ([with_gain, centre], words * gain - 127.5),
        ([with_gain, {"type": "iq", "offset": 100}], (words * gain - 100).reshape(2, 6, 20, 2) @ [1, 1j]),
    ]:
        reference.assert_close(process(rig, device, words, [*steps, FFT]), reference.range_fft(expected))
    for later in [FFT], [{"type": "bin"}, {"type": "accumulate", "frames": 2}, {"type": "iq"}]:
        assert "no single zero" in refusal(rig, [read("in.npy"), with_gain, *later])


def test_the_zero_of_binned_words_crosses_a_link(rig, device):
    words = random_frames((2, 6, 40), "u1")
    np.save(rig / "in.npy", words)
    before, after = [read("in.npy"), {"type": "bin"}], [{"type": "iq"}, write("out.npy")]
    rig.stream(new_address("tcp"), before, after, settings={"device": device})
    sums = (words - 127.5).reshape(2, 3, 2, 10, 2, 2).sum(axis=(2, 5))
    assert np.array_equal(np.load(rig / "out.npy"), sums @ [1, 1j])


def test_cfar_centres_complex_cells(rig, device):
    parts = np.random.default_rng(2).normal(127.5, 3, (1, 6, 40, 2)).round().astype("u1")
    parts[0, 2, 17] = 90
    process(rig, device, parts, [{"type": "convert", "dtype": "cf32"}, {"type": "cfar", "path": "found.jsonl"}], CU8)
    found = [(row["row"], row["column"], row["power"]) for row in read_rows(rig / "found.jsonl")]
    assert found == [(2, 17, 2 * 37.5**2)]


@pytest.mark.skipif(not DATA.exists(), reason=f"no sample files in {DATA}")
def test_an_rtl_sdr_capture(rig, device):
    source = read(DATA / "modes1_cu8.bin", shape=[356868], dtype="cu8", radar={"sample_rate_hz": 2e6})
    psd = {"type": "psd", "length": 1024, "overlap": 512, "window": "hann", "shift": False}
    rig.run([source, psd, write("out.npy")], settings={"device": device})
    samples = (np.fromfile(DATA / "modes1_cu8.bin", "u1").reshape(-1, 2) - 127.5) @ [1, 1j]
    expected = signal.welch(samples, 2e6, np.hanning(1024), detrend=False, return_onesided=False)[1]
    reference.assert_close(np.load(rig / "out.npy")[0], expected)


def test_the_refusal_of_raw_cu16_says_how_to_read_it(rig):
    assert "write u16, make the rows twice as long, and add the step 'iq'" in refusal(
        rig, [read("a.bin", dtype="cu16")]
    )
