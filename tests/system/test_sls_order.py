"""The sls step, given lost, late, repeated and stray packets, and frame numbers that restart."""

import random

import numpy as np
import pytest
from harness import random_frames, read_rows
from sls_runs import FRAMES, OUT, ROWS, assert_frames, column, counts, play
from sls_sender import BAD, packet, packets, pcap, raw_frames, records, without


def test_a_missing_packet_is_no_data_for_later_steps(rig):
    lost = {0, 5, 130, 255}
    sent = [one for index, one in enumerate(packets(FRAMES[:2])) if index not in lost]
    after = [{"type": "stats", "path": "stats.jsonl"}, {"type": "accumulate", "frames": 2}, OUT]
    node = play(rig, pcap(records(sent)), after=after)
    valid = [frame[frame != BAD] for frame in without(FRAMES[:2], lost)]
    rows = read_rows(rig / "stats.jsonl")
    assert [(row["count"], row["sum"]) for row in rows] == [(one.size, one.sum(dtype=np.uint64)) for one in valid]
    assert column(rig, "missing_packets") == [4]
    assert (counts(node), node.step("sls")["incomplete"]) == ({"lost": 4}, 2)


def test_fill_and_drop(rig):
    content = pcap(records([one for index, one in enumerate(packets(FRAMES[:3])) if index != 200]))
    play(rig, content, fill=7)
    expected = without(FRAMES[:3], [200])
    assert_frames(rig, np.where(expected == BAD, 7, expected))
    node = play(rig, content, on_incomplete="drop", first_id=10)
    assert_frames(rig, FRAMES[[0, 2]])
    assert (column(rig, "frame"), node.report["frames"]["dropped"]) == ([10, 12], {"incomplete": 1})


@pytest.mark.parametrize("seed", range(4))
def test_under_loss_reordering_and_duplication_each_frame_is_exact_flagged_or_counted(rig, feed, seed):
    chance = random.Random(seed)
    interfaces, count, per_frame = 1 + seed % 2, 40, 16
    frames = without(raw_frames(count, seed=seed), [i for i in range(128 * count) if not 56 <= i % 128 < 72])
    sent = packets(frames, chance.randrange(2**40), interfaces, read_rows=64)
    gone = set(chance.sample(range(2, count - 2), 4))
    lost = {i for i in range(len(sent)) if i // per_frame in gone or chance.random() < 0.04}
    kept = [i for i in range(len(sent)) if i not in lost]
    twice = chance.sample(kept, 30)
    reach = per_frame * (0.1, 0.5, 1, 3)[seed]
    order = sorted(kept + twice, key=lambda i: i + chance.uniform(0, reach))
    node = feed([sent[i] for i in order], count, read_rows=64, window=8, deadline=60)
    ids = [n for n in range(count) if n not in gone]
    assert column(rig, "frame") == ids
    assert_frames(rig, without(frames, [i // per_frame * 128 + 56 + i % per_frame for i in lost])[ids])
    assert column(rig, "missing_packets") == [sum(i // per_frame == n for i in lost) for n in ids]
    assert node.report["frames"]["dropped"] == {"missing": 4}
    assert counts(node) == {"lost": len(lost), "repeated": 30}


def test_a_packet_beyond_the_window_is_late(rig, feed):
    sent = packets(FRAMES)
    sent.insert(700, sent.pop(3))
    node = feed(sent, 6, window=2)
    assert_frames(rig, without(FRAMES, [3]))
    assert counts(node) == {"lost": 1, "late": 1}


@pytest.mark.parametrize(("first", "then"), [(1, 1), (1000, 1), (2, 1), (5, 2**50), (2**50, 0)])
@pytest.mark.parametrize("interfaces", [1, 2])
def test_ids_go_on_when_frame_numbers_restart(rig, feed, first, then, interfaces):
    frames = raw_frames(9)
    node = feed(packets(frames[:5], first, interfaces) + packets(frames[5:], then, interfaces), 9, window=4)
    assert_frames(rig, frames)
    assert column(rig, "frame_number") == [*range(first, first + 5), *range(then, then + 4)]
    assert (counts(node), node.step("sls")["reconnects"]) == ({}, 1)


def test_a_restart_does_not_fill_an_old_frames_hole(rig, feed):
    sent = packets(FRAMES[:2])
    del sent[9]
    feed(sent + packets(FRAMES[2:]), 6)
    assert_frames(rig, without(FRAMES, [9]))


def test_the_same_bytes_are_new_frames_only_after_a_pause(rig):
    twice = records(2 * packets(FRAMES[:3]))
    assert counts(play(rig, pcap(twice))) == {"repeated": 384}
    assert_frames(rig, FRAMES[:3])
    assert counts(play(rig, pcap(twice, times=[i + i // 384 * 500_000 for i in range(768)]))) == {}
    assert_frames(rig, FRAMES[[0, 1, 2, 0, 1, 2]])


@pytest.mark.parametrize("again", [range(128, 384), range(0, 512, 3)], ids=["two_frames", "some_of_each"])
def test_duplicates_after_a_pause_are_no_new_frames(rig, again):
    sent = packets(FRAMES)
    made = records(sent[:512] + [sent[i] for i in again] + sent[512:])
    node = play(rig, pcap(made, times=[i + (i >= 512) * 500_000 for i in range(len(made))]))
    assert counts(node) == {"repeated": len(again)}
    assert_frames(rig, FRAMES)


def test_stray_packet_numbers_do_not_hide_that_a_module_has_two_ports(rig, feed):
    strays = [(0, packet(1, index, ROWS)) for index in (64, 100, 127)]
    assert counts(feed(strays + packets(FRAMES[:2], interfaces=2), 2)) == {"foreign": 3}
    assert_frames(rig, FRAMES[:2])


def test_a_long_gap_is_counted(rig, feed):
    node = feed(packets(FRAMES[:3]) + packets(FRAMES[3:], 50_004), 50_006)
    assert_frames(rig, FRAMES)
    assert column(rig, "frame") == [0, 1, 2, 50_003, 50_004, 50_005]
    assert node.report["frames"]["dropped"] == {"missing": 50_000}


@pytest.mark.parametrize("number", [0, 97, 104, 110, 5000, 2**62, 2**64 - 1])
def test_a_stray_frame_number_harms_no_frame(rig, feed, number):
    sent = packets(FRAMES, 100)
    for place in (len(sent), 200, 0):
        sent.insert(place, (0, packet(number, 3, ROWS)))
    node = feed(sent, 6)
    assert_frames(rig, FRAMES)
    assert sum(counts(node).values()) == 3
    assert "lost" not in counts(node)


def test_a_whole_stray_frame_harms_none(rig, feed):
    sent = packets(FRAMES, 100)
    node = feed(sent[:200] + packets(raw_frames(1, seed=5), 9000) + sent[200:], 6)
    assert_frames(rig, FRAMES)
    assert counts(node) == {"foreign": 128}


def test_a_module_that_is_out_of_step_does_not_take_the_stream(rig, feed):
    frames = raw_frames(6, 2)
    pairs = zip(packets(frames, 500), packets(frames, 1), strict=True)
    node = feed([own if own[0] == 0 else other for own, other in pairs], 6, modules=2)
    frames[:, 512:] = BAD
    assert_frames(rig, frames)
    assert "the same next frame number" in node.log


def test_bad_packets_are_counted_and_logged_sparingly(rig, feed):
    good = packet(2, 3, ROWS)
    bad = {
        "no JUNGFRAU's": [b"", b"x", good[:47], packet(2, 3, ROWS, kind=1), random_frames(8240, "u1").tobytes()],
        "shorter than": [good[:48], good[:-1]],
        "longer than": [good + b"x", good + bytes(500)],
        "another version": [packet(2, 3, ROWS, version=1)],
        "above 127": [packet(2, 128, ROWS), packet(2, 2**32 - 1, ROWS)],
        "another module": [packet(2, 3, ROWS, row=9)],
    }
    junk = [(0, datagram) for datagrams in bad.values() for datagram in datagrams]
    sent = packets(FRAMES[:3])
    node = feed(junk + sent[:130] + 5 * junk + sent[130:], 3)
    assert_frames(rig, FRAMES[:3])
    assert counts(node) == {"foreign": 6 * len(junk)}
    assert [node.log.count(words) for words in bad] == [1] * len(bad)
