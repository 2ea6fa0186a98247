"""The receiver of UDP packets on capture files."""

import gzip
import io
import random

import numpy as np
import pytest
from files import module
from sls_runs import FRAMES, assert_frames, column, counts, play
from sls_sender import BAD, LINKS, packets, pcap, records, without


def test_a_capture_waits_for_slots(rig):
    assert counts(play(rig, pcap(records(packets(FRAMES))), slots=1)) == {}
    assert_frames(rig, FRAMES)


@pytest.mark.parametrize(
    ("link", "options"),
    [(link, {"version": 4 + 2 * (i % 2)}) for i, link in enumerate(LINKS)]
    + [("ethernet", {"version": version, "mtu": 1500}) for version in (4, 6)],
)
def test_link_layers_and_fragments_among_other_traffic(rig, link, options):
    made = records(packets(FRAMES[:2]), link, **options)
    tcp = bytes([0x45, 0, 0, 40, 0, 0, 0, 0, 64, 6]) + bytes(30)
    others = [b"", bytes(13), bytes(12) + b"\x08\x06" + bytes(28), LINKS[link][1](tcp), *records([(9, b"name?")], link)]
    chance = random.Random(2)
    mixed = sorted(enumerate(made), key=lambda one: one[0] + chance.uniform(0, 20))
    node = play(rig, pcap(others + [record for _, record in mixed] + others, link))
    assert_frames(rig, FRAMES[:2])
    assert counts(node) == {"foreign": 2}


def test_fragments_of_two_datagrams_with_one_id_are_not_joined(rig):
    pieces = [records([one], mtu=1500) for one in packets(FRAMES[:1])]
    del pieces[5][0]
    pieces[9].insert(2, pieces[9][1])
    play(rig, pcap([record for datagram in pieces for record in datagram]))
    missing = np.flatnonzero(np.load(rig / "out.npy").reshape(128, -1)[:, 0] == BAD)
    assert list(missing) == [5]
    assert_frames(rig, without(FRAMES[:1], missing))


@pytest.mark.parametrize("form", ["big_endian", "gzip", "pcapng", "unkept_snap_length", "nanoseconds"])
def test_forms_of_capture_files(rig, form):
    made = records(packets(FRAMES[:2]))
    if form in ("big_endian", "gzip"):
        content = pcap(made, order=">") if form == "big_endian" else gzip.compress(pcap(made), 1)
    else:
        dpkt, file = module("dpkt"), io.BytesIO()
        if form == "pcapng":
            writer = dpkt.pcapng.Writer(file, snaplen=65535)
        else:
            writer = dpkt.pcap.Writer(file, snaplen=1500, nano=form == "nanoseconds")
        for index, record in enumerate(made):
            writer.writepkt(record, 1_700_000_000 + index // 128 / 4)
        content = file.getvalue()
    play(rig, content)
    assert_frames(rig, FRAMES[:2])
    start, step = 1_700_000_000 * 10**9, 128_000 if form in ("big_endian", "gzip") else 250_000_000
    assert column(rig, "time_ns") == [start, start + step]


def test_a_capture_that_is_cut_gives_what_it_has(rig):
    node = play(rig, pcap(records(packets(FRAMES[:2])))[:-5000])
    assert "ends within a packet" in node.log
    assert_frames(rig, without(FRAMES[:2], [255]))


def test_captures_that_cannot_be_used(rig):
    made = records(packets(FRAMES[:2]))
    whole = pcap(made)
    damaged = pcap(made[:128]) + b"\xff" * 16 + whole
    for content, keys, message in [
        (pcap(made, snap=96), {}, "tcpdump -s 0"),
        (pcap([]), {}, "has no UDP packet"),
        (whole, {"ports": 9}, "no UDP packet to one of 'ports'"),
        (whole, {"frames": 3}, "ends before the 3 frames asked for"),
        (damaged, {}, "beyond its first 128 packets"),
        (b"", {}, "is no pcap or pcapng file"),
        (b"some text, that is long enough for a header", {}, "is no pcap or pcapng file"),
        (whole[:20] + b"\x69\0\0\0", {}, "has the link type IEEE802_11"),
    ]:
        assert message in play(rig, content, status=2, after=[{"type": "stats"}], **keys).log


def test_frames_ends_a_capture_early(rig):
    sent = packets(FRAMES)
    del sent[130]
    assert counts(play(rig, pcap(records(sent)), frames=2)) == {"lost": 1}
    assert_frames(rig, without(FRAMES[:2], [130]))
