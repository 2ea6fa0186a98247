"""The example sender in C, the bytes that docs/protocol.md shows, and `doctor --listen` as the judge of a sender."""

import contextlib
import json
import re
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import test_wire as wire
from harness import (
    BIN,
    PATIENCE,
    PROGRAM,
    RDMA_HOST,
    ROOT,
    SANITIZED,
    await_listener,
    framewire,
    free_port,
    generate,
    new_address,
    output_of,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    write,
)

PAGE = (ROOT / "docs/protocol.md").read_text()
RULES = re.findall(r"^\| `(\w+)` \|", PAGE.partition("## Checking a sender")[2], re.MULTILINE)
UNSEEN_IN_A_PLAIN_STREAM = {"stop", "checksums", "fields"}


def c_sender(rig, address, frames, *order, program="example_rdma_sender", fault=None):
    host, port = address.removeprefix("rdma://").split(":")
    path = rig / f"frames{port}.raw"
    frames.tofile(path)
    prefix = ["env", f"FAULT={fault}"] if fault else []
    return rig.launch(*prefix, BIN / program, host, port, path, *frames.shape[1:], *order)


@pytest.mark.rdma
@pytest.mark.parametrize(
    ("shape", "slots", "order"),
    [((3, 301, 500), 2, []), ((3, 301, 500), 2, ["header-last"]), ((20, 3, 5), 600, ["header-last"])],
    ids=["header first", "header last", "frames shorter than their headers, and more credits than receives"],
)
def test_the_c_sender(rig, shape, slots, order):
    address, frames = new_address("rdma"), random_frames(shape, np.uint16)
    receiver = rig.start([receive(address, slots=slots, timeout=60), write("out.npy")]).await_log("listening on")
    assert f"completed {len(frames)}" in output_of(c_sender(rig, address, frames, *order))
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), frames)
    assert recorded_ids(rig / "out.npy") == list(range(1, len(frames) + 1))


def bytes_on_the_page():
    """For each heading in the example, its bytes as a pattern of hexadecimal digits."""
    example = PAGE.partition("### An example")[2].split("```")[1]
    parts = (part.splitlines() for part in example.strip().split("\n\n"))
    return {title.split(":")[0]: "".join(line[:52].replace(" ", "") for line in lines) for title, *lines in parts}


def without_heartbeats(hex_digits):
    stream, kept = bytes.fromhex(hex_digits), b""
    while stream:
        kind, length = struct.unpack_from("<II", stream)
        kept += b"" if kind == wire.HEARTBEAT else stream[: 16 + length]
        stream = stream[16 + length :]
    return kept.hex()


@pytest.mark.rdma
def test_the_pages_bytes_are_those_on_the_wire(rig):
    page, address = bytes_on_the_page(), new_address("rdma")
    frames = np.frombuffer(bytes.fromhex(page["frame"]), np.uint16).reshape(1, 2, 4)
    receiver = rig.start([receive(address, slots=1), write("out.npy")]).await_log("listening on")
    trace = [line.split() for line in output_of(c_sender(rig, address, frames, program="tampered_sender")).splitlines()]
    seen = {what: "".join(line[1] for line in trace if line[0] == what) for what, *_ in trace}
    for what in ("greeting", "reply", "immediate"):
        assert seen[what] == page[what]
    assert seen["write"] == page["header"] + page["frame"]
    assert without_heartbeats(seen["send"]) == page["hello"] + page["end"]
    # The slot's next credit goes out unless the end has come by then.
    credit_or_none = "(04000000.{152})?"
    replies = page["accept"] + page["credits"] + credit_or_none + page["ack"] + credit_or_none + page["totals"]
    assert re.fullmatch(replies, without_heartbeats(seen["receive"]))
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), frames)
    assert (rig / "out.npy.frames.csv").read_text().endswith("\n1,1700000000000000000\n")


class Doctor:
    def __init__(self, rig, address, *options):
        self.address, self.port = address, int(address.rpartition(":")[2])
        allowed = ["--allow", RDMA_HOST] if address.startswith("rdma") else []
        self.process = rig.launch(PROGRAM, "doctor", "--listen", address, *allowed, *options)

    def ready(self):
        """It opens the port for trials after the one for senders."""
        await_listener(self.port + 1)
        return self

    def findings(self):
        """By verdict, and then by rule."""
        answer = json.loads(self.process.communicate(timeout=PATIENCE)[0])
        rules = answer["sender"]["rules"]
        assert [rule["topic"] for rule in rules] == RULES
        found = {verdict: {} for verdict in ("ok", "warning", "failure", "unknown")}
        for rule in rules:
            found[rule["verdict"]][rule["topic"]] = rule["detail"]
            assert bool(rule["remedy"]) == (rule["verdict"] in ("warning", "failure"))
        assert (answer["error"], self.process.returncode) == (None, int(bool(found["failure"])))
        return found


def assert_broke(found, broken):
    assert found["failure"].keys() == broken.keys(), found
    for rule, words in broken.items():
        assert words in found["failure"][rule]


def test_framewires_own_sender_keeps_every_rule_on_the_first_of_its_paths(rig):
    port = free_port()
    doctor = Doctor(rig, f"tcp://0.0.0.0:{port}", "--json", "--judge", "--allow", "127.0.0.0/8").ready()
    addresses = [f"tcp://127.0.0.{host}:{port}" for host in (1, 2)]
    rig.start([generate(), {"type": "stats"}, send(addresses, timeout=2, checksum=True, fields=["stats.max"])])
    found = doctor.findings()
    assert set(found["ok"]) == set(RULES), found


@pytest.mark.skipif(SANITIZED, reason="too slow under sanitizers")
def test_a_sender_that_seeks_its_receiver_loses_no_frame_to_doctor(rig):
    port, frames = free_port(), random_frames((5, 48, 64), np.uint16)
    np.save(rig / "in.npy", frames)
    everywhere, loopback = f"tcp://0.0.0.0:{port}", "127.0.0.0/8"
    doctor = Doctor(rig, everywhere, "--allow", loopback).ready()
    addresses = [f"tcp://127.0.0.{host}:{port}" for host in (1, 2)]
    sender = rig.start([read("in.npy"), send(addresses, connect_timeout=10 * PATIENCE)])
    assert "--judge" in next(line for line in doctor.process.stderr if "turned away" in line)
    sender.await_log("--judge")
    # Nor do the trials take it.
    assert "ok (host > host)" in framewire("doctor", "--connect", f"tcp://127.0.0.1:{port}").stdout
    doctor.process.communicate(timeout=PATIENCE)
    rig.run([receive(everywhere, allow=loopback), write("out.npy")])
    sender.finish()
    assert np.array_equal(np.load(rig / "out.npy"), frames)


@pytest.mark.parametrize("command", ["bench", "doctor"])
def test_a_port_with_no_room_for_the_trials_is_refused_at_once(command):
    result = framewire(command, "--listen", "tcp://127.0.0.1:65534")
    assert (result.returncode, "choose a lower one" in result.stderr) == (2, True)


RDMA_MISTAKES = [
    ("no immediate", 1, {"every_byte": "no byte of its frames"}),
    ("reserved bytes, write without a credit", 3, {"reserved": "offsets 52 to 63", "waiting": "wrote to a slot"}),
    ("no greeting", 1, {"greeting": "not framewire"}),
    ("little-endian immediate", 1, {"header": "immediate is 16777216"}),
    ("short write", 1, {"every_byte": "left 2 of its slot's 4 blocks unwritten"}),
]


@pytest.mark.rdma
def test_the_c_sender_is_judged(rig):
    def start(doctor, faults, count):
        frames = random_frames((count, 64, 128), np.uint16)
        return c_sender(rig, doctor.ready().address, frames, "header-last", program="tampered_sender", fault=faults)

    # All at once, and the longest first, since several wait for a timeout.
    *doctors, of_the_faultless = (Doctor(rig, new_address("rdma"), "--json") for _ in range(len(RDMA_MISTAKES) + 1))
    for doctor, (faults, count, _) in zip(doctors, RDMA_MISTAKES, strict=True):
        start(doctor, faults, count)
    stopped = start(of_the_faultless, "none", 100)
    for doctor, (*_, broken) in zip(doctors, RDMA_MISTAKES, strict=True):
        assert_broke(doctor.findings(), broken)
    assert set(of_the_faultless.findings()["ok"]) == set(RULES) - {"checksums", "fields"}
    assert "asked for a stop" in stopped.communicate(timeout=PATIENCE)[1]
    assert stopped.returncode == 1


@pytest.mark.rdma
def test_the_c_sender_names_a_failed_requests_own_status(rig):
    doctor, frames = Doctor(rig, new_address("rdma")).ready(), random_frames((1, 2, 4), np.uint16)
    sender = c_sender(rig, doctor.address, frames, program="tampered_sender", fault="wrong key")
    assert "remote access error" in sender.communicate(timeout=PATIENCE)[1]


class Patient(wire.Sender):
    """Answers each heartbeat with one, and has a timeout that makes those frequent."""

    def __init__(self, port, hello=None, beats=True):
        super().__init__(port)
        self.beats, self.used, self.heard = beats, 0, []
        hello = hello or wire.hello()
        self.send(wire.HELLO, hello[:44] + struct.pack("<I", 2000) + hello[48:])

    def listen(self):
        kind, length, _ = struct.unpack("<IIQ", self.take(self.control, 16))
        body = self.take(self.control, length)
        self.heard.append(kind)
        if kind == wire.CREDITS:
            self.credits += struct.iter_unpack("<QQIIIIQQII", body[8:])
        if kind == wire.HEARTBEAT and self.beats:
            self.send(wire.HEARTBEAT, struct.pack("<Q", self.used))

    def until(self, kind):
        while kind not in self.heard:
            self.listen()
        return self

    def frames(self, ids, **header):
        for frame_id in ids:
            while not self.credits:
                self.listen()
            self.chunk(0, self.credits.pop(0)[0], frame_id, 0, wire.FRAMES[frame_id % 6].tobytes(), **header)
            self.used += 1
        return self

    def say(self, kind, body):
        self.until(wire.CREDITS).send(kind, body)
        return self

    def end(self, dropped=0, offered=None):
        counts = struct.pack("<QQQQB", self.used, offered or self.used + dropped, dropped, 0, 0)
        return self.say(wire.END, counts + wire.text(""))

    def finish(self, **counts):
        self.end(**counts).until(wire.TOTALS).close()

    def stay(self):
        while True:
            self.listen()


def gap(first, count, reason):
    return wire.GAP, struct.pack("<QQ", first, count) + wire.text(reason)


def greets_as_a_receiver(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(struct.pack("<4sHB17x", b"FWLK", 1, 2))
        connection.recv(24)


def has_another_epoch(port):
    sender = Patient(port).until(wire.CREDITS)
    sender.control.sendall(struct.pack("<IIQQ", wire.HEARTBEAT, 8, 7, 0))
    sender.stay()


def skips_a_credit(port):
    sender = Patient(port).until(wire.CREDITS)
    sender.chunk(0, 5, 0, 0, b"x")
    sender.stay()


def does_not_wait(port):
    sender = Patient(port).frames([0, 1])
    sender.expect(wire.ACK)
    while len(sender.acknowledged) < 2:
        sender.expect(wire.ACK)
    sender.credits.append((2,))
    sender.frames([2]).stay()


def counts_a_frame_that_it_half_sent(port):
    sender = Patient(port).until(wire.CREDITS)
    sender.chunk(0, 0, 0, 0, b"half")
    sender.used = 1
    sender.stay()


def sums_wrongly(port):
    Patient(port, wire.hello(features=wire.CHECKSUMS)).frames([0, 0, 0], checksum=1).stay()


def with_stray_axis():
    hello = wire.hello()
    return hello[:64] + b"\1" + hello[65:]


MISTAKES = [
    ("greeting", "both ends receive", greets_as_a_receiver),
    ("messages", "type 99 is unknown", lambda port: Patient(port).say(99, b"").stay()),
    ("hello", "1 GiB", lambda port: Patient(port, wire.hello(shape=(1 << 20, 1 << 20))).stay()),
    ("reserved", "not 0 after its 2 axes", lambda port: Patient(port, with_stray_axis()).finish()),
    ("reserved", "a checksum", lambda port: Patient(port).frames([0], checksum=5).finish()),
    ("epoch", "has epoch 0x7", has_another_epoch),
    ("credits", "credit 5", skips_a_credit),
    ("header", "does not fit", lambda port: Patient(port).frames([0], length=2).stay()),
    ("every_byte", "no byte of its frames", counts_a_frame_that_it_half_sent),
    ("ids", "IDs 0 to 2 came in no frame", lambda port: Patient(port).frames([3]).finish()),
    ("ids", "past the 1 frames", lambda port: Patient(port, wire.hello(expected=1)).frames([0, 1]).finish()),
    ("ids", "'No room'", lambda port: Patient(port).say(*gap(0, 2, "No room")).finish(dropped=2)),
    ("heartbeats", "said nothing", lambda port: Patient(port, beats=False).frames([0]).stay()),
    ("waiting", "credit 2", does_not_wait),
    ("stop", "asked to stop", lambda port: Patient(port).frames(range(4000)).stay()),
    ("checksums", "frame 0 failed", sums_wrongly),
    ("end", "9 offered", lambda port: Patient(port).frames([0]).end(offered=9).stay()),
    ("end", "with no end", lambda port: Patient(port).frames([0]).until(wire.ACK).close()),
    ("closing", "still open", lambda port: Patient(port).end().stay()),
]


def test_each_mistake_is_put_down_to_its_rule_alone(rig):
    def judge(doctor, mistake):
        # The sender's own checks fail once doctor has closed the connection.
        with contextlib.suppress(AssertionError, ConnectionError):
            mistake(doctor.port)
        return doctor.findings()

    # All at once, since several wait for a timeout.
    doctors = [Doctor(rig, new_address("tcp"), "--json").ready() for _ in MISTAKES]
    with ThreadPoolExecutor(len(MISTAKES)) as pool:
        results = pool.map(judge, doctors, [mistake for *_, mistake in MISTAKES])
        for (rule, words, _), found in zip(MISTAKES, results, strict=True):
            assert_broke(found, {rule: words})


def test_the_text_for_a_sender_with_gaps_and_ids_out_of_order(rig):
    doctor = Doctor(rig, new_address("tcp")).ready()
    Patient(doctor.port).frames([0, 4]).say(*gap(2, 2, "receiver_full")).frames([1]).finish(dropped=2)
    text = output_of(doctor.process).partition("The sender at 127.0.0.1, over tcp")[2]
    expected = dict.fromkeys(RULES, "ok") | dict.fromkeys(UNSEEN_IN_A_PLAIN_STREAM, "unknown") | {"ids": "warning"}
    assert {rule: verdict for verdict, rule in re.findall(r"^([a-z]+) +(\w+) ", text, re.MULTILINE)} == expected
    assert "frame 1 came after frame 4" in text
    assert text.endswith("Frames: 3. Rules kept: 13, broken: 0, not exercised: 3.\n")


def test_only_a_sender_with_the_token_is_judged(rig):
    for name in ("right", "wrong"):
        (rig / name).write_text(f"the {name} secret, of some length")
    doctor = Doctor(rig, new_address("tcp"), "--json", "--judge", "--token-file", rig / "right").ready()
    for keys in ({}, {"token_file": "wrong"}):
        rig.run([generate(1), send(doctor.address, **keys)], status=2)
    rig.run([generate(1), send(doctor.address, token_file="right")])
    assert "closing" in doctor.findings()["ok"]


def test_an_interrupt_gives_the_findings_so_far(rig):
    doctor = Doctor(rig, new_address("tcp")).ready()
    sender = Patient(doctor.port).frames([0]).until(wire.ACK)
    doctor.process.send_signal(signal.SIGINT)
    sender.until(wire.ABORT).close()
    text, errors = doctor.process.communicate(timeout=PATIENCE)
    assert (doctor.process.returncode, "interrupted" in errors) == (1, True)
    assert "Frames: 1. Rules kept: 9, broken: 0" in text
