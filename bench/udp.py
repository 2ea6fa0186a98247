"""Holds the sls source to a bare recvmmsg loop, in turns, on loopback.

python3 bench/udp.py [--rounds 15] [--frames 200]

A sender on loopback is slower than either receiver. So each is stopped while its socket is filled, and timed while
it empties it. That takes CAP_NET_ADMIN, or a net.core.rmem_max of so many frames' MiB. Exits with 1 on a miss.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import product
from numpy.typing import NDArray
from targets import TABLE_HEAD, Row

PACKETS, HEADER, PAYLOAD, BATCH = 128, 48, 8192, 64
SO_RCVBUFFORCE, MSG_WAITFORONE = 33, 0x10000
# As many frames as the source's ring has.
RING_FRAMES = 48
LIBC = ctypes.CDLL(None)


def messages_for(buffers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An mmsghdr for each row, and the iovecs that they point to."""
    vectors = np.empty((len(buffers), 2), np.uint64)
    vectors[:, 0] = buffers.ctypes.data + np.arange(len(buffers)) * buffers.strides[0]
    vectors[:, 1] = buffers.shape[1]
    messages = np.zeros((len(buffers), 8), np.uint64)
    messages[:, 2] = vectors.ctypes.data + np.arange(len(buffers)) * vectors.strides[0]
    messages[:, 3] = 1
    return messages, vectors


def bare_loop(receiver: socket.socket, batches: int) -> None:
    """It looks at no packet. Python costs each call about a hundredth of its time."""
    buffers = np.ones((batches * BATCH, HEADER + PAYLOAD), np.uint8)
    messages, _vectors = messages_for(buffers)
    starts = [ctypes.c_void_p(messages[batch * BATCH :].ctypes.data) for batch in range(batches)]
    descriptor = receiver.fileno()
    while True:
        for start in starts:
            LIBC.recvmmsg(descriptor, start, BATCH, MSG_WAITFORONE, None)


@contextmanager
def bare(frames: int, batches: int) -> Iterator[tuple[int, int]]:
    """Its process ID and port."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        try:
            receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, frames * 2 << 20)
        except PermissionError:
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, frames * 2 << 20)
        receiver.bind(("127.0.0.1", 0))
        process = multiprocessing.get_context("fork").Process(target=bare_loop, args=(receiver, batches))
        process.start()
        try:
            yield process.pid or 0, receiver.getsockname()[1]
        finally:
            process.kill()


@contextmanager
def sls(frames: int, total: int) -> Iterator[tuple[int, int]]:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        config, report = Path(folder, "sls.yaml"), Path(folder, "report.json")
        source = {"type": "sls", "listen": f"udp://127.0.0.1:{port}", "frames": total, "buffer_mib": 2 * frames}
        config.write_text(json.dumps({"device": "cpu", "pipeline": [source]}))
        process = subprocess.Popen([product.BIN / "framewire", "run", config, "--report", report, "--log-level=error"])
        try:
            while socket_figures(port) is None and process.poll() is None:
                time.sleep(0.01)
            yield process.pid, port
            process.wait(10)
        finally:
            process.kill()
        result = json.loads(report.read_text())
        if result["frames"]["completed"] != total or result["steps"][0]["summary"]["packets_lost"]:
            raise RuntimeError(f"the stream was not whole: {result}")


def socket_figures(port: int) -> tuple[int, int] | None:
    """The bytes that wait, and the packets that were dropped."""
    rows = (line.split() for line in Path("/proc/net/udp").read_text().splitlines())
    row = next((row for row in rows if row[1] == f"0100007F:{port:04X}"), None)
    return (int(row[4].split(":")[1], 16), int(row[-1])) if row else None


def send(port: int, numbers: range) -> None:
    datagrams = np.random.default_rng(1).integers(0, 256, (PACKETS, HEADER + PAYLOAD), np.uint8)
    datagrams[:, :HEADER] = 0
    datagrams[:, 12] = range(PACKETS)
    datagrams[:, 46:48] = 3, 2
    messages, _vectors = messages_for(datagrams)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        for number in numbers:
            datagrams.view(np.uint64)[:, 0] = number
            LIBC.sendmmsg(sender.fileno(), ctypes.c_void_p(messages.ctypes.data), PACKETS, 0)


def gbit_s(process: int, port: int, numbers: range) -> float:
    os.kill(process, signal.SIGSTOP)
    time.sleep(0.02)
    send(port, numbers)
    if (socket_figures(port) or (0, 0))[1] > 0:
        sys.exit(f"the socket is too small; run 'sysctl -w net.core.rmem_max={len(numbers) * 2 << 20}'")
    start = time.perf_counter()
    os.kill(process, signal.SIGCONT)
    while (socket_figures(port) or (0, 0))[0] > 0:
        time.sleep(0.0005)
    return len(numbers) * PACKETS * PAYLOAD * 8e-9 / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--frames", type=int, default=200, help="in each round, up to 500")
    options = parser.parse_args()
    frames, rounds = options.frames, options.rounds + 1
    with ExitStack() as stack:
        receivers = [
            stack.enter_context(bare(frames, RING_FRAMES * PACKETS // BATCH)),
            stack.enter_context(bare(frames, 1)),
            stack.enter_context(sls(frames, rounds * frames)),
        ]
        turns = [[gbit_s(*one, range(n * frames, (n + 1) * frames)) for one in receivers] for n in range(rounds)]
    # The first round touches the memory.
    ring, cached, ours = (statistics.median(rates) for rates in zip(*turns[1:], strict=True))
    rows = [
        Row("`sls`, one module on one port", ours, "a bare `recvmmsg` loop into as large a ring", ring, "Gbit/s", 0.9),
        Row("the same", ours, "one that overwrites a single batch", cached, "Gbit/s"),
    ]
    print(TABLE_HEAD, *rows, sep="\n")
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
