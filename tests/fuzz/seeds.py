"""Writes inputs for each fuzzer to start from: seeds.py FOLDER."""

import json
import struct
import sys
from pathlib import Path

import numpy as np

CONFIGS = Path(__file__).resolve().parents[2] / "config"


def message(kind, layout="", *fields):
    body = struct.pack("<" + layout, *fields)
    return struct.pack("<IIQ", kind, len(body), 1) + body


def conversations(features):
    hello = message(
        1, "4sHH16sQQIIIBBH4IHHI3H28x", b"FWIR", 1, 1, b"", 0, 9, features, 0, 0, 3, 2, 1, 2, 3, 0, 0, 0, 1, *[0] * 4
    )
    floor = [message(17, "QQQH", 0, 0, 0, 0)] if features & 2 else []
    credits = [message(4, "QQQIIII24x", 1, n, n, n, 0, 6, 0) for n in range(3)]
    accept = message(2, "HHIIII16x", 1, 1, features | 2, 0, 3, 0)
    to_sender = [
        accept,
        message(17, "QQQH", 0, 0, 0, 0),
        *credits,
        message(5, "QQQ", 1, 0, 1),
        message(16, "QQQH", 1, 1, 4, 0),
    ]
    frames = [message(10, "QQQ", n, n, 0) for n in range(2)]
    to_receiver = [
        *floor,
        message(8),
        *floor,
        *frames,
        message(6, "QQH", 2, 5, 0),
        message(9, "QQQQBH", 2, 7, 5, 0, 0, 0),
    ]
    return [hello, message(7, "Q", 0)], [*to_sender, message(12, "Q", 0), message(13, "QQ", 0, 2)], to_receiver


def files():
    for mode in (0, 3, 12, 101):
        yield b"\0" + struct.pack("<4i1008x", 3, 2, 2, mode) + bytes(48)
    fields = {"core:datatype": "ci32_be", "core:num_channels": 2, "core:trailing_bytes": 8, "core:offset": 1}
    fields |= {"core:sample_rate": 1e6, "framewire:frame_shape": [1, 2], "framewire:radar": {"carrier_hz": 1}}
    captures = [{"core:sample_start": 3, "core:header_bytes": 8, "core:frequency": 5}]
    yield b"\1" + json.dumps({"global": fields, "captures": captures}).encode()
    for choice in (2, 4, 5):
        yield struct.pack(">BQII", choice, 16, 16, 18) + b"\xf0\1" + bytes(16)


def main(folder):
    for name in ("message", "npy", "file", "config"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for features in range(8):
        for role, messages in enumerate(conversations(features)):
            (folder / "message" / f"{role}-{features}").write_bytes(bytes([8 * role + features]) + b"".join(messages))
    for number, dtype in enumerate(["u1", ">i2", "c8", "?", [("re", "i2"), ("im", "i2")]]):
        np.save(folder / "npy" / f"{number}.npy", np.ones((2, 3, 4), dtype))
    for number, content in enumerate(files()):
        (folder / "file" / str(number)).write_bytes(content)
    for config in CONFIGS.glob("*.yaml"):
        (folder / "config" / config.name).write_text(
            config.read_text() + "\n!send.on_full=drop_oldest" * ("type: send" in config.read_text())
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
