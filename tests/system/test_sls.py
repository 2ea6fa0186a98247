"""The sls step and the receiver of UDP packets, on loopback and on captures."""

import csv
import gzip
import io
import json
import os
import random
import signal
import sys
import time
import zlib

import numpy as np
import pytest
from files import module
from harness import (
    DATA,
    PATIENCE,
    await_frames,
    frames_in,
    new_address,
    random_frames,
    read_rows,
    receive,
    refusal,
    send,
    status_of,
    wait_until,
    write,
)
from network import Network
from sls_sender import BAD, LINKS, Detector, packet, packets, pcap, raw_frames, records, without
from watching import metrics, start_watched

OUT = write("out.npy", overwrite=True)
CPU = {"device": "cpu"}
ROWS = raw_frames(1, seed=99)[0, :4]
FRAMES = raw_frames(6)
SET_MTU = """
import fcntl, socket, struct
SIOCSIFMTU = 0x8922
fcntl.ioctl(socket.socket(), SIOCSIFMTU, struct.pack("16si20x", b"lo", 1500))
"""


def sls(**keys):
    return {"type": "sls", **keys}


def listen(rig, detector, after=(OUT,), **keys):
    return rig.start([sls(listen=detector.listen, **keys), *after], settings=CPU).await_log("listening on")


def play(rig, content, status=0, after=(OUT,), **keys):
    (rig / "in.pcap").write_bytes(content)
    return rig.run([sls(capture="in.pcap", **keys), *after], status=status, settings=CPU)


@pytest.fixture(params=["socket", "capture"])
def feed(request, rig):
    """Runs the step on those packets until it has so many frames."""

    def on_socket(sent, frames, **keys):
        detector = Detector(1 + max(port for port, _ in sent))
        node = listen(rig, detector, **keys)
        detector.send(sent)
        wait_until(detector.is_read, "the packets to be read")
        return checked(node.stop(), frames)

    def on_capture(sent, frames, **keys):
        return checked(play(rig, pcap(records(sent)), **keys), frames)

    def checked(node, frames):
        assert node.report["frames"]["offered"] == frames, node.log
        return node

    return on_socket if request.param == "socket" else on_capture


def column(rig, name, path="out.npy"):
    with (rig / f"{path}.frames.csv").open() as file:
        return [int(row[name]) for row in csv.DictReader(file)]


def counts(node):
    """Those that are not 0, but for the packets that were received."""
    summary = node.step("sls")["summary"]
    return {name.removeprefix("packets_"): n for name, n in summary.items() if n and name != "packets_received"}


def freeze(node):
    node.process.send_signal(signal.SIGSTOP)
    os.waitpid(node.process.pid, os.WUNTRACED)


def assert_frames(rig, expected):
    assert np.array_equal(np.load(rig / "out.npy"), expected)


@pytest.mark.parametrize("interfaces", [1, 2])
def test_recorded_frames_come_through_with_their_crc32(rig, feed, interfaces):
    if not (DATA / "imaging").exists():
        pytest.skip(f"no sample files in {DATA}")
    for case in json.loads((DATA / "imaging/expected.json").read_text())["jungfrau"]["cases"]:
        with module("h5py").File(DATA / "imaging" / case["raw"]) as file:
            frames = file[case["dataset"]][:]
        feed(packets(frames, interfaces=interfaces), len(frames))
        assert [zlib.crc32(frame) for frame in np.load(rig / "out.npy")] == [one["crc32"] for one in case["frames"]]


@pytest.mark.parametrize(("modules", "interfaces"), [(1, 1), (1, 2), (2, 1), (3, 2)])
def test_modules_are_bands_whatever_the_order_of_packets(rig, feed, modules, interfaces):
    frames = raw_frames(3, modules)
    sent = packets(frames, 1000, interfaces)
    random.Random(1).shuffle(sent)
    node = feed(sent, 3, modules=modules)
    assert_frames(rig, frames)
    assert counts(node) == {}
    assert node.step("sls")["summary"]["packets_received"] == len(sent)
    assert column(rig, "frame") == [0, 1, 2]
    assert column(rig, "missing_packets") == [0, 0, 0]
    assert column(rig, "frame_number") == [1000, 1001, 1002]
    assert column(rig, "bunch_id") == [7001, 7008, 7015]
    assert column(rig, "timestamp_ns") == [500_000_000, 500_500_000, 501_000_000]
    assert (column(rig, "exposure_ns"), column(rig, "daq_info")) == ([10_000] * 3, [1] * 3)


def test_modules_that_share_a_port_go_down_each_column(rig, feed):
    frames = raw_frames(2, 4)
    sent = packets(frames, positions=[(0, 0), (1, 0), (0, 1), (1, 1)])
    feed([(0, datagram) for _, datagram in reversed(sent)], 2, modules=4)
    assert_frames(rig, frames)


def test_modules_that_share_a_place_go_by_port_and_then_by_id(rig):
    frames = raw_frames(2, 2)
    sent = packets(frames, interfaces=2, positions=[(0, 0, 9), (1, 0, 9), (0, 0, 7), (1, 0, 7)])
    play(rig, pcap(records(sent)), modules=2)
    assert_frames(rig, frames)
    on_one_port = pcap(records([(0, datagram) for _, datagram in sent]))
    play(rig, on_one_port, modules=2)
    assert_frames(rig, np.roll(frames, 512, axis=1))
    assert "set 'modules: 2'" in play(rig, on_one_port, status=2).log


def test_first_frames_that_are_cut_short_are_not_taken_for_halves(rig):
    lost = {i for i in range(4 * 128) if i % 128 >= 25}
    sent = [one for i, one in enumerate(packets(FRAMES)) if i not in lost]
    detector = Detector()
    node = listen(rig, detector, frames=6)
    detector.send(sent[:100])
    node.await_log("rows 0 to")
    detector.send(sent[100:])
    assert counts(node.finish()) == {"lost": len(lost)}
    assert_frames(rig, without(FRAMES, lost))


def test_the_two_ports_of_a_module_may_be_listed_either_way(rig, feed):
    feed([(1 - port, datagram) for port, datagram in packets(FRAMES[:2], interfaces=2)], 2)
    assert_frames(rig, FRAMES[:2])


def test_ports_choose_and_order_a_captures_modules(rig):
    frames = raw_frames(2, 3)
    node = play(rig, pcap(records(packets(frames))), modules=2, ports=[50003, 50001])
    assert_frames(rig, np.concatenate([frames[:, 1024:], frames[:, :512]], axis=1))
    assert counts(node) == {}


def test_a_silent_module_is_filled_in(rig, feed):
    frames = raw_frames(2, 3)
    feed([one for one in packets(frames) if one[0] != 1], 2, modules=3)
    frames[:, 512:1024] = BAD
    assert_frames(rig, frames)
    assert column(rig, "missing_packets") == [128, 128]


def test_two_modules_are_not_taken_for_the_halves_of_one(rig):
    detector = Detector(2)
    node = listen(rig, detector)
    detector.send(packets(raw_frames(1, 2)), burst=4)
    assert "set 'modules: 2'" in node.finish(2).log
    assert node.report["frames"]["completed"] == 0


@pytest.mark.parametrize(
    ("positions", "keys", "message"),
    [
        ([(0, 0), (2, 0), (1, 0), (3, 0)], {"modules": 2, "ports": [50001, 50002, 50003, 50004]}, "not halves of one"),
        ([(0, 0), (1, 0), (0, 1), (1, 1)], {"modules": 3}, "only 4 of 6 ports send"),
        (None, {}, "set 'modules: 2'"),
    ],
)
def test_a_layout_that_would_misplace_rows_is_refused(rig, positions, keys, message):
    sent = packets(raw_frames(1, 2), interfaces=2, positions=positions)
    assert message in play(rig, pcap(records(sent)), status=2, **keys).log


@pytest.mark.parametrize(("interfaces", "rows"), [(1, 8), (2, 8), (2, 200)])
def test_partial_readout(rig, feed, interfaces, rows):
    frames = raw_frames(3, 2)
    node = feed(packets(frames, interfaces=interfaces, read_rows=rows), 3, modules=2, read_rows=rows)
    modules = frames.reshape(-1, 512, 1024)
    modules[:, : 256 - rows // 2] = modules[:, 256 + rows // 2 :] = BAD
    assert_frames(rig, frames)
    assert (column(rig, "missing_packets"), counts(node)) == ([0, 0, 0], {})


def test_partial_readout_that_the_config_lacks_is_flagged_and_explained(rig):
    node = play(rig, pcap(records(packets(FRAMES[:3], read_rows=64))))
    assert "set 'read_rows: 64'" in node.log
    assert column(rig, "missing_packets") == [112] * 3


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


def test_the_geometry_needs_no_pixel_size(rig):
    place = {"distance_m": 0.1, "beam_center_x": 500, "beam_center_y": 200}
    found = []
    for geometry in (place, {**place, "pixel_size_m": 75e-6}, {**place, "pixel_size_m": 50e-6}):
        play(rig, pcap(records(packets(FRAMES[:1]))), geometry=geometry)
        found.append(status_of(rig / "out.npy")["attributes"])
    assert found[0] == found[1] != found[2]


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


def test_packets_that_were_read_to_a_wrong_place_are_moved(rig):
    """A backlog is read in full batches, each on the guess that its packets are in order."""
    detector = Detector()
    node = listen(rig, detector, frames=6, deadline=0.05)
    sent = packets(FRAMES)
    detector.send(sent[:128])
    await_frames(rig / "out.npy", 1)
    sent[140], sent[143], sent[254], sent[257] = sent[143], sent[140], sent[257], sent[254]
    extras = {390: sent[388], 520: (0, b"short"), 600: (0, sent[600][1] + b"long")}
    rest = [one for i in range(128, 768) for one in (extras.get(i), sent[i]) if one and i != 450]
    for start in range(0, len(rest), 12):
        freeze(node)
        detector.send(rest[start : start + 12], burst=0)
        node.process.send_signal(signal.SIGCONT)
        wait_until(detector.is_read, "the packets to be read")
    assert counts(node.finish()) == {"lost": 1, "repeated": 1, "foreign": 2}
    assert_frames(rig, without(FRAMES, [450]))


def test_a_packet_beyond_the_window_is_late(rig, feed):
    sent = packets(FRAMES)
    sent.insert(700, sent.pop(3))
    node = feed(sent, 6, window=2)
    assert_frames(rig, without(FRAMES, [3]))
    assert counts(node) == {"lost": 1, "late": 1}


def test_the_deadline_runs_once_a_later_frame_has_begun(rig):
    detector = Detector()
    node = listen(rig, detector, deadline=0.05, frames=3)
    sent = packets(FRAMES[:3])
    detector.send(sent[:100])
    time.sleep(1.3)
    assert frames_in(rig / "out.npy") == 0
    detector.send(sent[100:255] + sent[256:260])
    await_frames(rig / "out.npy", 2)
    detector.send(sent[255:256] + sent[260:])
    assert counts(node.finish()) == {"lost": 1, "late": 1}
    assert_frames(rig, without(FRAMES[:3], [255]))


def test_a_last_frame_that_lacks_a_packet_goes_on_in_the_end(rig):
    detector = Detector()
    node = listen(rig, detector, frames=2)
    detector.send(packets(FRAMES[:2])[:-1])
    assert node.finish().report["status"] == "ok"
    assert_frames(rig, without(FRAMES[:2], [255]))


def test_a_stop_takes_what_has_reached_the_host(rig):
    detector = Detector()
    node = listen(rig, detector)
    sent = packets(FRAMES[:3])
    detector.send(sent[:250])
    await_frames(rig / "out.npy", 1)
    freeze(node)
    detector.send(sent[250:256], burst=0)
    node.process.send_signal(signal.SIGTERM)
    node.process.send_signal(signal.SIGCONT)
    assert counts(node.finish()) == {}
    assert_frames(rig, FRAMES[:2])


def test_a_timeout_ends_the_stream_and_counts_the_rest(rig):
    detector = Detector()
    node = listen(rig, detector, frames=5, timeout=0.5)
    detector.send(packets(FRAMES[:2]))
    assert node.finish().report["frames"]["dropped"] == {"missing": 3}
    assert_frames(rig, FRAMES[:2])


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


def test_allow(rig):
    detector = Detector()
    node = listen(rig, detector, allow="127.0.0.2", frames=1)
    detector.send(packets(FRAMES[1:2]))
    detector.send(packets(FRAMES[:1]), source="127.0.0.2")
    assert counts(node.finish()) == {"foreign": 128}
    assert "from 127.0.0.1 that is from an address that 'allow' does not list" in node.log
    assert_frames(rig, FRAMES[:1])
    both = records(packets(FRAMES[1:2]), source="198.51.100.1") + records(packets(FRAMES[2:3]))
    play(rig, pcap(both), allow="192.0.2.0/24")
    assert_frames(rig, FRAMES[2:3])


def test_the_sockets_own_drops_are_counted_and_in_the_metrics(rig):
    detector = Detector()
    node, port = start_watched(rig, [sls(listen=detector.listen, buffer_mib=1, deadline=0.05), OUT])
    node.await_log("listening on")
    sent = packets(FRAMES)
    detector.send(sent[:128])
    await_frames(rig / "out.npy", 1)
    freeze(node)
    detector.send(sent[128:640], burst=0)
    node.process.send_signal(signal.SIGCONT)
    wait_until(detector.is_read, "the packets to be read")
    detector.send(sent[640:])
    lost = 'packets_total{step="sls",fate="lost"}'
    drops = 'socket_drops_total{step="sls"}'
    wait_until(lambda: (now := metrics(port))[lost] == now[drops] > 0, "the metrics")
    figures = counts(node.stop())
    assert figures["lost"] == figures["socket_drops"] > 128
    assert "raise 'buffer_mib'" in node.log


def test_a_capture_waits_for_slots(rig):
    assert counts(play(rig, pcap(records(packets(FRAMES))), slots=1)) == {}
    assert_frames(rig, FRAMES)


def test_a_full_ring_drops_whole_frames(rig):
    detector, address = Detector(), new_address("shm")
    receiver = rig.start([receive(address, slots=1), OUT], settings=CPU)
    node = listen(rig, detector, [send(address)], slots=2, buffer_mib=1)
    frames = raw_frames(8)
    sent = packets(frames)
    detector.send(sent[:128])
    await_frames(rig / "out.npy", 1)
    freeze(receiver)
    for one in sent[128:]:
        detector.send([one], burst=0)
        time.sleep(0.0002)
    receiver.process.send_signal(signal.SIGCONT)
    wait_until(detector.is_read, "the packets to be read")
    assert node.stop().report["frames"]["dropped"]["no_free_slot"] > 0
    receiver.process.wait(PATIENCE)
    whole = np.array(column(rig, "missing_packets")) == 0
    assert np.array_equal(np.load(rig / "out.npy")[whole], frames[column(rig, "frame")][whole])


def test_a_service_loses_nothing_between_streams(rig):
    detector = Detector()
    steps = [sls(listen=detector.listen, frames=2), write("{time}.npy")]
    node = rig.serve(steps, settings=CPU).await_log("listening on")
    detector.send(packets(FRAMES[:4], 10) + packets(FRAMES[4:], 1))
    wait_until(lambda: len(list(node.reports_folder.glob("*.json"))) >= 3, "three streams")
    node.stop()
    paths = sorted(rig.folder.glob("*.npy"), key=lambda path: path.stem)
    assert np.array_equal([np.load(path) for path in paths], np.split(FRAMES, 3))


@pytest.mark.parametrize("then", [3, 5, 1], ids=["aborted", "end_lost", "restarted"])
def test_after_a_timeout_a_service_has_all_of_the_next_acquisition(rig, then):
    detector = Detector()
    steps = [sls(listen=detector.listen, frames=4, timeout=0.5), write("{time}.npy")]
    node = rig.serve(steps, settings=CPU).await_log("listening on")
    for streams, sent in enumerate([packets(FRAMES[:2]), packets(FRAMES[2:], then)], 1):
        detector.send(sent)
        wait_until(lambda: len(list(node.reports_folder.glob("*.json"))) >= streams, "its report")  # noqa: B023
    node.stop()
    paths = sorted(rig.folder.glob("*.npy"), key=lambda path: path.stem)
    assert np.array_equal(np.concatenate([np.load(path) for path in paths]), FRAMES)
    assert column(rig, "frame", paths[1].name) == [0, 1, 2, 3]


def test_a_small_buffer_and_mtu_get_their_remedies(rig, can_make_networks):
    network = Network(rig)
    try:
        assert network.call(sys.executable, "-c", SET_MTU).returncode == 0
        node = network.start([sls(listen="udp://127.0.0.1:50001", buffer_mib=1023, frames=0)]).finish()
    finally:
        network.close()
    assert "lo has an MTU of 1500, and the packets need 8268; run 'ip link set lo mtu 9000'" in node.log
    assert f"sysctl -w net.core.rmem_max={1023 << 20}" in node.log


def test_a_port_that_is_taken(rig):
    detector = Detector()
    listen(rig, detector)
    assert "stop the program that listens there" in rig.run([sls(listen=detector.listen)], status=1).log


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


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs 'listen'"),
        ({"listen": "tcp://127.0.0.1:1"}, "write udp://host:port"),
        ({"listen": "udp://127.0.0.1"}, "write udp://host:port"),
        ({"listen": ["udp://127.0.0.1:1", "127.0.0.1:1"]}, "listed twice"),
        ({"listen": "udp://192.0.2.1:1"}, "list the senders in 'allow'"),
        ({"listen": "udp://127.0.0.1:1", "capture": "a.pcap"}, "exclude each other"),
        ({"listen": "udp://127.0.0.1:1", "ports": 1}, "is for 'capture'"),
        ({"listen": "udp://127.0.0.1:1", "read_rows": 100}, "a multiple of 8"),
        ({"listen": "udp://127.0.0.1:1", "detector": "eiger"}, "jungfrau"),
        ({"capture": "absent.pcap"}, "No such file"),
        ({"capture": "."}, "is no plain file"),
    ],
)
def test_mistakes_in_a_config(rig, keys, message):
    assert message in refusal(rig, [sls(**keys), OUT])
