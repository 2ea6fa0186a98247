import numpy as np
import pytest
from cable import Cable
from harness import generate, new_address, random_frames, read, receive, recorded_ids, send, write


@pytest.mark.parametrize("size", [1, 31, 4096, 4096 + 45, (3 << 20) + 13])
@pytest.mark.parametrize("sender_memory", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_sound_frames_pass(rig, address, device, sender_memory, size):
    data = random_frames((6, size), np.uint8)
    np.save(rig / "in.npy", data)
    source = read("in.npy", shape=[size], memory=sender_memory)
    _, receiver = rig.stream(
        address, [source], [write("out.npy")], send={"checksum": True}, settings={"device": device}
    )
    assert receiver.step("receive")["checksum_failures"] == 0
    assert receiver.step("receive")["memory"] == ("gpu" if device == "cuda" else "host")
    assert np.array_equal(np.load(rig / "out.npy"), data)


@pytest.mark.parametrize(("sends", "receives"), [("auto", "auto"), (False, "auto"), ("auto", False), (True, True)])
def test_report_says_whether_they_ran(rig, address, transport, sends, receives):
    nodes = rig.stream(address, [generate(5)], [], send={"checksum": sends}, receive={"checksum": receives})
    ran = sends is True or (sends == receives == "auto" and transport != "shm")
    assert (nodes[0].step("send")["checksums"], nodes[1].step("receive")["checksums"]) == (ran, ran)


@pytest.mark.parametrize("requires", ["send", "receive"])
def test_either_end_can_require_them(rig, requires):
    address = new_address("tcp")
    rig.serve([receive(address, checksum=requires == "receive"), write("out.npy")])
    assert "checksums" in rig.run([generate(5), send(address, checksum=requires == "send")], status=2).log
    assert not (rig / "out.npy").exists()


@pytest.mark.parametrize("frame", [7, 39])
@pytest.mark.parametrize("times", [2, 3])
def test_damaged_frame_comes_again_twice_and_then_fails_the_stream(rig, device, frame, times):
    data = random_frames((40, 30, 50), np.uint16)
    np.save(rig / "in.npy", data)
    address = new_address("tcp")
    with Cable(address) as cable:
        cable.damage(data[frame, 20].tobytes()[:16], times)
        receiver = rig.start([receive(address, slots=4), write("out.npy")], settings={"device": device})
        sender = rig.start([read("in.npy"), send(cable.address)])
        for end in (sender, receiver):
            error = end.finish(0 if times == 2 else 1).report["error"]
            assert error is None or f"frame {frame} failed its checksum 3 times" in error
    assert receiver.step("receive")["checksum_failures"] == times
    kept = 40 if times == 2 else frame
    assert recorded_ids(rig / "out.npy") == list(range(kept))
    assert np.array_equal(np.load(rig / "out.npy"), data[:kept])
