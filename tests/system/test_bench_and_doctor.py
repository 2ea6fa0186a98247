"""What the two commands measure and print. No test judges a speed."""

import json
import os
import subprocess
from collections import Counter

import pytest
from cable import Cable, port_of
from harness import (
    EMULATED,
    PATIENCE,
    PROGRAM,
    RDMA_HOST,
    SANITIZED,
    await_listener,
    framewire,
    free_port,
    generate,
    has_gpu,
    write,
)


def bench(rig, *arguments, status=0):
    quick = [] if "--seconds" in arguments else ["--seconds", "0.05"]
    result = framewire("bench", *quick, "--report", rig / "bench.json", *arguments)
    assert result.returncode == status, result.stdout + result.stderr
    return result, json.loads((rig / "bench.json").read_text())


def assert_measured(result):
    rate = result["frames_per_s"]
    assert result["error"] is None
    assert 0 < rate["p10"] <= rate["median"] <= rate["p90"]
    assert result["gbit_s"] == pytest.approx(rate["median"] * result["frame_bytes"] * 8 / 1e9)
    assert result["share"] == pytest.approx(rate["median"] / result["ceiling"]["frames_per_s"]["median"])
    assert result["limited_by"]


@pytest.fixture
def listener(transport):
    """Starts a command with --listen, on an address whose next two ports are free too."""
    host = RDMA_HOST if transport == "rdma" else "127.0.0.1"
    address = f"shm://peer-{os.getpid()}" if transport == "shm" else f"{transport}://{host}:{free_port()}"
    started = []

    def start(*command):
        words = [PROGRAM, *command, "--listen", address, "--allow", host]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        return address, started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_on_one_host(rig):
    cases = ["direction/tcp host to host", "steps/stats on 4 KiB", "size/4 KiB"]
    output, report = bench(rig, "--only", *cases, "--html", rig / "bench.html", "--rounds", 2)
    assert [result["case"] for result in report["results"]] == cases
    assert report["results"][0]["ceiling"]["name"] == "socket loop"
    assert report["hardware"]["here"]["cores"] == len(os.sched_getaffinity(0))
    page = (rig / "bench.html").read_text()
    for result in report["results"]:
        assert_measured(result)
        assert 0 < result["verified_frames"] <= result["frames"]
        assert all(result["case"] in text for text in (output.stdout, output.stderr, page))
    assert page.count("<svg") == 3
    assert not any(outside in page for outside in ("http", "src=", "<script"))


@pytest.mark.skipif(SANITIZED, reason="too slow under sanitizers")
def test_with_a_peer(rig, listener, transport):
    address, peer = listener("bench")
    _, report = bench(rig, "--connect", address, "--only", "size/64 KiB", *([] if EMULATED else ["duplex"]))
    assert peer.wait(PATIENCE) == 0
    assert not report["one_host"]
    for result in report["results"]:
        assert_measured(result)
        assert result["transport"] == transport
        assert result["emulated"] == (EMULATED and transport == "rdma")
        assert result["verified_frames"] > 0


class FlipsOneBit(Cable):
    """Inside the first frame, which is too early to be among those left in the ring."""

    AT = 30_000

    def __init__(self, *arguments):
        self.passed = Counter()
        self.flips = iter([1])
        super().__init__(*arguments)

    def pass_on(self, data, source, sink):
        data, at = bytearray(data), self.AT - self.passed[source]
        self.passed[source] += len(data)
        if 0 <= at < len(data):
            data[at] ^= next(self.flips, 0)
        sink.sendall(data)


@pytest.mark.parametrize("transport", ["tcp"])
def test_damaged_frame_is_a_finding_though_it_came_again(rig, listener):
    address, _ = listener("bench")
    port, channel = free_port(), port_of(address) + 1
    await_listener(channel)
    with FlipsOneBit(f"tcp://127.0.0.1:{channel + 1}", port + 2), Cable(f"tcp://127.0.0.1:{channel}", port + 1):
        _, report = bench(rig, "--connect", f"tcp://127.0.0.1:{port}", "--only", "size/64 KiB", status=1)
    assert "the link damaged 1 of" in report["results"][0]["error"]


def test_pass_mark(rig):
    output, report = bench(rig, "--only", "size/4 KiB", "--min-gbit-s", "1e9", status=1)
    assert "under the pass mark" in report["error"]
    assert report["error"] in output.stderr
    assert bench(rig, "--only", "size/4 KiB", "--min-gbit-s", "1e-9")[1]["status"] == "ok"


def test_unknown_case_is_named():
    result = framewire("bench", "--only", "size/4 KB")
    assert result.returncode == 2
    assert "did you mean 'size/4 KiB'?" in result.stderr


RECEIVE = {"type": "receive", "listen": "rdma://127.0.0.1:1", "allow": "127.0.0.9", "shape": [64, 64], "dtype": "u8"}
SEND = {"type": "send", "connect": "rdma://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("first", "last"),
    [(RECEIVE, []), (RECEIVE, [SEND]), (generate(), [SEND]), (generate(), [])],
    ids=["receiver", "relay", "sender", "local"],
)
def test_own_config_leaves_its_outputs_alone(rig, first, last):
    (rig / "out.npy").write_text("precious")
    config = rig.config([first, {"type": "bin"}, write("out.npy"), *last], name="<b>mine")
    _, report = bench(rig, "--config", config, "--html", rig / "bench.html")
    (result,) = report["results"]
    assert_measured(result)
    assert result["case"] == "config/<b>mine.yaml"
    assert "<b>" not in (rig / "bench.html").read_text()
    assert (rig / "out.npy").read_text() == "precious"
    assert {path.name for path in rig.folder.iterdir()} == {config.name, "out.npy", "bench.json", "bench.html"}


@pytest.mark.gpu
def test_each_dispatch_proves_that_it_ran(rig):
    _, report = bench(rig, "--only", "latency", "round-trip", "staging", "--seconds", "0.3")
    results = {result["case"]: result for result in report["results"]}
    for group in ("latency", "round-trip"):
        for mode, counter in (("callback", "callbacks"), ("poll", "polled"), ("doorbell", "doorbells")):
            result = results[f"{group}/{mode}"]
            assert [name for name in ("callbacks", "polled", "doorbells") if result["dispatch"][name]] == [counter]
            assert result["verified_frames"] > 0
    assert results["staging/shm direct"]["data_paths"][0] == "cuda-ipc"
    assert results["staging/shm staged"]["data_paths"][0] == "staged"


def assert_transfers(transfers):
    for transfer in transfers:
        if "gpu" in (transfer["from"], transfer["to"]) and not has_gpu():
            assert transfer["verdict"] == "unknown"
            assert "no GPU" in transfer["detail"]
        else:
            assert transfer["verdict"] in ("ok", "warning"), transfer
            below, above, reference = transfer["frame_bytes"]
            assert below < 1 << 20 < above < reference == 1 << 25


@pytest.mark.parametrize("_host", ["any", pytest.param("rdma", marks=pytest.mark.rdma)])
def test_doctor_on_one_host(_host):
    result = framewire("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (report["status"] != "ok")
    assert {"rdma_device", "gpu"} <= {finding["topic"] for finding in report["findings"]}
    assert all(finding["remedy"] for finding in report["findings"] if finding["verdict"] != "ok")
    transports = ["shm", "tcp"] + ["rdma"] * bool(RDMA_HOST)
    assert [transfer["transport"] for transfer in report["transfers"]] == [
        name for name in transports for _ in range(4)
    ]
    assert_transfers(report["transfers"])


@pytest.mark.skipif(SANITIZED, reason="too slow under sanitizers")
def test_doctor_with_a_peer(listener, transport):
    address, peer = listener("doctor", "--json")
    result = framewire("doctor", "--connect", address)
    assert f"{transport}, from the peer" in result.stdout
    assert "ok (host > host)" in result.stdout
    assert "failure" not in result.stdout.split("every byte compared")[1]
    assert json.loads(peer.communicate(timeout=PATIENCE)[0])["error"] is None
