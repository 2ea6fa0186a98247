"""The Python package, on the host. test_python_gpu.py has the rest."""

import contextlib
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    LIB,
    PATIENCE,
    ROOT,
    await_frames,
    generate,
    new_address,
    output_of,
    python_package,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    status_of,
    write,
)

fw = python_package()
FRAMES = random_frames((30, 17, 23), np.uint16)


@pytest.fixture
def shm():
    return new_address("shm")


def replay(rig, address, frames=FRAMES, **keys):
    np.save(rig / "in.npy", frames)
    return rig.start([read("in.npy", **keys), send(address)])


def sender_to_a_file(rig, address, **keys):
    node = rig.start([receive(address), write("out.npy")])
    return node, fw.Sender(address, FRAMES.shape[1:], FRAMES.dtype, **keys)


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_the_examples(rig, address):
    receiver = rig.launch(sys.executable, ROOT / "examples/receive.py", address)
    output_of(rig.launch(sys.executable, ROOT / "examples/send.py", address))
    random = np.random.default_rng(7)
    sums = [random.integers(0, 4096, (480, 640), np.uint16).sum() for _ in range(50)]
    sums += [value * 480 * 640 for value in range(50)]
    assert output_of(receiver).splitlines() == [f"{index} {total}" for index, total in enumerate(sums)]


@pytest.mark.parametrize(
    ("dtype", "array_type", "pair"),
    [("u8", "u1", ()), (np.int64, "i8", ()), ("float32", "f4", ()), (complex, "c16", ()), ("ci16", "i2", (2,))],
)
def test_both_ends_in_one_process(shm, dtype, array_type, pair):
    frames = random_frames((20, 2, 5, 7, *pair), array_type)

    def send_all():
        with fw.Sender(
            shm, (2, 5, 7), dtype, stream_name="[a: #é]", metadata={"kind": "${HOME}"}, first_id=5
        ) as sender:
            for index, frame in enumerate(frames):
                sender.send(frame, time_ns=1000 + index)
        return sender.report

    with fw.Receiver(shm) as receiver, ThreadPoolExecutor() as pool:
        sent = pool.submit(send_all)
        for index, frame in enumerate(receiver):
            assert (frame.id, frame.time_ns, frame.device) == (5 + index, 1000 + index, "cpu")
            assert (frame.stream_name, frame.metadata) == ("[a: #é]", {"kind": "${HOME}"})
            usual = {"uint32": "= 4294967295", "float32": "nan", "float64": "nan"}
            assert frame.attributes["invalid"] == usual.get(np.dtype(frame.dtype).name, "none")
            for array in (np.from_dlpack(frame), np.asarray(frame)):
                assert array.ctypes.data == frame.address and array.dtype == array_type
                assert np.array_equal(array, frames[index]) and not array.flags.writeable
    assert sent.result()["frames"]["completed"] == receiver.report["frames"]["completed"] == 20


@pytest.mark.parametrize("steps", [[], [{"type": "convert", "dtype": "u32"}]], ids=["ring", "lanes"])
def test_an_array_keeps_its_slot_and_outlives_the_receiver(rig, shm, steps):
    sender = replay(rig, shm, slots=1)
    config = {"device": "cpu", "pipeline": [receive(shm, slots=4), *steps, {"type": "to_program"}]}
    with fw.Receiver.from_config(config) as receiver:
        kept = np.from_dlpack(next(receiver))[2:]
        assert np.array_equal([np.array(frame) for frame in receiver], FRAMES[1:])
    del receiver
    assert sender.finish().report["frames"]["completed"] == 30
    assert np.array_equal(kept, FRAMES[0, 2:])


def test_a_kept_frame_does_not_hold_up_a_source_in_the_same_process():
    config = {"pipeline": [generate(40, distinct=4, slots=4), {"type": "to_program"}]}
    with fw.Receiver.from_config(config) as receiver:
        kept = next(receiver)
        assert [kept.id] + [frame.id for frame in receiver] == list(range(40))


def test_holding_every_slot_gives_a_warning(rig, shm):
    replay(rig, shm)
    with fw.Receiver(shm, slots=5, lanes=5, dtype=np.uint16) as receiver:
        arrays = [np.from_dlpack(next(receiver)) for _ in range(4)]
        with pytest.warns(fw.StallWarning, match="holds every slot") as caught, pytest.raises(TimeoutError):
            receiver.receive(timeout=1)
        assert caught[0].filename == __file__ and np.array_equal(arrays, FRAMES[:4])
        del arrays
        assert [frame.id for frame in receiver] == list(range(4, 30))


def test_so_does_a_sender_that_holds_every_slot(rig, shm):
    with sender_to_a_file(rig, shm, slots=2)[1] as sender:
        slots = [sender.acquire(), sender.acquire()]
        with pytest.warns(fw.StallWarning), pytest.raises(TimeoutError):
            sender.acquire(timeout=1)
        slots.pop()
        sender.send(FRAMES[0])
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:1])


def test_or_one_that_a_sum_needs(rig, shm):
    rig.start([receive(shm), {"type": "accumulate", "frames": 3}], settings={"device": "cpu"})
    with fw.Sender(shm, FRAMES.shape[1:], "u16", slots=3) as sender:
        spare = sender.acquire()
        sender.send(FRAMES[0])
        sender.send(FRAMES[1])
        with pytest.warns(fw.StallWarning), pytest.raises(TimeoutError):
            sender.acquire(timeout=1)
        spare.publish()


def test_a_forked_child_leaves_the_stream_alone(rig, shm):
    node = rig.start([receive(shm), write("out.npy")])
    code = f"""import framewire, numpy, os, sys
sender = framewire.Sender({shm!r}, [2], "f64")
sender.send(numpy.ones(2))
if os.fork() == 0:
    sys.exit()
assert os.wait()[1] == 0
sender.send(numpy.ones(2))
sender.close()"""
    output_of(rig.launch(sys.executable, "-c", code))
    assert (node.finish().report["status"], len(np.load(rig / "out.npy"))) == ("ok", 2)


@pytest.mark.parametrize(("steps", "key"), [([], "receive.slots"), ([{"type": "bin", "factor": 2}], "lanes")])
def test_closing_early_with_every_frame_in_hand(rig, shm, steps, key):
    sender = rig.start([generate(), send(shm)])
    config = {"device": "cpu", "pipeline": [receive(shm), *steps, {"type": "to_program"}]}
    with fw.Receiver.from_config(config, {key: 3}) as receiver:
        arrays = [next(receiver).numpy() for _ in range(2)]
        copies = np.array(arrays)
    assert np.array_equal(arrays, copies)
    frames = receiver.report["frames"]
    assert (frames["completed"], frames["in_flight"]) == (2, 0) and set(frames["dropped"]) <= {"not_taken"}
    assert sender.finish().report["frames"]["completed"] == 2


def test_wrong_arrays_and_exceptions_cost_no_slot(rig, shm):
    node, sender = sender_to_a_file(rig, shm, slots=1)
    wrong = {
        "shape is \\(23, 17\\)": FRAMES[0].T.copy(),
        "holds float64": FRAMES[0] / 2,
        "holds >u2": FRAMES[0].astype(">u2"),
        "not contiguous": np.asfortranarray(FRAMES[0]),
        "shape is \\(\\)": "text",
    }
    with sender:
        for frame, (reason, array) in zip(FRAMES, wrong.items(), strict=False):
            with pytest.raises(fw.InputError, match=reason):
                sender.send(array)
            with pytest.raises(ZeroDivisionError), sender.acquire(PATIENCE) as slot:
                slot.numpy()[:] = 1 // 0
            with pytest.raises(TypeError):
                sender.send(frame, time_ns="now", timeout=PATIENCE)
            sender.send(frame, timeout=PATIENCE)
    assert node.finish().report["frames"]["offered"] == 5
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:5])


def test_use_after_the_end(rig, shm):
    _, sender = sender_to_a_file(rig, shm)
    published, late = sender.acquire(), sender.acquire()
    published.publish()
    assert sender.close() == sender.close()
    late.numpy()[:] = 1
    for call, reason in [
        (published.numpy, "has been published"),
        (published.publish, "has been published"),
        (late.publish, "is closed"),
        (sender.acquire, "is closed"),
        (sender.skip, "is closed"),
    ]:
        with pytest.raises(fw.Error, match=reason):
            call()
    with fw.Receiver.from_config({"pipeline": [generate(), {"type": "to_program"}]}) as receiver:
        frame = next(receiver)
    frame.release()
    with pytest.raises(fw.InputError, match="released"):
        np.from_dlpack(frame)
    with pytest.raises(fw.InputError, match="is closed"):
        next(receiver)


def test_lost_frames_enter_both_ledgers(rig, shm):
    node, sender = sender_to_a_file(rig, shm)
    with sender:
        sender.send(FRAMES[0])
        sender.skip(3, "overrun")
        for frames, reason in [(1, "Not plain"), (-1, "overrun")]:
            with pytest.raises(fw.InputError):
                sender.skip(frames, reason)
        sender.send(FRAMES[1])
    assert node.finish().report["frames"]["dropped"] == sender.report["frames"]["dropped"] == {"overrun": 3}
    assert recorded_ids(rig / "out.npy") == [0, 4]


def test_an_exception_ends_the_stream_as_interrupted(rig, shm):
    node, sender = sender_to_a_file(rig, shm)
    with pytest.raises(KeyError), sender:
        sender.send(FRAMES[0])
        raise KeyError
    assert node.finish().report["status"] == "interrupted"
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:1])
    assert not status_of(rig / "out.npy")["finished"]


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("with fw.Receiver(address) as r:\n for frame in r: work(frame)", "KeyError: 3"),
        ("with fw.Receiver(address) as r:\n while True:\n  with r.receive() as frame: work(frame)", "KeyError: 3"),
        ("r = fw.Receiver(address)\nfor frame in r: work(frame)", "KeyError: 3"),
        ("for frame in fw.Receiver(address): work(frame)", "without closing the receiver"),
        ("r = fw.Receiver(address)\ntry:\n for frame in r: work(frame)\nfinally: r.close()", "KeyError: 3"),
    ],
    ids=["with", "with each frame", "no with", "no name", "finally"],
)
def test_receiver_that_ends_by_an_exception_fails_both_ends(rig, shm, loop, reason):
    code = f"import framewire as fw\naddress = {shm!r}\ndef work(frame):\n if frame.id == 3: raise KeyError(3)\n{loop}"
    program = rig.launch(sys.executable, "-c", code)
    report = rig.run([generate(100), send(shm)], status=1).report
    assert (report["frames"]["completed"], reason in report["error"]) == (3, True)
    assert "KeyError" in output_of(program, 1)


def test_exception_that_is_handled_costs_no_frame(rig, shm):
    sender = rig.start([generate(20), send(shm)])
    with fw.Receiver(shm, slots=3) as receiver:
        for frame in receiver:
            with contextlib.suppress(KeyError), frame:
                raise KeyError
    assert receiver.report["frames"]["completed"] == sender.finish().report["frames"]["completed"] == 20


def test_receiver_that_closes_early_leaves_a_warning(rig, shm):
    sender = rig.start([generate(30, slots=32), write("sent.npy"), send(shm)])
    with fw.Receiver(shm, slots=32) as receiver:
        next(receiver)
        await_frames(rig / "sent.npy", 30)
    assert sender.finish().report["frames"]["dropped"] == {"not_taken": 29}
    assert "warning: dropped 29 of 30" in sender.log


def test_a_sender_with_no_receiver_is_an_error_with_the_report(shm):
    with pytest.raises(fw.StreamError) as caught, fw.Sender(shm, [3], "f64", connect_timeout=0.1) as sender:
        sender.send(np.ones(3))
    assert caught.value.report["status"] == "failed"


def test_so_is_a_sender_that_fails(rig, shm):
    FRAMES.tofile(rig / "in.raw")
    source = read("-", shape=FRAMES.shape[1:], dtype="u16", frames=31)
    with (rig / "in.raw").open() as too_short:
        rig.start([source, send(shm)], stdin=too_short)
    receiver = fw.Receiver(shm)
    with pytest.raises(fw.StreamError) as caught:
        for _ in receiver:
            pass
    assert caught.value.report["status"] == "failed" and caught.value.report["frames"]["completed"] == 30


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: fw.Receiver("shm://x", slot=3), "did you mean 'slots'"),
        (lambda: fw.Receiver("shm://x", slots=0), "^receive.slots"),
        (lambda: fw.Receiver("ftp://x"), "is no transport"),
        (lambda: fw.Sender("shm://x", (2, -1), "u8"), "axis with no length"),
        (lambda: fw.Sender("shm://x", (2**20, 2**20), "u8"), "limit"),
        (lambda: fw.Sender("shm://x", (2,), np.float16), "cannot be of the type 'float16'"),
        (lambda: fw.Sender.from_config({"pipeline": [generate()]}), "needs one 'from_program' step"),
        (lambda: fw.run({"pipeline": [generate(), {"type": "to_program"}]}), "only a Receiver serves"),
        (lambda: next(fw.Receiver.from_config({"pipeline": [generate(slots=2), {"type": "to_program"}]})), "least 3"),
        (lambda: fw.run("absent.yaml"), "cannot read the config"),
        (lambda: fw.run({"pipeline": [generate()]}, seconds=-1), "a time must be"),
    ],
)
def test_wrong_arguments(call, reason):
    with pytest.raises(fw.InputError, match=reason):
        call()


def test_running_a_config_with_a_plugin(rig):
    np.save(rig / "in.npy", FRAMES)
    config = rig.config([read("in.npy"), {"type": "invert"}, write("x.npy")], plugins=LIB / "libinvert.so")
    report = fw.run(config, {"write.path": rig / "out.npy", "read.frames": [1, np.int64(4)]})
    assert report["frames"]["completed"] == 3 and np.array_equal(np.load(rig / "out.npy"), ~FRAMES[1:4])
    assert fw.run({"pipeline": [generate(rate=100)]}, seconds=0.1)["status"] == "ok"


def test_its_hdf5_lives_beside_h5pys(rig):
    h5py = pytest.importorskip("h5py")
    with h5py.File(rig / "in.h5", "w") as file:
        file.create_dataset("data", data=FRAMES, compression="gzip")
    fw.run({"pipeline": [read(rig / "in.h5"), write(rig / "out.h5")]})
    with h5py.File(rig / "out.h5") as file:
        assert np.array_equal(file["entry/data/data"], FRAMES)


def test_other_threads_run_while_one_waits(shm):
    receiver = fw.Receiver(shm, connect_timeout=PATIENCE)
    threading.Timer(0.2, receiver.close).start()
    with pytest.raises((StopIteration, fw.InputError)):
        next(receiver)


@pytest.mark.parametrize(
    "wait",
    [
        "with fw.Receiver(address, connect_timeout=1000) as r: ready(); next(r)",
        "with fw.Sender(address, [4], 'u8', connect_timeout=1000) as s: ready(); s.acquire()",
        "s = fw.Sender(address, [4], 'u8', connect_timeout=1000); ready(); s.close()",
    ],
)
def test_ctrl_c_ends_a_wait(rig, shm, wait):
    code = f"import framewire as fw\naddress = {shm!r}\nready = lambda: print(flush=True)\n{wait}"
    program = rig.launch(sys.executable, "-c", code, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    program.stdout.readline()
    program.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in output_of(program, -signal.SIGINT)


def test_ctrl_c_closes_a_runs_files(rig):
    config = rig.config([generate(rate=200), write("out.npy")])
    code = f"import framewire; framewire.run({str(config)!r})"
    program = rig.launch(sys.executable, "-c", code, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    await_frames(rig / "out.npy", 3)
    program.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in output_of(program, -signal.SIGINT)
    assert len(np.load(rig / "out.npy")) == len(recorded_ids(rig / "out.npy")) >= 3


def test_a_program_that_just_exits_loses_nothing_that_it_sent(rig, shm):
    node = rig.start([receive(shm), write("out.npy")])
    code = f"import framewire, numpy\ns = framewire.Sender({shm!r}, [3], 'f64')\ns.send(numpy.array([1., 2, 3]))"
    output_of(rig.launch(sys.executable, "-c", code))
    assert node.finish().report["status"] == "interrupted"
    assert np.load(rig / "out.npy").tolist() == [[1, 2, 3]]
