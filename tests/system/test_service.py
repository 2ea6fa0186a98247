"""framewire serve: stream after stream, and how it is watched."""

import json
import os
import signal
import socket
import subprocess

import numpy as np
import pytest
from cable import Cable
from harness import (
    PATIENCE,
    PROGRAM,
    RDMA_HOST,
    ROOT,
    await_frames,
    frames_in,
    free_port,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    refusal,
    send,
    wait_until,
    write,
)
from watching import get, metrics, needs, start_watched


def test_takes_darks_and_flats_and_then_uses_them(rig, address, device):
    environment = {**os.environ, "ADDRESS": address, "OUTPUT": str(rig / "out")}
    arguments = ["--set", f"device={device}", "--set", f"receive.allow=[127.0.0.1, {RDMA_HOST or '127.0.0.1'}]"]
    service = rig.start_config(ROOT / "config/service.yaml", arguments, command="serve", env=environment)

    def stream(name, kind, data, status=0):
        np.save(rig / "in.npy", data)
        return rig.run([read("in.npy", stream_name=name, metadata={"kind": kind}), send(address)], status=status)

    raw = random_frames((5, 20, 30), np.uint16)
    assert "dark.npy" in stream("early", "sample", raw, status=2).log
    flat = random_frames((3, 20, 30), np.uint8, seed=2).astype(np.uint16) + 1000
    stream("flats", "flat", flat)
    for seed in (3, 4):
        dark = random_frames((4, 20, 30), np.uint8, seed=seed)
        stream("darks", "dark", dark)
        stream(f"../scan{seed}", "sample", raw)
        (result,) = (rig / "out").glob(f"_._scan{seed}-*.npy")
        expected = (raw - dark.mean(0)) / (flat.mean(0) - dark.mean(0))
        np.testing.assert_allclose(np.load(result), expected, rtol=1e-5, atol=1e-5)
        assert np.array_equal(np.load(rig / "out/raw" / result.name), raw)

    reports = service.stop().reports
    assert [report["status"] for report in reports] == ["failed"] + ["ok"] * 5
    assert [step["name"] for step in reports[1]["steps"] if not step.get("skipped")] == ["receive", "flat"]
    assert not list(rig.folder.glob("*scan*"))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            [write("a.npy", when={"kind": "dark"}), write("b.npy", when={"kind": "flat"}, **{"from": "write"})],
            "no stream can match both",
        ),
        ([write("a.npy", when={"kind": "dark"}), {"type": "correct", "dark": "a.npy"}], "is an input of step"),
        ([{"type": "correct", "dark": "a.npy", "when": {"kind": "sample"}}], "a.npy"),
        ([write("a.npy", when="dark")], "a map of texts"),
    ],
)
def test_impossible_conditions(rig, steps, message):
    assert message in refusal(rig, [generate(1), *steps])


def test_sending_service_and_names_that_never_collide(rig, address):
    receiver = rig.serve([receive(address), write("{time}.npy")])
    sender = rig.serve([generate(rate=100), send(address)], arguments=["--seconds", "0.1"])
    wait_until(lambda: len(receiver.reports) >= 5, "five streams")
    sender.stop()
    done = [report for report in receiver.stop().reports if report["frames"]["completed"] > 0]
    assert len(list(rig.folder.glob("*.npy"))) == len(done)
    assert {report["status"] for report in receiver.reports[:5]} == {"ok"}


def test_sigterm_drains(rig, address):
    service = rig.serve([receive(address), write("out.npy")], arguments=["--log-format", "json"])
    sender = rig.start([generate(rate=200, stream_name='a"\n'), write("sent.npy"), send(address)])
    await_frames(rig / "out.npy", 5)
    (report,) = service.stop().reports
    assert (report["status"], report["frames"]) == ("interrupted", sender.finish().report["frames"])
    assert np.array_equal(np.load(rig / "out.npy"), np.load(rig / "sent.npy"))
    lines = [json.loads(line) for line in service.log.splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    assert any("'a\"\n'" in line["message"] for line in lines)


def test_taken_ports_end_it_at_once(rig):
    address, http = new_address("tcp"), f"127.0.0.1:{free_port()}"
    rig.serve([receive(address)], arguments=["--http", http]).await_log("listening on")
    assert "stop the program that listens" in rig.serve([receive(address)]).finish(1).log
    assert "stop the program that listens" in rig.serve([receive("shm://x")], arguments=["--http", http]).finish(1).log


def test_streams_and_reconnects_leave_nothing_behind(rig):
    address = new_address("tcp")
    steps = [receive(address), write("{stream}-{time}.npy"), write("{stream}.raw", when={"kind": "long"})]
    # On one core it has no compute threads. Those start as they are needed, up to one a core, and stay.
    one_core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    service, port = start_watched(rig, steps, command="serve", prefix=one_core, settings={"device": "cpu"})
    rig.run([generate(2), send(address)])
    wait_until(lambda: service.reports and get(port, "/readyz") == (200, "waiting\n"), "the first stream's end")
    at_rest = service.descriptors, service.threads
    for _ in range(10):
        rig.run([generate(2), send(address)])
    with Cable(address) as cable:
        sender = rig.start([generate(rate=500, metadata={"kind": "long"}), send(cable.address)])
        for _ in range(10):
            await_frames(rig / "stream.raw", frames_in(rig / "stream.raw") + 300)
            cable.cut()
        assert sender.stop().step("send")["reconnects"] == 10
    wait_until(lambda: service.descriptors <= at_rest[0] and service.threads <= at_rest[1], "the same counts")


@pytest.fixture
def watched(rig):
    """A service with a stream that has ended, and one that is stuck on a pipe."""
    address = new_address("shm")
    os.mkfifo(rig / "valve.raw")
    steps = [receive(address, slots=4, name='in"\\'), write("valve.raw", overwrite=True, when={"stuck": "yes"})]
    steps.append(write("{time}.raw", when={"stuck": "no"}))
    service, port = start_watched(rig, steps, command="serve")
    assert get(port, "/readyz") == (200, "waiting\n")
    rig.run([generate(25, metadata={"stuck": "no"}), send(address)])
    rig.start([generate(40, slots=8, rate=500, metadata={"stuck": "yes"}), send(address, on_full="drop_newest")])
    wait_until(lambda: metrics(port)['frames_dropped_total{reason="receiver_full"}'] == 34, "the drops")
    return service, port


def test_http_says_what_is_happening(rig, watched):
    service, port = watched
    figures = metrics(port)
    assert {name: figures[name] for name in ("frames_offered_total", "frames_completed_total", "frames_in_flight")} == {
        "frames_offered_total": 63,
        "frames_completed_total": 25,
        "frames_in_flight": 4,
    }
    assert figures["ring_slots_in_use"] == figures["ring_slots"] == 4
    assert figures["frame_latency_seconds_count"] == 25
    assert figures["payload_bytes_total"] == 25 * 48 * 64 * 2
    assert figures['link_info{step="in\\"\\\\",transport="shm",data_path="host"}'] == 1
    status = json.loads(get(port, "/status")[1])
    assert (status["state"], status["stream"]["metadata"]) == ("streaming", {"stuck": "yes"})
    assert status["last_report"] == service.reports[0]
    assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]

    service.process.send_signal(signal.SIGTERM)
    wait_until(lambda: get(port, "/readyz") == (503, "draining\n"), "draining")
    (rig / "valve.raw").read_bytes()
    service.finish()


def test_http_outlasts_silent_and_endless_clients(rig):
    service, port = start_watched(rig, [receive(new_address("shm"))], command="serve")
    at_rest = service.descriptors
    silent = [socket.create_connection(("127.0.0.1", port)) for _ in range(200)]
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"GET /status HTTP/1.1\r\n" + b"Name: value\r\n" * 5_000_000)
    assert get(port, "/healthz") == (200, "ok\n")
    assert service.descriptors <= at_rest + 128
    service.stop()
    for client in silent:
        client.close()


@needs("prometheus", "prometheus")
def test_prometheus_scrapes_it(rig, watched):
    _, port = watched
    subprocess.run(["promtool", "check", "metrics"], input=get(port, "/metrics")[1], text=True, check=True)
    job = {"job_name": "framewire", "scrape_interval": "200ms", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    (rig / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    own_port = free_port()
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{own_port}",
    ]

    def answer():
        status, body = get(own_port, "/api/v1/query?query=framewire_frames_completed_total")
        return json.loads(body)["data"]["result"] if status == 200 else []

    with subprocess.Popen(command, cwd=rig.folder, stderr=subprocess.DEVNULL) as prometheus:
        try:
            wait_until(answer, "a scrape")
            assert answer()[0]["value"][1] == "25"
        finally:
            prometheus.kill()


def test_tells_systemd_that_it_is_ready_and_alive(rig):
    address = new_address("tcp")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"framewire-test-{free_port()}"
        manager.bind("\0" + name)
        manager.settimeout(PATIENCE)
        service = rig.serve(
            [receive(address)], env={**os.environ, "NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "300000"}
        )
        wait_until(lambda: manager.recv(4096) == b"READY=1\n", "readiness")
        assert "listening on" in service.log
        wait_until(
            lambda: manager.recv(4096) == b"STATUS=waiting; 0 frames completed, 0 dropped\nWATCHDOG=1\n", "the watchdog"
        )
    assert service.stop().reports == []


@needs("systemd-analyze", "systemd")
def test_unit_is_valid(rig):
    unit = (ROOT / "config/framewire@.service").read_text().replace("/usr/local/bin/framewire", str(PROGRAM))
    (rig / "framewire@.service").write_text(unit)
    command = ["systemd-analyze", "verify", rig / "framewire@.service"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
