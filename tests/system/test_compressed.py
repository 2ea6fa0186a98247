"""Compressed arrays pass untouched where they can, and a receiver that knows only arrays still gets those."""

import socket
import struct

import numpy as np
import pytest
from cable import Cable
from files import module
from harness import DATA, PATIENCE, framewire, new_address, random_frames, read, receive, send, write
from test_fields import columns_of
from test_wire import ABORT, ACCEPT, ACK, CREDITS, END, HEARTBEAT, HELLO, REFUSE, TOTALS, Sender, text

FRAMES = random_frames((12, 61, 83), np.uint16) >> 11
# Too random to shrink, so its chunk is longer than its pixels.
FRAMES[5] = random_frames((61, 83), np.uint16)
ANGLES = random_frames(12, np.float64)
PACKED = write("out.h5", compression="bslz4")


@pytest.fixture
def h5py():
    module("hdf5plugin")
    return module("h5py")


def save(path, block=512):
    """By the reference filter, in blocks that framewire would not choose."""
    with module("h5py").File(path, "w") as file:
        bitshuffle = module("hdf5plugin").Bitshuffle(block)
        file.create_dataset("entry/data/data", data=FRAMES, chunks=(1, 61, 83), **bitshuffle)
        file["theta"] = ANGLES
    return read(path, dataset="/entry/data/data")


@pytest.fixture
def source(rig):
    return save(rig / "in.h5")


def chunks_of(path):
    with module("h5py").File(path) as file:
        data = file["entry/data/data"]
        return [data.id.read_direct_chunk((index, 0, 0))[1] for index in range(len(data))]


def frames_of(path):
    module("hdf5plugin")
    with module("h5py").File(path) as file:
        return file["entry/data/data"][()]


@pytest.mark.parametrize(("block", "checksum"), [(512, False), (8192, True)])
def test_chunks_cross_a_link_untouched(rig, address, device, block, checksum):
    before = [save(rig / "in.h5", block)]
    nodes = rig.stream(address, before, [PACKED], send={"checksum": checksum}, settings={"device": device})
    chunks = chunks_of(rig / "in.h5")
    assert chunks_of(rig / "out.h5") == chunks
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES)
    for node in nodes:
        assert node.report["stream"]["compression"] == "bslz4"
        assert [step["bytes"] for step in node.report["steps"]] == [sum(map(len, chunks))] * 2
        (link,) = [step for step in node.report["steps"] if "transport" in step]
        assert link["summary"] == {"compression_ratio": pytest.approx(FRAMES.nbytes / link["bytes"])}
        assert [one for one in node.report["fallbacks"] if one["what"] == "compression"] == []


@pytest.mark.skipif(not DATA.exists(), reason=f"no sample files in {DATA}")
def test_an_eigers_chunk_crosses_a_link_untouched(rig, h5py, address):
    rig.stream(address, [read(DATA / "eiger4m_bslz4.h5")], [PACKED])
    assert chunks_of(rig / "out.h5") == chunks_of(DATA / "eiger4m_bslz4.h5")


def test_a_relay_that_vetoes_by_a_field_leaves_them_untouched(rig, source, transport, device):
    first, second = new_address(transport), new_address(transport)
    last = rig.start([receive(second), PACKED])
    relay = [{"type": "veto", "field": "angle", "at_least": 100}, send(second)]
    rig.stream(first, [{**source, "fields": {"angle": "/theta"}}], relay, settings={"device": device})
    last.finish()
    assert chunks_of(rig / "out.h5") == [chunks_of(rig / "in.h5")[index] for index in np.flatnonzero(ANGLES >= 100)]


@pytest.mark.parametrize("linked", [False, True])
def test_they_are_decoded_only_for_what_needs_pixels(rig, source, device, linked):
    steps = [
        {"type": "stats", "path": "rows.csv"},
        PACKED,
        write("plain.h5"),
        write("plain.npy"),
        {"type": "convert", "dtype": "f32"},
        write("floats.h5", compression="bslz4"),
    ]
    if linked:
        rig.stream(new_address("tcp"), [source], steps, settings={"device": device})
    else:
        rig.run([source, *steps], settings={"device": device})
    assert columns_of(rig / "rows.csv")["sum"] == FRAMES.sum((1, 2)).tolist()
    assert chunks_of(rig / "out.h5") == chunks_of(rig / "in.h5")
    assert chunks_of(rig / "plain.h5") == [frame.tobytes() for frame in FRAMES]
    assert np.array_equal(np.load(rig / "plain.npy"), FRAMES)
    assert frames_of(rig / "floats.h5").tobytes() == FRAMES.astype(np.float32).tobytes()


def test_the_plan_has_room_for_pixels_only_if_it_decodes(rig, source):
    assert "decode" not in framewire("check", rig.config([source, PACKED])).stdout.replace(str(rig.folder), "")
    plan = framewire("check", rig.config([source, PACKED, {"type": "stats"}])).stdout
    assert "decode" in plan.replace(str(rig.folder), "")


def test_send_compresses(rig, h5py, address, device):
    np.save(rig / "in.npy", FRAMES)
    receiver = rig.start([receive(address), PACKED, write("out.npy")], settings={"device": device})
    steps = [read("in.npy"), {"type": "convert", "dtype": "i32"}, send(address, compression="bslz4")]
    rig.run(steps, settings={"device": device})
    assert receiver.finish().step("receive")["bytes"] == sum(map(len, chunks_of(rig / "out.h5"))) < FRAMES.nbytes
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES)
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


def test_send_decodes_when_it_is_told_to(rig, source, address):
    _, receiver = rig.stream(address, [source, PACKED], [write("out.npy")], send={"compression": "none"})
    assert "compression" not in receiver.report["stream"]
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


def test_a_chunk_that_was_stored_unfiltered_is_encoded(rig, h5py, source):
    with h5py.File(rig / "in.h5", "r+") as file:
        file["entry/data/data"].id.write_direct_chunk((3, 0, 0), FRAMES[3].tobytes(), filter_mask=1)
    rig.run([source, PACKED])
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES)


def test_a_chunk_that_is_too_long_for_a_slot_is_encoded_anew(rig):
    rig.run([save(rig / "in.h5", block=8), PACKED])
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES)


DAMAGE = {
    "cut short": lambda chunk: chunk[:-300],
    "wrong length": lambda chunk: struct.pack(">Q", 1 << 40) + chunk[8:],
    "block past the end": lambda chunk: chunk[:12] + struct.pack(">I", 1 << 30) + chunk[16:],
    "no LZ4": lambda chunk: chunk[:16] + b"\xff" * 100 + chunk[116:],
}


def damage_chunk(path, how):
    chunk = DAMAGE[how](chunks_of(path)[7])
    with module("h5py").File(path, "r+") as file:
        file["entry/data/data"].id.write_direct_chunk((7, 0, 0), chunk)


@pytest.mark.parametrize("how", list(DAMAGE)[:3])
def test_a_chunk_whose_lengths_are_wrong_is_not_recorded(rig, source, how):
    damage_chunk(rig / "in.h5", how)
    report = rig.run([source, PACKED], status=2).report
    assert "in.h5" in report["error"] and report["frames"]["in_flight"] == 0
    assert np.array_equal(frames_of(rig / "out.h5"), FRAMES[: report["frames"]["completed"]])


def test_a_chunk_that_cannot_be_decoded_fails_both_ends(rig, source, address, device):
    damage_chunk(rig / "in.h5", "no LZ4")
    sender, receiver = rig.pair(address, [source], [write("out.npy")], settings={"device": device})
    for node in (receiver, sender):
        assert "frame 7: a compressed chunk is damaged" in node.finish(1).report["error"]
    assert receiver.report["frames"]["in_flight"] == 0
    count = receiver.report["frames"]["completed"]
    assert count <= 7 and np.array_equal(np.load(rig / "out.npy")[:count], FRAMES[:count])


def test_a_chunk_that_is_damaged_on_its_way_comes_again(rig, source, device):
    address = new_address("tcp")
    with Cable(address) as cable:
        cable.damage(chunks_of(rig / "in.h5")[5][200:216], 2)
        receiver = rig.start([receive(address), PACKED], settings={"device": device})
        rig.run([source, send(cable.address)])
        assert receiver.finish().step("receive")["checksum_failures"] == 2
    assert chunks_of(rig / "out.h5") == chunks_of(rig / "in.h5")


class OldReceiver:
    """Knows only the parts of docs/protocol.md that are not optional, and grants no feature."""

    take = staticmethod(Sender.take)

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE)
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.connections = []

    def greet(self):
        for index in range(2):
            self.connections.append(self.listener.accept()[0])
            self.connections[-1].settimeout(PATIENCE)
            link = self.take(self.connections[-1], 24)[16:]
            if index == 0:
                self.connections[0].sendall(struct.pack("<4sHBBHHI", b"FWLK", 1, 2, 0, 0, 1, 0) + link)

    def send(self, kind, body):
        self.connections[0].sendall(struct.pack("<IIQ", kind, len(body), self.epoch) + body)

    def expect(self, wanted):
        while True:
            kind, length, self.epoch = struct.unpack("<IIQ", self.take(self.connections[0], 16))
            body = self.take(self.connections[0], length)
            if kind == wanted:
                return body
            assert kind == HEARTBEAT or kind & 0x8000, (kind, body)

    def accept(self):
        self.send(ACCEPT, struct.pack("<HHIIII", 1, 0, 0, 1000 * PATIENCE, 1, 0))

    def frames(self):
        self.greet()
        hello = self.expect(HELLO)
        (count,), (dtype, rank, _, *shape) = (
            struct.unpack_from("<Q", hello, 32),
            struct.unpack_from("<BBH4I", hello, 52),
        )
        assert dtype == 3
        frames = np.empty((count, *shape[:rank]), np.uint16)
        self.accept()
        for index, frame in enumerate(frames):
            self.send(CREDITS, struct.pack("<QQQIIIIQQII", 1, index, 2**64 - 1, 0, 0, frame.nbytes, 0, 0, 0, 0, 0))
            pixels = b""
            while len(pixels) < frame.nbytes:
                *header, length = struct.unpack("<QQQqQIIII", self.take(self.connections[1], 56))
                assert header[1:3] + header[5:] == [index, index, frame.nbytes, 0, len(pixels)]
                pixels += self.take(self.connections[1], length)
            frame.flat = np.frombuffer(pixels, np.uint16)
            self.send(ACK, struct.pack("<QQQ", 1, index, 1))
        self.expect(END)
        self.send(TOTALS, struct.pack("<QQQ", count, 0, 0))
        return frames

    def close(self):
        for connection in (self.listener, *self.connections):
            connection.close()


@pytest.fixture
def old():
    receiver = OldReceiver()
    yield receiver
    receiver.close()


def test_an_older_receiver_gets_pixels_and_the_report_says_what_it_lacks(rig, source, old, device):
    steps = [{**source, "fields": {"angle": "/theta"}}, send(old.address, timeout=PATIENCE)]
    sender = rig.start(steps, settings={"device": device})
    assert np.array_equal(old.frames(), FRAMES)
    fallbacks = [(one["step"], one["what"], one["wanted"], one["used"]) for one in sender.finish().report["fallbacks"]]
    assert fallbacks == [("send", "compression", "bslz4", "none"), ("send", "fields", "angle", "none")]
    assert sender.report["frames"]["completed"] == len(FRAMES)


def test_plain_arrays_to_an_older_receiver_are_no_fallback(rig, source, old):
    sender = rig.start([source, send(old.address, compression="none", timeout=PATIENCE)], settings={"device": "cpu"})
    assert np.array_equal(old.frames(), FRAMES)
    assert sender.finish().report["fallbacks"] == []


def test_compression_that_was_asked_for_is_not_given_up(rig, source, old):
    sender = rig.start([source, send(old.address, compression="bslz4", timeout=PATIENCE)])
    old.greet()
    old.expect(HELLO)
    old.accept()
    assert b"takes no compressed frames" in old.expect(ABORT)
    old.close()
    assert "takes no compressed frames; remove 'compression'" in sender.finish(2).report["error"]


def test_an_older_receiver_cannot_take_a_table_for_an_array(rig, source, old):
    sender = rig.start([source, {"type": "stats"}, send(old.address, timeout=PATIENCE, **{"from": "stats.rows"})])
    old.greet()
    assert old.expect(HELLO)[52] == 0
    old.send(REFUSE, struct.pack("<H", 2) + text("the element type 0 is unknown here"))
    assert "takes no tables" in sender.finish(2).report["error"]


@pytest.mark.parametrize("compressed", [False, True])
def test_two_bands_from_one_process(rig, address, device, compressed):
    np.save(rig / "in.npy", FRAMES)
    receiver = rig.start([receive(address, senders=2, deadline=60, slots=4), write("out.npy")])
    steps = [
        {**(save(rig / "in.h5") if compressed else read("in.npy")), "loop": 10},
        {"type": "crop", "rows": [0, 30]},
        send(address, band=0),
        {"type": "crop", "from": "read", "rows": [30, 60]},
        send(address, band=1),
    ]
    for node in (rig.run(steps, settings={"device": device}), receiver.finish()):
        assert node.report["frames"] == {"offered": 120, "completed": 120, "dropped": {}, "in_flight": 0}
    assert np.array_equal(np.load(rig / "out.npy"), np.tile(FRAMES[:, :60], (10, 1, 1)))


def test_as_many_frames_are_under_way_as_without_compression(rig, h5py):
    with h5py.File(rig / "large.h5", "w") as file:
        file.create_dataset(
            "data", (2, 512, 1024), np.uint16, chunks=(1, 512, 1024), **module("hdf5plugin").Bitshuffle()
        )[:] = 1
    for compression in ({}, {"compression": "none"}):
        config = rig.config([read("large.h5"), {"type": "stats"}, send("shm://unused", **compression)], device="cpu")
        assert "32 slots, 32 lanes" in framewire("check", config).stdout
