"""Streams with any IDs, times, gaps and attributes, and what recordings of them hold."""

import csv
import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from files import module
from harness import free_port, read, receive, write
from test_wire import ACCEPT, CREDITS, END, EPOCH, GAP, HELLO, TOTALS, Sender, text

CI16 = np.dtype([("re", "<i2"), ("im", "<i2")])
TYPE_CODES = {np.dtype("u1"): 1, np.dtype("u2"): 3, np.dtype("u4"): 5, np.dtype("f4"): 7, CI16: 11}
EXTENSIONS = ["h5", "npy", "tif", "raw", "sigmf-meta"]


def text_map(entries):
    return struct.pack("<H", len(entries)) + b"".join(text(key) + text(value) for key, value in entries.items())


@dataclass
class Stream:
    """`plan` has, for each ID in turn, None for the next frame or the reason for a gap; or the IDs in any order."""

    frames: np.ndarray
    plan: list | dict
    first_id: int = 100
    name: str = "scan é"
    labels: dict = field(default_factory=lambda: {"kind": "sample", "note": 'a "b", c'})
    attributes: dict = field(default_factory=dict)
    missing_bands: dict = field(default_factory=dict)
    length: int | None = None

    def __post_init__(self):
        self.fates = self.plan if isinstance(self.plan, dict) else dict(enumerate(self.plan, self.first_id))
        self.ids = [one for one, reason in self.fates.items() if reason is None]
        self.gaps = {one: reason for one, reason in self.fates.items() if reason}
        self.times = [1_700_000_000_123_456_789 + 1_000_003 * one for one in self.ids]
        assert len(self.ids) == len(self.frames)

    def hello(self):
        shape = self.frames.shape[1:]
        body = struct.pack("<4sHH16sQQI", b"FWIR", 1, 1, b"i" * 16, self.first_id, self.length or len(self.fates), 0)
        body += struct.pack("<IIBBH", 60000, 0, TYPE_CODES[self.frames.dtype], len(shape), 0)
        body += struct.pack("<4IHHI", *(*shape, 0, 0, 0)[:4], 0, 1, 0)
        return body + text(self.name) + text_map(self.labels) + text_map(self.attributes)

    def play(self, rig, steps, **options):
        """Sends it to a node with those steps."""
        port = free_port()
        node = rig.start([receive(f"tcp://127.0.0.1:{port}", slots=8), *steps], **options).await_log("listening on")
        sender = Sender(port)
        sender.send(HELLO, self.hello())
        sender.expect(ACCEPT)
        for one, reason in self.gaps.items():
            sender.send(GAP, struct.pack("<QQ", one, 1) + text(reason))
        for one, time, frame in zip(self.ids, self.times, self.frames, strict=True):
            while not sender.credits:
                sender.expect(CREDITS)
            header = (EPOCH, sender.credits.pop(0)[0], one, time, 0, frame.nbytes, self.missing_bands.get(one, 0))
            sender.data[0].sendall(struct.pack("<QQQqQIIII", *header, 0, frame.nbytes) + frame.tobytes())
        sender.send(END, struct.pack("<QQQQB", len(self.ids), len(self.fates), len(self.gaps), 0, 0) + text(""))
        sender.expect(TOTALS)
        sender.close()
        return node.finish()


def each_id(rows):
    gaps = [(one, reason) for first, count, reason in rows for one in range(int(first), int(first) + int(count))]
    assert len(gaps) == len(dict(gaps)), "an ID is listed twice"
    return dict(gaps)


def listed_gaps(path):
    """The reason for each ID that a recording lists as a gap."""
    if path.suffix == ".h5":
        with module("h5py").File(path) as file:
            return each_id((first, count, why.decode()) for first, count, why in file["entry/framewire/gaps"][()])
    gaps = Path(f"{path}.gaps.csv")
    return each_id(list(csv.reader(gaps.read_text().splitlines()))[1:]) if gaps.exists() else {}


def contents(path):
    """All that a NeXus recording says of its stream, as h5py finds it."""
    with module("h5py").File(path) as file:
        data, own = file["entry/data"], file["entry/framewire"]
        return {
            "format": (data["data"].shape[1:], data["data"].dtype),
            "frames": [frame.tobytes() for frame in data["data"][()]],
            "ids": data["frame"][()].tolist(),
            "times": data["time_ns"][()].tolist(),
            "missing_bands": data["missing_bands"][()].tolist() if "missing_bands" in data else None,
            "gaps": listed_gaps(path),
            "name": file["entry/title"][()].decode(),
            "labels": json.loads(own["metadata"][()]),
            "attributes": json.loads(own["attributes"][()]),
            "first_id": int(own["first_id"][()]),
            "expected_frames": int(own["expected_frames"][()]),
        }


def replayed(rig, path, **keys):
    """What a read gives, with its `node`."""
    node = rig.run([read(path, **keys), write("replayed.h5", overwrite=True)])
    return contents(rig / "replayed.h5") | {"node": node}
