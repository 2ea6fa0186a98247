"""Captures and scripts for packet_fuzzer.cpp."""

import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
from sls_sender import LINKS, packets, pcap, raw_frames, records

PACKETS, LEAP, PAUSE = range(3)


def script(*acts):
    return b"".join(struct.pack("BbBB", *act) for act in acts)


def pcapng(all_records):
    def block(kind, body):
        length = struct.pack("<I", 12 + len(body) + -len(body) % 4)
        return struct.pack("<I", kind) + length + body + bytes(-len(body) % 4) + length

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(1, struct.pack("<HHI", 1, 0, 0))
    return head + b"".join(block(6, struct.pack("<5I", 0, 0, 0, len(one), len(one)) + one) for one in all_records)


def packet_seeds():
    small = [(0, bytes(range(100)))]
    for link in LINKS:
        yield b"\0\0" + pcap([one for version in (4, 6) for one in records(small, link, version=version, mtu=96)], link)
    yield b"\0\0" + pcapng(records(small))
    yield b"\0\0" + pcap(records(packets(raw_frames(1), read_rows=8)))
    pause, leap, back = (PAUSE, 0, 20, 20), (LEAP, 1, 0, 30), (LEAP, -3, 0, 0)
    one_port, two_ports = [(PACKETS, 1, 63, 1)], [(PACKETS, 1, 63, 0), (PACKETS, 0, 0, 4)]
    for choice, frame in ((1, one_port), (1, two_ports), (2, [(PACKETS, 1, 0, 7)])):
        for settings in (3, 0x45):
            yield bytes([choice, settings]) + script(*4 * frame, pause, back, *4 * frame, leap, *3 * frame, pause)
