"""Measurements of framewire itself, through its programs."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from peers import free_port

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("FRAMEWIRE_BIN", ROOT / "bin" if (ROOT / "bin").exists() else ROOT / "build" / "bin"))
IMAGING: list[dict[str, Any]] = [{"type": "correct"}, {"type": "bin"}, {"type": "stats", "path": "stats.csv"}]


def bench_report(*arguments: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [str(BIN / "framewire"), "bench", "--report", str(report), *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return dict(json.loads(report.read_text()))


def bench(case: str, *arguments: str) -> dict[str, Any]:
    """The report of `framewire bench` for the cases that begin so."""
    return bench_report("--only", case, *arguments)


@cache
def why_no_gpu() -> str | None:
    hardware = bench("size/4 KiB", "--seconds", "0.01")["hardware"]["here"]
    return None if hardware["gpu"] else str(hardware["why_no_gpu"])


def kernels(pattern: str) -> dict[str, dict[str, float]]:
    """The medians of the microbenchmarks whose names match, by kernel: real_time, overlapped_us and floor_us."""
    options = [f"--benchmark_filter={pattern}", "--benchmark_repetitions=3", "--benchmark_format=json"]
    rows = json.loads(subprocess.check_output([BIN / "microbenchmarks", *options], text=True))["benchmarks"]
    return {row["name"].split("/")[1]: row for row in rows if row.get("aggregate_name") == "median"}


def kernel(device: str, name: str = "correct_bin2_stats") -> dict[str, float]:
    return kernels(f"{device}/{name}/")[name]


@dataclass
class Stream:
    """The two process IDs, and where the receiver's report will be."""

    sender: int
    receiver: int
    report: Path

    def await_first_frame(self) -> None:
        """Of steps that write stats.csv."""
        while not (self.report.parent / "stats.csv").exists() and not self.report.exists():
            time.sleep(0.01)


@contextmanager
def stream(
    source: dict[str, Any], steps: list[dict[str, Any]], *flags: str, transport: str = "shm", checksum: str = "auto"
) -> Iterator[Stream]:
    """Runs a sender, and a receiver with `flags`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        address = f"shm://{folder.name}" if transport == "shm" else f"tcp://127.0.0.1:{free_port()}"
        pipelines = {
            "sender": [{"type": "generate", **source}, {"type": "send", "connect": address, "checksum": checksum}],
            "receiver": [{"type": "receive", "listen": address}, *steps],
        }
        processes = []
        for node, pipeline in pipelines.items():
            (folder / node).write_text(json.dumps({"pipeline": pipeline}))
            options = ["--report", str(folder / f"{node}.json"), "--log-level", "error"]
            options += flags if node == "receiver" else ()
            processes.append(subprocess.Popen([BIN / "framewire", "run", folder / node, *options]))
        try:
            yield Stream(processes[0].pid, processes[1].pid, folder / "receiver.json")
        finally:
            for process in processes:
                process.terminate()
                process.wait()


def cpu_s(process: int) -> float:
    threads = Path(f"/proc/{process}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


@dataclass
class Rate:
    gbit_s: float
    sender_cores: float
    receiver_cores: float


def rate(transport: str, checksum: bool, seconds: float) -> Rate:
    """Of 32 MiB frames, from host memory into correct, bin and stats."""
    with stream({"shape": [4096, 4096]}, IMAGING, transport=transport, checksum=str(checksum).lower()) as running:
        running.await_first_frame()
        ends = running.sender, running.receiver
        start, before = time.monotonic(), list(map(cpu_s, ends))
        time.sleep(seconds)
        cores = [(cpu_s(end) - used) / (time.monotonic() - start) for end, used in zip(ends, before, strict=True)]
        os.kill(running.sender, signal.SIGINT)
        while not running.report.exists():
            time.sleep(0.01)
        result = json.loads(running.report.read_text())
    if result["status"] == "failed" or result["steps"][0]["checksums"] != checksum:
        raise RuntimeError(f"the stream did not run as asked: {result}")
    return Rate(result["payload_gbit_s"], *cores)


def gpu_mib_in_use() -> float:
    """Of the first GPU as a whole, since a container hides which process is which."""
    with suppress(OSError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        return float(subprocess.check_output(query, text=True))
    return 0


def peak_resident_mib(process: int) -> float:
    """0 once it has ended. getrusage would count this script's own memory, from before the exec."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM:")), 0)


@dataclass
class LongRun:
    us_a_frame: float
    host_mib: float
    gpu_mib: float


def watch_to_its_end(process: int, report: Path, frames: int, gpu_before: float) -> LongRun:
    gpu_peak, host_peak = 0.0, 0.0
    while not report.exists() and (resident := peak_resident_mib(process)):
        host_peak, gpu_peak = resident, max(gpu_peak, gpu_mib_in_use())
        time.sleep(0.01)
    result = json.loads(report.read_text())
    if result["frames"]["completed"] != frames:
        raise RuntimeError(f"the stream failed: {result['error']}")
    return LongRun(1e6 / result["frames_per_s"], host_peak, max(0, gpu_peak - gpu_before))


def long_run(frames: int, shape: list[int], steps: list[dict[str, Any]] = IMAGING, **source: Any) -> LongRun:
    """The receiver's time for each frame, and its peak memory."""
    gpu_before = gpu_mib_in_use()
    with stream({"frames": frames, "shape": shape, **source}, steps) as running:
        return watch_to_its_end(running.receiver, running.report, frames, gpu_before)


def recorded_and_replayed(frames: int) -> tuple[LongRun, LongRun]:
    """Poisson counts are received and recorded with bslz4, and then read into correct, bin and stats."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        path, config, report = (Path(name, file) for file in ("frames.h5", "replay.yaml", "report.json"))
        write = {"type": "write", "path": str(path), "compression": "bslz4", "writers": 4}
        recorded = long_run(frames, [4096, 4096], [write], pattern="poisson")
        config.write_text(json.dumps({"pipeline": [{"type": "read", "path": str(path), "rate": 500}, *IMAGING]}))
        gpu_before = gpu_mib_in_use()
        with subprocess.Popen([BIN / "framewire", "run", config, "--report", report, "--log-level", "error"]) as reader:
            return recorded, watch_to_its_end(reader.pid, report, frames, gpu_before)


def idle_cores(seconds: float) -> float:
    """Processor use of a receiver whose sender is connected and has sent one small frame."""
    with stream({"shape": [32, 64], "rate": 1e-3}, [{"type": "stats", "path": "stats.csv"}]) as running:
        running.await_first_frame()
        time.sleep(0.5)
        before = cpu_s(running.receiver)
        time.sleep(seconds)
        return (cpu_s(running.receiver) - before) / seconds
