"""Runs the framewire command as users do."""

import contextlib
import csv
import functools
import ipaddress
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
# A bundle has bin/ at its top.
BIN = Path(os.environ.get("FRAMEWIRE_BIN", ROOT / "bin" if (ROOT / "bin").exists() else ROOT / "build" / "bin"))
PROGRAM = BIN / "framewire"
LIB = BIN.parent / "lib"
PYTHON_PACKAGES = BIN.parent / "python"
DATA = Path(os.environ.get("FRAMEWIRE_DATA", ROOT.parent / "shared" / "data"))
EMULATED = bool(os.environ.get("FRAMEWIRE_EMULATED"))
SANITIZED = bool(os.environ.get("FRAMEWIRE_SANITIZED"))
# Only a guard against hangs: no test judges speed.
PATIENCE = int(os.environ.get("FRAMEWIRE_PATIENCE", "300" if EMULATED else "120"))


def own_roce_address():
    for port in sorted(Path("/sys/class/infiniband").glob("*/ports/*")):
        for entry in sorted(port.glob("gids/*")) if "ACTIVE" in (port / "state").read_text() else ():
            with contextlib.suppress(OSError):
                if address := ipaddress.IPv6Address(entry.read_text().strip()).ipv4_mapped:
                    return str(address)
    return None


RDMA_HOST = os.environ.get("FRAMEWIRE_RDMA_HOST") or own_roce_address()


def framewire(*arguments, **options):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False, **options)


@functools.cache
def has_gpu():
    return "device: cuda" in framewire("check", ROOT / "config" / "local.yaml").stdout


def own_ports():
    """Below those that the kernel gives to outgoing connections, which could take one before its listener does."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(11000 + worker % 32 * 600, 11600 + worker % 32 * 600)
    # bench and doctor take the next two as well.
    return itertools.islice(itertools.cycle(ports[::3]), os.getpid() % len(ports), None)


PORTS = own_ports()


def free_port():
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", next(PORTS)))
            return probe.getsockname()[1]


def new_address(transport):
    if transport == "shm":
        return f"shm://test-{uuid.uuid4().hex}"
    return f"{transport}://{RDMA_HOST if transport == 'rdma' else '127.0.0.1'}:{free_port()}"


def with_way_in(step):
    """An RDMA device's address is beyond loopback, so a step that listens there admits this host, unless it says."""
    listens_there = RDMA_HOST and isinstance(step, dict) and f"{RDMA_HOST}:" in str(step.get("listen"))
    return {"allow": RDMA_HOST, **step} if listens_there and "token_file" not in step else step


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


def await_listener(port):
    """Without connecting, which the listener would take for a peer."""
    wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text(), f"a listener on {port}")


def random_frames(shape, dtype, seed=1):
    random = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = random.normal(100, 50, shape)
    return (values + 1j * random.normal(0, 50, shape) if dtype.kind == "c" else values).astype(dtype)


def recorded_ids(path):
    return [int(line.split(",")[0]) for line in Path(f"{path}.frames.csv").read_text().splitlines()[1:]]


def read_stamps(path):
    with Path(f"{path}.frames.csv").open() as file:
        return list(csv.DictReader(file))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def status_of(path):
    return json.loads(Path(f"{path}.framewire.json").read_text())


def frames_in(path):
    """How many frames a recording or a table has so far."""
    is_table = Path(path).suffix in (".csv", ".jsonl")
    rows = Path(path if is_table else f"{path}.frames.csv")
    return max(0, rows.read_bytes().count(b"\n") - (rows.suffix == ".csv")) if rows.exists() else 0


def await_frames(path, count):
    wait_until(lambda: frames_in(path) >= count, f"{count} frames in {path}")


class Node:
    """One `framewire run`, or `serve`."""

    def __init__(self, config, name, folder, arguments=(), prefix=(), command="run", **options):
        self.log_path = folder / f"{name}.log"
        self.report_path = folder / f"{name}.report.json"
        self.reports_folder = folder / f"{name}.reports"
        report = self.report_path if command == "run" else self.reports_folder / "{time}.json"
        words = [*prefix, PROGRAM, command, config, "--report", report, *map(str, arguments)]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(words, stderr=log, **options)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def report(self):
        return json.loads(self.report_path.read_text())

    @property
    def reports(self):
        paths = sorted(self.reports_folder.glob("*.json"), key=lambda path: (path.stem[:16], len(path.stem), path.stem))
        return [json.loads(path.read_text()) for path in paths]

    @property
    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    @property
    def threads(self):
        return len(os.listdir(f"/proc/{self.process.pid}/task"))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()

    def step(self, name):
        return next(step for step in self.report["steps"] if step["name"] == name)

    def await_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None, f"'{text}' in the log")
        assert text in self.log, self.log
        return self

    def finish(self, status=0):
        """Waits for the exit status, and checks that the ledger adds up."""
        assert self.process.wait(PATIENCE) == status, f"exit status {self.process.returncode}\n{self.log}"
        assert "Sanitizer:" not in self.log, self.log
        if self.report_path.exists():
            frames = self.report["frames"]
            assert frames["offered"] == frames["completed"] + sum(frames["dropped"].values()) + frames["in_flight"]
        return self


class Rig:
    """Nodes that share a folder, and are killed when the test ends."""

    def __init__(self, folder):
        self.folder = folder
        self.nodes = []
        self.programs = []

    def __truediv__(self, name):
        return self.folder / name

    def config(self, steps, name="config", **settings):
        path = self / f"{name}.yaml"
        steps = [with_way_in(step) for step in steps]
        path.write_text(json.dumps({"version": 1, **settings, "pipeline": steps}, default=str, ensure_ascii=False))
        return path

    def start_config(self, config, arguments=(), **options):
        self.nodes.append(Node(config, f"node{len(self.nodes)}", self.folder, arguments, **options))
        return self.nodes[-1]

    def launch(self, *command, **options):
        """Any other program, whose output is read at its end."""
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(PYTHON_PACKAGES), *sys.path])}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.programs.append(subprocess.Popen(list(map(str, command)), env=environment, **pipes, **options))
        return self.programs[-1]

    def start(self, steps, arguments=(), settings=None, **options):
        return self.start_config(self.config(steps, f"node{len(self.nodes)}", **settings or {}), arguments, **options)

    def serve(self, steps, **options):
        return self.start(steps, command="serve", **options)

    def run(self, steps, status=0, **options):
        return self.start(steps, **options).finish(status)

    def pair(self, address, before, after, send=None, receive=None, **options):
        """Starts a receiver that listens, and a sender. `options` are the receiver's."""
        receiver = self.start([{"type": "receive", "listen": address, **(receive or {})}, *after], **options)
        sender = self.start([*before, {"type": "send", "connect": address, **(send or {})}])
        return sender, receiver

    def retry_meeting(self, start, flows):
        """For nodes with a short `connect_timeout`. It limits their first meeting too, which a busy host can miss."""
        nodes = start()

        def met():
            nonlocal nodes
            if flows():
                return True
            if ended := [node for node in nodes if node.process.poll() is not None]:
                assert any("'connect_timeout'" in node.log for node in ended), ended[0].log
                for node in nodes:
                    node.kill()
                nodes = start()
            return False

        wait_until(met, "frames")
        return nodes

    def stream(self, address, before, after, **options):
        sender, receiver = self.pair(address, before, after, **options)
        return sender.finish(), receiver.finish()

    def close(self):
        for program in self.programs:
            program.kill()
            program.wait()
        for node in self.nodes:
            node.kill()
            # pytest shows this if the test has failed.
            print(f"{node.log_path.name}:\n{node.log[-1500:]}")
        for node in self.nodes:
            assert "Sanitizer:" not in node.log, node.log


def output_of(program, status=0):
    output, errors = program.communicate(timeout=PATIENCE)
    assert program.returncode == status, errors
    return output if status == 0 else errors


def python_package():
    """Skips the calling module where it cannot be loaded."""
    if SANITIZED:
        pytest.skip("Python cannot load a library that has sanitizers", allow_module_level=True)
    sys.path.insert(0, str(PYTHON_PACKAGES))
    pytest.importorskip("framewire._native", reason="the Python package was not built")
    return sys.modules["framewire"]


def generate(frames=None, shape=(48, 64), **keys):
    return {"type": "generate", "shape": list(shape), **({} if frames is None else {"frames": frames}), **keys}


def read(path, **keys):
    return {"type": "read", "path": path, **keys}


def receive(address, **keys):
    return {"type": "receive", "listen": address, **keys}


def send(address, **keys):
    return {"type": "send", "connect": address, **keys}


def write(path, **keys):
    return {"type": "write", "path": path, **keys}


def process(rig, device, frames, steps, source=None, **settings):
    """What `steps` make of `frames`. With the keys of a `source`, the frames are read as raw bytes."""
    path = rig / ("in.raw" if source else "in.npy")
    frames.tofile(path) if source else np.save(path, frames)
    steps = [
        read(path, **{"shape": list(frames.shape[1:]), **(source or {})}),
        *steps,
        write("out.npy", overwrite=True),
    ]
    node = rig.run(steps, settings={"device": device, **settings})
    assert node.report["device"].startswith(device)
    return np.load(rig / "out.npy")


def refusal(rig, steps):
    """What `framewire check` says against a pipeline."""
    result = framewire("check", rig.config(steps))
    assert result.returncode == 2, result.stdout
    return result.stderr
