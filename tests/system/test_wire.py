"""A sender written from docs/protocol.md alone. It pins the bytes on the wire."""

import base64
import contextlib
import hashlib
import hmac
import socket
import struct
import time
import zlib

import numpy as np
import pytest
from harness import PATIENCE, free_port, random_frames, receive, recorded_ids, wait_until, write

EPOCH = 0x1122334455667788
HELLO, ACCEPT, REFUSE, CREDITS, ACK, GAP, HEARTBEAT, STOP, END, TOTALS, ABORT = range(1, 12)
RESEND, RETURN, CHALLENGE, PROOF, SETTLED, FLOOR, BYE = range(12, 19)
ATTRIBUTE = 0x8016
CHECKSUMS, RESUME, BANDS, FAST_CHECKSUMS = 1, 2, 4, 8
FRAMES = random_frames((6, 20, 30), np.uint16)
LENGTH = FRAMES[0].nbytes


def text(value):
    return struct.pack("<H", len(value.encode())) + value.encode()


def hello(version=1, shape=(20, 30), name="fpga", features=0, band=(0, 1, 0), expected=2**64 - 1):
    fixed = struct.pack("<4sHH16sQQI", b"FWIR", version, version, b"i" * 16, 0, expected, features)
    fixed += struct.pack("<IIBBH4IHHI", 5000, 8, 3, 2, features & CHECKSUMS, *shape, 0, 0, *band)
    resuming = struct.pack("<Q16sI", 99, bytes(16), 0) if features & RESUME else b""
    return fixed + text(name) + struct.pack("<HH", 0, 0) + resuming


class Sender:
    def __init__(self, port, token=None, link=42):
        self.key = token and hashlib.sha256(token).digest()
        self.control, *self.data = (self.greet(port, index, link) for index in range(3))
        self.credits = []
        self.acknowledged = []

    def greet(self, port, index, link):
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
        has_token = int(bool(self.key))
        greeting = struct.pack("<4sHBBHHIQ", b"FWLK", 1, 1, has_token, index, 2, 0, link)
        connection.sendall(greeting)
        if index == 0:
            assert struct.unpack("<4sHBBHHIQ", self.take(connection, 24)) == (b"FWLK", 1, 2, has_token, 0, 2, 0, link)
            self.nonce = self.take(connection, 32 * has_token)
        elif has_token:
            connection.sendall(self.mac(b"frames" + self.nonce + greeting))
        return connection

    def mac(self, message):
        return hmac.digest(self.key, message, "sha256")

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
            assert epoch == (0 if kind in (CHALLENGE, PROOF) else EPOCH)
            if kind == CREDITS:
                self.credits += struct.iter_unpack("<QQIIIIQQII", body[8:])
            elif kind == ACK:
                for first, count in struct.iter_unpack("<QQ", body[8:]):
                    self.acknowledged += range(first, first + count)
            if kind == wanted:
                return body
            assert kind in (CREDITS, ACK, HEARTBEAT), (kind, body)

    def chunk(self, connection, credit, frame_id, offset, payload, length=LENGTH, checksum=0, share=None):
        header = struct.pack("<QQQqQII", EPOCH, credit, frame_id, 1000 + frame_id, checksum, length, 0)
        header += struct.pack("<II", offset, len(payload))
        trailer = b"" if share is None else struct.pack("<Q", share % 2**64)
        self.data[connection].sendall(header + payload + trailer)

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


def test_invalid_pixels(rig):
    port = free_port()
    receiver = rig.start([receive(f"tcp://127.0.0.1:{port}"), {"type": "stats"}]).await_log("listening on")
    mask = FRAMES[0] % 3 == 0
    packed = f"{mask.size}:{base64.b64encode(zlib.compress(np.packbits(mask, bitorder='little'))).decode()}"
    sender = Sender(port)
    for name, piece in [("invalid.mask", packed[:9]), ("invalid", "< 1000, >= 60000"), ("invalid.mask", packed[9:])]:
        sender.send(ATTRIBUTE, text(name) + text(piece))
    sender.send(HELLO, hello())
    sender.expect(ACCEPT)
    sender.frame(0, FRAMES[1])
    end_stream(sender, 1)
    valid = FRAMES[1][~mask & (FRAMES[1] >= 1000) & (FRAMES[1] < 60000)]
    summary = receiver.finish().step("stats")["summary"]
    assert (summary["count"], summary["sum"]) == (valid.size, valid.sum())


@pytest.mark.parametrize(("expected", "offered"), [(2**64 - 1, 6), (10, 10)], ids=["endless", "of ten frames"])
def test_ids_that_are_skipped_without_a_gap_are_counted(rig, listening, expected, offered):
    port, receiver = listening
    sender = accepted(port, expected=expected)
    for frame_id in (1, 2, 5):
        sender.frame(frame_id, FRAMES[frame_id])
    end_stream(sender, 3)
    frames = receiver.finish().report["frames"]
    assert frames == {"offered": offered, "completed": 3, "dropped": {"missing": offered - 3}, "in_flight": 0}
    assert f"warning: dropped {offered - 3} of {offered}" in receiver.log
    assert receiver.step("receive")["checksums"] is False


def started(rig, settings=None, **keys):
    port = free_port()
    steps = [receive(f"tcp://127.0.0.1:{port}", slots=2, **keys), write("out.npy")]
    return port, rig.start(steps, settings=settings).await_log("listening on")


def test_token(rig):
    token = b"a secret of some length"
    (rig / "token").write_bytes(token + b"\n")
    port, receiver = started(rig, token_file="token")
    sender = Sender(port, token)
    sender.send(CHALLENGE, b"n" * 32)
    nonces = b"n" * 32 + sender.expect(CHALLENGE)
    sender.send(PROOF, sender.mac(b"dial" + nonces))
    assert sender.expect(PROOF) == sender.mac(b"listen" + nonces)
    sender.send(HELLO, hello())
    sender.expect(ACCEPT)
    end_stream(sender, 0)
    receiver.finish()


def test_checksum(rig, device):
    xxhash = pytest.importorskip("xxhash")
    frame = random_frames((70, 101), np.uint16)
    payload = frame.tobytes()
    blocks = (payload[at : at + 4096] for at in range(0, len(payload), 4096))
    checksum = sum(xxhash.xxh64_intdigest(block, index) for index, block in enumerate(blocks)) % 2**64
    port, receiver = started(rig, {"device": device})
    sender = Sender(port)
    sender.send(HELLO, hello(shape=frame.shape, features=CHECKSUMS))
    assert struct.unpack("<HHI", sender.expect(ACCEPT)[:8]) == (1, 1, CHECKSUMS)
    sender.expect(CREDITS)
    sender.chunk(0, 0, 5, 0, payload, len(payload), checksum ^ 1)
    assert sender.expect(RESEND) == struct.pack("<Q", 5)
    sender.chunk(0, 1, 5, 0, payload, len(payload), checksum)
    sender.send(END, struct.pack("<QQQQB", 2, 1, 0, 1, 0) + text(""))
    assert struct.unpack("<QQQ", sender.expect(TOTALS)) == (1, 0, 0)
    sender.close()
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), [frame])


def test_fast_checksum(rig, device):
    xxhash = pytest.importorskip("xxhash")
    frame = random_frames((170, 101), np.uint16)
    payload = frame.tobytes()
    blocks = [payload[at : at + 4096] for at in range(0, len(payload), 4096)]
    terms = [xxhash.xxh3_64_intdigest(block) * (2 * index + 1) for index, block in enumerate(blocks[:-1])]
    terms.append(xxhash.xxh64_intdigest(blocks[-1], len(terms)))
    stamp = xxhash.xxh64_intdigest(struct.pack("<QqQ", 0, 1000, 0))
    port, receiver = started(rig, {"device": device}, checksum=True)
    sender = Sender(port)
    sender.send(HELLO, hello(shape=frame.shape, features=CHECKSUMS | FAST_CHECKSUMS))
    assert struct.unpack("<HHI", sender.expect(ACCEPT)[:8]) == (1, 2, CHECKSUMS | FAST_CHECKSUMS)
    sender.expect(CREDITS)
    swapped = blocks[1] + blocks[0] + payload[8192:]
    sender.chunk(0, 0, 0, 0, swapped, len(payload), stamp, sum(terms))
    assert sender.expect(RESEND) == struct.pack("<Q", 0)
    sender.chunk(1, 1, 0, 8192, payload[8192:], len(payload), stamp, sum(terms[2:]))
    sender.chunk(0, 1, 0, 0, payload[:8192], len(payload), stamp, sum(terms[:2]))
    sender.send(END, struct.pack("<QQQQB", 2, 1, 0, 1, 0) + text(""))
    assert struct.unpack("<QQQ", sender.expect(TOTALS)) == (1, 0, 0)
    sender.close()
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), [frame])


def test_resuming(rig, listening):
    port, receiver = listening
    first = Sender(port)
    first.send(HELLO, hello(features=RESUME))
    first.expect(ACCEPT)
    assert struct.unpack("<QQQH", first.expect(FLOOR)) == (0, 0, 0, 0)
    first.frame(0, FRAMES[0])
    first.expect(ACK)

    second = Sender(port, link=43)
    second.send(HELLO, hello(features=RESUME))
    second.expect(ACCEPT)
    frame_0_completed = struct.pack("<QQQ", 1, 0, 1) + text("")
    assert second.expect(SETTLED) == frame_0_completed
    second.expect(FLOOR)
    second.frame(0, FRAMES[0])
    assert second.expect(SETTLED) == frame_0_completed
    second.frame(1, FRAMES[1])
    second.send(END, struct.pack("<QQQQB", 2, 2, 0, 0, 0) + text(""))
    assert struct.unpack("<QQQ", second.expect(TOTALS)) == (2, 0, 1)
    second.send(BYE, b"\0")
    assert receiver.finish().step("receive")["duplicates"] == 1
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:2])
    first.close()
    second.close()


def test_bands(rig):
    port, receiver = started(rig, senders=2, deadline=1)
    senders = [Sender(port, link=band + 1) for band in range(2)]
    for band, sender in enumerate(senders):
        sender.send(HELLO, hello(features=BANDS, band=(band, 2, 20 * band)))
    for band, sender in enumerate(senders):
        assert len(sender.expect(ACCEPT)) == 20 + 16
        sender.expect(CREDITS)
        assert [credit[:5] for credit in sender.credits] == [(n, n, n, band * LENGTH, LENGTH) for n in range(2)]
    for frame in range(2):
        senders[0].chunk(0, frame, frame, 0, FRAMES[frame].tobytes())
    recalled = senders[1].expect(RETURN)
    assert recalled == struct.pack("<QQ", 0, 1)
    senders[1].send(RETURN, recalled)
    senders[1].chunk(0, 1, 1, 0, FRAMES[2].tobytes())
    for sender, sent in zip(senders, (2, 1), strict=True):
        sender.send(END, struct.pack("<QQQQB", sent, sent, 0, 0, 0) + text(""))
    wait_until(lambda: (rig / "out.npy.frames.csv").exists() and len(recorded_ids(rig / "out.npy")) == 2, "frames")
    for sender in senders:
        sender.close()
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy").reshape(4, 20, 30), [FRAMES[0], 0 * FRAMES[0], FRAMES[1], FRAMES[2]])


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


def test_frame_that_takes_several_timeouts_is_waited_for(rig):
    port = free_port()
    receiver = rig.start([receive(f"tcp://127.0.0.1:{port}", timeout=2), write("out.npy")]).await_log("listening on")
    sender = Sender(port)
    sender.send(HELLO, hello())
    sender.expect(ACCEPT)
    sender.expect(CREDITS)
    sender.send(HEARTBEAT, struct.pack("<Q", 1))
    sender.data[0].sendall(struct.pack("<QQQqQIIII", EPOCH, 0, 0, 0, 0, LENGTH, 0, 0, LENGTH))
    for row in FRAMES[0]:
        time.sleep(0.22)
        sender.data[0].sendall(row.tobytes())
    sender.send(END, struct.pack("<QQQQB", 1, 1, 0, 0, 0) + text(""))
    sender.expect(TOTALS)
    sender.close()
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:1])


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
