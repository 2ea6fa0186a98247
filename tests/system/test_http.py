"""Who may ask the HTTP side, and what becomes of clients that stall."""

import contextlib
import http.client
import json
import select
import socket
import subprocess
import sys

import pytest
from harness import PATIENCE, await_frames, frames_in, free_port, generate, new_address, receive, wait_until, write
from network import Network
from watching import get, needs, start_watched

TOKEN = "c2VjcmV0+c2VjcmV0/c2VjcmV0="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PROBES = ["/healthz", "/readyz"]
PAGE = ["/", "/page/main.js"]
DATA = ["/status", "/metrics", "/history", "/preview.png"]


def ask(port, path, headers, method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def codes(port, paths, **headers):
    return {ask(port, path, headers).status for path in paths}


def token_flags(rig, text=f"  {TOKEN}\n"):
    (rig / "token").write_text(text)
    (rig / "token").chmod(0o600)
    return ["--http-token-file", rig / "token"]


@pytest.fixture
def guarded(rig):
    port = free_port()
    node = rig.start([generate(rate=50)], ["--http", f"127.0.0.1:{port}", *token_flags(rig)])
    wait_until(lambda: get(port, "/readyz") == (200, "streaming\n"), "the stream")
    return node, port


@pytest.fixture
def network(rig, can_make_networks):
    made = Network(rig)
    yield made
    made.close()


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "gpu1"])
def test_beyond_loopback_it_needs_a_token(network, host):
    node = network.start([generate(1)], arguments=["--http", f"{host}:9471"])
    assert "give --http-token-file" in node.finish(2).log


def test_with_a_token_it_listens_beyond_loopback(rig, network):
    node = network.start([generate(rate=50)], arguments=["--http", "0.0.0.0:9471", *token_flags(rig)])
    node.await_log("serving the live page")
    code = """
from http.client import HTTPConnection
for path in ("/healthz", "/status"):
    connection = HTTPConnection("127.0.0.2", 9471)
    connection.request("GET", path)
    print(connection.getresponse().status)
"""
    assert network.call(sys.executable, "-c", code).stdout.split() == ["200", "401"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("short", "a token has 16 to"), ("two lines\nof some length", "one word"), ("some%41length-of-token", "no '%'")],
)
def test_a_token_that_is_of_no_use(rig, text, message):
    flags = ["--http", f"127.0.0.1:{free_port()}", *token_flags(rig, text)]
    assert message in rig.run([generate(1)], status=2, arguments=flags).log


def test_all_data_need_the_token(guarded):
    node, port = guarded
    for wrong in ("", "Bearer", "Bearer x", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN):
        assert codes(port, DATA, Authorization=wrong) == {401}
    assert codes(port, [*DATA, "/other", "/page/../status", "/healthz/../status", f"/status?token={TOKEN}"]) == {401}
    assert ask(port, "/status", {}, "HEAD").getheader("WWW-Authenticate").startswith("Bearer")
    assert ask(port, "/status", {}, "POST").status == 401
    assert codes(port, PROBES + PAGE, Host="gpu1:9471") == {200}
    assert codes(port, DATA, Host="gpu1:9471", **BEARER) == {200}
    assert codes(port, ["/status"], Authorization=f"bearer {TOKEN}") == {200}
    assert "its token is wrong" in node.stop().log
    assert TOKEN[:-1] not in node.log


def test_with_no_token_host_must_name_loopback(rig):
    _, port = start_watched(rig, [generate(rate=50)])
    for host in ("localhost", f"LocalHost:{port}", "127.0.0.1:8000", "[::1]", f"[::1]:{port}"):
        assert codes(port, [*PAGE, "/status"], Host=host) == {200}
    for host in (f"site.example:{port}", "localhost.site.example", "127.0.0.1.example", "0.0.0.0", "192.0.2.1", ""):
        assert codes(port, PAGE + DATA, Host=host) == {403}
        assert codes(port, PROBES, Host=host) == {200}


@pytest.mark.parametrize("has_token", [False, True])
def test_origin_must_match_host(rig, request, has_token):
    _, port = request.getfixturevalue("guarded") if has_token else start_watched(rig, [generate(rate=50)])
    own = f"127.0.0.1:{port}"
    for origin in ("http://site.example", "null", "http://127.0.0.1", "http://127.0.0.1:1", f"http://{own}.example"):
        assert codes(port, PROBES + PAGE + DATA, Origin=origin, **BEARER) == {403}
    for origin in (f"http://{own}", f"https://{own}"):
        assert codes(port, [*PROBES, "/status"], Origin=origin, **BEARER) == {200}


@needs("prometheus", "prometheus")
def test_prometheus_gives_the_token(rig, guarded):
    job = {
        "job_name": "framewire",
        "scrape_interval": "200ms",
        "authorization": {"credentials_file": "token"},
        "static_configs": [{"targets": [f"127.0.0.1:{guarded[1]}"]}],
    }
    (rig / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    port = free_port()
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    rig.programs.append(subprocess.Popen(["prometheus", *flags], cwd=rig.folder, stderr=subprocess.DEVNULL))

    def answer():
        status, body = get(port, "/api/v1/query?query=framewire_streaming")
        return json.loads(body)["data"]["result"] if status == 200 else []

    wait_until(answer, "a scrape")
    assert answer()[0]["value"][1] == "1"


def call(stack, port, request):
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.settimeout(PATIENCE)
    client.connect(("127.0.0.1", port))
    client.sendall(request)
    return client


def test_a_client_that_drips_is_cut_off(rig):
    _, port = start_watched(rig, [receive(new_address("shm"))], command="serve")
    with contextlib.ExitStack() as stack:
        client = call(stack, port, b"GET /status HTTP/1.1\r\nName: ")

        def is_answered():
            with contextlib.suppress(ConnectionError):
                client.send(b"x")
            return select.select([client], [], [], 0.2)[0]

        wait_until(is_answered, "the end of its time")
        with contextlib.suppress(ConnectionError):
            assert not client.recv(4096).startswith(b"HTTP/1.1 200")


def test_stalled_clients_hold_up_no_probe_no_frame_and_no_stop(rig):
    steps = [generate(shape=(1024, 1024), dtype="u8", rate=20), {"type": "stats", "path": "stats.jsonl"}]
    steps.append(write("never.npy", when={"kind": "none"}))
    node, port = start_watched(rig, steps)
    at_rest = node.threads
    ending = b" HTTP/1.1\r\nHost: localhost\r\n\r\n"
    requests = [b"", b"GET /status HT", b"GET /preview.png?step=write" + ending]
    with contextlib.ExitStack() as stack:
        call(stack, port, b"GET /preview.png?step=generate&width=1024&height=1024" + ending)
        for request in requests * 100:
            call(stack, port, request)
        assert get(port, "/healthz") == (200, "ok\n")
        await_frames(rig / "stats.jsonl", frames_in(rig / "stats.jsonl") + 5)
        assert node.threads <= at_rest + 128 + 32
        assert node.stop().report["frames"]["dropped"] == {}


def test_it_answers_when_descriptors_are_past_what_select_takes(rig):
    with contextlib.ExitStack() as stack:
        try:
            held = [stack.enter_context(socket.socket()).fileno() for _ in range(1100)]
        except OSError:
            pytest.skip("ulimit -n is too low")
        _, port = start_watched(rig, [generate(rate=50)], pass_fds=held)
    assert codes(port, ["/healthz", "/status"]) == {200}
