"""What a user might run in place of framewire, each on reference frames: python3 bench/peers.py.

A peer that is not installed raises Missing, which says what to install. Traffic stays on this host.
"""

import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

SIDE = 4096
FRAME_BYTES = SIDE * SIDE * 2
PATIENCE_S = 300


class Missing(Exception):
    """Something that a measurement needs is not on this host."""


def program(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise Missing(f"no {name} on PATH; install {package}")
    return path


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def client_output(server: list[str], client: list[str], variables: dict[str, str] | None = None) -> str:
    """Runs a server, and its client until that finds it."""
    environment = os.environ | (variables or {})
    with subprocess.Popen(server, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(20):
                time.sleep(0.3)
                run = subprocess.run(client, env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
                if run.returncode == 0 and '"error"' not in run.stdout:
                    return run.stdout
                if process.poll() is not None:
                    break
            raise Missing(f"{client[0]} failed: {(run.stdout + run.stderr).strip()[-300:]}")
        finally:
            process.kill()


def ucx_gbit_s(memories: str, frames: int, transports: str = "all") -> float:
    """`memories` is the sender's and the receiver's, such as "host,cuda"."""
    perftest, port = program("ucx_perftest", "conda-forge's ucx, which has CUDA support"), free_port()
    test = [
        "-t",
        "tag_bw",
        "-m",
        memories,
        "-s",
        str(FRAME_BYTES),
        "-n",
        str(frames),
        "-w",
        str(frames // 5),
        "-O",
        "4",
    ]
    variables = {"UCX_TLS": transports, "UCX_NET_DEVICES": "lo"}
    output = client_output([perftest, "-p", port], [perftest, "127.0.0.1", "-p", port, *test], variables)
    final = next(line for line in output.splitlines() if line.startswith("Final"))
    return float(final.split()[6]) * 2**20 * 8 / 1e9


def iperf3_gbit_s(connections: int) -> float:
    iperf3, port = program("iperf3", "iperf3"), free_port()
    client = [iperf3, "-c", "127.0.0.1", "-p", port, "-P", str(connections), "-t", "2", "-l", "1M", "--json"]
    report = json.loads(client_output([iperf3, "-s", "-1", "-B", "127.0.0.1", "-p", port], client))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def ib_write_bw_gbit_s(host: str, frames: int) -> float:
    """`host` is this host's own address on an RDMA device."""
    command = [program("ib_write_bw", "perftest"), "-R", "-F", "-N", "--report_gbits", "-p", free_port()]
    command += ["-s", str(FRAME_BYTES), "-n", str(frames), "-t", "4"]
    row = re.search(rf"^\s*{FRAME_BYTES}\s+\d+\s+\S+\s+(\S+)", client_output(command, [*command, host]), re.MULTILINE)
    if row is None:
        raise Missing("ib_write_bw printed no result")
    return float(row[1])


def imaging(frame: Any, dark: Any, gain: Any) -> tuple[Any, ...]:
    """Correct, bin 2 and stats as an array library's user writes them."""
    image = ((frame - dark) * gain).reshape(SIDE // 2, 2, SIDE // 2, 2).sum((1, 3))
    return image, image.min(), image.max(), image.sum(), (image * image).sum()


def imaging_by_slices(frame: Any, dark: Any, gain: Any) -> tuple[Any, ...]:
    """The same, in a way that NumPy runs several times faster."""
    corrected = (frame - dark) * gain
    rows = corrected[0::2] + corrected[1::2]
    image = rows[:, 0::2] + rows[:, 1::2]
    return image, image.min(), image.max(), image.sum(), (image * image).sum()


def median_us(run_batch: Callable[[], int], batches: int) -> float:
    """`run_batch` returns how many frames it did. The first batch is warm-up."""
    times = []
    for _ in range(batches + 1):
        start = time.perf_counter()
        frames = run_batch()
        times.append((time.perf_counter() - start) / frames * 1e6)
    return statistics.median(times[1:])


def numpy_us() -> float:
    """The faster of the two ways."""
    try:
        import numpy as np
    except ImportError as error:
        raise Missing("no NumPy; install python3-numpy") from error
    random = np.random.default_rng(0)
    frames = random.integers(0, 65536, (2, SIDE, SIDE), np.uint16)
    dark, gain = random.random((2, SIDE, SIDE), np.float32)

    def time_of(way: Callable[..., object]) -> float:
        return median_us(lambda: len([way(frame, dark, gain) for frame in frames]), 3)

    return min(time_of(imaging), time_of(imaging_by_slices))


def torch_on_gpu() -> Any:
    try:
        import torch
    except ImportError as error:
        raise Missing("no PyTorch; pip install torch") from error
    if not torch.cuda.is_available():
        raise Missing("PyTorch sees no GPU")
    return torch


def torch_step_us(step: Callable[[Any], object]) -> float:
    """`step` takes 32 MiB of int16."""
    torch = torch_on_gpu()
    frames = torch.randint(0, 32767, (8, SIDE, SIDE), dtype=torch.int16, device="cuda").unbind()

    def run_batch() -> int:
        for index in range(200):
            step(frames[index % 8])
        torch.cuda.synchronize()
        return 200

    return median_us(run_batch, 7)


def torch_us(compiled: bool) -> float:
    torch = torch_on_gpu()
    dark, gain = (torch.rand(SIDE, SIDE, device="cuda") for _ in range(2))
    step = torch.compile(imaging) if compiled else imaging
    return torch_step_us(lambda frame: step(frame, dark, gain))


def torch_radar_us() -> float:
    """Pulse compression, Doppler and a count of CFAR's crossings, on 2048 x 4096 ci16."""
    torch = torch_on_gpu()
    pulses, guard, reach = SIDE // 2, 2, 10
    matched_filter = torch.randn(SIDE, dtype=torch.complex64, device="cuda")
    taper = torch.hann_window(pulses, device="cuda").unsqueeze(1)
    factor = 14 / ((2 * reach + 1) ** 2 - (2 * guard + 1) ** 2)

    def box_sums(power: Any, half: int) -> Any:
        side = 2 * half + 1
        along_rows = torch.nn.functional.avg_pool2d(power, (1, side), stride=1, padding=(0, half))
        return torch.nn.functional.avg_pool2d(along_rows, (side, 1), stride=1, padding=(half, 0)) * side**2

    def step(frame: Any) -> Any:
        samples = torch.view_as_complex(frame.view(pulses, SIDE, 2).float())
        echoes = torch.fft.ifft(torch.fft.fft(samples) * matched_filter)
        power = torch.fft.fft(echoes * taper, dim=0).abs().square().unsqueeze(0)
        return (power > factor * (box_sums(power, reach) - box_sums(power, guard))).sum()

    return torch_step_us(step)


def main() -> None:
    peers: dict[str, Callable[[], float]] = {
        "UCX, host to GPU (Gbit/s)": lambda: ucx_gbit_s("host,cuda", 1000),
        "UCX, GPU to GPU (Gbit/s)": lambda: ucx_gbit_s("cuda,cuda", 20000),
        "UCX, host to GPU over TCP (Gbit/s)": lambda: ucx_gbit_s("host,cuda", 30, "tcp,cuda_copy"),
        "iperf3, 8 connections (Gbit/s)": lambda: iperf3_gbit_s(8),
        "NumPy (us a frame)": numpy_us,
        "PyTorch (us a frame)": lambda: torch_us(compiled=False),
        "torch.compile (us a frame)": lambda: torch_us(compiled=True),
        "PyTorch, radar (us a frame)": torch_radar_us,
    }
    if host := os.environ.get("FRAMEWIRE_RDMA_HOST"):
        peers["ib_write_bw (Gbit/s)"] = lambda: ib_write_bw_gbit_s(host, 16)
    for name, measure in peers.items():
        try:
            print(f"{name:36} {measure():10.2f}", flush=True)
        except Missing as missing:
            print(f"{name:36} not measured: {missing}", flush=True)


if __name__ == "__main__":
    main()
