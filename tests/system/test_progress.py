"""Progress on standard error, and the step that is named as the limit."""

import contextlib
import os
import pty
import re
import signal
import subprocess

import pytest
from harness import PATIENCE, PROGRAM, generate, new_address, receive, send, wait_until, write
from watching import start_watched, status

ERASE = "\r\x1b[K"


def test_a_terminal_gets_one_line_that_is_redrawn(rig):
    screen, terminal = pty.openpty()
    command = ["setsid", "--ctty", PROGRAM, "run", rig.config([generate(100_000, rate=50), write("out.npy")])]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        output = ""
        try:
            while (
                len(re.findall(r"\d+/100000 frames, .*? frames/s, .*? 0 dropped, ring \d+/\d+, .*? left", output)) < 2
            ):
                output += os.read(screen, 4096).decode()
        finally:
            process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):
            while True:
                output += os.read(screen, 4096).decode()
        assert process.wait(PATIENCE) == 0
    os.close(screen)
    *lines, last = [re.sub(r"\x1b\[[?\d]*[a-z]|\r", "", line.rpartition(ERASE)[2]) for line in output.split("\r\n")]
    assert all(re.match(r"\d\d:\d\d:\d\d\.\d+ \w+: ", line) for line in lines), output
    assert ("interrupted: " in lines[-2], "limited by " in lines[-1], last) == (True, True, "")


def test_a_pipe_gets_plain_lines_and_a_paced_source_is_the_limit(rig):
    address = new_address("shm")
    receiver = rig.start([receive(address)], settings={"device": "cpu"})
    quiet = rig.start([generate(rate=20), send(address)], arguments=["--log-level", "warning"])
    receiver.await_log("progress: ")
    assert quiet.stop().log == ""
    log = receiver.finish().log
    assert re.search(r"info: progress: \d+ frames, [\d.]+ frames/s, [\d.]+ Gbit/s, 0 dropped, ring \d+/\d+", log)
    assert "limited by receive: its sender sets the pace" in log.splitlines()[-1]
    assert not set(log) & set("\r\x1b")


def test_both_ends_name_what_is_stuck(rig):
    address = new_address("shm")
    os.mkfifo(rig / "valve.raw")
    steps = [receive(address, slots=4), {"type": "stats"}, write("valve.raw", name="disk", overwrite=True)]
    receiver, receiver_port = start_watched(rig, steps, settings={"device": "cpu"})
    sender, sender_port = start_watched(rig, [generate(300), send(address)])

    def limit(port):
        found = status(port)["limit"]
        return found["steps"] if found and found["saturated"] else None

    wait_until(lambda: limit(receiver_port) == ["disk"] and limit(sender_port) == ["send"], "the limits")
    (rig / "valve.raw").read_bytes()
    sender.finish()
    receiver.finish()


def test_summary_names_the_steps_that_take_the_time(rig):
    steps = [generate(40, shape=(1024, 1024)), {"type": "correct"}, {"type": "bin"}, {"type": "crop", "rows": [0, 2]}]
    log = rig.run(steps, settings={"device": "cpu"}).log
    # On a loaded host the source can be late too, and then nothing is saturated.
    assert re.search(r"limited by (correct\+bin: busy \d+% of the time on the CPU|generate: it sets the pace)", log)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no use for two writers")
def test_slow_recording_is_told_how_many_writers_would_do(rig):
    """A slow reader of a pipe stands for a slow disk."""
    os.mkfifo(rig / "slow.raw")
    node, port = start_watched(rig, [generate(shape=(256, 256), rate=1000), write("slow.raw", overwrite=True)])
    with (rig / "slow.raw").open("rb") as pipe:
        wait_until(lambda: pipe.read(2**17) and (status(port)["limit"] or {}).get("writers"), "the advice")
        node.process.send_signal(signal.SIGINT)
        pipe.read()
    limit = node.finish().report["limit"]
    assert (limit["writers"] > 1, limit["steps"], limit["saturated"]) == (True, ["write"], True)
    assert f"'writers: {limit['writers']}' in an .h5 file would " in limit["reason"]
    assert limit["reason"] in node.log
