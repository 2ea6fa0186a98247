"""How the sls step makes frames of a JUNGFRAU's modules and ports, and its keys."""

import json
import random
import zlib

import numpy as np
import pytest
from files import module
from harness import DATA, refusal, status_of
from sls_runs import FRAMES, OUT, assert_frames, column, counts, listen, play, sls
from sls_sender import BAD, Detector, packets, pcap, raw_frames, records, without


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


def test_the_geometry_needs_no_pixel_size(rig):
    place = {"distance_m": 0.1, "beam_center_x": 500, "beam_center_y": 200}
    found = []
    for geometry in (place, {**place, "pixel_size_m": 75e-6}, {**place, "pixel_size_m": 50e-6}):
        play(rig, pcap(records(packets(FRAMES[:1]))), geometry=geometry)
        found.append(status_of(rig / "out.npy")["attributes"])
    assert found[0] == found[1] != found[2]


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
