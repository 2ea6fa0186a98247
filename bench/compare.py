"""Holds this build to another: python3 bench/compare.py OTHER_BIN_FOLDER [GROUP]... [--turns N]

The groups are throughput, kernels, latency and small; by default all. They need a GPU. The two builds take turns,
and each row has their medians. Exits with 1 if this one loses more than 5% in any.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import product
from targets import TABLE_HEAD, Row

MOST_LOST = 0.05
# What it is of, its value and its unit.
Figure = tuple[str, float, str]


def rates(*cases: str) -> Iterator[Figure]:
    for result in product.bench(*cases, "--seconds", "0.5")["results"]:
        yield f"`{result['case']}`", result["frames_per_s"]["median"], "frames/s"


def throughput() -> Iterator[Figure]:
    yield from rates("steps/correct", "direction/shm gpu to gpu", "direction/tcp host to gpu")
    pulsed = product.bench_report("--config", str(product.ROOT / "config" / "pulsed.yaml"), "--seconds", "0.5")
    yield "`pulsed.yaml`", pulsed["results"][0]["frames_per_s"]["median"], "frames/s"


def kernels() -> Iterator[Figure]:
    for name, result in product.kernels("gpu/(correct_bin2_stats|stats|veto|accumulate|radar_comp.*)/").items():
        yield f"`{name}` on the GPU", result["real_time"], "us"
    yield "`correct_bin2_stats` on the CPU", product.kernel("cpu")["real_time"], "us"


def latency() -> Iterator[Figure]:
    for result in product.bench("latency", "--seconds", "0.5")["results"]:
        yield f"`{result['case']}`, p50", result["latency_us"]["p50"], "us"


def small() -> Iterator[Figure]:
    yield from rates("steps/stats", "size/4 KiB", "size/64 KiB")


GROUPS: dict[str, Callable[[], Iterator[Figure]]] = {
    group.__name__: group for group in (throughput, kernels, latency, small)
}


def in_turns(group: Callable[[], Iterator[Figure]], ours: Path, other: Path, turns: int) -> Iterator[Row]:
    values: dict[tuple[str, str], dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(turns):
        for product.BIN in (ours, other) if turn % 2 else (other, ours):
            for work, value, unit in group():
                values[work, unit][product.BIN].append(value)
    for (work, unit), found in values.items():
        row = Row(work, statistics.median(found[ours]), "the other build", statistics.median(found[other]), unit)
        row.at_least, row.at_most = (None, 1 + MOST_LOST) if unit == "us" else (1 - MOST_LOST, None)
        yield row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, metavar="OTHER_BIN_FOLDER")
    parser.add_argument("groups", nargs="*", metavar="GROUP")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}; use {', '.join(GROUPS)}")

    ours, met = product.BIN, True
    print(TABLE_HEAD)
    for name in arguments.groups or GROUPS:
        for row in in_turns(GROUPS[name], ours, arguments.other.resolve(), arguments.turns):
            print(row, flush=True)
            met &= row.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
