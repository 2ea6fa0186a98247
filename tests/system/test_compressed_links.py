"""Compressed frames cross a link at their own length, between rings in host or GPU memory."""

import numpy as np
import pytest
from cable import Cable
from harness import (
    await_frames,
    framewire,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    wait_until,
    write,
)
from test_compressed import FRAMES, PACKED, OldReceiver, chunks_of
from watching import metrics, start_watched, status

MEMORIES = ["host", pytest.param("gpu", marks=pytest.mark.gpu)]
BSLZ4 = {"compression": "bslz4"}


def node_with(memory):
    return {"settings": {"device": "cuda" if memory == "gpu" else "cpu"}}


def counts(rig, frames, shape):
    """Saves frames whose chunks differ widely in length, one of them longer than its pixels."""
    means = np.resize([3, 0.001, 40, 0.2], frames).reshape(-1, 1, 1)
    pixels = np.random.default_rng(7).poisson(means, (frames, *shape)).astype(np.uint16)
    pixels[5] = random_frames(shape, np.uint16)
    np.save(rig / "in.npy", pixels)
    return pixels


@pytest.mark.parametrize("target", MEMORIES)
@pytest.mark.parametrize("source", MEMORIES)
@pytest.mark.parametrize(("shape", "checksum"), [((61, 83), False), ((900, 1001), True)], ids=["small", "summed"])
def test_only_their_own_bytes_cross(rig, address, source, target, shape, checksum):
    frames = counts(rig, 10, shape)
    receiver = rig.start([receive(address, memory=target, slots=4), PACKED, write("out.npy")], **node_with(target))
    steps = [read("in.npy", memory=source), write("sent.h5", **BSLZ4), send(address, checksum=checksum, **BSLZ4)]
    ends = rig.run(steps, **node_with(source)).step("send"), receiver.finish().step("receive")
    assert np.array_equal(np.load(rig / "out.npy"), frames)
    chunks = chunks_of(rig / "sent.h5")
    assert chunks_of(rig / "out.h5") == chunks
    assert [end["memory"] for end in ends] == [source, target]
    for end in ends:
        assert end["bytes"] == sum(map(len, chunks)) < frames.nbytes / 2
        assert end["staged_bytes"] == (end["bytes"] if end["data_path"] == "staged" else 0)
        assert (end["checksums"], end["checksum_failures"]) == (checksum, 0)


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_relay_deals_them_to_receivers_of_which_one_is_restarted(rig, transport, memory):
    frames = counts(rig, 12, (61, 83))
    first, *others = (new_address(transport) for _ in range(3))
    configs = [[receive(address, memory=memory), write(f"{index}.npy")] for index, address in enumerate(others)]
    receivers = [rig.start(steps, **node_with(memory)).await_log("listening on") for steps in configs]
    relay = rig.start([receive(first, memory=memory), send(others, checksum=True, timeout=30)], **node_with(memory))
    sender = rig.start([read("in.npy", loop=True, rate=100), send(first, **BSLZ4)], **node_with("host"))
    await_frames(rig / "0.npy", 5)
    receivers[0].kill()
    before = len(recorded_ids(rig / "0.npy"))
    receivers[0] = rig.start(configs[0], **node_with(memory))
    await_frames(rig / "0.npy", before + 5)
    sent = sender.stop().report["frames"]["completed"]
    assert relay.finish().step("send")["memory"] == memory
    recorded = set()
    for index, receiver in enumerate(receivers):
        assert receiver.finish().report["stream"]["compression"] == "bslz4"
        ids = np.array(recorded_ids(rig / f"{index}.npy"))
        assert np.array_equal(np.load(rig / f"{index}.npy"), frames[ids % len(frames)])
        recorded.update(ids)
    assert recorded == set(range(sent))


@pytest.mark.parametrize("memory", MEMORIES)
def test_they_come_again_after_a_cut(rig, memory):
    frames = counts(rig, 12, (61, 83))
    address = new_address("tcp")
    with Cable(address) as cable:
        receiver = rig.start([receive(address, memory=memory), write("out.npy")], **node_with(memory))
        steps = [read("in.npy", loop=True, rate=200, memory=memory), send(cable.address, **BSLZ4)]
        sender = rig.start(steps, **node_with(memory))
        await_frames(rig / "out.npy", 5)
        cable.cut()
        receiver.await_log("has connected again")
        await_frames(rig / "out.npy", len(recorded_ids(rig / "out.npy")) + 20)
        assert sender.stop().step("send")["reconnects"] == 1
        receiver.finish()
    ids = np.arange(sender.report["frames"]["completed"])
    assert np.array_equal(np.load(rig / "out.npy"), frames[ids % len(frames)])


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_relay_decodes_them_for_an_older_receiver(rig, memory):
    np.save(rig / "in.npy", FRAMES)
    address, old = new_address("shm"), OldReceiver()
    try:
        relay = rig.start([receive(address, memory=memory), send(old.address, timeout=60)], **node_with(memory))
        sender = rig.start([read("in.npy"), send(address, **BSLZ4)], **node_with("host"))
        assert np.array_equal(old.frames(), FRAMES)
        sender.finish()
        step = relay.finish().step("send")
    finally:
        old.close()
    assert (step["memory"], step["staged_bytes"]) == (memory, 0)
    assert not step.get("summary")
    assert [(one["wanted"], one["used"]) for one in relay.report["fallbacks"]] == [("bslz4", "none")]


@pytest.mark.parametrize("keys", [{}, BSLZ4])
def test_check_lists_the_ring_for_such_a_receiver(rig, keys):
    config = rig.config([generate(shape=(512, 1024), slots=7, **BSLZ4), send("shm://unused", **keys)], device="cpu")
    rows = [line.split()[2:] for line in framewire("check", config).stdout.splitlines() if "send arrays" in line]
    assert [" ".join(row) for row in rows] == ([] if keys else ["host 7 1 MiB 7 MiB (only as a fallback)"])


def test_rates_tell_the_bytes_that_crossed_from_the_pixels(rig):
    frame = counts(rig, 6, (61, 83))[:1]
    np.save(rig / "in.npy", frame)
    address = new_address("shm")
    receiver, port = start_watched(rig, [receive(address), PACKED], **node_with("host"))
    sender = rig.start([read("in.npy", loop=True, rate=200), send(address, **BSLZ4)], **node_with("host"))
    wait_until(lambda: status(port)["steps"][0]["frames_per_s"] > 0, "a rate")
    live, totals = status(port)["steps"][0], metrics(port)
    sender.stop()
    receiver.finish()
    chunk_bytes = len(chunks_of(rig / "out.h5")[0])
    assert live["gbit_s"] == pytest.approx(live["frames_per_s"] * chunk_bytes * 8 / 1e9)
    assert totals['step_bytes_total{step="receive"}'] == totals['step_frames_total{step="receive"}'] * chunk_bytes
    assert totals["payload_bytes_total"] == totals["frames_completed_total"] * frame.nbytes
    assert " compressed); 0 dropped" in receiver.log


@pytest.mark.parametrize(
    ("shape", "keys", "slots"),
    [((2048, 2048), {}, 24), ((2048, 2048), {"on_full": "drop_oldest"}, 8), ((16384, 16384), {}, 4)],
)
def test_sender_has_slots_for_a_receiver_that_records(rig, shape, keys, slots):
    config = rig.config([generate(shape=shape, distinct=1), send("shm://unused", **keys)], device="cpu")
    assert f"\n{slots} slots, " in framewire("check", config).stdout
