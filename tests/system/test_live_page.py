"""The live page, in headless Chromium."""

import os
import signal
import subprocess

import pytest
from browser import CHROMIUM, Browser
from harness import PATIENCE, PROGRAM, SANITIZED, free_port, generate, new_address, receive, send, wait_until, write
from watching import get, start_watched

pytestmark = pytest.mark.skipif(SANITIZED or not CHROMIUM, reason="needs Chromium, and a build without sanitizers")

HOSTILE = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1>"


@pytest.fixture
def browser(rig):
    with Browser(rig / "profile") as made:
        made.resize(1100, 900)
        yield made
        assert not made.errors


def number(browser, selector):
    return int("0" + "".join(filter(str.isdigit, browser.text(selector))))


def pixels(browser):
    return browser.evaluate("document.querySelector('#picture').toDataURL()")


def test_follows_a_service_through_drops_and_a_restart(rig, browser):
    address = new_address("shm")
    os.mkfifo(rig / "valve.raw")
    steps = [
        receive(address, slots=4),
        {"type": "correct"},
        {"type": "bin"},
        write("valve.raw", overwrite=True, when={"stuck": "yes"}, **{"from": "receive"}),
        write("{time}.npy", **{"from": "bin"}),
    ]
    options = {"command": "serve", "settings": {"device": "cpu"}}
    service, port = start_watched(rig, steps, **options)
    origin = f"http://127.0.0.1:{port}/"
    browser.open(origin)
    browser.await_text("#state", "waiting")

    source = generate(shape=(96, 128), pattern="scene", rate=30, stream_name=HOSTILE, metadata={"<b>": HOSTILE})
    sender = rig.start([source, send(address)])
    browser.await_text("#stream-name", HOSTILE)
    browser.await_text("#caption", "48 \N{MULTIPLICATION SIGN} 64 f32")
    completed, picture = number(browser, "#completed"), pixels(browser)
    wait_until(lambda: number(browser, "#completed") > completed, "more frames")
    wait_until(lambda: pixels(browser) != picture, "another picture")
    browser.click("#zoom-in")
    wait_until(lambda: browser.text("body") and "rows=12%3A36&columns=16%3A48" in str(browser.requests), "the zoom")
    browser.click(".step:nth-of-type(2)")
    browser.await_text("#no-picture", "fuse=false")
    browser.click(".step:nth-of-type(1)")
    browser.await_text("#caption", "96 \N{MULTIPLICATION SIGN} 128 u16")
    sender.stop()
    browser.await_text("#recent", HOSTILE)
    assert browser.evaluate("[window.hacked, document.querySelectorAll('body script, main img').length]") == [None, 0]

    assert number(browser, "#dropped") == 0
    shedder = rig.start([generate(rate=200, metadata={"stuck": "yes"}), send(address, on_full="drop_newest")])
    browser.await_text("#ledger", "Dropped: receiver_full")
    assert number(browser, "#dropped") > 0
    browser.await_text(".step.warn", "write")

    service.kill()
    shedder.kill()
    browser.await_text("#state", "offline")
    start_watched(rig, [generate(shape=(2, 300), rate=30, stream_name="after")], port, **options)
    browser.await_text("#stream-name", "after")
    browser.await_text("#caption", "2 \N{MULTIPLICATION SIGN} 300 u16")
    assert (browser.text("#state"), number(browser, "#dropped")) == ("streaming", 0)
    browser.resize(360, 800)
    wait_until(lambda: browser.evaluate("document.documentElement.scrollWidth") == 360, "a narrow layout")
    assert all(method == "GET" and url.startswith(origin) for method, url in browser.requests)


def test_asks_for_the_token(rig, browser):
    token, port = "a+token/of=some-length", free_port()
    (rig / "token").write_text(token + "\n")
    steps = [generate(pattern="scene", rate=30, stream_name="secret scan")]
    rig.start(steps, ["--http", f"127.0.0.1:{port}", "--http-token-file", rig / "token"]).await_log("serving the live")

    def is_shown(selector):
        return browser.evaluate(f"document.querySelector('{selector}').checkVisibility()")

    def enter(text):
        browser.call("Input.insertText", text=text)
        browser.click("#token-form button")

    browser.open(f"http://127.0.0.1:{port}/")
    browser.await_text("#state", "locked")
    assert [is_shown(part) for part in ("#token-form", "#token-refused", "main")] == [True, False, False]
    for wrong in ("another-token-of-some-length", "\N{SNOWMAN}"):
        enter(wrong)
        wait_until(lambda: is_shown("#token-refused"), "the refusal")
    assert "secret scan" not in browser.text("body")
    (rig / "prompt.png").write_bytes(browser.screenshot())
    enter(f" {token} ")
    browser.await_text("#caption", "48 \N{MULTIPLICATION SIGN} 64 u16")
    browser.open("about:blank")
    browser.open(f"http://127.0.0.1:{port}/")
    browser.await_text("#stream-name", "secret scan")
    assert not is_shown("#token-form")
    assert "some-length" not in str(browser.requests)


def test_demo_runs_until_stopped_and_shows_its_targets(browser):
    port = free_port()
    command = [PROGRAM, "demo", "radar", "--device", "cpu", "--rate", "2", "--http", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            wait_until(lambda: get(port, "/readyz")[0] == 200, "the demo")
            browser.open(f"http://127.0.0.1:{port}/")
            browser.await_text("#caption", "3 detections")
        finally:
            demo.send_signal(signal.SIGINT)
        output = demo.communicate(timeout=PATIENCE)[0]
    assert "frames show the three targets" in output
    assert "limited by " in output
