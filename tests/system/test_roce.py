"""The source `roce`, fed by a bare verbs program.

Soft-RoCE loops a host's own packets back before netem could see them, so here the program leaves packets out.
"""

import json
import re
import signal
import stat
import subprocess

import numpy as np
import pytest
from harness import (
    BIN,
    PROGRAM,
    RDMA_HOST,
    ROOT,
    framewire,
    free_port,
    random_frames,
    recorded_ids,
    refusal,
    wait_until,
    write,
)
from watching import status

SHAPE = (50, 102)
FRAME_BYTES = 2 * SHAPE[0] * SHAPE[1]
# The step's keys, and the sender's.
UC_MARKS = {}, {"layout": "count", "message_bytes": 1024}
UC_CRC = {"preset": "holoscan"}, {"layout": "holoscan", "message_bytes": 896}
UC_SEND = {"mode": "send"}, {"layout": "count", "message_bytes": FRAME_BYTES}
RC_MARKS = {"transport": "rc"}, {"layout": "count", "message_bytes": FRAME_BYTES}
RC_SENDS = (
    {"transport": "rc", "mode": "send", "message_bytes": 4096, "immediate": "none"},
    {"layout": "bare", "message_bytes": 4096},
)


def roce(**keys):
    return {"type": "roce", "address": "127.0.0.1", "peer": "127.0.0.1", "shape": SHAPE, **keys}


class Bench:
    """A node that records, and the program that sends to it."""

    def __init__(self, rig, kind, frames, slots):
        keys, sender_keys = kind
        self.rig = rig
        self.frames = random_frames((frames, *SHAPE), "u2", seed=16)
        self.frames.tofile(rig / "frames.raw")
        self.messages = -(-FRAME_BYTES // sender_keys["message_bytes"]) + (sender_keys["layout"] == "holoscan")
        words = {"transport": keys.get("transport", "uc"), "mode": keys.get("mode", "write"), **sender_keys}
        words |= {"address": RDMA_HOST, "peer": RDMA_HOST, "frames": rig / "frames.raw", "frame_bytes": FRAME_BYTES}
        self.sender = rig.launch(BIN / "bare_sender", *(f"{k}={v}" for k, v in words.items()), stdin=subprocess.PIPE)
        peer = {"address": RDMA_HOST, "peer": RDMA_HOST, "peer_qpn": int(self.sender.stdout.readline()), "mtu": 1024}
        step = roce(**peer, **keys, slots=slots, timeout="never", publish="target.json")
        self.port = free_port()
        self.node = rig.start([step, write("out.npy")], ["--http", f"127.0.0.1:{self.port}"]).await_log("is ready for")
        self.target = json.loads((rig / "target.json").read_text())
        self.tell(self.target.get(key, 0) for key in ("qpn", "rkey", "base", "stride", "slots"))

    def tell(self, numbers):
        print(*numbers, file=self.sender.stdin, flush=True)

    def await_sent(self, frames):
        for _ in range(frames):
            assert self.sender.stdout.readline(), self.sender.stderr.read()

    def send(self, frame, left_out=()):
        self.tell([frame, *left_out])
        self.await_sent(1)

    def settled(self):
        ledger = status(self.port)["stream"]["frames"]
        return ledger["offered"] - ledger["in_flight"]

    def await_settled(self, frames):
        wait_until(lambda: self.settled() >= frames, f"{frames} frames")

    def finish(self):
        """Checks that the recording has only exact frames, and returns their IDs and the drops."""
        ledger = self.node.stop().report["frames"]
        ids = recorded_ids(self.rig / "out.npy")
        assert np.array_equal(np.load(self.rig / "out.npy"), self.frames[ids])
        assert ids == sorted(set(ids))
        assert (ledger["offered"], ledger["completed"], ledger["in_flight"]) == (len(self.frames), len(ids), 0)
        assert not (self.rig / "target.json").exists()
        return ids, ledger["dropped"]


@pytest.mark.rdma
@pytest.mark.parametrize("kind", [UC_MARKS, UC_CRC, UC_SEND], ids=["marks", "holoscan", "send"])
def test_one_packet_in_a_hundred_is_lost(rig, kind):
    bench = Bench(rig, kind, frames=160, slots=128)
    assert stat.S_IMODE((rig / "target.json").stat().st_mode) == 0o600
    shown = status(bench.port)["stream"]["links"]["roce"]["target"]
    assert bench.target == {**shown, "address": RDMA_HOST, "pid": bench.node.process.pid}
    assert bench.target.get("base", 0) == 0
    lost = np.random.default_rng(3).random((160, bench.messages)) < 0.01
    lost[[0, -1]] = False
    for frame, row in enumerate(lost):
        bench.send(frame, np.flatnonzero(row))
        # So that no host is too slow.
        if frame % 40 == 0:
            bench.await_settled(frame - 16)
    bench.await_settled(160)
    ids, dropped = bench.finish()
    assert ids == np.flatnonzero(~lost.any(axis=1)).tolist()
    expected = {"roce_missing": lost[:, -1].sum(), "roce_incomplete": (lost.any(axis=1) & ~lost[:, -1]).sum()}
    assert dropped == {reason: count for reason, count in expected.items() if count}
    assert expected["roce_missing"] > 0
    if kind is UC_CRC:
        rows = (rig / "out.npy.frames.csv").read_text().splitlines()[1:]
        assert [int(row.split(",")[1]) for row in rows] == [(1_700_000_000 + id) * 10**9 + 5 for id in ids]


@pytest.mark.rdma
@pytest.mark.parametrize(
    "kind", [UC_MARKS, UC_CRC, UC_SEND, RC_MARKS, RC_SENDS], ids=["marks", "holoscan", "send", "rc", "rc-sends"]
)
def test_the_receiver_is_too_slow(rig, kind):
    bench = Bench(rig, kind, frames=100, slots=4)
    reliable = kind[0].get("transport") == "rc"
    lost = np.random.default_rng(4).random((100, bench.messages)) < (0 if reliable else 0.01)
    bench.send(0)
    bench.await_settled(1)
    # It sleeps through 40 frames, and wakes with the sender at full speed.
    bench.node.process.send_signal(signal.SIGSTOP)
    for frame in range(1, 41):
        bench.tell([frame, *np.flatnonzero(lost[frame])])
    asleep = 2 if reliable else 40
    bench.await_sent(asleep)
    for frame in range(41, 99):
        bench.tell([frame, *np.flatnonzero(lost[frame])])
    bench.node.process.send_signal(signal.SIGCONT)
    bench.await_sent(98 - asleep)
    bench.send(99)
    # A last SEND may find no receive, and last frames with marks may need another notice.
    repeats = kind in (UC_SEND, UC_MARKS)
    wait_until(lambda: bench.settled() >= 100 or (repeats and bench.send(99)), "every frame's fate")
    ids, dropped = bench.finish()
    assert not lost[[id for id in ids if 0 < id < 99]].any()
    assert sum(dropped.values()) == 0 if reliable else sum(dropped.values()) > 30
    assert dropped.keys() <= {"roce_incomplete", "roce_missing", "roce_overrun", "roce_stale", "no_free_slot"}


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"peer": "camera:4791"}, "is no IP address"),
        ({"peer": "::1"}, "both be IPv4"),
        ({"transport": "rc"}, "'peer_qpn'"),
        ({"immediate": "none"}, "which slot was filled"),
        ({"immediate": {"slot": [0, 8]}}, "unseen lap"),
        ({"immediate": {"slot": [0, 8]}, "trailer": {"bytes": 4, "crc": [0, 4]}}, "unseen lap"),
        ({"preset": "holoscan", "check": "marks"}, "unseen lap"),
        ({"immediate": {"count": [8, 40]}}, "ends at 32"),
        ({"immediate": {"count": [0, 4]}}, "under 8 bits"),
        ({"immediate": {"count": [0, 16]}}, "an outage of 65536 frames"),
        ({"immediate": {"count": [0, 16]}, "slots": 6}, "power of two"),
        ({"immediate": {"slot": [0, 2], "count": [8, 32]}, "slots": 8}, "4 at most"),
        ({"slots": 3}, "at least 4"),
        ({"shape": [513]}, "too few for a mark"),
        ({"stride": 4096}, "at least the 10200 bytes"),
        ({"check": "crc"}, "no CRC is laid out"),
        ({"trailer": {"bytes": 8, "crc": [6, 10]}}, "4 of the trailer's 8 bytes"),
        ({"trailer": {"bytes": 8, "count": [0, 5], "crc": [4, 8]}}, "shares bytes with 'count'"),
        ({"trailer": {"bytes": 8, "offset": 100}}, "from the slot's start"),
        ({"mode": "send", "immediate": "none"}, "without a trace"),
        ({"mode": "send", "message_bytes": 4096}, "would shift every later frame"),
    ],
)
def test_layouts_that_cannot_be_safe_are_refused(rig, keys, remedy):
    assert remedy in refusal(rig, [roce(**keys), write("out.npy")])


def test_the_shipped_config_checks():
    result = framewire("check", ROOT / "config" / "roce.yaml")
    assert result.returncode == 0, result.stderr


def test_a_narrow_count_can_be_accepted(rig):
    assert framewire("check", rig.config([roce(immediate={"count": [0, 16]}, check="marks")])).returncode == 0


def test_the_landing_ring_is_planned_for(rig):
    config = rig.config([roce(shape=[4096], dtype="u8", slots=8, stride=8192)], device="cpu")
    assert f"({8 * (4096 + 8192)} bytes)" in framewire("check", config).stdout
    assert "of host memory" in refusal(rig, [roce(slots=1024, stride=2 << 30, memory="host")])


def test_slots_keep_to_the_locked_memory_limit(rig, can_make_networks):
    """In a user namespace, where no capability lifts it."""
    config = rig.config([roce(stride=256 << 10)], device="cpu")
    command = ["prlimit", f"--memlock={8 << 20}", "unshare", "-r", PROGRAM, "check", config]
    assert re.search(r"roce landing +host +16 ", subprocess.check_output(command, text=True))


def test_an_address_without_a_port_fails_before_the_stream_begins(rig):
    node = rig.run([roce(), write("out.npy")], status=1)
    assert "no RoCE v2 port has the address 127.0.0.1" in node.log or "no RDMA device" in node.log
    assert node.report["stream"] is None


def test_publishing_replaces_no_other_file(rig):
    (rig / "notes.json").write_text('{"mine": 1}')
    assert "not a file that this step has published" in rig.run([roce(publish="notes.json")], status=2).log
    assert (rig / "notes.json").read_text() == '{"mine": 1}'
