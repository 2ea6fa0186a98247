"""The camera step, against Aravis's fake camera. Aravis broadcasts, so each test has a network of its own."""

import ctypes.util
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, Rig, await_frames, frames_in, framewire, receive, recorded_ids, refusal, send, write
from network import Network, unplug

ADDRESS = "tcp://127.0.0.1:7471"
# The fake camera's block IDs begin here, so that they soon wrap.
FIRST_BLOCK = 65401
FRAMES_TO_WRAP = 65536 - FIRST_BLOCK


class CameraNetwork(Network):
    def plug_in(self, *options):
        script = Path(__file__).with_name("fake_camera.py")
        return self.spawn([*self.prefix, sys.executable, script, self.rig.folder, *options])


@pytest.fixture
def network(rig, can_make_networks):
    made = CameraNetwork(rig)
    yield made
    made.close()


@pytest.fixture(scope="session")
def aravis(tmp_path_factory, can_make_networks):
    if not ctypes.util.find_library("aravis-0.8"):
        pytest.skip("no Aravis: install libaravis-dev, and build again")
    rig = Rig(tmp_path_factory.mktemp("aravis"))
    node = rig.run([camera(connect_timeout=0)], status=1, prefix=["unshare", "-rn"])
    if "built without it" in node.log:
        pytest.skip("built without Aravis")


needs_aravis = pytest.mark.usefixtures("aravis")


def camera(**keys):
    usual = {"pixel_format": "Mono8", "rows": [0, 48], "columns": [0, 64], "rate": 500}
    keys = {"type": "camera", "device": "127.0.0.1", **usual, **keys}
    return {key: value for key, value in keys.items() if value is not None}


def ramp(blocks, rows=48, columns=64):
    """The fake camera's picture. As 65535 is a multiple of 255, counting on past the wrap gives the same."""
    return (np.asarray(blocks)[:, None, None] + np.arange(rows)[:, None] + np.arange(columns)) % 255


def assert_ids_follow_blocks(frames, ids):
    """A frame's first pixel tells its block ID, so a gap of the wrong length shows."""
    assert len(frames) == len(ids) > 0
    np.testing.assert_array_equal(frames, ramp(np.array(ids) - ids[0] + int(frames[0, 0, 0]), *frames.shape[1:]))


def assert_recording_matches_ledger(path, node):
    ids = recorded_ids(path)
    assert ids == sorted(set(ids))
    assert len(ids) == node.report["frames"]["completed"]
    assert_ids_follow_blocks(np.load(path), ids)
    return ids


@needs_aravis
def test_a_service_takes_stream_after_stream(network):
    network.plug_in()
    service = network.start([camera(frames=5)], command="serve").await_log("stream 3,")
    assert [report["frames"]["offered"] for report in service.stop().reports[:2]] == [5, 5]


@needs_aravis
def test_shipped_config(rig, network):
    network.plug_in()
    environment = {name: value for name, value in os.environ.items() if name not in ("CAMERA", "ADDRESS")}
    receiver = network.start([receive(ADDRESS), write("out.npy")])
    arguments = ["--set", "camera.frames=10"]
    rig.start_config(ROOT / "config" / "camera.yaml", arguments, prefix=network.prefix, env=environment).finish()
    assert receiver.finish().report["frames"]["offered"] == 10
    assert receiver.report["stream"]["shape"] == [240, 320]
    assert_recording_matches_ledger(rig / "out.npy", receiver)


@needs_aravis
def test_ids_run_through_the_wrap_and_the_usual_keys_hold(rig, network):
    network.plug_in()
    count, began = 2 * FRAMES_TO_WRAP, time.time_ns()
    source = camera(frames=count, first_id=1000, stream_name="scan", metadata={"kind": "dark"})
    node = network.start([source, write("out.npy")]).finish()
    assert node.report["stream"] == {"name": "scan", "metadata": {"kind": "dark"}, "shape": [48, 64], "dtype": "u8"}
    assert (node.report["frames"]["offered"], node.report["tail"]) == (count, "known")
    assert node.step("camera")["transport"] == "gige-vision"
    ids, times = np.loadtxt(rig / "out.npy.frames.csv", np.int64, delimiter=",", skiprows=1, unpack=True)
    assert ids[-1] - 1000 > FRAMES_TO_WRAP
    np.testing.assert_array_equal(np.load(rig / "out.npy"), ramp(FIRST_BLOCK + ids - 1000))
    assert began < times.min() <= times.max() < time.time_ns()


@needs_aravis
def test_both_ledgers_account_for_every_frame_under_packet_loss(rig, network):
    # A frame is three packets, so some lose all three, and more lose the one that has their ID.
    network.plug_in("--loss", "0.35")
    receiver = network.start([receive(ADDRESS), write("out.npy")])
    sender = network.start([camera(frames=500, rows=[0, 16], slots=1024), send(ADDRESS)]).finish()
    ledger = sender.report["frames"]
    assert receiver.finish().report["frames"] == ledger
    assert (ledger["offered"], ledger["in_flight"]) == (500, 0)
    assert set(ledger["dropped"]) == {"camera_incomplete", "camera_missing"}
    assert sender.step("camera")["incomplete"] == ledger["dropped"]["camera_incomplete"]
    assert assert_recording_matches_ledger(rig / "out.npy", receiver)[-1] < 500


@needs_aravis
def test_frames_that_find_no_slot_are_counted(rig, network):
    network.plug_in()
    receiver = network.start([receive(ADDRESS, slots=2), write("out.npy")])
    sender = network.start([camera(slots=4), send(ADDRESS, timeout=100)])
    await_frames(rig / "out.npy", 5)
    receiver.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    receiver.process.send_signal(signal.SIGCONT)
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 20)
    assert sender.stop().report["frames"] == receiver.finish().report["frames"]
    assert sender.report["frames"]["dropped"]["no_free_slot"] > 0
    assert_recording_matches_ledger(rig / "out.npy", receiver)


@needs_aravis
def test_a_restarted_camera_is_set_up_again_and_the_ids_go_on(rig, network):
    first = network.plug_in()
    node = network.start([camera(timeout=0.2), write("out.npy")])
    await_frames(rig / "out.npy", 20)
    unplug(first)
    network.plug_in()
    node.await_log("connecting again")
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 20)
    assert node.stop().step("camera")["reconnects"] == 1
    frames, ids = np.load(rig / "out.npy"), np.array(recorded_ids(rig / "out.npy"))
    assert len(ids) == node.report["frames"]["completed"]
    assert (np.diff(ids) > 0).all()
    assert ids[-1] < node.report["frames"]["offered"] < 65535 - 255
    times = np.loadtxt(rig / "out.npy.frames.csv", np.int64, delimiter=",", skiprows=1)[:, 1]
    # Where the picture starts again; if it happens to go on unbroken, any place will do.
    breaks = np.flatnonzero(np.diff((frames[:, 0, 0] - ids) % 255)) + 1
    assert len(breaks) <= 1
    assert (np.diff(times) > 0).all()
    for part in np.split(np.arange(len(ids)), breaks):
        assert_ids_follow_blocks(frames[part], ids[part])


@needs_aravis
@pytest.mark.parametrize(
    ("keys", "reason"),
    [({"reconnect": False}, "lost Aravis Fake GV01"), ({"rows": None}, "came back with frames of 512 x 64 u8")],
)
def test_a_loss_that_ends_the_stream_keeps_what_came(rig, network, keys, reason):
    first = network.plug_in()
    network.start([camera(frames=1)]).finish()
    node = network.start([camera(timeout=0.2, **keys), write("out.npy")])
    await_frames(rig / "out.npy", 5)
    unplug(first)
    network.plug_in()
    assert reason in node.finish(1).report["error"]
    assert node.report["tail"] == "unknown"
    assert_recording_matches_ledger(rig / "out.npy", node)


@needs_aravis
def test_a_camera_that_waits_for_its_trigger_is_not_lost(network):
    network.plug_in()
    features = [{"TriggerSelector": "AcquisitionStart", "TriggerMode": "Off"}]
    features += [{"TriggerSelector": "FrameStart", "TriggerSource": "Software", "TriggerMode": "On"}]
    node = network.start([camera(rate=None, features=features, timeout=0.05)]).await_log("has sent no frame yet")
    assert node.stop().report["frames"]["offered"] == 0
    assert node.step("camera")["reconnects"] == 0


@needs_aravis
def test_exposure_and_features_reach_the_camera(rig, network):
    network.plug_in()
    features = {"GainRaw": 2, "TestBoolean": True, "TestStringReg": "text", "AcquisitionStop": "execute"}
    source = camera(frames=5, exposure_us=1000, features=features, rows=[8, 40], columns=[16, 272])
    network.start([source, write("out.npy")]).finish()
    # Its picture is scaled by 1 + gain + log10(exposure / 10 ms).
    blocks = FIRST_BLOCK + np.array(recorded_ids(rig / "out.npy"))
    np.testing.assert_array_equal(np.load(rig / "out.npy"), np.minimum(2 * ramp(blocks, 32, 256), 255))


@needs_aravis
def test_sixteen_bits(rig, network):
    network.plug_in()
    network.start([camera(frames=5, pixel_format="Mono16"), write("out.npy")]).finish()
    frames, blocks = np.load(rig / "out.npy"), FIRST_BLOCK + np.array(recorded_ids(rig / "out.npy"))
    assert frames.dtype == np.uint16
    np.testing.assert_array_equal(
        frames, 256 * (blocks[:, None, None] + np.arange(48)[:, None] + np.arange(64)) % 65535
    )


@needs_aravis
@pytest.mark.parametrize(("bits", "columns", "keys"), [(10, 16, {}), (12, 16, {}), (12, 15, {"shape": [8, 15]})])
def test_packed_formats_go_through_unpack(rig, network, bits, columns, keys):
    network.plug_in("--packed")
    source = camera(frames=5, pixel_format=f"Mono{bits}p", rows=[0, 8], columns=[0, columns])
    network.start([source, {"type": "unpack", "format": f"mono{bits}p", **keys}, write("out.npy")]).finish()
    blocks = FIRST_BLOCK + np.array(recorded_ids(rig / "out.npy"))
    pixels = (blocks[:, None, None] + 37 * np.arange(8 * columns).reshape(8, columns)) % (1 << bits)
    np.testing.assert_array_equal(np.load(rig / "out.npy"), pixels)


@needs_aravis
def test_all_that_the_camera_refuses_is_told_at_once(network):
    network.plug_in()
    features = {
        "TriggerMod": "On",
        "Nonsense": 1,
        "GainRaw": 11,
        "GainAuto": "Sometimes",
        "SensorWidth": 5,
        "TestBoolean": 3,
        "ExposureTimeAbs": "long",
        "AcquisitionStop": 1,
        "DeviceControl": 1,
    }
    source = camera(features=features, pixel_format="Mono9", columns=[0, 4000], exposure_us=1, rate=5000)
    log = network.start([source]).finish(2).log
    for reason in [
        "'features': the camera has no feature 'TriggerMod'; did you mean 'TriggerMode'?",
        "no feature 'Nonsense'; 'arv-tool-0.8 features' lists them",
        "GainRaw takes a whole number from 0 to 10, not '11'",
        "GainAuto takes one of Continuous, Off, Once, not 'Sometimes'",
        "SensorWidth can only be read",
        "TestBoolean takes true or false",
        "ExposureTimeAbs takes a number, not 'long'",
        "AcquisitionStop takes the word 'execute'",
        "DeviceControl holds no value",
        "'pixel_format': PixelFormat takes one of BayerBG8,",
        "'columns': Width takes a whole number from 1 to 2048, not '4000'",
        "'exposure_us': the camera takes a number from 10 to 10000000, not 1",
        "'rate': with this region and exposure, the camera takes a number from 0.1 to 1000, not 5000",
    ]:
        assert reason in log


@needs_aravis
def test_a_camera_is_waited_for_while_absent_or_taken(network):
    impatient = network.start([camera(connect_timeout=0)])
    patient = network.start([camera(connect_timeout=1000)]).await_log("waiting: cannot open '127.0.0.1'")
    assert "check its power and cable" in impatient.finish(1).report["error"]
    network.plug_in()
    patient.await_log("connected to Aravis Fake GV01")
    second = network.start([camera(frames=3, connect_timeout=1000)]).await_log("another program controls")
    patient.stop()
    assert second.finish().report["frames"]["offered"] == 3


@pytest.fixture
def without_aravis(rig):
    """An environment in which the library cannot be loaded."""
    (rig / "libaravis-0.8.so.0").touch()
    return {**os.environ, "LD_LIBRARY_PATH": f"{rig.folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}


def test_without_aravis_the_step_says_what_to_install(network, without_aravis):
    assert "install libaravis-" in network.start([camera()], env=without_aravis).finish(1).report["error"]


def test_check_needs_neither_aravis_nor_a_camera(rig, without_aravis):
    def check(*steps):
        result = framewire("check", rig.config(steps), env=without_aravis)
        assert result.returncode == 0, result.stderr
        return " ".join(result.stdout.split())

    output = check(camera(pixel_format="Mono12p"), {"type": "unpack", "format": "mono12p"})
    assert "camera camera 48 x 96 u8" in output
    assert "unpack unpack camera 48 x 64 u16" in output
    assert "Shapes are checked once 'camera' has opened its device" in check(camera(rows=None))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"device": None}, "'device'"),
        ({"device": " "}, "is empty"),
        ({"memory": "gpu"}, "'memory'"),
        ({"features": ["Gain"]}, "a map such as {Gain: 6}"),
        ({"rows": [0, 1 << 62]}, "'rows'"),
    ],
)
def test_wrong_keys(rig, keys, reason):
    assert reason in refusal(rig, [camera(**keys)])
