"""Measurements of framewire itself, through its programs."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("FRAMEWIRE_BIN", ROOT / "bin" if (ROOT / "bin").exists() else ROOT / "build" / "bin"))


def bench_report(*arguments: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [str(BIN / "framewire"), "bench", "--report", str(report), *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return dict(json.loads(report.read_text()))


def bench(case: str, *arguments: str) -> dict[str, Any]:
    """The report of `framewire bench` for the cases that begin so."""
    return bench_report("--only", case, *arguments)


def kernels(pattern: str) -> dict[str, dict[str, float]]:
    """The medians of the microbenchmarks whose names match, by kernel: real_time, overlapped_us and floor_us."""
    options = [f"--benchmark_filter={pattern}", "--benchmark_repetitions=3", "--benchmark_format=json"]
    rows = json.loads(subprocess.check_output([BIN / "microbenchmarks", *options], text=True))["benchmarks"]
    return {row["name"].split("/")[1]: row for row in rows if row.get("aggregate_name") == "median"}


def kernel(device: str, name: str = "correct_bin2_stats") -> dict[str, float]:
    return kernels(f"{device}/{name}/")[name]


@contextmanager
def stream(source: dict[str, Any], steps: list[dict[str, Any]], *flags: str) -> Iterator[tuple[int, Path]]:
    """Runs a sender, and a receiver with `flags`. Yields the receiver's process ID, and where its report will be."""
    with tempfile.TemporaryDirectory() as name:
        folder, address = Path(name), f"shm://{Path(name).name}"
        pipelines = {
            "sender": [{"type": "generate", **source}, {"type": "send", "connect": address}],
            "receiver": [{"type": "receive", "listen": address}, *steps],
        }
        processes = []
        for node, pipeline in pipelines.items():
            (folder / node).write_text(json.dumps({"pipeline": pipeline}))
            options = ["--report", str(folder / f"{node}.json"), "--log-level", "error"]
            options += flags if node == "receiver" else ()
            processes.append(subprocess.Popen([BIN / "framewire", "run", folder / node, *options]))
        try:
            yield processes[1].pid, folder / "receiver.json"
        finally:
            for process in processes:
                process.terminate()
                process.wait()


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


def long_run(frames: int, shape: list[int]) -> LongRun:
    """The receiver's time for each frame and its peak memory, through correct, bin and stats."""
    steps: list[dict[str, Any]] = [{"type": "correct"}, {"type": "bin"}, {"type": "stats", "path": "stats.csv"}]
    gpu_before, gpu_peak, host_peak = gpu_mib_in_use(), 0.0, 0.0
    with stream({"frames": frames, "shape": shape}, steps) as (receiver, report):
        while not report.exists() and (resident := peak_resident_mib(receiver)):
            host_peak, gpu_peak = resident, max(gpu_peak, gpu_mib_in_use())
            time.sleep(0.2)
        result = json.loads(report.read_text())
    if result["frames"]["completed"] != frames:
        raise RuntimeError(f"the stream failed: {result['error']}")
    return LongRun(1e6 / result["frames_per_s"], host_peak, max(0, gpu_peak - gpu_before))


def idle_cores(seconds: float) -> float:
    """Processor use of a receiver whose sender is connected and has sent one small frame."""

    def cpu_s(process: int) -> float:
        threads = Path(f"/proc/{process}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    with stream({"shape": [32, 64], "rate": 1e-3}, [{"type": "stats", "path": "stats.csv"}]) as (receiver, report):
        while not (report.parent / "stats.csv").exists() and not report.exists():
            time.sleep(0.05)
        time.sleep(0.5)
        before = cpu_s(receiver)
        time.sleep(seconds)
        return (cpu_s(receiver) - before) / seconds
