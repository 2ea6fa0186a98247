"""One sender with several receivers, and one receiver with several senders."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    EMULATED,
    PATIENCE,
    PROGRAM,
    ROOT,
    await_frames,
    frames_in,
    generate,
    new_address,
    random_frames,
    read,
    read_rows,
    receive,
    recorded_ids,
    send,
    write,
)

WHOLE = random_frames((60, 28, 33), np.uint16)
DEADLINE = 3 if EMULATED else 0.5


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda how: how.name)
def test_one_of_three_receivers_goes_and_no_frame_is_lost(rig, transport, how):
    addresses = [new_address(transport) for _ in range(3)]
    paths = [rig / f"out{index}.npy" for index in range(3)]
    receivers = [rig.start([receive(one), write(path)]) for one, path in zip(addresses, paths, strict=True)]
    sender = rig.start([generate(rate=300), write("sent.npy"), send(addresses, timeout=3 if EMULATED else 1)])
    await_frames(paths[1], 10)
    receivers[1].process.send_signal(how)
    receivers[1].finish() if how == signal.SIGTERM else sender.await_log("Trying again")
    await_frames(paths[2], frames_in(paths[2]) + 20)

    frames = sender.stop().report["frames"]
    assert frames["completed"] == frames["offered"]
    sent = np.load(rig / "sent.npy")
    recorded = []
    for path in paths:
        ids = recorded_ids(path)
        assert np.array_equal(np.load(path)[: len(ids)], sent[ids])
        recorded += ids
    assert set(recorded) == set(range(len(sent)))
    step = sender.step("send")
    assert len(recorded) - len(sent) <= step["possibly_duplicated"]
    assert [peer["error"] is not None for peer in step["peers"]] == [False, how != signal.SIGTERM, False]
    for index in (0, 2):
        assert receivers[index].finish().report["frames"]["completed"] == step["peers"][index]["frames"]


def test_whole_job_is_killed_and_no_frame_is_dealt_twice(rig, transport):
    np.save(rig / "in.npy", WHOLE)
    addresses = [new_address(transport) for _ in range(2)]

    def start_all(**keys):
        receivers = [
            rig.start([receive(one), write(f"{n}.npy"), {"type": "stats", "path": f"{n}.csv"}])
            for n, one in enumerate(addresses)
        ]
        return rig.start([read("in.npy", loop=10, **keys), send(addresses, timeout=60)]), *receivers

    nodes = start_all(rate=100)
    await_frames(rig / "1.csv", 20)
    for node in nodes:
        node.kill()
    sender, *receivers = (node.finish() for node in start_all())
    ids = [recorded_ids(rig / f"{n}.npy") for n in range(2)]
    assert set(ids[0] + ids[1]) == set(range(600))
    # But for a frame that only one of a receiver's two sinks had.
    assert len(ids[0] + ids[1]) <= 600 + 4
    assert sender.report["frames"]["completed"] == 600 == sum(one.report["frames"]["completed"] for one in receivers)


def test_receivers_are_restarted_in_turn(rig, transport):
    addresses = [new_address(transport) for _ in range(2)]
    steps = [[receive(one), write(f"{n}.npy")] for n, one in enumerate(addresses)]
    receivers = [rig.serve(one) for one in steps]
    sender = rig.start([generate(rate=100), write("sent.npy"), send(addresses, timeout=60)])
    for n in range(2):
        await_frames(rig / f"{n}.npy", 5)
        receivers[n].stop()
        receivers[n] = rig.serve(steps[n])
        await_frames(rig / f"{n}.npy", frames_in(rig / f"{n}.npy") + 5)
    count = sender.stop().report["frames"]["offered"]
    assert sorted(recorded_ids(rig / "0.npy") + recorded_ids(rig / "1.npy")) == list(range(count))


def test_receiver_that_never_answers_is_done_without(rig):
    addresses = [new_address("tcp"), new_address("shm")]
    receiver = rig.start([receive(addresses[1])])
    assert "begins without" in rig.run([generate(20), send(addresses, timeout=1)]).log
    assert receiver.finish().report["frames"]["completed"] == 20


def module(rig, address, band, rows=None, source=None, **keys):
    path = rig / f"band{band}.npy"
    if not path.exists():
        np.save(path, WHOLE[:, rows or slice(7 * band, 7 * band + 7)])
    return rig.start([read(path, **source or {}), send(address, band=band, **keys)])


def missing_bands(path):
    return np.loadtxt(f"{path}.frames.csv", np.int64, delimiter=",", skiprows=1, usecols=2, ndmin=1)


def assert_filled_where_flagged(path, fill):
    ids = recorded_ids(path)
    expected = WHOLE[np.array(ids) % len(WHOLE)]
    for band in range(4):
        expected[missing_bands(path) >> band & 1 == 1, 7 * band : 7 * band + 7] = fill
    assert np.array_equal(np.load(path), expected)


def test_four_modules_make_whole_frames_though_one_is_slow(rig, address, device):
    sinks = [write("out.npy"), {"type": "stats", "path": "rows.jsonl"}]
    receiver = rig.start([receive(address, senders=4, deadline=60, timeout=60), *sinks], settings={"device": device})
    modules = [
        module(rig, address, band, source={"rate": 100} if band == 2 else {}, checksum=band % 2 == 1)
        for band in range(4)
    ]
    for node in (*modules, receiver):
        assert node.finish().report["frames"] == {"offered": 60, "completed": 60, "dropped": {}, "in_flight": 0}
    assert np.array_equal(np.load(rig / "out.npy"), WHOLE)
    rows = read_rows(rig / "rows.jsonl")
    assert [(row["sum"], row["missing_bands"]) for row in rows] == [(total, 0) for total in WHOLE.sum((1, 2))]


def test_module_that_misses_the_deadline_is_filled_in(rig, address):
    steps = [receive(address, senders=4, deadline=DEADLINE, timeout=60, fill=7, slots=4), write("out.npy")]
    receiver = rig.start(steps)
    modules = [module(rig, address, band) for band in range(3)]
    reader, writer = os.pipe()
    late = rig.start([read("-", shape=[7, 33], dtype="u16"), send(address, band=3)], stdin=reader)
    os.close(reader)
    os.write(writer, WHOLE[:5, 21:].tobytes())
    await_frames(rig / "out.npy", 60)
    os.write(writer, WHOLE[5:, 21:].tobytes())
    os.close(writer)
    assert late.finish().report["frames"]["dropped"] == {"late": 55}
    assert all(node.finish().report["frames"]["completed"] == 60 for node in (*modules, receiver))
    assert list(missing_bands(rig / "out.npy")) == [0] * 5 + [8] * 55
    assert [peer["missed"] for peer in receiver.step("receive")["peers"]] == [0, 0, 0, 55]
    assert_filled_where_flagged(rig / "out.npy", 7)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_module_dies_and_comes_back(rig, address, device, how):
    steps = [
        receive(address, senders=4, deadline=DEADLINE, timeout=60, fill=9, slots=8),
        write("out.npy"),
        {"type": "stats"},
    ]
    receiver = rig.start(steps, settings={"device": device})
    source = {"loop": True, "rate": 30 if EMULATED else 200}
    modules = [module(rig, address, band, source=source) for band in range(4)]
    await_frames(rig / "out.npy", 10)
    modules[1].process.send_signal(how)
    receiver.await_log("frames lack a band")
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 30)
    modules[1].kill()
    modules[1] = module(rig, address, 1, source={"loop": True})
    receiver.await_log("band 1 has connected again")
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 50)
    whole_again = frames_in(rig / "out.npy") - 1
    receiver.stop()
    flags = missing_bands(rig / "out.npy")
    assert (flags[0], flags[whole_again]) == (0, 0)
    assert set(flags[:whole_again]) == {0, 2}
    assert receiver.step("receive")["incomplete"] == np.count_nonzero(flags)
    assert recorded_ids(rig / "out.npy") == list(range(len(flags)))
    assert_filled_where_flagged(rig / "out.npy", 9)


@pytest.mark.parametrize("policy", ["fill", "drop"])
def test_module_that_is_dead_from_the_start(rig, address, policy):
    steps = [receive(address, senders=4, timeout=10 if EMULATED else 1.5, on_incomplete=policy), write("out.npy")]
    receiver = rig.start(steps).await_log("listening on")
    for node in (*(module(rig, address, band) for band in (1, 2, 3)), receiver):
        assert node.finish().report["frames"]["dropped"] == ({"incomplete": 60} if policy == "drop" else {})
    assert receiver.step("receive")["peers"][0]["error"] == "it has not connected"
    if policy == "fill":
        assert list(missing_bands(rig / "out.npy")) == [1] * 60
        assert_filled_where_flagged(rig / "out.npy", 0)


def test_receiver_of_bands_is_killed_and_nothing_is_lost(rig, address):
    steps = [receive(address, senders=4, deadline=60, timeout=60), write("out.npy")]
    receiver = rig.start(steps)
    modules = [module(rig, address, band, source={"rate": 100, "loop": 3}) for band in range(4)]
    await_frames(rig / "out.npy", 10)
    receiver.kill()
    for node in (rig.start(steps), *modules):
        assert node.finish().report["frames"]["completed"] == 180
    assert np.array_equal(np.load(rig / "out.npy"), np.concatenate([WHOLE] * 3))


def test_changed_band_makes_a_new_stream(rig):
    address = new_address("shm")
    steps = [receive(address, senders=2, deadline=60, timeout=60), write("out.npy")]
    nodes = [rig.start(steps), *(module(rig, address, band, source={"rate": 20}) for band in range(2))]
    await_frames(rig / "out.npy", 3)
    for node in nodes:
        node.kill()
    np.save(rig / "band1.npy", WHOLE[:, :7])
    for node in [rig.start(steps), *(module(rig, address, band) for band in range(2))]:
        assert "exists already" in node.finish(2).log


def test_bands_of_unequal_height_and_those_that_do_not_fit(rig):
    address = new_address("tcp")
    receiver = rig.start([receive(address, senders=2, shape=[28, 33], timeout=60, deadline=60), write("out.npy")])
    for keys, shape, reason in (
        ({}, (7, 33), "give each a 'band'"),
        ({"band": 2}, (7, 33), "bands are 0 to 1"),
        ({"band": 1}, (7, 30), "does not fit frames of 28 x 33"),
    ):
        assert reason in rig.run([generate(1, shape), send(address, **keys)], status=2).log
    for node in (module(rig, address, 0, slice(0, 20)), module(rig, address, 1, slice(20, 28), first_row=20), receiver):
        node.finish()
    assert np.array_equal(np.load(rig / "out.npy"), WHOLE)


@pytest.mark.parametrize("launcher", ["mpirun", "Slurm's variables"])
def test_one_config_runs_on_every_rank(rig, launcher):
    if launcher == "mpirun" and not shutil.which("mpirun"):
        pytest.skip("no mpirun: install openmpi-bin")
    environment = {**os.environ, "ADDRESS": new_address("shm"), "OUTPUT": str(rig.folder)}
    patient = ["--set", "receive.timeout=60", "--set", "receive.deadline=60"]
    receiver = rig.start_config(ROOT / "config/modules.yaml", patient, env=environment)
    arguments = [ROOT / "config/module.yaml", "--set", "generate.shape=16x64"]
    if launcher == "mpirun":
        local = [
            "--allow-run-as-root",
            "--oversubscribe",
            "--mca",
            "plm",
            "isolated",
            "--mca",
            "oob_tcp_if_include",
            "lo",
        ]
        subprocess.run(
            ["mpirun", *local, "-n", "4", PROGRAM, "run", *arguments], env=environment, check=True, timeout=PATIENCE
        )
    else:
        for rank in range(4):
            rig.start_config(arguments[0], arguments[1:], env={**environment, "SLURM_PROCID": str(rank)})
    assert receiver.finish().report["stream"]["shape"] == [64, 64]
    for seed in range(4):
        rig.run([generate(100, (16, 64), pattern="scene", seed=seed), write(f"{seed}.npy")])
    sums = sum(np.load(rig / f"{seed}.npy").sum((1, 2)) for seed in range(4))
    (rows,) = rig.folder.glob("modules-*.jsonl")
    assert [row["sum"] for row in read_rows(rows)] == list(sums)
