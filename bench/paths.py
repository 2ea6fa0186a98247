"""Shows what a second path adds to one stream, between two emulated hosts with Soft-RoCE.

python3 bench/paths.py [--mbit 20]

Both cables are shaped to that rate, which must be far below what the emulator can carry. Exits with 1 on a miss.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import product
from peers import free_port
from targets import TABLE_HEAD, Row

ADDRESSES = ["rdma://192.0.2.1:7471", "rdma://198.51.100.1:7471"]
ROUNDS = 3
FRAMES_A_PATH = 100


def save_configs(folder: Path) -> None:
    receive = {"type": "receive", "listen": "rdma://0.0.0.0:7471", "allow": ["192.0.2.2", "198.51.100.2"], "slots": 8}
    pipelines: dict[str, list[dict[str, Any]]] = {"receiver": [{**receive, "connect_timeout": 120}]}
    for paths in (1, 2):
        pipelines[f"sender{paths}"] = [
            {"type": "generate", "shape": [256, 512], "frames": paths * FRAMES_A_PATH},
            {"type": "send", "connect": ADDRESSES[:paths], "connect_timeout": 120},
        ]
    for name, pipeline in pipelines.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"device": "cpu", "pipeline": pipeline}))


def run_guests(folder: Path, mbit: float) -> None:
    run = f"{product.BIN / 'framewire'} run --log-level warning"
    turns = [(turn, paths) for turn in range(ROUNDS) for paths in (1, 2)]
    shape = [f"tc qdisc add dev roce{cable} root netem rate {mbit}mbit" for cable in range(2)]
    ends = {
        "listen": ("192.0.2.1", [f"{run} receiver.yaml" for _ in turns]),
        "connect": ("192.0.2.2", shape + [f"{run} sender{n}.yaml --report {n}-{turn}.json" for turn, n in turns]),
    }
    ports = [int(free_port()), int(free_port())]
    guests = []
    for end, (address, commands) in ends.items():
        links = " ".join(f"{end}=127.0.0.1:{port}" for port in ports)
        settings = {"VM_CPUS": "1", "VM_MEMORY": "1G", "VM_LINK": links, "VM_ADDRESS": address}
        command = [str(product.ROOT / "tools/softroce-vm"), " && ".join(commands)]
        guests.append(subprocess.Popen(command, cwd=folder, env=os.environ | settings))
        # QEMU dials a cable only once.
        while end == "listen" and guests[0].poll() is None and not is_listening(ports[-1]):
            time.sleep(0.1)
    if [guest.wait() for guest in guests] != [0, 0]:
        raise RuntimeError("a guest failed")


def is_listening(port: int) -> bool:
    return f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def median_mbit(folder: Path, paths: int) -> float:
    reports = [json.loads(path.read_text()) for path in folder.glob(f"{paths}-*.json")]
    return 1000 * statistics.median(float(report["payload_gbit_s"]) for report in reports)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mbit", type=float, default=20)
    mbit = parser.parse_args().mbit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_configs(folder)
        run_guests(folder, mbit)
        two, one = median_mbit(folder, 2), median_mbit(folder, 1)
    row = Row("one stream over two emulated links", two, "one of them", one, "Mbit/s", at_least=1.7)
    print(TABLE_HEAD, row, sep="\n")
    return 0 if row.met else 1


if __name__ == "__main__":
    sys.exit(main())
