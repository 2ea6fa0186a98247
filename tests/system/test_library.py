"""The C++ library's examples, and the docs that show every example."""

import json
import re

import numpy as np
import pytest
from harness import BIN, ROOT, new_address, output_of, random_frames, read, receive, send, write


def test_the_sender(rig, address):
    receiver = rig.start([receive(address), write("out.npy")])
    assert output_of(rig.launch(BIN / "example_send", address)) == "100 frames have arrived\n"
    receiver.finish()
    expected = (np.arange(100)[:, None] + np.arange(480 * 640)).astype(np.uint16).reshape(100, 480, 640)
    assert np.array_equal(np.load(rig / "out.npy"), expected)


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_the_receiver(rig, address):
    frames = random_frames((40, 33, 50), np.uint16)
    np.save(rig / "in.npy", frames)
    receiver = rig.launch(BIN / "example_receive", address)
    sender = rig.run([read("in.npy", slots=1), send(address)])
    assert output_of(receiver).splitlines() == [f"{index} {frame.sum()}" for index, frame in enumerate(frames)]
    assert sender.report["frames"]["completed"] == 40


def test_a_failure_is_an_exception(rig):
    np.save(rig / "in.npy", random_frames((2, 3, 4), np.float32))
    address = new_address("tcp")
    receiver = rig.launch(BIN / "example_receive", address)
    rig.run([read("in.npy"), send(address)], status=2)
    assert "the sender's are 3 x 4 f32" in output_of(receiver, 1)


def test_running_a_config(rig):
    frames = random_frames((5, 6, 7), np.int32)
    np.save(rig / "in.npy", frames)
    report = json.loads(output_of(rig.launch(BIN / "example_run", rig.config([read("in.npy"), write("out.npy")]))))
    assert (report["status"], report["frames"]["completed"]) == ("ok", 5)
    assert np.array_equal(np.load(rig / "out.npy"), frames)


@pytest.mark.parametrize(
    ("steps", "user"),
    [
        ([{"type": "from_program", "shape": [2], "dtype": "u8"}], "Sender"),
        ([{"type": "generate", "shape": [2]}, {"type": "to_program"}], "Receiver"),
    ],
)
def test_the_command_has_no_program_to_join(rig, steps, user):
    assert f"with the library's {user}" in rig.run(steps, status=2).log


def test_the_docs_show_the_examples_as_they_are():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    shown = dict(re.findall(r"\(\.\./examples/([^)]+)\):\n\n```\w*\n(.*?)```", pages, re.DOTALL))
    assert {"send.cpp", "invert.cpp", "edges.cu", "receive.py"} <= set(shown)
    for name, text in shown.items():
        assert text == (ROOT / "examples" / name).read_text(), name
