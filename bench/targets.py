"""Holds framewire to its performance targets, each as a ratio to something measured in turn with it.

python3 bench/targets.py [GROUP]... [--json FILE]

The groups are shm, gpu, tcp, kernels, cpu, latency, steady and rdma; by default all. Most need a GPU, and
rdma needs FRAMEWIRE_RDMA_HOST. What cannot be measured is named with the reason. Exits with 1 on a miss.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import peers
import product

ROUNDS = 3


@dataclass
class Row:
    work: str
    ours: float
    against: str
    theirs: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        return (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))

    @property
    def target(self) -> str:
        return (
            f"at least {self.at_least:.3g}" if self.at_least else f"at most {self.at_most:.3g}" if self.at_most else ""
        )


def need_gpu() -> None:
    hardware = product.bench("size/4 KiB", "--seconds", "0.01")["hardware"]["here"]
    if not hardware["gpu"]:
        raise peers.Missing(hardware["why_no_gpu"])


def in_turn(case: str, peer: Callable[[], float], *arguments: str, turns: int = ROUNDS) -> tuple[float, float, float]:
    """The median Gbit/s of a bench case, of its ceiling, and of a peer."""
    rounds = [(product.bench(case, *arguments)["results"][0], peer()) for _ in range(turns)]
    columns = zip(*((ours["gbit_s"], ours["ceiling"]["gbit_s"], theirs) for ours, theirs in rounds), strict=True)
    ours, ceiling, theirs = map(statistics.median, columns)
    return ours, ceiling, theirs


def shm() -> Iterator[Row]:
    need_gpu()
    work = "host to GPU over shm://, with correct, bin 2, stats"
    # All three fill the PCIe link, whose rate wanders by more than they differ, so this takes more turns.
    ours, copy, ucx = in_turn("steps/correct", lambda: peers.ucx_gbit_s("host,cuda", 1500), turns=11)
    yield Row(work, ours, "bare pinned copy", copy, "Gbit/s", at_least=0.97)
    yield Row(work, ours, "UCX, copying only", ucx, "Gbit/s", at_least=1)


def gpu() -> Iterator[Row]:
    need_gpu()
    ours, _, ucx = in_turn("direction/shm gpu to gpu", lambda: peers.ucx_gbit_s("cuda,cuda", 20000))
    yield Row("GPU to GPU between two processes", ours, "UCX", ucx, "Gbit/s", at_least=0.9)


def tcp() -> Iterator[Row]:
    need_gpu()
    work = "host to GPU over tcp://"
    ours, loop, ucx = in_turn("direction/tcp host to gpu", lambda: peers.ucx_gbit_s("host,cuda", 20, "tcp,cuda_copy"))
    yield Row(work, ours, "bare socket loop", loop, "Gbit/s", at_least=0.9)
    yield Row(work, ours, "UCX over TCP", ucx, "Gbit/s", at_least=3)
    yield Row(work, ours, "iperf3, 8 connections", peers.iperf3_gbit_s(8), "Gbit/s")


def rdma() -> Iterator[Row]:
    host = os.environ.get("FRAMEWIRE_RDMA_HOST")
    if not host:
        raise peers.Missing("set FRAMEWIRE_RDMA_HOST to this host's address on an RDMA device")
    emulated = product.bench("size/4 KiB", "--transport", "rdma", "--seconds", "0.01")["results"][0]["emulated"]
    frames, seconds = (12, "6") if emulated else (2000, "1")
    case = "direction/rdma host to host"
    ours, _, perftest = in_turn(case, lambda: peers.ib_write_bw_gbit_s(host, frames), "--seconds", seconds)
    work = "host to host over rdma://" + (" (emulated)" if emulated else "")
    yield Row(work, ours, "ib_write_bw", perftest, "Gbit/s", at_least=0.95)


def kernels() -> Iterator[Row]:
    need_gpu()
    work, ours = "correct, bin 2, stats on the GPU", product.kernel("gpu")
    yield Row(work, ours["real_time"], "memory floor", ours["floor_us"], "us", at_most=1.15)
    yield Row(work, ours["real_time"], "torch.compile", peers.torch_us(compiled=True), "us", at_most=1 / 2)
    yield Row(work, ours["real_time"], "PyTorch", peers.torch_us(compiled=False), "us")


def cpu() -> Iterator[Row]:
    ours = product.kernel("cpu")["real_time"]
    yield Row("correct, bin 2, stats on the CPU", ours, "NumPy", peers.numpy_us(), "us", at_most=1 / 5)


def latency() -> Iterator[Row]:
    need_gpu()
    modes = {result["case"]: result for result in product.bench("latency", "--rounds", str(ROUNDS))["results"]}
    best = min(modes.values(), key=lambda result: result["latency_us"]["p50"])
    ours, bare = best["latency_us"], best["ceiling"]["latency_us"]
    work = f"arrival to done, 4 KiB at 1 kHz, {best['dispatch']['mode']}"
    yield Row(f"{work}, p50", ours["p50"], "bare doorbell loop", bare["p50"], "us", at_most=2)
    yield Row(
        f"{work}, p50", ours["p50"], "callback", modes["latency/callback"]["latency_us"]["p50"], "us", at_most=1 / 3
    )
    yield Row(f"{work}, p99", ours["p99"], "bare doorbell loop", bare["p99"], "us", at_most=3)
    small = product.bench("steps/stats", "--rounds", str(ROUNDS))["results"][0]
    rates = small["frames_per_s"]["median"], small["ceiling"]["frames_per_s"]["median"]
    yield Row("4 KiB over shm:// to the GPU, with stats", rates[0], "bare copy and launch", rates[1], "frames/s", 0.5)


def steady() -> Iterator[Row]:
    yield Row("an idle receiver", product.idle_cores(4), "one core", 1, "cores", at_most=0.01)
    need_gpu()
    runs = {frames: product.long_run(frames, [4096, 4096]) for frames in (1000, 10_000, 100_000)}
    for short, long in ((1000, 10_000), (10_000, 100_000)):
        after, against = f"over {long:,} frames", f"over {short:,}"
        yield Row(f"peak host memory {after}", runs[long].host_mib, against, runs[short].host_mib, "MiB", at_most=1.01)
        yield Row(f"peak GPU memory {after}", runs[long].gpu_mib, against, runs[short].gpu_mib, "MiB", at_most=1.01)
    times = runs[100_000].us_a_frame, runs[10_000].us_a_frame
    yield Row("time a frame over 100,000 frames", times[0], "over 10,000", times[1], "us", at_most=1.1)


GROUPS = {group.__name__: group for group in (shm, gpu, tcp, kernels, cpu, latency, steady, rdma)}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP")
    parser.add_argument("--json", type=Path, help="writes the rows there, for bench/plot.py")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}; use {', '.join(GROUPS)}")

    rows: list[dict[str, Any]] = []
    print("| work | framewire | against | its figure | ratio | target |\n| --- | --- | --- | --- | --- | --- |")
    for name in arguments.groups or GROUPS:
        try:
            for row in GROUPS[name]():
                rows.append(asdict(row) | {"ratio": row.ratio, "met": row.met})
                ours, theirs = (f"{figure(value)} {row.unit}" for value in (row.ours, row.theirs))
                target = row.target + ("" if row.met else ": **missed**")
                print(f"| {row.work} | {ours} | {row.against} | {theirs} | {row.ratio:.3g} | {target} |", flush=True)
        except peers.Missing as missing:
            print(f"| {name}: not measured, as {missing} |", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["met"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
