"""What weeks of service do to a receiver, and how soon a stream recovers. It needs no GPU.

python3 bench/endurance.py [--count N] [ADDRESS]...

By default it takes shm:// and tcp:// on this host, 1,000 streams and 1,000 reconnects. Exits with 1 on a miss.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from peers import PATIENCE_S, free_port
from product import BIN
from targets import TABLE_HEAD, Row

TIMEOUT_S = 5
FREEZES = 3


class Nodes(ExitStack):
    """Processes that share a folder, and are killed at the end."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def start(self, command: str, name: str, steps: list[dict[str, Any]]) -> subprocess.Popen[bytes]:
        (self.folder / name).write_text(json.dumps({"pipeline": steps}))
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen([BIN / "framewire", command, self.folder / name], stderr=log)
        self.callback(kill, process)
        return process

    def logged(self, name: str, text: str) -> int:
        return (self.folder / f"{name}.log").read_text().count(text)

    def await_log(self, name: str, text: str, times: int) -> float:
        return seconds_until(lambda: self.logged(name, text) >= times)

    def await_frames(self) -> float:
        """Until more are recorded than a ring could have been holding."""
        recording = self.folder / "out.raw"
        enough = (recording.stat().st_size if recording.exists() else 0) + 9 * 64
        return seconds_until(lambda: recording.exists() and recording.stat().st_size >= enough)


def kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def seconds_until(condition: Callable[[], bool]) -> float:
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > PATIENCE_S:
            raise TimeoutError("a node is stuck")
        time.sleep(0.002)
    return time.monotonic() - start


def footprint(process: subprocess.Popen[bytes]) -> dict[str, float]:
    time.sleep(0.5)
    folder = Path(f"/proc/{process.pid}")
    return {
        "MiB": int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20,
        "descriptors": len(os.listdir(folder / "fd")),
        "threads": len(os.listdir(folder / "task")),
    }


def growth(work: str, process: subprocess.Popen[bytes], repeat: Callable[[int], None], count: int) -> Iterator[Row]:
    marks = []
    for number in range(1, count + 1):
        repeat(number)
        if number in (count // 10, count):
            marks.append(footprint(process))
    for unit, late in marks[1].items():
        most = 1.05 if unit == "MiB" else 1
        yield Row(f"after {count:,} {work}", late, f"after {count // 10:,}", marks[0][unit], unit, at_most=most)


def receiver(address: str) -> list[dict[str, Any]]:
    return [{"type": "receive", "listen": address, "slots": 8}, {"type": "write", "path": "out.raw", "overwrite": True}]


def sender(nodes: Nodes, address: str, **keys: Any) -> list[dict[str, Any]]:
    if not (nodes.folder / "in.npy").exists():
        np.save(nodes.folder / "in.npy", np.random.default_rng(1).integers(0, 256, (20, 8, 8), np.uint8))
    return [{"type": "read", "path": "in.npy", "slots": 8, **keys}, {"type": "send", "connect": address}]


def flowing_pair(
    nodes: Nodes, address: str
) -> tuple[dict[str, list[dict[str, Any]]], dict[str, subprocess.Popen[bytes]]]:
    """Each end's steps and process, once frames flow between them."""
    steps = {"receiver": receiver(address), "sender": sender(nodes, address, loop=True, rate=2000)}
    processes = {name: nodes.start("serve", name, steps[name]) for name in steps}
    nodes.await_frames()
    return steps, processes


def streams(address: str, count: int) -> Iterator[Row]:
    with Nodes() as nodes:
        service = nodes.start("serve", "receiver", receiver(address))

        def send_one(number: int) -> None:
            if nodes.start("run", "sender", sender(nodes, address, stream_name=f"scan{number}")).wait() != 0:
                raise RuntimeError((nodes.folder / "sender.log").read_text())

        yield from growth(f"streams over {address.split(':')[0]}://", service, send_one, count)


def reconnects(address: str, victim: str, count: int) -> Iterator[Row]:
    with Nodes() as nodes:
        steps, processes = flowing_pair(nodes, address)
        survivor = next(name for name in steps if name != victim)
        waits: list[float] = []

        def restart(_: int) -> None:
            kill(processes[victim])
            processes[victim] = nodes.start("serve", victim, steps[victim])
            waits.append(nodes.await_frames())

        link = f"over {address.split(':')[0]}://"
        yield from growth(f"reconnects {link}, the {survivor}", processes[survivor], restart, count)
        yield Row(f"a killed {victim}'s start to frames {link}, worst", max(waits), "the promise", 1, "s", at_most=1)


def freezes(address: str) -> Iterator[Row]:
    with Nodes() as nodes:
        _, processes = flowing_pair(nodes, address)
        noticed, resumed = [], []
        for frozen, other in (("receiver", "sender"), ("sender", "receiver")) * FREEZES:
            losses = nodes.logged(other, "nothing came from it")
            processes[frozen].send_signal(signal.SIGSTOP)
            noticed.append(nodes.await_log(other, "nothing came from it", losses + 1))
            time.sleep(1.3)
            processes[frozen].send_signal(signal.SIGCONT)
            resumed.append(nodes.await_frames())
        link = f"over {address.split(':')[0]}://"
        yield Row(f"a freeze to its log line {link}, worst", max(noticed), "`timeout`", TIMEOUT_S, "s", at_most=1.01)
        yield Row(f"a thaw to frames {link}, worst", max(resumed), "the promise", 1, "s", at_most=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("addresses", nargs="*", metavar="ADDRESS")
    parser.add_argument("--count", type=int, default=1000, help="of streams, and of reconnects for each end")
    arguments = parser.parse_args()
    count = max(arguments.count, 10)
    met = True
    print(TABLE_HEAD)
    for address in arguments.addresses or [f"shm://endurance-{os.getpid()}", f"tcp://127.0.0.1:{free_port()}"]:
        restarts = (reconnects(address, victim, count) for victim in ("sender", "receiver"))
        for rows in (streams(address, count), *restarts, freezes(address)):
            for row in rows:
                print(row, flush=True)
                met &= row.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
