"""Who may connect, and what becomes of those who may not."""

import contextlib
import random
import socket
import struct

import numpy as np
import pytest
from cable import port_of
from harness import (
    PATIENCE,
    await_frames,
    generate,
    new_address,
    receive,
    refusal,
    send,
    wait_until,
    write,
)


@pytest.fixture
def tokens(rig):
    for name in ("right", "wrong"):
        (rig / name).write_text(f"{name} token of some length\n")
        (rig / name).chmod(0o600)


@pytest.mark.usefixtures("tokens")
@pytest.mark.parametrize("listener", ["send", "receive"])
def test_only_the_right_token_gets_in(rig, address, listener):
    def end(kind, **keys):
        step = {"type": kind, "listen" if kind == listener else "connect": address, **keys}
        return [generate(9), step] if kind == "send" else [step]

    dialler = "send" if listener == "receive" else "receive"
    waiting = rig.start(end(listener, token_file="right", connect_timeout=PATIENCE))
    assert "the tokens differ" in rig.run(end(dialler, token_file="wrong"), status=2).log
    assert "the peer has a token and this end has none" in rig.run(end(dialler), status=2).log
    waiting.await_log("the tokens differ").await_log("this end has a token and the peer has none")
    assert "receiving into" not in waiting.log
    assert rig.run(end(dialler, token_file="right")).report["frames"]["completed"] == 9
    assert "token of some" not in waiting.finish().log


def test_allow_goes_by_the_peers_address(rig, address, transport):
    if transport == "shm":
        pytest.skip("shm:// peers have no address")
    host = address.partition("://")[2].rpartition(":")[0]
    closed = rig.start([receive(address, allow=["198.51.100.0/24", "::1"])]).await_log("listening on")
    wait_until(
        lambda: rig.run([generate(3), send(address, connect_timeout=1)], status=1)
        and f"from {host}: its address is not among those in 'allow'" in closed.log,
        "a sender to be turned away",
    )
    closed.kill()
    rig.stream(address, [generate(3)], [], receive={"allow": f"{host}/30"})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (receive("shm://x", token_file="absent"), "cannot read"),
        (receive("shm://x", token_file="short"), "a token has 16 to"),
        (receive("shm://x", allow="10.0.0.0/33"), "is no IP address or range"),
        ({"type": "receive", "connect": "shm://x", "allow": "10.0.0.1"}, "move it to the end that has 'listen'"),
        ({"type": "receive", "connect": "shm://x", "senders": 2}, "give it 'listen'"),
        (send(["shm://x", "shm://x"]), "listed twice"),
        (send(["shm://x", "shm://y"], band=0), "a band goes to one receiver"),
    ],
)
def test_wrong_keys(rig, step, message):
    (rig / "short").write_text("secret")
    assert message in refusal(rig, [generate(1), step] if step["type"] == "send" else [step])


def connect(address):
    if address.startswith("tcp"):
        return socket.create_connection(("127.0.0.1", port_of(address)), PATIENCE)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(PATIENCE)
    connection.connect("\0framewire/" + address.removeprefix("shm://"))
    return connection


def await_closing(connection):
    with connection, contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass


@pytest.mark.parametrize("link", ["tcp", "shm"])
def test_running_stream_is_unharmed_by_useless_peers(rig, link):
    address = new_address(link)
    receiver = rig.start([receive(address, timeout=2), write("out.npy")])
    sender = rig.start([generate(rate=200), write("sent.npy"), send(address)])
    await_frames(rig / "out.npy", 5)
    descriptors = receiver.descriptors

    greeting = struct.pack("<4sHBBHHIQ", b"FWLK", 1, 1, 0, 0, 2, 0, 42)
    openings = [b""] * 150 + [random.Random(1).randbytes(3000), greeting.replace(b"K\x01", b"K\x09")] + [greeting] * 50
    strangers = []
    for opening in openings:
        strangers.append(connect(address))
        if opening:
            strangers[-1].sendall(opening)
    other = [generate(3, stream_name="other"), send(address, connect_timeout=0.5)]
    wait_until(lambda: "busy with another stream" in rig.run(other, status=1).log, "another sender to be told")
    for stranger in strangers:
        await_closing(stranger)
    for reason in ("it sent no greeting", "not framewire", "link version is 9", "too many connections are silent"):
        assert reason in receiver.log
    assert len(receiver.log.splitlines()) < 20
    wait_until(lambda: receiver.descriptors == descriptors, "the descriptors to be closed")

    assert sender.stop().step("send")["reconnects"] == 0
    receiver.finish()
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))
