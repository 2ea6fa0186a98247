"""The simulated detectors, as independent decoders read them, and the demo that runs on one."""

import hashlib
import json
import os
import shutil
import signal
import socket
import struct

import numpy as np
import pytest
from files import module
from harness import PATIENCE, PROGRAM, ROOT, framewire, free_port, output_of, read_rows

# Two modules and a little, so that it has gaps both ways.
SHAPE = (560, 1050)
FEW = ["--rate", 1000, "--spots", 20, "--hit-every", 2]


def unshuffled(chunk, dtype):
    """A bslz4 chunk's values, by python-lz4 and NumPy."""
    size, block = struct.unpack_from(">QI", chunk)
    width, at, parts, left = np.dtype(dtype).itemsize, 12, [], size
    while count := min(block, left) // (8 * width) * 8:
        (length,) = struct.unpack_from(">I", chunk, at)
        planes = module("lz4.block").decompress(chunk[at + 4 : at + 4 + length], count * width)
        bits = np.unpackbits(np.frombuffer(planes, np.uint8).reshape(8 * width, -1), axis=1, bitorder="little")
        parts.append(np.packbits(bits.T, axis=1, bitorder="little").tobytes())
        at, left = at + 4 + length, left - count * width
    assert len(chunk) == at + left
    return np.frombuffer(b"".join(parts) + chunk[at:], dtype)


def array_in(item):
    assert item.tag == 40
    shape, typed = item.value
    dtype = {64: "u1", 69: "<u2", 70: "<u4", 85: "<f4"}[typed.tag]
    if isinstance(typed.value, bytes):
        return np.frombuffer(typed.value, dtype).reshape(shape)
    assert (typed.value.tag, *typed.value.value[:2]) == (56500, "bslz4", np.dtype(dtype).itemsize)
    return unshuffled(typed.value.value[2], dtype).reshape(shape)


@pytest.fixture
def eiger(rig):
    """Starts one, and returns it with a function that gives its next message's parts."""
    zmq = module("zmq")
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        pull.rcvtimeo = 1000 * PATIENCE

        def start(*options):
            address = f"tcp://127.0.0.1:{free_port()}"
            pull.connect(address)
            detector = rig.launch(PROGRAM, "simulate", "dectris", "--listen", address, *options)
            return detector, pull.recv_multipart

        yield start


def cbor_in(parts):
    (message,) = parts
    assert message[:3] == b"\xd9\xd9\xf7"
    decoded = module("cbor2").loads(message)
    assert next(iter(decoded)) == "type"
    return decoded


def generated(rig, frames, shape, dtype="u16"):
    source = {"type": "generate", "pattern": "diffraction", "shape": shape, "dtype": dtype, "frames": frames}
    rig.run([source | {"spots": 20, "hit_every": 2}, {"type": "write", "path": "scene.npy"}])
    return np.load(rig / "scene.npy")


@pytest.mark.parametrize("dtype", ["u8", "u16", "u32"])
def test_stream2(rig, eiger, dtype):
    detector, receive = eiger(*FEW, "--shape", "560x1050", "--dtype", dtype, "--frames", 2, "--thresholds", 2)
    start, *images, end = (cbor_in(receive()) for _ in range(4))
    output_of(detector)
    assert [one["type"] for one in (start, *images, end)] == ["start", "image", "image", "end"]
    assert len({(one["series_id"], one["series_unique_id"]) for one in (start, *images, end)}) == 1
    assert (start["image_size_y"], start["image_size_x"], start["number_of_images"]) == (*SHAPE, 2)
    assert (start["image_dtype"], start["channels"]) == (f"uint{dtype[1:]}", ["threshold_1", "threshold_2"])
    assert start["incident_energy"] * start["incident_wavelength"] == pytest.approx(12398.42)
    assert start["goniometer"] == {"omega": {"start": 0, "increment": 0.1}}
    mask = array_in(start["pixel_mask"]["threshold_2"])
    assert (mask[512:550] == 1).all()
    assert (mask[:, 1028:1040] == 1).all()
    assert 0 < (mask == 2).sum() < 50
    for number, image in enumerate(images):
        assert (image["image_id"], np.divide(*image["start_time"])) == (number, pytest.approx(number / 1000))
        assert np.divide(*image["real_time"]) == pytest.approx(start["count_time"])
        assert image["series_date"] >= start["arm_date"]
        low, high = (array_in(image["data"][channel]) for channel in start["channels"])
        assert np.array_equal(low == np.iinfo(low.dtype).max, mask != 0)
        assert np.array_equal(high, np.where(mask, low, low // 2))
        assert (low[mask == 0].max() > 100) == (number == 0)
    assert np.array_equal(low[mask == 0], generated(rig, 2, SHAPE, dtype)[1][mask == 0])

    # The first ring is where the message's own geometry puts that of CeO2.
    rows, columns = np.indices(SHAPE) + 0.5
    radius = np.hypot(rows - start["beam_center_y"], columns - start["beam_center_x"]) * start["pixel_size_x"]
    d = start["incident_wavelength"] / 2 / np.sin(np.arctan2(radius, -start["detector_translation"][2]) / 2)
    assert low[(mask == 0) & (abs(d - 5.41165 / 3**0.5) < 0.03)].mean() > 9.5


def test_stream1(rig, eiger):
    detector, receive = eiger(*FEW, "--shape", "101x203", "--protocol", "stream1", "--frames", 2, "--series", 2)
    scene = generated(rig, 2, (101, 203))
    for series in (1, 2):
        header = receive()
        assert json.loads(header[0]) == {"htype": "dheader-1.0", "series": series, "header_detail": "all"}
        settings = json.loads(header[1])
        assert (settings["nimages"] * settings["ntrigger"], settings["x_pixels_in_detector"]) == (2, 203)
        tables = {}
        for about, values in zip(map(json.loads, header[2::2]), header[3::2], strict=True):
            tables[about["htype"]] = np.frombuffer(values, about["type"]).reshape(about["shape"][::-1])
        assert list(tables) == ["dflatfield-1.0", "dpixelmask-1.0", "dcountrate_table-1.0"]
        for number in range(2):
            first, second, chunk, times = receive()
            digest = hashlib.md5(second).hexdigest()
            assert json.loads(first) == {"htype": "dimage-1.0", "series": series, "frame": number, "hash": digest}
            about = {"shape": [203, 101], "type": "uint16", "encoding": "bs16-lz4<", "size": len(chunk)}
            assert json.loads(second) == {"htype": "dimage_d-1.0", **about}
            assert json.loads(times)["start_time"] == number * 1_000_000
        pixels = unshuffled(chunk, "<u2").reshape(101, 203)
        assert np.array_equal(pixels, np.where(tables["dpixelmask-1.0"], 0xFFFF, scene[1]))
        assert [json.loads(part) for part in receive()] == [{"htype": "dseries_end-1.0", "series": series}]
    output_of(detector)


def test_a_signal_ends_the_series_early(eiger):
    detector, receive = eiger("--shape", "64x64", "--spots", 0, "--frames", 100_000)
    assert [cbor_in(receive())["type"] for _ in range(2)] == ["start", "image"]
    detector.send_signal(signal.SIGINT)
    while (kind := cbor_in(receive())["type"]) == "image":
        pass
    assert kind == "end"
    output_of(detector)


def acquire(rig, frames, *options, modules=1, ports=1):
    """The words of a JUNGFRAU's frames, put together by their packets' headers."""
    first, each = free_port(), 128 // ports
    sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(modules * ports)]
    for offset, one in enumerate(sockets):
        one.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        one.settimeout(PATIENCE)
        one.bind(("127.0.0.1", first + offset))
    if sockets[0].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < (frames << 21) // ports:
        pytest.skip("a socket cannot hold the frames: raise net.core.rmem_max to 8 MiB")
    layout = ["--to", f"udp://127.0.0.1:{first}", "--modules", modules, "--ports", ports, "--first-frame", 7]
    output_of(rig.launch(PROGRAM, "simulate", "jungfrau", *layout, "--frames", frames, *options))
    words = np.zeros((frames, len(sockets), each, 4096), np.uint16)
    for port, one in enumerate(sockets):
        with one:
            for frame, packet in np.ndindex(frames, each):
                datagram = one.recv(9000)
                header = struct.unpack_from("<QIIQQHHHHIHBB", datagram)
                assert header == (7 + frame, 100, packet, 0, frame * 10_000, port // ports, port, 0, 0, 0, 0, 3, 2)
                words[frame, port, packet] = np.frombuffer(datagram, "<u2", offset=48)
    return words.reshape(frames, modules * 512, 1024)


@pytest.mark.parametrize(("modules", "ports"), [(1, 2), (2, 1)])
def test_jungfrau_words_give_the_photons_by_its_own_calibration(rig, modules, ports):
    words = acquire(rig, 2, *FEW, "--calibration", rig / "maps", modules=modules, ports=ports)
    pedestal, gain = (np.load(rig / "maps" / name) for name in ("pedestal.npy", "gain.npy"))
    assert pedestal.shape == gain.shape == (3, 512 * modules, 1024)
    assert set(np.unique(words >> 14)) == {0, 1, 3}
    stage = np.minimum(words >> 14, 2)
    photons = ((words & 0x3FFF) - np.choose(stage, pedestal)) / np.choose(stage, gain) / 12.39842
    error = abs(photons - generated(rig, 2, words.shape[1:]))
    assert [error[stage == one].max() < most for one, most in enumerate((0.1, 0.7, 7))] == [True] * 3


@pytest.mark.parametrize(("stage", "bits"), [(0, 0), (1, 1), (2, 3)])
def test_jungfrau_dark_frames_scatter_about_the_pedestal(rig, stage, bits):
    words = acquire(rig, 2, "--rate", 1000, "--dark", f"g{stage}", "--calibration", rig.folder)
    assert (words >> 14 == bits).all()
    noise = (words & 0x3FFF) - np.load(rig / "pedestal.npy")[stage]
    assert abs(noise.mean()) < 0.05
    assert 2 < noise.std() < 10
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["simulate"], "KIND is required"),
        (["simulate", "dectris", "--dark", "g0"], "only 'simulate jungfrau' takes it"),
        (["simulate", "--shape", "64x64", "jungfrau"], "only 'simulate dectris' takes it"),
        (["simulate", "dectris", "--listen", "udp://127.0.0.1:31001"], "write tcp://HOST:PORT"),
        (["simulate", "dectris", "--protocol", "stream1", "--thresholds", 2], "one threshold"),
        (["simulate", "dectris", "--shape", "64x64"], "ask for fewer"),
        (["simulate", "dectris", "--shape", "9000x9000"], "lower --hit-every"),
        (["simulate", "jungfrau", "--to", "127.0.0.1"], "write udp://HOST:PORT"),
        (["simulate", "jungfrau", "--to", "127.0.0.1:65535", "--ports", 2], "a lower one"),
        (["demo", "diffraction", "--address", "shm://detector"], "ZeroMQ on loopback"),
    ],
)
def test_wrong_usage(arguments, remedy):
    result = framewire(*arguments)
    assert result.returncode == 2
    assert remedy in result.stderr


def test_demo(device):
    result = framewire("demo", "diffraction", "--device", device, "--frames", 7)
    assert result.returncode == 0, result.stderr
    assert "all 7 frames are as simulated" in result.stdout
    assert "has the 2 hits" in result.stdout


def test_the_shipped_config_keeps_the_hits(rig):
    address = f"tcp://127.0.0.1:{free_port()}"
    detector = rig.launch(PROGRAM, "simulate", "dectris", "--listen", address, "--shape", "300x400", "--frames", 12)
    config = shutil.copy(ROOT / "config" / "diffraction.yaml", rig.folder)
    rig.start_config(config, env=os.environ | {"DETECTOR": address}).finish()
    output_of(detector)
    (hits,), (profiles,), (spots,) = map((rig / "output").glob, ("hits-*.nxs", "profiles-*.h5", "spots-*.jsonl"))
    assert [(row["frame"], row["angle"]) for row in read_rows(spots)] == [(0, 0)] * 100 + [(10, 1)] * 100
    with module("h5py").File(hits) as file:
        assert file["entry/definition"].asstr()[()] == "NXmx"
        assert file["entry/data/data"].shape == (2, 300, 400)
    with module("h5py").File(profiles) as file:
        assert file["entry/data/data"].shape == (12, 1000)
