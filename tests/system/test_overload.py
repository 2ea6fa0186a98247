"""A source that is faster than its receiver, under each policy."""

import os
import signal

import numpy as np
import pytest
from harness import await_frames, frames_in, generate, new_address, receive, recorded_ids, send, write

POLICIES = ["drop_oldest", "drop_newest"]


def assert_only_gaps_are_missing(rig, frames):
    ids = recorded_ids(rig / "out.npy")
    assert ids == sorted(set(ids))
    assert len(ids) == frames["completed"] == frames["offered"] - sum(frames["dropped"].values())
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy")[ids])
    return ids


@pytest.mark.parametrize("policy", ["block", *POLICIES])
def test_ledgers_agree_and_ids_show_the_gaps(rig, address, policy):
    """The receiver is held up by a pipe that nobody reads until the source has had to choose."""
    os.mkfifo(rig / "valve.raw")
    sinks = [write("out.npy"), write("valve.raw", overwrite=True)]
    source = [generate(500, slots=16, rate=2000), write("sent.npy")]
    sender, receiver = rig.pair(address, source, sinks, send={"on_full": policy}, receive={"slots": 2})
    await_frames(rig / "sent.npy", 16 if policy == "block" else 500)
    (rig / "valve.raw").read_bytes()
    frames = sender.finish().report["frames"]
    assert frames == receiver.finish().report["frames"]
    assert frames["dropped"] == ({} if policy == "block" else {"receiver_full": 500 - frames["completed"]})
    ids = assert_only_gaps_are_missing(rig, frames)
    if policy == "drop_oldest":
        assert ids[-10:] == list(range(490, 500))
    if policy == "drop_newest":
        assert ids[:12] == list(range(12))


@pytest.mark.parametrize("policy", POLICIES)
def test_source_keeps_its_pace_while_the_receiver_is_dead(rig, address, policy):
    steps = [receive(address), write("out.npy")]
    receiver = rig.start(steps)
    sender = rig.start([generate(rate=300, slots=8), write("sent.npy"), send(address, on_full=policy)])
    await_frames(rig / "out.npy", 10)
    receiver.kill()
    sender.await_log("Trying again")
    await_frames(rig / "sent.npy", frames_in(rig / "sent.npy") + 50)
    receiver = rig.start(steps)
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 20)
    sender.process.send_signal(signal.SIGINT)
    frames = sender.finish().report["frames"]
    assert frames == receiver.finish().report["frames"]
    assert frames["dropped"]["receiver_lost"] >= 40
    assert_only_gaps_are_missing(rig, frames)


def test_relays_drops_are_known_at_both_ends(rig, address):
    onward = new_address("shm")
    os.mkfifo(rig / "valve.raw")
    last = rig.start([receive(onward, slots=2), write("out.npy"), write("valve.raw", overwrite=True)])
    relay = rig.start([receive(address, slots=8), send(onward, on_full="drop_oldest")])
    sender = rig.start([generate(300), write("sent.npy"), send(address)])
    await_frames(rig / "sent.npy", 300)
    (rig / "valve.raw").read_bytes()
    frames = sender.finish().report["frames"]
    assert frames == relay.finish().report["frames"] == last.finish().report["frames"]
    assert frames["dropped"]["receiver_full"] > 0
    assert_only_gaps_are_missing(rig, frames)
