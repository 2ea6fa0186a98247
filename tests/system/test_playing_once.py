"""What `serve` does when a source on its own host has ended."""

import os
import time

import numpy as np
import pytest
from harness import await_frames, generate, new_address, random_frames, read, receive, send, wait_until, write
from watching import get, start_watched, status

FRAMES = random_frames((6, 8, 8), np.uint16)
IDLES = "idles until it is stopped"


@pytest.fixture(autouse=True)
def recording(rig):
    np.save(rig / "in.npy", FRAMES)


@pytest.mark.parametrize(
    ("source", "frames"), [(read("in.npy"), 6), (read("in.npy", loop=2), 12), (generate(6), 6), (generate(0), 0)]
)
def test_it_plays_once_and_idles(rig, source, frames):
    service, port = start_watched(rig, [source, write("{time}.raw")], command="serve")
    service.await_log(IDLES)
    # Longer than the pause before another try.
    time.sleep(1.2)
    assert [get(port, path) for path in ("/healthz", "/readyz")] == [(200, "ok\n"), (200, "waiting\n")]
    assert status(port)["frames"]["completed"] == frames
    assert [report["status"] for report in service.stop().reports] == ["ok"]


def test_a_file_that_is_cut_short_by_seconds_is_not_repeated(rig):
    service = rig.serve([read("in.npy", rate=1)], arguments=["--seconds", "0.1"])
    assert len(service.await_log(IDLES).stop().reports) == 1


def test_a_file_is_offered_until_its_receiver_has_it(rig):
    address = new_address("tcp")
    service = rig.serve([read("in.npy"), send(address, connect_timeout=0.3)])
    wait_until(lambda: len(service.reports) >= 2, "two tries")
    rig.run([receive(address), write("out.npy")])
    *failed, last = service.await_log(IDLES).stop().reports
    assert ({report["status"] for report in failed}, last["status"]) == ({"failed"}, "ok")
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


def test_a_file_that_proves_damaged_is_not_repeated(rig):
    np.save(rig / "in.npy", random_frames((2000, 64, 64), np.uint8))
    service = rig.serve([read("in.npy", rate=20, slots=2), write("out.npy")])
    await_frames(rig / "out.npy", 1)
    os.truncate(rig / "in.npy", 128)
    assert [report["status"] for report in service.await_log(IDLES).stop().reports] == ["failed"]


def test_each_writer_to_a_named_pipe_is_a_stream(rig):
    os.mkfifo(rig / "in.raw")
    service = rig.serve([read("in.raw", shape=[8, 8], dtype="u16", frames=6)])
    for streams in (1, 2, 3):
        service.await_log(f"stream {streams},")
        (rig / "in.raw").write_bytes(FRAMES.tobytes())
    wait_until(lambda: len(service.reports) == 3, "three streams")
    assert [report["frames"]["completed"] for report in service.stop().reports[:3]] == [6, 6, 6]


def test_a_file_that_loops_begins_again(rig):
    service = rig.serve([read("in.npy", loop=True, rate=100)], arguments=["--seconds", "0.1"])
    wait_until(lambda: len(service.reports) >= 3, "three streams")
    assert IDLES not in service.stop().log
