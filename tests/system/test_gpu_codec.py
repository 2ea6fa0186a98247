"""Each device's bitshuffle-LZ4 against hdf5plugin's, both ways, and where the planner puts it."""

import shutil
import subprocess

import numpy as np
import pytest
from files import module
from harness import BIN, PATIENCE, generate, new_address, read, receive, send, write
from test_compressed import FRAMES, PACKED, chunks_of, damage_chunk, frames_of, save
from test_fields import columns_of

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "u8", "f8", "c8", "c16"]
STATS = {"type": "stats", "path": "rows.csv"}


def frames_for(seed):
    """Counts from dark to bright, then gaps, a constant and noise."""
    random = np.random.default_rng(seed)
    dtype = np.dtype(TYPES[seed % len(TYPES)])
    shape = [(1, random.integers(1, 40)), random.integers(2, 300, 2), (128, 256), (3, 41, 67)][seed % 4]
    frames = np.stack([random.poisson(mean, shape) for mean in (0.002, 0.1, 3, 60, 3, 3, 3)]).astype(dtype)
    frames[4, ..., ::29] = np.array(-1).astype(dtype)
    frames[5] = random.integers(1, 100)
    frames[6] = np.frombuffer(random.bytes(frames[6].nbytes), dtype).reshape(shape)
    return frames


def into(device, address):
    return receive(address, memory="gpu" if device == "cuda" else "host")


@pytest.mark.parametrize("seed", range(len(TYPES)))
def test_chunks_go_both_ways_with_the_reference_filter(rig, device, seed):
    frames = frames_for(seed)
    bitshuffle = module("hdf5plugin").Bitshuffle([0, 1000, 40000][seed % 3])
    with module("h5py").File(rig / "in.h5", "w") as file:
        file.create_dataset("data", data=frames, chunks=(1, *frames.shape[1:]), **bitshuffle)
    first, second, settings = new_address("tcp"), new_address("tcp"), {"device": device}
    encoder = rig.start([into(device, second), PACKED], settings=settings)
    decoder = rig.start([into(device, first), send(second, compression="none")], settings=settings)
    rig.run([read("in.h5"), send(first)])
    assert decoder.finish().report["stream"]["compression"] == "bslz4"
    assert "compression" not in encoder.finish().report["stream"]
    assert frames_of(rig / "out.h5").tobytes() == frames.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("dispatch", ["poll", "callback"])
def test_a_damaged_chunk_is_named_and_the_frames_before_it_are_kept(rig, dispatch):
    source = save(rig / "in.h5")
    damage_chunk(rig / "in.h5", "no LZ4")
    report = rig.run([source, STATS], settings={"device": "cuda", "dispatch": dispatch}, status=1).report
    assert "decode" in report["error"] and "frame 7: a compressed chunk is damaged" in report["error"]
    assert report["frames"]["completed"] == 7 and report["frames"]["in_flight"] == 0
    assert columns_of(rig / "rows.csv")["sum"] == FRAMES[:7].sum((1, 2)).tolist()


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
@pytest.mark.parametrize(("tool", "tests"), [("memcheck", "*"), ("racecheck", "*Mutated*"), ("racecheck", "*Encodes")])
def test_whole_and_mutated_chunks_under_compute_sanitizer(tool, tests):
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9", BIN / "unit_tests"]
    result = subprocess.run(
        [*command, f"--gtest_filter=GpuCodecTest.{tests}"], capture_output=True, text=True, timeout=5 * PATIENCE
    )
    assert result.returncode == 0, result.stdout[-3000:]
    assert "[       OK ] GpuCodecTest" in result.stdout


@pytest.mark.gpu
def test_a_recorder_encodes_large_frames_on_the_gpu_unasked(rig):
    frames = np.random.default_rng(1).poisson(3, (40, 1024, 1030)).astype(np.uint16)
    np.save(rig / "in.npy", frames)
    _, receiver = rig.stream(new_address("shm"), [read("in.npy")], [PACKED])
    assert receiver.report["device"] == "cuda:0" and receiver.report["fallbacks"] == []
    assert np.array_equal(frames_of(rig / "out.h5"), frames)
    rig.run([read("in.npy"), write("cpu.h5", compression="bslz4")], settings={"device": "cpu"})
    ours, liblz4s = (sum(map(len, chunks_of(rig / name))) for name in ("out.h5", "cpu.h5"))
    assert ours != liblz4s and ours < 1.1 * liblz4s


def test_a_recorder_that_compresses_does_not_miss_a_gpu(rig, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    _, receiver = rig.stream(new_address("shm"), [generate(2, (1024, 1030))], [PACKED])
    assert receiver.report["device"] == "cpu" and receiver.report["fallbacks"] == []
