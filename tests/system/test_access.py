"""Nothing listens beyond loopback until it is told who may connect."""

import json
import shutil
import socket
import sys

import numpy as np
import pytest
from harness import (
    BIN,
    EMULATED,
    PATIENCE,
    PROGRAM,
    RDMA_HOST,
    SANITIZED,
    framewire,
    free_port,
    generate,
    output_of,
    python_package,
    receive,
    refusal,
    send,
    wait_until,
    write,
)
from network import Network

IPV4, IPV6 = "192.0.2.1", "2001:db8::1"
QUICK_BENCH = ["--only", "size/64 KiB", "--seconds", "1" if EMULATED else "0.1"]


@pytest.fixture
def network(rig, can_make_networks):
    """A host with addresses beyond loopback."""
    if not shutil.which("ip"):
        pytest.skip("no ip: install iproute2")
    made = Network(rig)
    assert made.call("ip", "address", "add", IPV4, "dev", "lo").returncode == 0
    made.has_ipv6 = made.call("ip", "address", "add", IPV6, "dev", "lo", "nodad").returncode == 0
    yield made
    made.close()


@pytest.fixture(autouse=True)
def tokens(rig):
    for name in ("right", "wrong"):
        (rig / name).write_text(f"{name} token of some length\n")
        (rig / name).chmod(0o600)


@pytest.mark.parametrize("kind", ["receive", "send"])
@pytest.mark.parametrize(
    "address",
    ["tcp://0.0.0.0:7471", "tcp://[::]:7471", "rdma://198.51.100.1:7471", "[2001:db8::1]:7471", "tcp://gpu1:7471"],
)
def test_check_refuses_a_listener_that_is_open_to_all(rig, kind, address):
    def steps(**keys):
        return [generate(1)] * (kind == "send") + [{"type": kind, "listen": address, **keys}]

    message = refusal(rig, steps())
    assert all(words in message for words in (f"anyone who can reach {address}", "token_file", "allow", "0.0.0.0/0"))
    for keys in ({"token_file": "right"}, {"allow": ["0.0.0.0/0"]}):
        assert framewire("check", rig.config(steps(**keys))).returncode == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "127.9.9.9", "localhost", "[::1]", "[::ffff:127.0.0.1]"])
def test_loopback_needs_nothing(rig, host):
    assert framewire("check", rig.config([receive(f"tcp://{host}:7471")])).returncode == 0


@pytest.mark.parametrize("command", ["run", "serve"])
def test_an_open_listener_never_starts(network, command):
    node = network.start([receive("tcp://0.0.0.0:7471"), write("dark.npy", overwrite=True)], command=command)
    assert "anyone who can reach" in node.finish(2).log
    assert "listening on" not in node.log


@pytest.mark.parametrize(
    ("listen", "connect"), [("0.0.0.0", IPV4), ("[::]", IPV4), ("[::]", f"[{IPV6}]"), (f"[{IPV6}]", f"[{IPV6}]")]
)
def test_anyone_means_anyone(network, listen, connect):
    if "[" in listen and not network.has_ipv6:
        pytest.skip("no IPv6")
    receiver = network.start([receive(f"tcp://{listen}:7471", allow=["0.0.0.0/0"])])
    network.start([generate(3), send(f"tcp://{connect}:7471")]).finish()
    assert receiver.finish().report["frames"]["completed"] == 3


@pytest.mark.parametrize("keys", [{"token_file": "right"}, {"allow": "127.0.0.1"}], ids=["token", "allow"])
def test_a_stranger_cannot_replace_the_dark(rig, network, keys):
    np.save(rig / "dark.npy", np.ones((1, 48, 64), np.uint16))
    dark = (rig / "dark.npy").read_bytes()
    steps = [receive("tcp://0.0.0.0:7471", **keys), write("dark.npy", overwrite=True)]
    service = network.start(steps, command="serve").await_log("listening on")
    stranger = network.start([generate(3), send(f"tcp://{IPV4}:7471", connect_timeout=1)])
    stranger.finish(2 if "token_file" in keys else 1)
    assert service.await_log(f"turned away a connection from {IPV4}").stop().reports == []
    assert (rig / "dark.npy").read_bytes() == dark


def test_the_cpp_library_is_refused_too(network):
    result = network.call(BIN / "example_receive", "tcp://0.0.0.0:7471")
    assert (result.returncode, "anyone who can reach" in result.stderr) == (1, True)


def test_python_is_refused_too(rig, network):
    python_package()
    code = "import framewire; framewire.Receiver('tcp://0.0.0.0:7471')"
    errors = output_of(rig.launch(*network.prefix, sys.executable, "-c", code), 1)
    assert ("InputError" in errors, "anyone who can reach" in errors) == (True, True)


@pytest.mark.parametrize("way", ["token_file", "allow"])
def test_python_has_both_ways_in(rig, address, way):
    fw = python_package()
    token = {"token_file": rig / "right"} if way == "token_file" else {}
    with fw.Receiver(address, **(token or {"allow": ["127.0.0.0/8", RDMA_HOST or "::1"]})) as receiver:
        sender = rig.start([generate(3), send(address, **token)])
        assert [frame.id for frame in receiver] == [0, 1, 2]
    sender.finish()


@pytest.mark.skipif(SANITIZED, reason="too slow under sanitizers")
def test_demo_closes_its_own_link(network):
    result = network.call(PROGRAM, "demo", "radar", "--frames", 1, "--address", f"tcp://{IPV4}:7471")
    assert result.returncode == 0, result.stderr
    assert "token" not in result.stderr


@pytest.mark.parametrize("command", ["bench", "doctor"])
def test_trials_do_not_listen_for_all(network, command):
    result = network.call(PROGRAM, command, "--listen", "tcp://0.0.0.0:7471")
    assert (result.returncode, result.stdout) == (2, "")
    assert all(words in result.stderr for words in ("anyone who can reach", "--token-file", "--allow"))


def test_bench_goes_by_the_peers_address(rig, network):
    peer = rig.launch(*network.prefix, PROGRAM, "bench", "--listen", "tcp://0.0.0.0:7471", "--allow", f"::1,{IPV4}")
    stranger = network.call(PROGRAM, "bench", "--connect", "tcp://127.0.0.1:7471", *QUICK_BENCH)
    assert (stranger.returncode, "its --allow" in stranger.stderr) == (1, True)
    result = network.call(PROGRAM, "bench", "--connect", f"tcp://{IPV4}:7471", *QUICK_BENCH)
    assert result.returncode == 0, result.stderr
    assert "from 127.0.0.1: its address is not among those in --allow" in peer.communicate(timeout=PATIENCE)[1]


def trial_address(transport):
    """One whose next two ports are free too."""
    port = free_port()
    hosts = {"tcp": "127.0.0.1", "rdma": RDMA_HOST}
    return f"shm://trial-{port}" if transport == "shm" else f"{transport}://{hosts[transport]}:{port}"


def test_bench_outlasts_wrong_tokens(rig, transport):
    address = trial_address(transport)
    peer = rig.launch(PROGRAM, "bench", "--listen", address, "--token-file", rig / "right")
    for flags, message in (([], "the peer has a token"), (["--token-file", rig / "wrong"], "the tokens differ")):
        result = framewire("bench", "--connect", address, *flags)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    flags = ["--token-file", rig / "right", "--report", rig / "bench.json"]
    result = framewire("bench", "--connect", address, *QUICK_BENCH, *flags)
    assert result.returncode == 0, result.stderr
    (case,) = json.loads((rig / "bench.json").read_text())["results"]
    assert case["verified_frames"] > 0
    assert case["ceiling"]["frames_per_s"]["median"] > 0
    assert output_of(peer) == ""


def test_every_port_of_a_bench_turns_strangers_away(rig):
    address = trial_address("tcp")
    port = int(address.rpartition(":")[2])
    peer = rig.launch(PROGRAM, "bench", "--listen", address, "--token-file", rig / "right")
    strangers = {port + 1: [], port + 2: []}

    def call_silently(where):
        stranger = socket.socket()
        if stranger.connect_ex(("127.0.0.1", where)) == 0 and stranger.getsockname()[1] != where:
            strangers[where].append(stranger)
        else:
            stranger.close()
        return strangers[where]

    wait_until(lambda: call_silently(port + 1), "the channel's port")
    bench = rig.launch(PROGRAM, "bench", "--connect", address, "--token-file", rig / "right", *QUICK_BENCH)

    def has_ended():
        # The link and then the bare loop listen there, and neither may take a stranger for its peer.
        if len(strangers[port + 2]) < 500:
            call_silently(port + 2)
        return bench.poll() is not None

    wait_until(has_ended, "the end")
    assert "socket loop" in output_of(bench)
    assert output_of(peer) == ""
    assert strangers[port + 2]
    for stranger in strangers[port + 1] + strangers[port + 2]:
        stranger.close()


@pytest.mark.skipif(SANITIZED, reason="too slow under sanitizers")
def test_doctor_with_a_token(rig, network):
    address, token = f"tcp://{IPV4}:7471", ["--token-file", rig / "right"]
    peer = rig.launch(*network.prefix, PROGRAM, "doctor", "--json", "--listen", address, *token)
    assert network.call(PROGRAM, "doctor", "--connect", address).returncode == 2
    assert "ok (host > host)" in network.call(PROGRAM, "doctor", "--connect", address, *token).stdout
    assert json.loads(peer.communicate(timeout=PATIENCE)[0])["error"] is None
