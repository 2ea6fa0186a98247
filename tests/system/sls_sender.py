"""A JUNGFRAU's packets, written from slsDetectorPackage's description, and captures of them."""

import socket
import struct
from pathlib import Path

import numpy as np
from harness import PORTS, wait_until

HEADER = struct.Struct("<QIIQQHHHHIHBB")
BAD = 0xFFFF


def raw_frames(count, modules=1, seed=1):
    """No word is 0xFFFF, so that one in a result was filled in."""
    return np.random.default_rng(seed).integers(0, BAD, (count, 512 * modules, 1024), np.uint16)


def packet(number, index, rows, row=0, column=0, module_id=42, kind=3, version=2):
    bunch, ticks = (7 * number + 1) % 2**64, 5000 * number % 2**40
    return (
        HEADER.pack(number, 100, index, bunch, ticks, module_id, row, column, 0, 1, 0, kind, version) + rows.tobytes()
    )


def packets(frames, first=1, interfaces=1, read_rows=512, positions=None):
    """(port's index, datagram) for each frame in turn, and in each from the top."""
    made = []
    per_port = 128 // interfaces
    for number, frame in enumerate(frames, first):
        for place, rows in enumerate(frame.reshape(-1, 4, 1024)):
            if 256 - read_rows // 2 <= place % 128 * 4 < 256 + read_rows // 2:
                port, index = divmod(place, per_port)
                made.append((port, packet(number, index, rows, *(positions[port] if positions else (port, 0)))))
    return made


def without(frames, lost):
    """What the frames are like without the packets of those indices."""
    result = frames.copy()
    result.reshape(-1, 4, 1024)[sorted(lost)] = BAD
    return result


def free_udp_port():
    while True:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("127.0.0.1", next(PORTS)))
            except OSError:
                continue
            return probe.getsockname()[1]


class Detector:
    """It sends no faster than its packets are read, so that a socket of any size loses none."""

    def __init__(self, ports=1):
        self.ports = [free_udp_port() for _ in range(ports)]
        self.listen = [f"udp://127.0.0.1:{port}" for port in self.ports]

    def is_read(self):
        rows = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
        return all(int(row[4].split(":")[1], 16) == 0 for row in rows if int(row[1][-4:], 16) in self.ports)

    def send(self, sent, source="127.0.0.1", burst=12):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.bind((source, 0))
            for count, (port, datagram) in enumerate(sent, 1):
                sender.sendto(datagram, ("127.0.0.1", self.ports[port]))
                if burst and count % burst == 0 and not any(self.is_read() for _ in range(20)):
                    wait_until(self.is_read, "the packets to be read")


def checksum(data):
    total = int(np.frombuffer(data + b"\0" * (len(data) % 2), ">u2").sum(dtype=np.uint64)) % 0xFFFF
    return 0xFFFF - total


def ip_packets(datagram, port=50001, version=4, mtu=9000, identity=0, source=None):
    """One, or its fragments."""
    family, ends = (socket.AF_INET, "192.0.2.") if version == 4 else (socket.AF_INET6, "2001:db8::")
    addresses = socket.inet_pton(family, source or ends + "7") + socket.inet_pton(family, ends + "1")
    length = 8 + len(datagram)
    head = struct.pack(">HHH", 32410, port, length)
    # Whole ones have a wrong checksum, as where the NIC fills it in after the capture.
    covered = addresses + struct.pack(">HH", 17, length) + head + datagram
    udp = head + struct.pack(">H", checksum(covered) if length + 48 > mtu else 1) + datagram
    step = (mtu - 48) // 8 * 8
    for offset in range(0, length, step):
        part, more = udp[offset : offset + step], offset + step < length
        if version == 4:
            words = 0x45, 0, 20 + len(part), identity % 65536, more << 13 | offset // 8, 64, 17, 0
            yield struct.pack(">BBHHHBBH", *words) + addresses + part
        else:
            fragment = struct.pack(">BBHI", 17, 0, offset | more, identity) if length > step else b""
            words = 6 << 28, len(fragment) + len(part), 44 if fragment else 17, 64
            yield struct.pack(">IHBB", *words) + addresses + fragment + part


def ether_type(ip):
    return b"\x08\x00" if ip[0] >> 4 == 4 else b"\x86\xdd"


# The link type, and what makes a record of an IP packet.
LINKS = {
    "ethernet": (1, lambda ip: bytes(12) + ether_type(ip) + ip),
    "with_fcs": (1, lambda ip: bytes(12) + ether_type(ip) + ip + b"\xde\xad\xbe\xef"),
    "vlans": (1, lambda ip: bytes(12) + b"\x88\xa8\0\5\x81\0\0\7" + ether_type(ip) + ip),
    "cooked": (113, lambda ip: bytes(14) + ether_type(ip) + ip),
    "cooked2": (276, lambda ip: ether_type(ip) + bytes(18) + ip),
    "loopback": (0, lambda ip: struct.pack("<I", 2 if ip[0] >> 4 == 4 else 30) + ip),
    "raw": (101, lambda ip: ip),
}


def records(sent, link="ethernet", **options):
    return [
        LINKS[link][1](ip)
        for identity, (port, datagram) in enumerate(sent)
        for ip in ip_packets(datagram, 50001 + port, identity=identity, **options)
    ]


def pcap(all_records, link="ethernet", snap=262144, order="<", times=None):
    """By default a record comes each microsecond, from 1,700,000,000 s on."""
    parts = [struct.pack(order + "IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, LINKS[link][0])]
    for index, record in enumerate(all_records):
        seconds, micro = divmod(1_700_000_000_000_000 + (times[index] if times else index), 1_000_000)
        parts += struct.pack(order + "IIII", seconds, micro, len(record[:snap]), len(record)), record[:snap]
    return b"".join(parts)
