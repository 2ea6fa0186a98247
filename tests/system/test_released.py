"""What earlier releases stored, and said on the wire, as make_fixtures.py has kept it."""

import json
import socket
import struct
import tarfile

import numpy as np
import pytest
from files import frames_and_ids, module, read_back
from harness import PATIENCE, free_port, read, recorded_ids, send, status_of, write
from make_fixtures import FIXTURES
from recordings import replayed
from test_wire import ACCEPT, ACK, BYE, CREDITS, END, FLOOR, HELLO, SETTLED, TOTALS, Sender

RECORDINGS = ["out.npy", "out.tif", "out.sigmf-meta", "out.h5", "bslz4.h5", "part-*"]
GREETING_BYTES, CHUNK_HEADER = 24, struct.Struct("<QQQqQIIII")


@pytest.fixture(autouse=True, params=["f57c77e"])
def frames(request, rig):
    with tarfile.open(FIXTURES / f"{request.param}.tar.xz") as archive:
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(rig.folder)
    return np.load(rig / "in.npy")


def transcript(path):
    """The greetings by end and connection; and in order, each end's messages and the sender's chunks, of kind 0."""
    greetings, said, rest = {}, [], {}
    for end, connection, data in json.loads(path.read_text()):
        left = rest.get((end, connection), b"") + bytes.fromhex(data)
        if (end, connection) not in greetings:
            greetings[end, connection], left = left[:GREETING_BYTES], left[GREETING_BYTES:]
        head, length_at = (CHUNK_HEADER.size, 52) if connection else (16, 4)
        while len(left) >= head and len(left) >= (size := head + struct.unpack_from("<I", left, length_at)[0]):
            said.append((end, 0 if connection else left[0], left[:size]))
            left = left[size:]
        rest[end, connection] = left
    return greetings, said


def acknowledged(body):
    return {one for first, count in struct.iter_unpack("<QQ", body[8:]) for one in range(first, first + count)}


class Peer:
    """The live end of a control connection, and what it has said."""

    def __init__(self, control):
        self.control, self.bodies, self.acknowledged, self.epoch = control, {}, set(), b""

    def hear_until(self, condition):
        while not condition():
            kind, length, self.epoch = struct.unpack("<II8s", Sender.take(self.control, 16))
            assert kind <= BYE, "that release knows no such message"
            self.bodies[kind] = Sender.take(self.control, length)
            self.acknowledged |= acknowledged(self.bodies[kind]) if kind == ACK else set()

    def hear_acknowledged(self, ids):
        self.hear_until(lambda: ids <= self.acknowledged)

    def hear(self, kind):
        self.hear_until(lambda: kind in self.bodies)
        return self.bodies[kind]


def replay_sender(rig, folder, traffic):
    """To a receiver with that release's config, which must answer as that release did."""
    port = free_port()
    node = rig.start_config(rig / folder / "node0.yaml", ["--set", f"receive.listen=tcp://127.0.0.1:{port}"])
    node.await_log("listening on")
    greetings, said = transcript(rig / traffic)
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as control:
        control.sendall(greetings["sender", 0])
        assert Sender.take(control, GREETING_BYTES) == greetings["receiver", 0]
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as data:
            data.sendall(greetings["sender", 1])
            receiver = Peer(control)
            for end, kind, message in said:
                if end == "sender":
                    (control if kind else data).sendall(message)
                elif kind == ACK:
                    receiver.hear_acknowledged(acknowledged(message[16:]))
                elif kind == CREDITS:
                    receiver.hear(CREDITS)
                elif kind in (ACCEPT, SETTLED, FLOOR, TOTALS):
                    assert receiver.hear(kind) == message[16:]
    return node.finish()


def assert_whole(folder, frames):
    module("hdf5plugin")
    ids = list(range(len(frames)))
    for name in ("out.npy", "out.tif", "out.h5", "bslz4.h5"):
        found, found_ids = frames_and_ids(folder / name)
        assert np.array_equal(found, frames)
        assert found_ids == ids
    assert (folder / "out.raw").read_bytes() == (folder / "out.sigmf-data").read_bytes() == frames.tobytes()
    parts = sorted(folder.glob("part-*.npy"))
    assert np.array_equal(np.concatenate([np.load(part) for part in parts]), frames)
    assert [one for part in parts for one in recorded_ids(part)] == ids
    (binned,) = folder.glob("binned-*.npy")
    assert np.array_equal(np.load(binned), frames.reshape(-1, 20, 2, 30, 2).sum(axis=(2, 4)))
    rows = np.genfromtxt(folder / "stats.csv", delimiter=",", names=True)
    assert list(rows["frame"]) == ids
    assert list(rows["sum"]) == list(frames.sum(axis=(1, 2)))


@pytest.mark.parametrize("name", RECORDINGS)
def test_recording_opens_and_serves_as_a_map(rig, frames, name):
    assert np.array_equal(read_back(rig, read(f"whole/{name}")), frames)
    rig.run(
        [read("in.npy"), {"type": "correct", "dark": f"whole/{name}"}, write("corrected.npy")],
        settings={"device": "cpu"},
    )
    assert np.allclose(np.load(rig / "corrected.npy"), frames - frames.mean(axis=0), atol=0.02)


@pytest.mark.parametrize("folder", ["whole", "left"])
@pytest.mark.parametrize("name", RECORDINGS)
def test_recording_is_replayed_with_its_times_and_labels(rig, folder, name):
    rows = np.loadtxt(rig / folder / "out.npy.frames.csv", np.int64, delimiter=",", skiprows=1)
    back = replayed(rig, f"{folder}/{name}")
    assert [back["ids"], back["times"]] == rows.T.tolist()
    if name.endswith((".h5", ".sigmf-meta")):
        assert (back["name"], back["labels"]) == ("scan", {"kind": "sample"})


@pytest.mark.parametrize("name", RECORDINGS)
def test_recording_that_was_killed_opens(rig, frames, name):
    assert np.array_equal(read_back(rig, read(f"left/{name}")), frames[:5])


def test_bookmark_is_resumed_by_its_own_sender(rig, frames):
    report = replay_sender(rig, "left", "resumed.json").report
    assert (report["frames"]["completed"], report["completed_earlier"]) == (10, 5)
    assert status_of(rig / "left" / "out.npy")["finished"]
    assert not list((rig / "left").glob(".*"))
    assert_whole(rig / "left", frames)


def keys_in(value, path=""):
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        return {path}.union(*(keys_in(inner, f"{path}/{key}") for key, inner in entries))
    return {path}


def test_its_sender_is_answered_and_its_report_has_lost_no_field(rig, frames):
    (rig / "again").mkdir()
    (rig / "whole" / "node0.yaml").rename(rig / "again" / "node0.yaml")
    node = replay_sender(rig, "again", "whole.json")
    assert node.step("receive")["checksums"]
    for name in ("out.npy", "out.npy.frames.csv", "out.tif", "out.sigmf-meta", "part-0003.npy"):
        assert (rig / "again" / name).read_bytes() == (rig / "whole" / name).read_bytes()
    earlier = json.loads((rig / "whole" / "node0.report.json").read_text())
    assert keys_in(earlier | {"fallbacks": []}) <= keys_in(node.report)
    assert_whole(rig / "again", frames)


def test_its_receiver_gets_what_its_own_sender_sent(rig, frames):
    greetings, said = transcript(rig / "whole.json")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        node = rig.start([read("in.npy"), send(f"tcp://127.0.0.1:{listener.getsockname()[1]}", connections=1)])
        with listener.accept()[0] as control:
            greeting = Sender.take(control, GREETING_BYTES)
            assert greeting[:16] == greetings["sender", 0][:16]
            control.sendall(greetings["receiver", 0][:16] + greeting[16:])
            with listener.accept()[0] as data:
                Sender.take(data, GREETING_BYTES)
                sender = Peer(control)
                for end, kind, message in said:
                    if end == "receiver":
                        control.sendall(message[:8] + sender.epoch + message[16:])
                    elif kind == 0:
                        chunk = Sender.take(data, len(message))
                        # All but the epoch and the capture time.
                        assert chunk[8:24] + chunk[32:] == message[8:24] + message[32:]
                    elif kind == HELLO:
                        # From its element type on: the checksum's kind, the shape and the band.
                        assert sender.hear(HELLO)[52:80] == message[16:][52:80]
                    elif kind in (END, BYE):
                        assert sender.hear(kind) == message[16:]
    assert node.finish().report["frames"]["completed"] == len(frames)
