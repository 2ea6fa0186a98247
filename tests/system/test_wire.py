"""A sender written from docs/protocol.md alone. It pins the bytes on the wire."""

import contextlib
import socket
import struct

import numpy as np
import pytest
from harness import PATIENCE, free_port, random_frames, recorded_ids, wait_until, write

EPOCH = 0x1122334455667788
HELLO, ACCEPT, REFUSE, CREDITS, ACK, GAP, HEARTBEAT, STOP, END, TOTALS, ABORT = range(1, 12)
FRAMES = random_frames((6, 20, 30), np.uint16)
LENGTH = FRAMES[0].nbytes


def text(value):
    return struct.pack("<H", len(value.encode())) + value.encode()


def hello(version=1, shape=(20, 30), name="fpga"):
    fixed = struct.pack("<4sHH16sQQIIIBBH", b"FWIR", version, version, b"i" * 16, 0, 2**64 - 1, 0, 5000, 8, 3, 2, 0)
    return fixed + struct.pack("<4IHHI", *shape, 0, 0, 0, 1, 0) + text(name) + struct.pack("<HH", 0, 0)


class Sender:
    def __init__(self, port):
        self.control, *self.data = (self.greet(port, index) for index in range(3))
        self.credits = []
        self.acknowledged = []

    def greet(self, port, index):
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
        connection.sendall(struct.pack("<4sHBBHHIQ", b"FWLK", 1, 1, 0, index, 2, 0, 42))
        if index == 0:
            assert struct.unpack("<4sHBBHHIQ", self.take(connection, 24)) == (b"FWLK", 1, 2, 0, 0, 2, 0, 42)
        return connection

    @staticmethod
    def take(connection, count):
        data = b""
        while len(data) < count:
            piece = connection.recv(count - len(data))
            assert piece, "the receiver closed the connection"
            data += piece
        return data

    def send(self, kind, body=b""):
        self.control.sendall(struct.pack("<IIQ", kind, len(body), EPOCH) + body)

    def expect(self, wanted):
        while True:
            kind, length, epoch = struct.unpack("<IIQ", self.take(self.control, 16))
            body = self.take(self.control, length)
            assert epoch == EPOCH
            if kind == CREDITS:
                self.credits += struct.iter_unpack("<QQIIIIQQII", body[8:])
            elif kind == ACK:
                for first, count in struct.iter_unpack("<QQ", body[8:]):
                    self.acknowledged += range(first, first + count)
            if kind == wanted:
                return body
            assert kind in (CREDITS, ACK, HEARTBEAT), (kind, body)

    def chunk(self, connection, credit, frame_id, offset, payload, length=LENGTH):
        header = struct.pack("<QQQqQIIII", EPOCH, credit, frame_id, 1000 + frame_id, 0, length, 0, offset, len(payload))
        self.data[connection].sendall(header + payload)

    def frame(self, frame_id, frame):
        while not self.credits:
            self.expect(CREDITS)
        number, _, _, offset, length, *_ = self.credits.pop(0)
        assert (offset, length) == (0, LENGTH)
        self.chunk(1, number, frame_id, 500, frame.tobytes()[500:])
        self.chunk(0, number, frame_id, 0, frame.tobytes()[:500])

    def close(self):
        for connection in (self.control, *self.data):
            connection.close()


@pytest.fixture
def listening(rig):
    port = free_port()
    steps = [{"type": "receive", "listen": f"tcp://127.0.0.1:{port}", "slots": 2}, write("out.npy")]
    return port, rig.start(steps).await_log("listening on")


def accepted(port, **fields):
    sender = Sender(port)
    sender.send(HELLO, hello(**fields) + b"fields of a later version")
    assert struct.unpack("<HHIIII", sender.expect(ACCEPT)) == (1, 0, 0, 5000, 2, 0)
    return sender


def end_stream(sender, sent, dropped=0):
    sender.send(END, struct.pack("<QQQQB", sent, sent + dropped, dropped, 0, 0) + text(""))
    assert struct.unpack("<QQQ", sender.expect(TOTALS)) == (sent, dropped, 0)
    sender.close()


def test_stream_with_a_gap(rig, listening):
    port, receiver = listening
    sender = accepted(port)
    ids = [0, 1, 2, 7, 8, 9]
    sender.send(GAP, struct.pack("<QQ", 3, 4) + text("sensor_overrun"))
    sender.send(0x8001, b"an optional message of a later version")
    for frame_id, frame in zip(ids, FRAMES, strict=True):
        sender.frame(frame_id, frame)
    end_stream(sender, 6, dropped=4)
    assert sender.acknowledged == ids == recorded_ids(rig / "out.npy")
    frames = receiver.finish().report["frames"]
    assert frames == {"offered": 10, "completed": 6, "dropped": {"sensor_overrun": 4}, "in_flight": 0}
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)
    assert (rig / "out.npy.frames.csv").read_text().endswith("9,1009\n")


def test_useless_peers_are_passed_over(rig, listening):
    port, receiver = listening
    silent = socket.create_connection(("127.0.0.1", port))
    with socket.create_connection(("127.0.0.1", port)) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    receiver.await_log("not framewire")
    for fields, code, reason in (({"version": 9}, 1, "versions 9 to 9"), ({"shape": (1 << 20, 1 << 20)}, 2, "1 GiB")):
        sender = Sender(port)
        sender.send(HELLO, hello(**fields))
        refusal = sender.expect(REFUSE)
        assert refusal[0] == code
        assert reason in refusal[4:].decode()
        sender.close()
        receiver.await_log(reason)

    sender = accepted(port)
    sender.frame(0, FRAMES[0])
    end_stream(sender, 1)
    silent.close()
    assert receiver.finish().report["frames"]["completed"] == 1


@pytest.mark.parametrize(
    ("offence", "reason"),
    [
        (lambda sender: sender.chunk(0, 5, 0, 0, b"x"), "credit 5, which is not open"),
        (lambda sender: sender.chunk(0, 0, 0, LENGTH - 1, b"xx"), "does not fit"),
        (lambda sender: sender.chunk(0, 0, 0, 0, b"xx", length=2), "does not fit"),
        (lambda sender: [sender.chunk(0, 0, 0, 0, bytes(LENGTH // 2)) for _ in range(2)], "does not fit"),
        (lambda sender: sender.send(99), "type 99 is unknown"),
        (lambda sender: sender.send(END, struct.pack("<QQQQB", 0, 3, 0, 0, 0) + text("")), "totals"),
    ],
    ids=["unissued credit", "past the end", "wrong length", "overlap", "unknown type", "wrong totals"],
)
def test_broken_rule_ends_the_connection(listening, offence, reason):
    port, receiver = listening
    sender = accepted(port)
    sender.expect(CREDITS)
    offence(sender)
    assert reason in sender.expect(ABORT)[2:].decode()
    sender.close()
    report = receiver.finish(1).report
    assert reason in report["error"]
    assert report["frames"]["completed"] == 0


def test_frames_that_stall_while_heartbeats_go_on(rig):
    port = free_port()
    steps = [{"type": "receive", "listen": f"tcp://127.0.0.1:{port}", "timeout": 1}]
    receiver = rig.start(steps).await_log("listening on")
    sender = Sender(port)
    sender.send(HELLO, hello())
    sender.expect(ACCEPT)

    def beat_until_it_gives_up():
        with contextlib.suppress(ConnectionError):
            sender.send(HEARTBEAT, struct.pack("<Q", 1))
        return receiver.process.poll() is not None

    wait_until(beat_until_it_gives_up, "the receiver")
    sender.close()
    assert "no byte of its frames has for 2 s" in receiver.finish(1).report["error"]


def test_peers_text_stays_text(listening):
    port, receiver = listening
    sender = accepted(port, name='"\n\x1b[2J')
    sender.send(GAP, struct.pack("<QQ", 0, 2) + text('"}\n'))
    sender.send(ABORT, text("first\n00:00:00.000 info: forged"))
    report = receiver.finish(1).report
    sender.close()
    assert report["stream"]["name"] == '"\n\x1b[2J'
    assert report["frames"]["dropped"] == {"other": 2}
    assert "first\\x0a00:00:00.000 info: forged" in receiver.log
