"""One suite for every link."""

import filecmp
import json
import os
import re
import signal
import subprocess
import zlib

import numpy as np
import pytest
from harness import (
    BIN,
    DATA,
    EMULATED,
    PROGRAM,
    RDMA_HOST,
    await_frames,
    frames_in,
    free_port,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    write,
)


def public_files():
    listing = DATA / "expected.json"
    if not listing.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="no public sample files: set FRAMEWIRE_DATA"))]
    entries = json.loads(listing.read_text())
    return [pytest.param(entry, id=entry["file"]) for entry in entries if entry["format"] in ("tiff", "npy")]


def test_reference_frames_outnumber_the_slots(rig, address, transport):
    random_frames((5, 4096, 4096), np.uint16).tofile(rig / "in.raw")
    source = read("in.raw", shape=[4096, 4096], dtype="u16", slots=2)
    sender, receiver = rig.stream(address, [source], [write("out.raw")], receive={"slots": 2})
    assert filecmp.cmp(rig / "in.raw", rig / "out.raw", shallow=False)
    assert sender.report["frames"] == receiver.report["frames"]
    assert receiver.report["frames"] == {"offered": 5, "completed": 5, "dropped": {}, "in_flight": 0}
    assert receiver.step("receive")["transport"] == sender.step("send")["transport"] == transport
    assert receiver.step("receive")["bytes"] == 5 << 25


@pytest.mark.parametrize("entry", public_files())
def test_public_file_arrives_with_its_crc(rig, address, entry):
    if entry.get("expect") == "refuse":
        node = rig.run([read(DATA / entry["file"]), {"type": "send", "connect": address}], status=2)
        assert "colour" in node.log
        return
    _, receiver = rig.stream(address, [read(DATA / entry["file"])], [write("out.raw")])
    assert zlib.crc32((rig / "out.raw").read_bytes()) == entry["crc32"]
    assert receiver.report["frames"]["completed"] == entry["frames"]
    assert receiver.report["stream"]["shape"] == [entry["height"], entry["width"]]
    assert receiver.report["stream"]["dtype"] == entry["dtype"]


def test_ids_cross_two_to_the_32(rig, address):
    first = 2**32 - 20
    rig.stream(address, [generate(40, first_id=first), write("sent.npy")], [write("out.npy")], receive={"slots": 3})
    assert recorded_ids(rig / "out.npy") == list(range(first, first + 40))
    assert (rig / "out.npy.frames.csv").read_text() == (rig / "sent.npy.frames.csv").read_text()
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))


@pytest.mark.parametrize(
    ("shape", "frames", "slots", "window"),
    [((1,), 3000, 1024, 1024), ((7, 9), 50, 1, 1), ((3, 5, 1001), 40, 2, 16), ((2049, 2051), 4, 3, 2)],
)
def test_any_size_ring_and_window(rig, address, shape, frames, slots, window):
    data = random_frames((frames, *shape), np.uint8)
    np.save(rig / "in.npy", data)
    source = read("in.npy", shape=list(shape))
    rig.stream(address, [source], [write("out.npy")], send={"window": window}, receive={"slots": slots})
    assert np.array_equal(np.load(rig / "out.npy"), data)


@pytest.mark.parametrize("listener", ["send", "receive"])
@pytest.mark.parametrize("first", ["send", "receive"])
def test_either_end_listens_and_either_starts_first(rig, address, listener, first):
    def end(kind):
        step = {"type": kind, "listen" if kind == listener else "connect": address}
        return [generate(30), write("sent.npy"), step] if kind == "send" else [step, write("out.npy")]

    early = rig.start(end(first)).await_log("listening on" if first == listener else "connecting to")
    rig.run(end("receive" if first == "send" else "send"))
    early.finish()
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))


def test_name_and_metadata_travel_and_stay_in_the_folder(rig, address):
    metadata = {"sample": "é/../x", "notes": "n" * 5000}
    source = generate(2, stream_name="../up", metadata=metadata)
    _, receiver = rig.stream(address, [source], [write("out/{stream}/{meta.sample}.npy")])
    assert np.load(rig / "out/_._up/é_.._x.npy").shape == (2, 48, 64)
    assert receiver.report["stream"]["name"] == "../up"
    assert receiver.report["stream"]["metadata"] == metadata


def test_relay_keeps_ids(rig, address):
    onward = new_address("shm")
    last = rig.start([{"type": "receive", "listen": onward}, write("out.npy")])
    rig.stream(address, [generate(300, first_id=77), write("sent.npy")], [{"type": "send", "connect": onward}])
    last.finish()
    assert recorded_ids(rig / "out.npy") == list(range(77, 377))
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))


def test_empty_stream(rig, address):
    rig.stream(address, [generate(0)], [write("out.npy")])
    assert np.load(rig / "out.npy").shape == (0, 48, 64)


def test_refusal_gives_its_reason_at_both_ends(rig, address):
    ends = rig.pair(address, [generate(5), write("sent.npy")], [write("out.npy")], receive={"shape": [10, 10]})
    for end in ends:
        assert "takes frames of 10 x 10 u16, and the sender's are 48 x 64 u16" in end.finish(2).log
        assert end.report["status"] == "failed"
    assert not list(rig.folder.glob("*.npy*"))


def test_wrong_map_is_refused_at_the_hello(rig, address):
    np.save(rig / "dark.npy", random_frames((5, 6), np.uint16))
    for end in rig.pair(address, [generate(5)], [{"type": "correct", "dark": "dark.npy"}]):
        assert "has the shape 5 x 6, and the frames need 48 x 64" in end.finish(2).log


def test_two_senders_are_told_so(rig, address):
    listener = rig.start([generate(5), {"type": "send", "listen": address}])
    assert "both ends send" in rig.run([generate(5), {"type": "send", "connect": address}], status=2).log
    listener.await_log("both ends send")
    assert rig.run([{"type": "receive", "connect": address}]).report["frames"]["completed"] == 5


@pytest.mark.parametrize("key", ["listen", "connect"])
def test_absent_peer_times_out(rig, address, key):
    node = rig.run([{"type": "receive", key: address, "connect_timeout": 0.2}], status=1)
    assert "no sender" in node.report["error"]
    assert "connect_timeout" in node.log


def flowing_pair(rig, address, **keys):
    # A frame is recorded before it is acknowledged. Only a reused slot shows that the sender has heard of one.
    slots = 16
    steps = [generate(rate=200, slots=slots), write("sent.npy", overwrite=True)], [write("out.npy", overwrite=True)]
    return rig.retry_meeting(
        lambda: rig.pair(address, *steps, send=keys, receive=keys), lambda: frames_in(rig / "out.npy") > slots
    )


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_peer_that_does_not_return_ends_the_run(rig, address, victim, how):
    sender, receiver = flowing_pair(rig, address, timeout=4 if EMULATED else 2, connect_timeout=6 if EMULATED else 1)
    lost, survivor = (sender, receiver) if victim == "sender" else (receiver, sender)
    lost.process.send_signal(how)
    report = survivor.finish(1).report
    assert report["status"] == "failed"
    assert f"lost the {victim}" in report["error"]
    assert "did not return within" in report["error"]
    assert report["tail"] == ("unknown" if victim == "sender" else "known")
    assert report["error"] in survivor.log
    recorded = np.load(rig / "out.npy")
    assert len(recorded) >= report["frames"]["completed"] > 0
    sent = np.load(rig / "sent.npy")
    assert np.array_equal(recorded[: len(sent)], sent[: len(recorded)])


@pytest.mark.parametrize("unwilling", ["send", "receive"])
def test_without_reconnect_a_lost_peer_ends_the_run_at_once(rig, address, unwilling):
    keys = {"send": {"connect_timeout": 1000}, "receive": {"connect_timeout": 1000}}
    keys[unwilling]["reconnect"] = False
    sender, receiver = rig.pair(address, [generate(rate=200)], [write("out.npy")], **keys)
    await_frames(rig / "out.npy", 3)
    lost, survivor = (sender, receiver) if unwilling == "send" else (receiver, sender)
    lost.kill()
    assert "lost the" in survivor.finish(1).report["error"]
    assert not list(rig.folder.glob(".*"))


def test_lost_receiver_with_frames_queued_at_every_stage(rig, address):
    keys = {"window": 2, "connect_timeout": 6 if EMULATED else 1}
    steps = [generate(), {"type": "bin"}], [{"type": "stats", "path": "rows.csv", "overwrite": True}]
    sender, receiver = rig.retry_meeting(
        lambda: rig.pair(address, *steps, send=keys), lambda: frames_in(rig / "rows.csv") > 0
    )
    receiver.process.kill()
    report = sender.finish(1).report
    assert "lost the receiver" in report["error"]
    assert report["frames"]["in_flight"] <= 2


@pytest.mark.parametrize(("stopped", "how"), [(0, signal.SIGINT), (1, signal.SIGTERM)], ids=["sender", "receiver"])
def test_signal_drains_both_ends(rig, address, stopped, how):
    ends = flowing_pair(rig, address)
    ends[stopped].process.send_signal(how)
    sent, received = (end.finish().report for end in ends)
    assert sent["status"] == received["status"] == "interrupted"
    assert sent["frames"] == received["frames"]
    assert sent["frames"]["completed"] == sent["frames"]["offered"]
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))


def test_heartbeats_carry_a_slow_source(rig, address):
    keys = {"timeout": 1.5}
    _, receiver = rig.stream(address, [generate(2, rate=0.4)], [], send=keys, receive=keys)
    assert receiver.report["frames"]["completed"] == 2


def test_full_disk_fails_both_ends_and_keeps_what_was_acknowledged(rig, address):
    limit = ["prlimit", "--fsize=1000000"]
    ends = rig.pair(address, [generate(rate=500), write("sent.npy")], [write("out.npy")], prefix=limit)
    for end in ends:
        assert "out.npy': File too large; free some space" in end.finish(1).report["error"]
    recorded = np.load(rig / "out.npy")
    assert len(recorded) == len(recorded_ids(rig / "out.npy")) == ends[1].report["frames"]["completed"]
    assert len(recorded) >= ends[0].report["frames"]["completed"]
    assert np.array_equal(recorded, np.load(rig / "sent.npy")[: len(recorded)])


def test_failed_sender_says_why(rig, address):
    (rig / "in.raw").write_bytes(bytes(range(250)))
    receiver = rig.start([{"type": "receive", "listen": address}, write("out.raw")])
    with (rig / "in.raw").open("rb") as pipe:
        rig.run([read("-", shape=[100], dtype="u8"), {"type": "send", "connect": address}], status=2, stdin=pipe)
    assert "no whole number of frames" in receiver.finish(1).report["error"]
    assert (rig / "out.raw").read_bytes() == bytes(range(200))


@pytest.mark.rdma
@pytest.mark.parametrize(
    ("listen", "connect", "used"), [("", "", "rdma"), ("tcp://", "", "tcp"), ("", "tcp://", "tcp")]
)
def test_bare_address_takes_rdma_where_both_ends_have_it(rig, listen, connect, used):
    place = f"{RDMA_HOST}:{free_port()}"
    sender = rig.start([generate(5), {"type": "send", "connect": connect + place}])
    receiver = rig.run([{"type": "receive", "listen": listen + place, "memory": "host"}])
    assert sender.finish().step("send")["transport"] == used
    for end, scheme in ((sender, connect), (receiver, listen)):
        assert [fallback["used"] for fallback in end.report["fallbacks"]] == ["tcp"] * (used == "tcp" and not scheme)


@pytest.mark.skipif(bool(RDMA_HOST), reason="this host has an RDMA device")
def test_bare_address_falls_back_to_tcp_and_says_why(rig):
    for end in rig.stream(f"127.0.0.1:{free_port()}", [generate(5)], [write("out.npy")]):
        (fallback,) = end.report["fallbacks"]
        assert (fallback["what"], fallback["wanted"], fallback["used"]) == ("transport", "rdma", "tcp")
        assert fallback["reason"] in end.log


@pytest.mark.rdma
def test_locked_memory_limit_gives_figures_and_the_fix(rig):
    unprivileged = [
        "prlimit",
        f"--memlock={8192 * 1024}",
        "setpriv",
        "--bounding-set=-ipc_lock",
        "--inh-caps=-ipc_lock",
    ]
    large = generate(1, shape=(4096, 4096))
    for end in rig.pair(new_address("rdma"), [large], [write("out.npy")], prefix=unprivileged):
        for fact in ("needs 256 MiB", "the limit is 8 MiB (8192 KiB)", "ulimit -l unlimited", "LimitMEMLOCK=infinity"):
            assert fact in end.finish(1).log

    medium = generate(20, shape=(1024, 512))
    _, receiver = rig.stream(new_address("rdma"), [medium], [write("out.npy")], prefix=unprivileged)
    assert "the ring has 4 slots, not 32, as the locked-memory limit" in receiver.log
    assert len(np.load(rig / "out.npy")) == 20

    address = new_address("rdma")
    sender = rig.start([medium, {"type": "send", "connect": address}], prefix=unprivileged)
    assert rig.run([{"type": "receive", "listen": address}]).report["frames"]["completed"] == 20
    assert "the ring has 4 slots, not 28" in sender.finish().log


def test_rdma_links_share_the_locked_memory_limit(rig, can_make_networks):
    """In a user namespace, where no capability lifts it."""

    def slots(*steps):
        command = [
            "prlimit",
            f"--memlock={8 << 20}",
            "unshare",
            "-r",
            PROGRAM,
            "check",
            rig.config(steps, device="cpu"),
        ]
        return int(re.search(r"(\d+) slots", subprocess.check_output(command, text=True))[1])

    one, two = "rdma://127.0.0.1:7471", "rdma://127.0.0.1:7472"
    source = receive(one, shape=[256, 512], dtype="u16")
    assert slots(source) == 16
    assert slots(source, send(two)) == 8
    assert slots(source, {"type": "convert", "dtype": "f32"}, send(two)) == 5


@pytest.mark.skipif(not (BIN / "libnvtx_recorder.so").exists(), reason="NVTX comes with CUDA, and this build has none")
def test_profiler_sees_transfers_and_steps_by_frame(rig, address, transport):
    profiled = {**os.environ, "NVTX_INJECTION64_PATH": str(BIN / "libnvtx_recorder.so")}
    with (rig / "ranges").open("w") as output:
        steps = [{"type": "receive", "listen": address, "slots": 1}, {"type": "bin"}, write("out.npy")]
        receiver = rig.start(steps, settings={"device": "cpu"}, env=profiled, stdout=output)
        rig.run([generate(3), {"type": "send", "connect": address}], env=profiled, stdout=output)
        receiver.finish()
    lines = [line.split(" ", 2) for line in (rig / "ranges").read_text().splitlines()]
    names = [line[2] for line in lines if line[0] == "start"]
    # A transfer shows at the end whose processor takes part in it.
    for what in ("generate", "bin", "write", "receive" if transport == "shm" else "send"):
        assert [name for name in names if name.startswith(what)] == [f"{what} frame {frame}" for frame in range(3)]
    assert len(lines) == 2 * len(names)
