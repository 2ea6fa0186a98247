"""Processes are killed and frozen and connections cut, and every frame is recorded once all the same."""

import os
import random
import shutil
import signal
import time

import numpy as np
import pytest
from cable import Cable
from files import frames_and_ids, module
from harness import (
    EMULATED,
    await_frames,
    frames_in,
    generate,
    new_address,
    random_frames,
    read,
    read_rows,
    receive,
    recorded_ids,
    send,
    wait_until,
    write,
)

tifffile = pytest.importorskip("tifffile", reason="no tifffile")
FAULTS = int(os.environ.get("FRAMEWIRE_FAULTS", "5" if EMULATED else "10"))
TIMEOUT = 2 if EMULATED else 0.5


class Survivor:
    """A node that is started again whenever it is killed."""

    def __init__(self, rig, steps, **options):
        self.start = lambda: rig.start(steps, **options)
        self.node = self.start()

    def kill(self):
        self.node.kill()
        self.node = self.start()

    def freeze(self, seconds):
        self.node.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.node.process.send_signal(signal.SIGCONT)


@pytest.fixture
def route(address, transport):
    """Where the sender dials, and the cable on the way if the link can have one."""
    if transport != "tcp":
        yield address, None
        return
    with Cable(address) as cable:
        yield cable.address, cable


def test_recordings_equal_the_input_through_any_faults(rig, address, route, device):
    dialled, cable = route
    data = random_frames((97, 16, 24), np.uint16)
    np.save(rig / "in.npy", data)
    memory = "gpu" if device == "cuda" else "host"
    sinks = [write("{time}.npy"), write("part{part}.tif", frames_per_file=50), {"type": "stats", "path": "rows.jsonl"}]
    receiver = Survivor(rig, [receive(address, timeout=TIMEOUT), *sinks], settings={"device": device})
    source = read("in.npy", loop=True, rate=100 if EMULATED else 1000, memory=memory)
    sender = Survivor(rig, [source, send(dialled, timeout=TIMEOUT, checksum=True)])

    chance = random.Random(5)
    faults = [
        receiver.kill,
        sender.kill,
        lambda: receiver.freeze(chance.uniform(0.8, 1.6) * TIMEOUT),
        lambda: sender.freeze(chance.uniform(0.8, 1.6) * TIMEOUT),
        cable.cut if cable else lambda: (sender.kill(), receiver.kill()),
    ]
    await_frames(rig / "rows.jsonl", 5)
    for number in range(FAULTS):
        time.sleep(chance.uniform(0, 0.03))
        faults[number % len(faults)]()
        # Every third fault strikes while the last is still being mended.
        if number % 3 != 2 or number == FAULTS - 1:
            await_frames(rig / "rows.jsonl", frames_in(rig / "rows.jsonl") + 300 // (5 if EMULATED else 1))
    sender.node.process.send_signal(signal.SIGINT)

    frames = sender.node.finish().report["frames"]
    count = frames["offered"]
    assert frames == receiver.node.finish().report["frames"]
    assert frames == {"offered": count, "completed": count, "dropped": {}, "in_flight": 0}
    expected = data[np.arange(count) % len(data)]
    (whole,) = rig.folder.glob("2*.npy")
    parts = sorted(rig.folder.glob("part*.tif"))
    assert np.array_equal(np.load(whole), expected)
    assert np.array_equal(np.concatenate([tifffile.imread(part).reshape(-1, 16, 24) for part in parts]), expected)
    assert recorded_ids(whole) == [one for part in parts for one in recorded_ids(part)] == list(range(count))
    rows = read_rows(rig / "rows.jsonl")
    assert [(row["frame"], row["sum"]) for row in rows] == list(enumerate(expected.sum((1, 2), np.int64)))
    assert not list(rig.folder.glob(".*"))


@pytest.mark.parametrize("compressor", ["sender", "receiver"])
def test_compressed_masters_equal_the_input_through_any_faults(rig, address, route, device, request, compressor):
    if EMULATED and compressor == "receiver":
        pytest.skip("it adds nothing for this link")
    # An emulated guest cannot mount one.
    small_disk = None if EMULATED else request.getfixturevalue("small_disk")
    module("hdf5plugin")
    dialled, cable = route
    data = np.random.default_rng(3).poisson(0.3, (97, 48, 100)).astype(np.uint16)
    np.save(rig / "in.npy", data)
    packed = {"compression": "bslz4"}
    sinks = [
        write("out.h5", writers=3, folders=["a", "small"], **packed),
        write("p/{part}.h5", name="parts", frames_per_file=150, writers=2, master="parts.h5", **packed),
        {"type": "stats", "path": "rows.jsonl"},
    ]
    options = {"settings": {"device": device}, "prefix": small_disk.prefix if small_disk else ()}
    receiver = Survivor(rig, [receive(address, timeout=TIMEOUT), *sinks], **options)
    memory = "gpu" if device == "cuda" else "host"
    source = read("in.npy", loop=True, rate=100 if EMULATED else 1000, memory=memory, slots=16)
    link = send(dialled, timeout=TIMEOUT, checksum=True, **(packed if compressor == "sender" else {}))
    sender = Survivor(rig, [source, link])

    def fill_a_disk():
        small_disk.fill()
        assert "free some space" in receiver.node.finish(1).report["error"]
        small_disk.free()
        receiver.kill()
        sender.kill()

    chance = random.Random(6)
    faults = [
        receiver.kill,
        fill_a_disk if small_disk else receiver.kill,
        sender.kill,
        lambda: receiver.freeze(chance.uniform(0.8, 1.6) * TIMEOUT),
        cable.cut if cable else lambda: (sender.kill(), receiver.kill()),
    ]
    for number in range(FAULTS):
        if number % 3 != 2 or faults[number % len(faults)] == fill_a_disk:
            await_frames(rig / "rows.jsonl", frames_in(rig / "rows.jsonl") + 40)
        time.sleep(chance.uniform(0, 0.03))
        faults[number % len(faults)]()
    await_frames(rig / "rows.jsonl", frames_in(rig / "rows.jsonl") + 40)
    sender.node.process.send_signal(signal.SIGINT)

    frames = sender.node.finish().report["frames"]
    count = frames["offered"]
    assert frames == receiver.node.finish().report["frames"]
    assert frames == {"offered": count, "completed": count, "dropped": {}, "in_flight": 0}
    # This process does not have that mount.
    if small_disk:
        shutil.copy(small_disk.seen(small_disk.folder / "out_w01.h5"), small_disk.folder)
    expected = data[np.arange(count) % len(data)]
    for master in ("out.h5", "parts.h5"):
        found, ids = frames_and_ids(rig / master)
        assert ids == list(range(count))
        assert [n for n in range(count) if not np.array_equal(found[n], expected[n])] == [], master
    rows = read_rows(rig / "rows.jsonl")
    assert [(row["frame"], row["sum"]) for row in rows] == list(enumerate(expected.sum((1, 2), np.int64)))


@pytest.mark.parametrize("listener", ["send", "receive"])
def test_live_source_outlasts_its_receiver(rig, address, listener):
    def end(kind):
        return {"type": kind, "listen" if kind == listener else "connect": address}

    receiver = Survivor(rig, [end("receive"), write("out.raw")])
    sender = rig.start([generate(rate=200), write("sent.raw"), end("send")])
    await_frames(rig / "out.raw", 10)
    receiver.kill()
    await_frames(rig / "out.raw", frames_in(rig / "out.raw") + 10)
    sender.process.send_signal(signal.SIGTERM)
    assert sender.finish().report["frames"] == receiver.node.finish().report["frames"]
    assert sender.step("send")["reconnects"] == 1
    assert receiver.node.report["completed_earlier"] >= 10
    assert (rig / "out.raw").read_bytes() == (rig / "sent.raw").read_bytes()


def test_unplugged_cable_is_noticed_at_both_ends(rig):
    address = new_address("tcp")
    with Cable(address) as cable:
        receiver = rig.start([receive(address, timeout=1), write("out.raw")])
        sender = rig.start([generate(400, rate=200), write("sent.raw"), send(cable.address, timeout=1)])
        await_frames(rig / "out.raw", 10)
        cable.unplug()
        for end in (sender, receiver):
            end.await_log("nothing came from it for 1 s")
        cable.plug()
        assert sender.finish().report["frames"] == receiver.finish().report["frames"]
    assert sender.step("send")["resent"] > 0
    assert (rig / "out.raw").read_bytes() == (rig / "sent.raw").read_bytes()


@pytest.mark.parametrize("source", ["live", "changed file"])
def test_new_source_is_a_new_stream_and_the_old_tail_is_unknown(rig, address, source):
    np.save(rig / "in.npy", random_frames((9, 8, 8), np.uint8))
    service = rig.serve([receive(address, timeout=2 * TIMEOUT), write("{time}.npy")])
    steps = [generate(rate=100) if source == "live" else read("in.npy", loop=True, rate=100), send(address)]
    first = rig.start(steps)
    wait_until(lambda: any(frames_in(path) >= 3 for path in rig.folder.glob("2*.npy")), "frames")
    (begun,) = rig.folder.glob("2*.npy")
    first.kill()
    np.save(rig / "in.npy", random_frames((9, 8, 8), np.uint8, seed=2))
    rig.run(steps, arguments=["--seconds", 0.2])
    old, new = service.stop().reports
    assert (old["status"], old["tail"], new["status"], new["tail"]) == ("failed", "unknown", "ok", "known")
    assert "Another stream has come in its place" in old["error"]
    assert len(np.load(begun)) == old["frames"]["completed"]
    (second,) = set(rig.folder.glob("2*.npy")) - {begun}
    assert recorded_ids(second)[0] == 0


def test_relay_is_killed_and_nothing_is_lost(rig, address):
    onward = new_address("tcp")
    last = rig.start([receive(onward), write("out.raw")])
    relay = Survivor(rig, [receive(address), send(onward)])
    sender = rig.start([generate(rate=200), write("sent.raw"), send(address)])
    for _ in range(2):
        await_frames(rig / "out.raw", frames_in(rig / "out.raw") + 20)
        relay.kill()
    await_frames(rig / "out.raw", frames_in(rig / "out.raw") + 20)
    sender.process.send_signal(signal.SIGINT)
    assert sender.finish().report["frames"] == relay.node.finish().report["frames"] == last.finish().report["frames"]
    assert (rig / "out.raw").read_bytes() == (rig / "sent.raw").read_bytes()


def test_stop_does_not_wait_for_ever_on_a_peer_that_is_gone(rig, address):
    receiver = rig.start([receive(address), write("out.raw")])
    sender = rig.serve([generate(rate=200), send(address, timeout=2 * TIMEOUT)])
    await_frames(rig / "out.raw", 3)
    receiver.kill()
    (report,) = sender.await_log("Trying again").stop().reports
    assert "had not returned when this node stopped" in report["error"]
