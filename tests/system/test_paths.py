"""One stream over several paths to one receiver."""

import contextlib
import time

import numpy as np
import pytest
from cable import Cable
from harness import (
    EMULATED,
    await_frames,
    frames_in,
    free_port,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    refusal,
    send,
    status_of,
    wait_until,
    write,
)
from network import Network

DATA = random_frames((53, 200, 301), np.uint16)
# Only a silent peer has to be waited out.
SHORT = 3 if EMULATED else 1
JOINED = "frames go by"
networked = pytest.mark.parametrize("transport", ["tcp", pytest.param("rdma", marks=pytest.mark.rdma)])


@pytest.fixture
def source(rig):
    np.save(rig / "in.npy", DATA)
    return lambda **keys: read("in.npy", **keys)


def assert_each_once_and_in_order(path, count):
    assert recorded_ids(path) == list(range(count))
    assert np.array_equal(np.load(path), DATA[np.arange(count) % len(DATA)])


def is_dealt(path):
    return "dealt" in str(status_of(path))


@networked
@pytest.mark.parametrize("checksum", [True, False])
def test_two_addresses_of_one_receiver_carry_one_stream(rig, source, transport, device, checksum):
    addresses = [new_address(transport) for _ in range(2)]
    (rig / "token").write_text("a secret of some length")
    (rig / "token").chmod(0o600)
    keys = {"token_file": "token", "reconnect": False, "timeout": 60}
    memory = "gpu" if device == "cuda" else "host"
    receiver = rig.start([receive(addresses, slots=6, memory=memory, **keys), write("out.npy")])
    sender = rig.start([source(loop=3), send(addresses, checksum=checksum, **keys)])
    step = sender.finish().step("send")
    assert [peer["name"] for peer in step["peers"]] == addresses
    assert min(peer["frames"] for peer in step["peers"]) > 0
    assert sum(peer["frames"] for peer in step["peers"]) == 3 * len(DATA)
    assert receiver.finish().step("receive")["checksums"] == checksum
    assert "warning" not in sender.log + receiver.log
    assert_each_once_and_in_order(rig / "out.npy", 3 * len(DATA))
    assert not is_dealt(rig / "out.npy")


def test_wildcard_listener_and_a_source_for_each_path(rig, source, can_make_networks):
    with contextlib.closing(Network(rig)) as network:
        receiver = network.start([receive("tcp://0.0.0.0:7471", allow=["127.0.0.8/31"]), write("out.npy")])
        paths = ["tcp://127.0.0.1:7471", "tcp://127.0.0.2:7471"]
        sender = network.start([source(), send(paths, source_address=["127.0.0.8", "127.0.0.9"], timeout=60)])
        assert sender.finish().step("send")["reconnects"] == 0
        receiver.finish().await_log(JOINED)
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))


@pytest.mark.parametrize("first_source", ["127.0.0.9", "203.0.113.9"], ids=["turned away", "cannot be dialled"])
def test_path_that_is_down_at_the_start_does_not_make_it_a_shared_stream(rig, source, first_source):
    addresses = [new_address("tcp") for _ in range(2)]
    receiver = rig.start([receive(addresses, allow="127.0.0.1"), write("out.npy")]).await_log("listening on")
    sender = rig.start([source(), send(addresses, source_address=[first_source, "127.0.0.1"], timeout=SHORT)])
    assert [peer["error"] is None for peer in sender.finish().step("send")["peers"]] == [False, True]
    receiver.finish()
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))
    assert not is_dealt(rig / "out.npy")


def test_receiver_waits_while_its_sender_waits_for_another(rig, source):
    address, absent = new_address("tcp"), new_address("tcp")
    sender = rig.start([source(), send([address, absent], timeout=4)]).await_log("connecting to")
    rig.run([receive(address, connect_timeout=2, timeout=1), write("out.npy")])
    assert f"begins without {absent}" in sender.finish().log
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))


def test_path_through_a_tunnel_joins_late_without_a_reconnect(rig, source):
    address, late_port = new_address("tcp"), free_port()
    receiver = rig.start([receive(address, slots=4), write("out.npy")])
    sender = rig.start([source(loop=True, rate=200), send([address, f"tcp://127.0.0.1:{late_port}"], timeout=2)])
    await_frames(rig / "out.npy", 5)
    with Cable(address, late_port):
        sender.await_log(JOINED)
        await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 20)
        count = sender.stop().report["frames"]["offered"]
    assert receiver.finish().step("receive")["reconnects"] == 0
    assert_each_once_and_in_order(rig / "out.npy", count)


@pytest.mark.parametrize("fault", ["cut", "unplug"])
def test_stream_outlives_the_loss_of_either_path(rig, source, fault):
    address = new_address("tcp")
    receiver = rig.start([receive(address, slots=4, timeout=SHORT), write("out.npy")]).await_log("listening on")
    with Cable(address) as one, Cable(address) as other:
        sender = rig.start([source(loop=True, rate=300), send([one.address, other.address], timeout=SHORT)])
        sender.await_log(JOINED)
        for cable in (one, other, one):
            joins = sender.log.count(JOINED)
            cable.unplug()
            if fault == "cut":
                cable.cut()
            # More than the ring and the cable could still hold.
            await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 30)
            cable.plug()
            wait_until(lambda joins=joins: sender.log.count(JOINED) > joins, "the path to return")
        count = sender.stop().report["frames"]["offered"]
        receiver.finish()
    assert sender.step("send")["possibly_duplicated"] == 0
    assert_each_once_and_in_order(rig / "out.npy", count)


class HoldsFrames(Cable):
    """Once told to, it passes messages and no frames."""

    holds = False

    def pass_on(self, data, source, sink):
        while self.holds and len(data) > 4096:
            time.sleep(0.01)
        super().pass_on(data, source, sink)


@pytest.mark.parametrize("then", ["the other is cut", "it stays so"])
def test_frame_is_held_up_on_one_path_while_a_live_source_goes_on(rig, then):
    address = new_address("tcp")
    # Only the stall in the second case may end the connection by a timeout.
    keys = {"timeout": 600 if then == "the other is cut" else 1}
    receiver = rig.start([receive(address, slots=8, **keys), write("out.npy")]).await_log("listening on")
    with HoldsFrames(address) as one, HoldsFrames(address) as other:
        live = [generate(shape=(200, 301), rate=300), send([one.address, other.address], on_full="drop_oldest", **keys)]
        sender = rig.start(live).await_log(JOINED)
        first, further = (one, other) if f"sending frames to {one.address}" in sender.log else (other, one)
        await_frames(rig / "out.npy", 30)
        first.holds = True
        if then == "the other is cut":
            time.sleep(0.5)
            further.cut()
        else:
            further.holds = True
            receiver.await_log("no byte of its frames")
        first.holds = further.holds = False
        await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 50)
        frames = sender.stop().report["frames"]
        assert receiver.finish().report["frames"] == frames
    assert len(set(recorded_ids(rig / "out.npy"))) == frames["completed"]


@networked
def test_either_node_is_killed_and_both_paths_return(rig, source, transport):
    addresses = [new_address(transport) for _ in range(2)]
    receiving, sending = [receive(addresses), write("out.npy")], [source(loop=True, rate=100), send(addresses)]
    receiver, sender = rig.start(receiving), rig.start(sending)
    await_frames(rig / "out.npy", 10)
    receiver.kill()
    rig.start(receiving).await_log(JOINED)
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 10)
    sender.kill()
    receiver, sender = rig.nodes[-1], rig.start(sending).await_log(JOINED)
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 10)
    count = sender.stop().report["frames"]["offered"]
    receiver.finish()
    assert_each_once_and_in_order(rig / "out.npy", count)


def test_damaged_frames_are_sent_again_in_order(rig, source):
    address = new_address("tcp")
    receiver = rig.start([receive(address, slots=6), write("out.npy")]).await_log("listening on")
    with Cable(address) as one, Cable(address) as other:
        for cable in (one, other):
            cable.damage(DATA[30, 7, :8].tobytes(), 1)
        rig.run([source(), send([one.address, other.address], timeout=60)])
        assert receiver.finish().step("receive")["checksum_failures"] >= 1
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))


def test_two_receivers_with_two_paths_each(rig, source):
    addresses = [new_address("tcp") for _ in range(4)]
    receivers = [rig.start([receive(addresses[n::2], slots=3), write(f"{n}.npy")]) for n in range(2)]
    sender = rig.run([source(), send(addresses, timeout=60)])
    assert sender.log.count(JOINED) == 2
    shares = [recorded_ids(rig / f"{n}.npy") for n, node in enumerate(receivers) if node.finish()]
    assert sorted(shares[0] + shares[1]) == list(range(len(DATA)))
    for n, ids in enumerate(shares):
        assert ids == sorted(ids)
        assert np.array_equal(np.load(rig / f"{n}.npy"), DATA[ids])
        assert is_dealt(rig / f"{n}.npy")


@networked
def test_bands_over_two_paths_each(rig, transport):
    addresses = [new_address(transport) for _ in range(2)]
    receiver = rig.start([receive(addresses, senders=2, deadline=60, timeout=60, slots=4), write("out.npy")])
    for band in range(2):
        np.save(rig / f"{band}.npy", DATA[:, 100 * band : 100 * band + 100])
    senders = [rig.start([read(f"{n}.npy", stream_name="s"), send(addresses, band=n)]) for n in range(2)]
    for sender in senders:
        assert min(peer["frames"] for peer in sender.finish().step("send")["peers"]) > 0
    receiver.finish()
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))


@pytest.mark.rdma
def test_path_by_tcp_stands_by_for_one_by_rdma(rig, source):
    addresses = [new_address("tcp"), new_address("rdma")]
    allow = ["127.0.0.1", addresses[1].split("/")[2].split(":")[0]]
    receiver = rig.start([receive(addresses, allow=allow), write("out.npy")]).await_log("listening on")
    sender = rig.run([source(), send(addresses, timeout=60, reconnect=False)])
    assert "stands by" in sender.log
    assert receiver.finish().step("receive")["transport"] == "rdma"
    assert_each_once_and_in_order(rig / "out.npy", len(DATA))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (receive(["shm://a", "tcp://127.0.0.1:7471"]), "give it alone"),
        (receive("tcp://127.0.0.1:7471", source_address="127.0.0.1"), "dialled from"),
        (send("tcp://127.0.0.1:7471", source_address="127.0.0.1:5"), "without a port"),
        (send("tcp://127.0.0.1:7471", source_address=["127.0.0.1", "127.0.0.2"]), "one for each"),
    ],
)
def test_keys_that_make_no_sense(rig, step, words):
    assert words in refusal(rig, [generate(), step] if step["type"] == "send" else [step])


@networked
def test_source_address_of_another_host(rig, transport):
    sender = rig.run([generate(), send(new_address(transport), source_address="203.0.113.9")], status=2)
    assert "one of this host's own addresses" in sender.log
