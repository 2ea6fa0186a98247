"""Several nodes die at once and return at any time. What the files hold is held against every node's ledger."""

import json
import os
import random
import signal
import time

import numpy as np
import pytest
from files import module
from harness import (
    EMULATED,
    await_frames,
    frames_in,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    write,
)

DATA = random_frames((97, 12, 17), np.uint16)
VETO = {"type": "veto", "threshold": 65000, "min_pixels": 2}
IS_HIT = (DATA > 65000).sum(axis=(1, 2)) >= 2
FAULTS = int(os.environ.get("FRAMEWIRE_FAULTS", "4" if EMULATED else "8"))
TIMEOUT = 3 if EMULATED else 0.7


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "in.npy", DATA)
    np.save(rig / "band0.npy", DATA[:, :6])
    np.save(rig / "band1.npy", DATA[:, 6:])


def all_completed(count):
    return {"offered": count, "completed": count, "dropped": {}, "in_flight": 0}


def assert_holds_its_ids(path):
    ids = recorded_ids(path)
    assert np.array_equal(np.load(path), DATA[np.array(ids, int) % len(DATA)])
    return ids


def assert_sums(path, count, vetoes, size):
    kept = [one for one in range(count) if not vetoes or IS_HIT[one % len(DATA)]]
    groups = [np.array(kept[first : first + size]) for first in range(0, len(kept), size)]
    assert recorded_ids(path) == [group[-1] for group in groups]
    assert np.array_equal(np.load(path), [DATA[group % len(DATA)].sum(axis=0) for group in groups])


class Shape:
    """The nodes of a job, with the senders first; the files that they record; and the check at its end."""

    def __init__(self, rig, transport):
        self.rig = rig
        self.addresses = [new_address(transport) for _ in range(2)]
        self.link = {"timeout": TIMEOUT, "connect_timeout": 120}
        self.source = {"loop": True, "rate": 100 if EMULATED else 400, "slots": 16}


class Dealt(Shape):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.senders = [[read("in.npy", **self.source), send(self.addresses, **self.link)]]
        self.others = [[receive(one, **self.link), write(f"{n}.npy")] for n, one in enumerate(self.addresses)]
        self.files = ["0.npy", "1.npy"]

    def check(self, senders, others):
        count = senders[0].report["frames"]["offered"]
        assert senders[0].report["frames"] == all_completed(count)
        shares = [assert_holds_its_ids(self.rig / name) for name in self.files]
        assert [node.report["frames"]["completed"] for node in others] == [len(set(share)) for share in shares]
        assert set(shares[0] + shares[1]) == set(range(count))
        # Each fault may strike the frames that are under way, and a sender that was killed has left no count.
        assert len(shares[0] + shares[1]) - count <= self.source["slots"] * FAULTS


class Relayed(Shape):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        first, second = self.addresses
        self.senders = [[read("in.npy", **self.source), send(first, **self.link)]]
        relay = [receive(first, **self.link), VETO, {"type": "accumulate", "frames": 3}, send(second, **self.link)]
        self.others = [relay, [receive(second, **self.link), write("out.npy")]]
        self.files = ["out.npy"]

    def check(self, senders, others):
        count = senders[0].report["frames"]["offered"]
        assert [node.report["frames"] for node in senders + others] == [all_completed(count)] * 3
        assert_sums(self.rig / "out.npy", count, True, 3)


class Banded(Shape):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        address = self.addresses[0]
        self.senders = [[read(f"band{n}.npy", **self.source), send(address, band=n, **self.link)] for n in range(2)]
        self.others = [[receive(address, senders=2, deadline=120, **self.link), write("out.npy")]]
        self.files = ["out.npy"]

    def check(self, senders, others):
        # They are not stopped at the same frame.
        counts = [node.report["frames"]["completed"] for node in senders]
        assert [node.report["frames"] for node in senders + others] == list(map(all_completed, [*counts, max(counts)]))
        assert recorded_ids(self.rig / "out.npy") == list(range(max(counts)))
        frames = np.load(self.rig / "out.npy")
        for band, count in enumerate(counts):
            rows = slice(6 * band, 6 * band + 6)
            assert np.array_equal(frames[:count, rows], DATA[np.arange(count) % len(DATA), rows])


@pytest.mark.parametrize("shape", [Dealt, Relayed, Banded])
def test_files_and_ledgers_agree_through_any_faults(rig, transport, shape):
    job = shape(rig, transport)
    steps = job.senders + job.others
    # With the receivers up first, a short timeout cannot make the stream begin without a band.
    nodes = [rig.start(one, settings={"device": "cpu"}).await_log("listening on") for one in job.others]
    nodes = [*map(rig.start, job.senders), *nodes]
    chance = random.Random(shape.__name__ + transport)

    def await_more():
        for name in job.files:
            await_frames(rig / name, frames_in(rig / name) + 8)

    for number in range(FAULTS):
        await_more()
        time.sleep(chance.uniform(0, 0.03))
        everyone = list(range(len(nodes)))
        victims = everyone if number % 2 == 0 else chance.sample(everyone, chance.randint(1, 2))
        for index in victims:
            nodes[index].kill()
        if number % 4 == 0:
            os.truncate(path := rig / chance.choice(job.files), max(0, path.stat().st_size - chance.randrange(3000)))
        *prompt, late = chance.sample(victims, len(victims))
        for index in prompt:
            nodes[index] = rig.start(steps[index], settings={"device": "cpu"})
        time.sleep(1.5 * TIMEOUT if number % 3 == 0 else 0)
        nodes[late] = rig.start(steps[late], settings={"device": "cpu"})
    await_more()
    senders, others = nodes[: len(job.senders)], nodes[len(job.senders) :]
    for node in senders:
        node.process.send_signal(signal.SIGINT)
    for node in nodes:
        node.finish()
    job.check(senders, others)


def dealt_and_killed(rig, **keys):
    addresses = [new_address("tcp") for _ in range(2)]
    steps = [[receive(one), write(f"{n}.npy", **keys)] for n, one in enumerate(addresses)]
    receivers = [rig.start(one).await_log("listening on") for one in steps]
    sender = rig.start([read("in.npy", loop=6, rate=100), send(addresses)])
    await_frames(rig / "1.npy", 40)
    for node in (sender, *receivers):
        node.kill()
    return addresses, steps


def test_sender_waits_for_a_receiver_that_has_a_share(rig):
    addresses, steps = dealt_and_killed(rig)
    first = rig.start(steps[0])
    sender = rig.start([read("in.npy", loop=6), send(addresses, timeout=0.5)]).await_log("waits for the other")
    for node in (rig.start(steps[1]), sender, first):
        node.finish()
    assert sorted(assert_holds_its_ids(rig / "0.npy") + assert_holds_its_ids(rig / "1.npy")) == list(range(582))
    assert sender.step("send")["possibly_duplicated"] == 0


@pytest.mark.parametrize("returns", [True, False])
def test_share_of_a_receiver_that_is_given_up_is_counted(rig, returns):
    addresses, steps = dealt_and_killed(rig)
    first = rig.start(steps[0]).await_log("listening on")
    sender = rig.start([read("in.npy", loop=6, rate=200), send(addresses, timeout=0.5, connect_timeout=1)])
    await_frames(rig / "0.npy", frames_in(rig / "0.npy") + 20)
    for node in (*([rig.start(steps[1])] if returns else []), sender, first):
        node.finish()
    doubled = len(recorded_ids(rig / "0.npy") + recorded_ids(rig / "1.npy")) - 582
    counted = sender.step("send")["possibly_duplicated"]
    assert 0 < doubled <= counted
    assert f"up to {counted} frames are with two receivers" in sender.log
    assert doubled == counted or not returns


def test_over_half_a_million_runs_of_ids(rig):
    """Each receiver's file is made to have every other frame, as it would if they had taken turns."""
    count, held = 1_200_000, 1_150_000
    data = random_frames((count, 1), np.uint8)
    data.tofile(rig / "long.raw")
    addresses = [new_address("tcp") for _ in range(2)]
    link = {"timeout": 60, "connect_timeout": 120}

    def start_all(**keys):
        receivers = [rig.start([receive(one, **link), write(f"{n}.raw")]) for n, one in enumerate(addresses)]
        return rig.start([read("long.raw", shape=[1], dtype="u8", **keys), send(addresses, **link)]), *receivers

    nodes = start_all(rate=50)
    for n in range(2):
        await_frames(rig / f"{n}.raw", 2)
    for node in nodes:
        node.kill()
    for n in range(2):
        data[n:held:2].tofile(rig / f"{n}.raw")
        rows = "".join(f"{one},1\n" for one in range(n, held, 2))
        (rig / f"{n}.raw.frames.csv").write_text("frame,time_ns\n" + rows)
        bookmark = rig / f".{n}.raw.resume"
        no_sample = [[0, 0, module("xxhash").xxh3_128_intdigest(b"0:") % 2**64]]
        bookmark.write_text(json.dumps(json.loads(bookmark.read_text()) | {"samples": no_sample}))
    sender, *_ = (node.finish() for node in start_all())
    assert sender.report["completed_earlier"] == held
    assert sorted(recorded_ids(rig / "0.raw") + recorded_ids(rig / "1.raw")) == list(range(count))


def test_shares_in_parts_that_were_moved_away(rig):
    addresses = [new_address("tcp") for _ in range(2)]

    def start_all(**keys):
        sinks = [write(f"{n}-{{part}}.npy", frames_per_file=5) for n in range(2)]
        receivers = [rig.start([receive(one), sink]) for one, sink in zip(addresses, sinks, strict=True)]
        return rig.start([read("in.npy", **keys), send(addresses)]), *receivers

    nodes = start_all(rate=30)
    await_frames(rig / "0-0002.npy", 1)
    for node in nodes:
        node.kill()
    (rig / "archive").mkdir()
    for file in rig.folder.glob("0-000[01].*"):
        file.rename(rig / "archive" / file.name)
    for node in start_all():
        node.finish()
    assert sorted(one for part in rig.folder.rglob("?-*.npy") for one in recorded_ids(part)) == list(range(97))


def test_sums_of_dealt_frames_are_not_made_twice(rig):
    addresses = [new_address("tcp") for _ in range(2)]

    def start_all():
        steps = [
            [receive(one), {"type": "accumulate", "frames": 2}, write(f"{n}.npy")] for n, one in enumerate(addresses)
        ]
        return rig.start([read("in.npy", rate=20), send(addresses)]), *map(rig.start, steps)

    nodes = start_all()
    for n in range(2):
        await_frames(rig / f"{n}.npy", 2)
    for node in nodes:
        node.kill()
    assert all("has sums of this stream" in node.finish(2).log for node in start_all())


@pytest.mark.parametrize(("vetoes", "size"), [(True, 1), (False, 4)], ids=["veto", "accumulate"])
def test_restarted_relay_counts_each_frame_once(rig, vetoes, size):
    first, second = new_address("tcp"), new_address("tcp")
    steps = [receive(first), VETO if vetoes else {"type": "accumulate", "frames": size}, send(second)]
    last, relay = rig.start([receive(second), write("out.npy")]), rig.start(steps, settings={"device": "cpu"})
    sender = rig.start([read("in.npy", loop=3, rate=100, slots=16), send(first)])
    await_frames(rig / "out.npy", 20)
    relay.kill()
    for node in (rig.start(steps, settings={"device": "cpu"}), sender, last):
        assert node.finish().report["frames"] == all_completed(291)
    assert_sums(rig / "out.npy", 291, vetoes, size)


def test_short_sum_that_one_sink_has_and_a_veto_kept_from_another(rig):
    np.save(rig / "ones.npy", np.ones((200, 1, 1), np.uint8))
    steps = [
        {"type": "accumulate", "frames": 100},
        write("all.npy"),
        {"type": "veto", "threshold": 99},
        write("full.npy"),
    ]
    steps.append({"type": "stats", "path": "progress.csv", "from": "read"})
    node = rig.start([read("ones.npy", rate=20), *steps])
    await_frames(rig / "progress.csv", 3)
    first = node.stop().report["frames"]["completed"]
    rig.run([read("ones.npy"), *steps])
    assert list(np.load(rig / "all.npy").ravel()) == [first, 100, 100 - first]
    assert recorded_ids(rig / "full.npy") == [first + 99]


def band(rig, address, number, **source):
    return rig.start([read(f"band{number}.npy", **source), send(address, band=number)])


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("returns", ["in time", "after the end"])
def test_band_that_returns_late_finds_its_recording(rig, returns, overwrite):
    address = new_address("tcp")
    sink = write("out.npy", overwrite=overwrite)
    nodes = [rig.start([receive(address, senders=2, timeout=60, deadline=60), sink])]
    nodes += [band(rig, address, n, rate=20) for n in range(2)]
    await_frames(rig / "out.npy", 10)
    for node in nodes:
        node.kill()
    whole = frames_in(rig / "out.npy") if returns != "in time" else len(DATA)
    service = rig.serve([receive(address, senders=2, timeout=0.5, deadline=60 if returns == "in time" else 0.1), sink])
    first = band(rig, address, 0)
    service.await_log("begins without") if returns == "in time" else first.finish()
    frames = band(rig, address, 1).finish().report["frames"]
    assert (frames["completed"], frames["dropped"].get("late", 0)) == (whole, len(DATA) - whole)
    assert first.finish().report["frames"] == all_completed(len(DATA))
    assert {report["status"] for report in service.stop().reports} == {"ok"}
    expected = DATA.copy()
    expected[whole:, 6:] = 0
    assert np.array_equal(np.load(rig / "out.npy"), expected)


@pytest.mark.parametrize("policy", ["fill", "drop"])
@pytest.mark.parametrize("fate", ["never comes", "dies"])
def test_half_frames_do_not_replace_whole_ones(rig, fate, policy):
    address = new_address("tcp")
    rig.run([read("in.npy"), write("out.npy")])
    source = receive(address, senders=2, timeout=0.5 if fate == "never comes" else 60, on_incomplete=policy)
    steps = [source, write("out.npy", overwrite=True), {"type": "stats", "path": "progress.csv"}]
    nodes = [rig.start(steps), band(rig, address, 1, rate=40)]
    if fate == "dies":
        doomed = band(rig, address, 0, rate=40)
        await_frames(rig / "progress.csv", 5)
        doomed.kill()
    for node in nodes:
        assert "lacks a band up to its end, so it has not replaced" in node.finish(1).report["error"]
    assert np.array_equal(np.load(rig / "out.npy"), DATA)


def test_restarted_live_band_fails_at_a_restarted_receiver_that_records_nothing(rig):
    address = new_address("tcp")
    steps = [receive(address, senders=2, timeout=60, deadline=0.3)]
    receiver = rig.start(steps)

    def live(number):
        return rig.start(
            [
                generate(shape=(6, 17), rate=100),
                send(address, band=number),
                write(f"{number}.npy", **{"from": "generate"}),
            ]
        )

    bands = [live(0), live(1)]
    await_frames(rig / "1.npy", 50)
    bands[1].kill()
    receiver.kill()
    receiver = rig.start(steps).await_log("listening on")
    newcomer = rig.start([generate(shape=(6, 17), rate=100), send(address, band=1)])
    assert "start all the modules together" in newcomer.finish(1).report["error"]
    bands[0].stop()
    receiver.finish()


@pytest.mark.parametrize("receiver_too", [False, True])
def test_restarted_live_band_fails(rig, receiver_too):
    address = new_address("tcp")
    steps = [receive(address, senders=2, timeout=60, deadline=0.3), write("out.npy")]
    receiver = rig.start(steps)

    def live(number, **keys):
        return rig.start([generate(shape=(6, 17), rate=100), send(address, band=number, **keys)])

    bands = [live(0), live(1)]
    await_frames(rig / "out.npy", 10)
    bands[1].kill()
    if receiver_too:
        receiver.kill()
        # It waits so long for the band that it knows.
        steps[0]["timeout"] = 2
        receiver = rig.start(steps).await_log("listening on")
    assert "start all the modules together" in live(1, connect_timeout=1000).finish(1).report["error"]
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 10)
    assert bands[0].stop().report["frames"] == receiver.finish().report["frames"]
