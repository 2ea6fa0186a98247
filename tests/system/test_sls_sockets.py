"""The receiver of UDP packets on sockets: deadlines, stops, full buffers and the host's settings."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from harness import PATIENCE, await_frames, frames_in, new_address, receive, send, wait_until, write
from network import Network
from sls_runs import CPU, FRAMES, OUT, assert_frames, column, counts, listen, play, sls
from sls_sender import Detector, packets, pcap, raw_frames, records, without
from watching import metrics, start_watched

SET_MTU = """
import fcntl, socket, struct
SIOCSIFMTU = 0x8922
fcntl.ioctl(socket.socket(), SIOCSIFMTU, struct.pack("16si20x", b"lo", 1500))
"""


def freeze(node):
    node.process.send_signal(signal.SIGSTOP)
    os.waitpid(node.process.pid, os.WUNTRACED)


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
