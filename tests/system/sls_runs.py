"""What the tests of the sls step share."""

import numpy as np
from harness import read_stamps, wait_until, write
from sls_sender import Detector, pcap, raw_frames, records

OUT = write("out.npy", overwrite=True)
CPU = {"device": "cpu"}
ROWS = raw_frames(1, seed=99)[0, :4]
FRAMES = raw_frames(6)


def sls(**keys):
    return {"type": "sls", **keys}


def listen(rig, detector, after=(OUT,), **keys):
    return rig.start([sls(listen=detector.listen, **keys), *after], settings=CPU).await_log("listening on")


def play(rig, content, status=0, after=(OUT,), **keys):
    (rig / "in.pcap").write_bytes(content)
    return rig.run([sls(capture="in.pcap", **keys), *after], status=status, settings=CPU)


def feed(rig, way, sent, frames, **keys):
    """Runs the step on those packets, from a socket or a capture, until it has so many frames."""
    if way == "socket":
        detector = Detector(1 + max(port for port, _ in sent))
        node = listen(rig, detector, **keys)
        detector.send(sent)
        wait_until(detector.is_read, "the packets to be read")
        node.stop()
    else:
        node = play(rig, pcap(records(sent)), **keys)
    assert node.report["frames"]["offered"] == frames, node.log
    return node


def column(rig, name, path="out.npy"):
    return [int(row[name]) for row in read_stamps(rig / path)]


def counts(node):
    """Those that are not 0, but for the packets that were received."""
    summary = node.step("sls")["summary"]
    return {name.removeprefix("packets_"): n for name, n in summary.items() if n and name != "packets_received"}


def assert_frames(rig, expected):
    assert np.array_equal(np.load(rig / "out.npy"), expected)
