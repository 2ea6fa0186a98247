"""Callers cannot use up a service's descriptors, and it outlasts having none."""

import contextlib
import os
import resource
import socket
import struct
import time
from pathlib import Path

import numpy as np
import pytest
from cable import port_of
from harness import PATIENCE, await_frames, frames_in, generate, new_address, receive, send, wait_until, write
from watching import get, start_watched

LIMIT = 128
OPTIONS = {"command": "serve", "prefix": ["prlimit", f"--nofile={LIMIT}"], "settings": {"device": "cpu"}}


def connect(stack, address, opening=b""):
    if address.startswith("shm"):
        connection = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        connection.connect("\0framewire/" + address.removeprefix("shm://"))
    else:
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", port_of(address))))
    connection.settimeout(PATIENCE)
    if opening:
        connection.sendall(opening)
    return connection


def greeting(link, index=0, connections=0):
    return struct.pack("<4sHBBHHIQ", b"FWLK", 1, 1, 0, index, connections, 0, link)


def say_nothing(stack, address):
    for _ in range(200):
        connect(stack, address)


def only_greet(stack, address):
    for link in range(200):
        connect(stack, address, greeting(link))


def make_links_and_say_nothing(stack, address):
    for link in range(30):
        reply = connect(stack, address, greeting(link, connections=64)).recv(24)
        granted = struct.unpack_from("<H", reply, 10)[0]
        for index in range(1, granted + 1):
            connect(stack, address, greeting(link, index, granted))


@pytest.mark.parametrize(
    ("link", "callers"),
    [
        ("tcp", [say_nothing]),
        ("tcp", [make_links_and_say_nothing, only_greet, say_nothing]),
        ("shm", [say_nothing]),
        ("shm", [only_greet, say_nothing]),
    ],
    ids=["tcp-silent", "tcp-half-made", "shm-silent", "shm-half-made"],
)
def test_silent_callers_leave_enough_for_streams(rig, link, callers):
    address = new_address(link)
    # They never time out, so only their number can be limited.
    steps = [receive(address, timeout=3600), write("{stream}.npy")]
    service, port = start_watched(rig, steps, **OPTIONS)
    running = rig.start([generate(rate=200, stream_name="running"), write("sent.npy"), send(address)])
    await_frames(rig / "running.npy", 5)
    with contextlib.ExitStack() as stack:
        for call in callers:
            call(stack, address)
        say_nothing(stack, f"tcp://127.0.0.1:{port}")
        assert get(port, "/healthz") == (200, "ok\n")
        assert service.descriptors < LIMIT * 2 // 3
        await_frames(rig / "running.npy", frames_in(rig / "running.npy") + 5)
        assert running.stop().step("send")["reconnects"] == 0
        rig.run([generate(7, stream_name="next"), send(address)])
        assert "Too many open files" not in service.stop().log
    assert np.array_equal(np.load(rig / "running.npy"), np.load(rig / "sent.npy"))
    assert len(np.load(rig / "next.npy")) == 7


def busy_seconds(node):
    fields = Path(f"/proc/{node.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_it_outlasts_having_no_descriptors(rig, address):
    service, port = start_watched(rig, [receive(address), write("out.npy")], **OPTIONS)
    used = {int(name) for name in os.listdir(f"/proc/{service.process.pid}/fd")}
    # A few below the first free one, which a connection that is closing may have yet.
    resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE, (min(set(range(LIMIT)) - used) - 2, LIMIT))
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            connect(stack, f"tcp://127.0.0.1:{port}")
        sender = rig.start([generate(7), send(address, connect_timeout=PATIENCE)])
        wait_until(lambda: "Too many open files" in service.log, "the warning")
        before = busy_seconds(service)
        time.sleep(2)
        assert busy_seconds(service) - before < 1, "it spins"
        resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
        assert get(port, "/healthz") == (200, "ok\n")
        sender.finish()
    service.stop()
    assert len(np.load(rig / "out.npy")) == 7
