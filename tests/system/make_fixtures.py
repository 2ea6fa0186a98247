"""Keeps what a release stores and says on the wire, for test_released.py:

FRAMEWIRE_BIN=THAT/RELEASE/bin python3 tests/system/make_fixtures.py NAME
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from cable import Cable
from harness import ROOT, Rig, await_frames, new_address, random_frames, read, receive, send, write

FIXTURES = ROOT / "tests" / "fixtures"
FRAMES = random_frames((10, 40, 60), np.uint16)
SINKS = [
    *(write(f"out.{extension}") for extension in ("npy", "raw", "tif", "sigmf-meta", "h5")),
    write("bslz4.h5", compression="bslz4"),
    write("part-{part}.npy", frames_per_file=3),
    {"type": "stats", "path": "stats.csv"},
    {"type": "bin", "factor": 2},
    write("binned-{time}.npy"),
]


class Tap(Cable):
    """Notes all that passes, in order: which end said it, on which of a link's two connections, and the bytes."""

    def __init__(self, far_address):
        self.heard = []
        self.connection_of = {}
        super().__init__(far_address)

    def pass_on(self, data, source, sink):
        from_sender = sink.getpeername()[1] == self.far_port
        near = source if from_sender else sink
        if near not in self.connection_of:
            self.connection_of[near] = data[8]
        self.heard.append(["sender" if from_sender else "receiver", self.connection_of[near], data.hex()])
        sink.sendall(data)


def stream(sending, folder, killed):
    folder.mkdir()
    rig, address = Rig(folder), new_address("tcp")
    steps = [receive(address, slots=16), *SINKS]
    receiver = rig.start(steps).await_log("listening on")
    with Tap(address) as tap:
        source = read("in.npy", rate=2 if killed else 100, stream_name="scan", metadata={"kind": "sample"})
        sender = sending.start([source, send(tap.address, connections=1, checksum=not killed)])
        if killed:
            await_frames(folder / "out.npy", 5)
            for path in (*folder.glob("binned-*.npy"), folder / "stats.csv"):
                await_frames(path, 5)
            receiver.kill()
            tap.cut()
            shutil.copytree(folder, folder.with_name("left"))
            tap.heard.clear()
            receiver = rig.start(steps)
        sender.finish(), receiver.finish()
    (folder.parent / f"{folder.name}.json").write_text(json.dumps(tap.heard))


def without_owner(entry):
    if entry.name.endswith(".log"):
        return None
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main(name):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        np.save(folder / "in.npy", FRAMES)
        stream(Rig(folder), folder / "whole", killed=False)
        stream(Rig(folder), folder / "resumed", killed=True)
        with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as archive:
            for entry in ("in.npy", "whole", "whole.json", "left", "resumed.json"):
                archive.add(folder / entry, entry, filter=without_owner)


if __name__ == "__main__":
    main(sys.argv[1])
