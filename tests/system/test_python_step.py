"""A Python function in the middle of a pipeline, run by the command and by the package."""

import os
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import framewire, new_address, output_of, python_package, read, receive, refusal, send, with_way_in, write
from recordings import Stream, contents
from test_fields import FRAMES, NUMBERS, assert_has_numbers, columns_of, save_scan
from test_python_gpu import library  # noqa: F401

fw = python_package()
ALL_DONE = {"offered": 40, "completed": 40, "dropped": {}, "in_flight": 0}


@pytest.fixture(autouse=True)
def this_python_comes_first(monkeypatch):
    """The command starts the python3 on PATH, which needs NumPy."""
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


@pytest.fixture
def scan(rig):
    return save_scan(rig / "scan.h5")


def in_file(rig, body, **keys):
    """The step for a function with that body, which begins at line 3."""
    (rig / "mine.py").write_text(f"import numpy as np\ndef work(frame):\n{textwrap.indent(body, '    ')}\n")
    return {"type": "python", "function": "mine.py:work", **keys}


def python(function, **keys):
    return {"type": "python", "function": function, **keys}


def run(*steps, device="cpu"):
    return fw.run({"device": device, "pipeline": steps})


def test_the_command_calls_it_between_receive_and_write(rig, scan, address, device):
    step = in_file(rig, "return frame.numpy().T * frame.fields['angle'] + frame.id", shape=[17, 12], dtype="f64")
    for node in rig.stream(address, [scan], [step, write("out.npy")], settings={"device": device}):
        assert node.report["frames"] == ALL_DONE
    expected = [frame.T * np.float64(NUMBERS["angle"][index]) + index for index, frame in enumerate(FRAMES * 1.0)]
    assert np.allclose(np.load(rig / "out.npy"), expected, rtol=1e-6, atol=1e-3)
    assert_has_numbers(rig / "out.npy")


def test_the_package_calls_it_between_receive_and_write(rig, scan, address, device):
    sender = rig.start([scan, send(address)])
    source = with_way_in(receive(address))
    report = run(source, python(lambda frame: ~frame.numpy()), write(rig / "out.npy"), device=device)
    assert report["frames"] == sender.finish().report["frames"] == ALL_DONE
    assert np.array_equal(np.load(rig / "out.npy"), ~FRAMES)
    assert_has_numbers(rig / "out.npy")


def test_ids_times_and_gaps_are_kept(rig):
    stream = Stream(FRAMES[:4], [None, "sensor_lost", None, None, "sensor_lost", None])
    step = in_file(rig, "print(frame.id, frame.time_ns, frame.metadata['kind'])\nreturn frame.numpy()[::-1]")
    with (rig / "printed").open("w") as printed:
        report = stream.play(rig, [step, write("out.h5")], stdout=printed).report
    assert report["frames"] == {"offered": 6, "completed": 4, "dropped": {"sensor_lost": 2}, "in_flight": 0}
    found = contents(rig / "out.h5")
    assert (found["ids"], found["times"], found["gaps"]) == (stream.ids, stream.times, stream.gaps)
    assert found["frames"] == [frame[::-1].tobytes() for frame in FRAMES[:4]]
    lines = [f"{one} {time} sample" for one, time in zip(stream.ids, stream.times, strict=True)]
    assert (rig / "printed").read_text().splitlines() == lines


def test_nothing_is_copied_in_or_out(rig):
    given, made, filled = [], [], []

    def halve(frame):
        assert not frame.numpy().flags.writeable
        given.append(frame.numpy().ctypes.data)
        made.append(frame.output.address)
        return np.right_shift(frame.numpy(), 1, out=frame.output.numpy())

    def look(frame):
        filled.append(frame.address)
        return {"first": frame.numpy()[0, 0]}

    steps = [
        {"type": "from_program", "shape": [12, 17], "dtype": "u16"},
        python(halve),
        python(look, name="look", fields=["first"]),
        write(rig / "out.npy", fields="look.first"),
    ]
    slots = []
    with fw.Sender.from_config({"device": "cpu", "pipeline": steps}) as sender:
        for frame in FRAMES:
            with sender.acquire() as slot:
                slot.numpy()[:] = frame
                slots.append(slot.address)
    assert (given, filled) == (slots, made)
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES >> 1)
    assert columns_of(rig / "out.npy")["look.first"] == (FRAMES[:, 0, 0] >> 1).tolist()


def test_its_fields_decide_a_veto(rig, scan, device):
    body = "return {'median': np.median(frame.numpy()), 'next': frame.fields['pulse'] + 1}"
    step = in_file(rig, body, fields={"median": {"unit": "adu"}, "next": "u64"})
    veto = {"type": "veto", "field": "python.median", "at_least": 32768}
    rig.run([scan, step, veto, write("out.h5", fields="python.next")], settings={"device": device})
    medians = np.median(FRAMES, (1, 2))
    kept = np.flatnonzero(medians >= 32768)
    assert_has_numbers(rig / "out.h5", kept)
    found = columns_of(rig / "out.h5")
    assert found["python.median"] == medians[kept].tolist()
    assert found["python.next"] == [int(pulse) + 1 for pulse in NUMBERS["pulse"][kept]]


def bright(frame):
    rows, columns = np.nonzero(frame.numpy() > 65200)
    return {"place": np.stack([rows, columns], 1), "value": frame.numpy()[rows, columns]}


BRIGHT = python(bright, columns={"place": {"dtype": "u16", "length": 2}, "value": "f32"})


def test_its_table_is_written_and_sent(rig, scan, device):
    address = new_address("shm")
    receiver = rig.start([receive(address), write("far.h5")])
    run(scan, {**BRIGHT, "path": rig / "near.h5"}, send(address, **{"from": "python.rows"}), device=device)
    receiver.finish()
    found = columns_of(rig / "far.h5")
    assert found == columns_of(rig / "near.h5")
    assert np.array_equal(np.column_stack([found["frame"], found["place"]]), np.argwhere(FRAMES > 65200))
    assert found["value"] == FRAMES[FRAMES > 65200].tolist()


def test_it_takes_a_table(rig, scan, device):
    def total(frame):
        return {"total": frame.table["value"].sum(dtype=float), "rows": frame.shape[0]}

    second = python(total, name="total", columns=["total", "rows"], path=rig / "totals.csv", **{"from": "python.rows"})
    run(scan, BRIGHT, second, device=device)
    found = columns_of(rig / "totals.csv")
    assert found["total"] == FRAMES.sum((1, 2), where=FRAMES > 65200).tolist()
    assert found["rows"] == (FRAMES > 65200).sum((1, 2)).tolist()


def test_all_three_at_once_between_other_steps(rig, scan, device):
    def work(frame):
        return {"data": frame.numpy()[0], "fullness": frame.fields["summed"] / 7, "top": frame.numpy().max(1)}

    step = python(work, shape=[17], fields=["fullness"], columns=["top"], path=rig / "tops.csv")
    after = [{"type": "convert", "dtype": "f64"}, write(rig / "out.h5", fields="python.fullness")]
    assert run(scan, {"type": "accumulate", "frames": 7}, step, *after, device=device)["frames"] == ALL_DONE
    sums = np.add.reduceat(FRAMES.astype(int), range(0, 40, 7))
    found = columns_of(rig / "out.h5")
    assert (found["data"], found["python.fullness"]) == (sums[:, 0].tolist(), [1] * 5 + [5 / 7])
    assert columns_of(rig / "tops.csv")["top"] == sums.max(2).ravel().tolist()


def test_it_is_called_in_order_and_one_call_at_a_time(rig, scan):
    total = np.zeros((12, 17), np.int64)

    def add(frame):
        return np.add(total, frame.numpy(), out=total)

    run({**scan, "loop": 10}, python(add, dtype="i64"), write(rig / "out.npy"))
    assert np.array_equal(np.load(rig / "out.npy"), np.tile(FRAMES, (10, 1, 1)).cumsum(0))


def test_what_it_keeps_for_a_thread_lasts(rig, scan):
    own, firsts = threading.local(), []

    def look(frame):
        if not hasattr(own, "seen"):
            own.seen = True
            firsts.append(threading.get_native_id())
        return frame

    run({**scan, "loop": 5}, python(look), write(rig / "out.npy"))
    assert len(firsts) == len(set(firsts))


def test_it_gets_pixels_of_compressed_frames(rig, scan):
    address = new_address("shm")
    sender = rig.start([scan, send(address, compression="bslz4")])
    run(receive(address), python(lambda frame: frame), write(rig / "out.h5"))
    sender.finish()
    assert_has_numbers(rig / "out.h5")


def test_a_module_and_a_files_neighbour(rig, scan):
    (rig / "neighbour.py").write_text("SHIFT = 3\n")
    step = in_file(rig, "import neighbour\nreturn frame.numpy() >> neighbour.SHIFT")
    rig.run([scan, step, python("numpy:flipud"), write("out.npy")])
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[:, ::-1] >> 3)


def test_an_exception_fails_both_ends_and_names_its_line(rig, scan, address, device):
    step = in_file(rig, "if frame.id == 7:\n    raise ValueError('no beam')\nreturn frame.numpy()")
    sender, receiver = rig.pair(address, [scan], [step, write("out.npy")], settings={"device": device})
    for node in (sender, receiver):
        report = node.finish(1).report
        assert "frame 7: ValueError: no beam" in report["error"] and "mine.py, line 4" in report["error"]
    count = receiver.report["frames"]["completed"]
    assert count <= 7 and receiver.report["frames"]["in_flight"] == 0
    assert np.array_equal(np.load(rig / "out.npy")[:count], FRAMES[:count])


KEPT = []
COLUMNS = {"columns": {"a": "u8", "b": "f64"}, "max_rows": 3}


@pytest.mark.parametrize(
    ("function", "keys", "reason"),
    [
        (lambda frame: frame.numpy().T, {}, "shape is (17, 12), and the step declares (12, 17)"),
        (lambda frame: frame.numpy() / 2, {}, "holds float64, and the step declares uint16"),
        (lambda frame: None, {}, "returned nothing"),
        (lambda frame: sys.exit(3), {}, "SystemExit"),
        (lambda frame: frame.numpy().fill(0), {}, "read-only"),
        (lambda frame: KEPT.append(frame.numpy()) or frame, {}, "keep a copy"),
        (lambda frame: {"a": [1]}, COLUMNS, "declares ['a', 'b']"),
        (lambda frame: {"a": [1], "b": [1, 2]}, COLUMNS, "have [1, 2] rows"),
        (lambda frame: {"a": [1] * 4, "b": [1] * 4}, COLUMNS, "'max_rows' is 3"),
        (lambda frame: {"a": [256], "b": [1]}, COLUMNS, "'a' is declared as uint8"),
        (lambda frame: {"a": [1], "b": ["one"]}, COLUMNS, "must hold real numbers"),
        (lambda frame: frame.output, COLUMNS, "makes no array"),
        (lambda frame: {"x": [1, 2]}, {"fields": ["x"]}, "the field 'x' is one number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_function_must_not_do(rig, scan, function, keys, reason):
    sink = write(rig / "out.npy", **({"fields": "python.x"} if "fields" in keys else {}))
    with pytest.raises(fw.StreamError) as caught:
        run(scan, python(function, **keys), sink)
    assert reason in str(caught.value) and "frame 0" in str(caught.value)
    frames = caught.value.report["frames"]
    assert (frames["completed"], frames["in_flight"]) == (0, 0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("mine.py:wrok", "has no function 'wrok'"),
        ("absent.py:work", "there is no file"),
        ("absent:work", "No module named 'absent'"),
        ("broken.py:work", "SyntaxError"),
        ("mine.py", "FILE.py:NAME or MODULE:NAME"),
    ],
)
def test_a_function_that_cannot_be_loaded(rig, scan, function, reason):
    (rig / "broken.py").write_text("def work(frame)\n")
    assert reason in refusal(
        rig, [receive(new_address("shm")), in_file(rig, "pass", function=function), write("out.npy")]
    )


def test_invalid_pixels_stay_so(rig, device):
    frames = np.random.default_rng(5).integers(0, 1000, (3, 9, 11), np.uint32)
    invalid = frames < 100
    np.save(rig / "in.npy", np.where(invalid, np.uint32(2**32 - 1), frames))
    step = in_file(rig, "return frame.numpy() // 2")
    rig.run([read("in.npy"), step, {"type": "stats", "path": "rows.csv"}], settings={"device": device})
    assert columns_of(rig / "rows.csv")["sum"] == np.where(invalid, 0, frames // 2).sum((1, 2)).tolist()


@pytest.mark.gpu
def test_invalid_pixels_stay_so_on_the_gpu(rig):
    frames = np.random.default_rng(5).integers(0, 1000, (3, 9, 11), np.uint32)
    np.save(rig / "in.npy", np.where(frames < 100, np.uint32(2**32 - 1), frames))
    step = in_file(rig, "return np.full(frame.shape, 7, np.float32)", dtype="f32", memory="gpu")
    rig.run([read("in.npy"), step, write("out.npy")])
    assert np.array_equal(np.load(rig / "out.npy"), np.where(frames < 100, np.nan, 7), equal_nan=True)


def test_fields_that_would_be_lost(rig, scan):
    assert "fields: [python.x]" in refusal(rig, [scan, in_file(rig, "pass", fields=["x"]), write("out.npy")])


def test_no_python_on_the_path(rig, scan):
    steps = [scan, in_file(rig, "return frame"), write("out.npy")]
    result = framewire("check", rig.config(steps), env={**os.environ, "PATH": str(rig.folder)})
    assert result.returncode == 2 and "no python3 on PATH" in result.stderr


def test_a_service_loads_the_file_anew_for_each_stream(rig, scan):
    address = new_address("shm")
    service = rig.serve([receive(address), in_file(rig, "pass"), write("{stream}.npy")])
    for shift in (1, 2):
        in_file(rig, f"return frame.numpy() >> {shift}")
        rig.run([{**scan, "stream_name": f"by{shift}"}, send(address)])
        assert np.array_equal(np.load(rig / f"by{shift}.npy"), FRAMES >> shift)
    service.stop()


def test_a_program_that_ends_without_closing_its_stream(rig):
    script = """
import framewire, numpy as np
steps = [{"type": "from_program", "shape": [3], "dtype": "i64"}, {"type": "python", "function": np.negative}]
sender = framewire.Sender.from_config({"pipeline": [*steps, {"type": "write", "path": "out.npy"}]})
for index in range(20):
    sender.send(np.arange(3) + index)
"""
    output_of(rig.launch(sys.executable, "-c", script, cwd=rig.folder))
    assert np.array_equal(np.load(rig / "out.npy"), -np.add.outer(range(20), range(3)))


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["returns", "fills", "returns from the host"])
def test_work_on_the_gpu_is_awaited(rig, library, how):  # noqa: F811
    def double(frame):
        assert frame.device == frame.output.device == "cuda:0"
        with library.side_stream():
            array = library.from_dlpack(frame)
            assert library.address(array) == frame.address
            if how == "fills":
                output = library.from_dlpack(frame.output)
                library.dawdle()
                output[:] = array * 2
                return frame.output
            library.dawdle()
            return array * 2 if how == "returns" else library.download(array * 2)

    np.save(rig / "in.npy", FRAMES)
    address = new_address("shm")
    sender = rig.start([read("in.npy"), send(address, timeout=60)])
    before, after = {"type": "convert", "dtype": "f32"}, {"type": "convert", "dtype": "f64"}
    steps = [receive(address, timeout=60), before, python(double, memory="gpu"), after, write(rig / "out.npy")]
    assert run(*steps, device="cuda")["frames"] == sender.finish().report["frames"] == ALL_DONE
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES * 2.0)


@pytest.mark.gpu
def test_fields_and_columns_may_be_on_the_gpu(rig, scan, library):  # noqa: F811
    def measure(frame):
        with library.side_stream():
            array = library.from_dlpack(frame)
            library.dawdle()
            return {"highest": array.max(), "total": array.sum(1)}

    step = python(measure, memory="gpu", fields=["highest"], columns=["total"], path=rig / "totals.csv")
    run(scan, {"type": "convert", "dtype": "f32"}, step, write(rig / "out.h5", fields="python.highest"), device="cuda")
    assert columns_of(rig / "out.h5")["python.highest"] == FRAMES.max((1, 2)).tolist()
    assert columns_of(rig / "totals.csv")["total"] == FRAMES.sum(2).ravel().tolist()


@pytest.mark.gpu
def test_the_command_lends_frames_on_the_gpu(rig, scan, library):  # noqa: F811
    name = library.module.__name__
    body = f"import {name}\nassert frame.device == 'cuda:0'\nreturn {name}.from_dlpack(frame) * 2"
    steps = [{"type": "convert", "dtype": "f32"}, in_file(rig, body, memory="gpu"), write("out.npy")]
    rig.stream(new_address("tcp"), [scan], steps, settings={"device": "cuda"})
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES * 2.0)


@pytest.mark.gpu
def test_a_gpu_array_from_a_step_on_the_host_names_the_remedy(rig, scan, library):  # noqa: F811
    step = python(lambda frame: library.upload(frame.numpy().astype(np.float32)), dtype="f32")
    with pytest.raises(fw.StreamError, match="memory: gpu"):
        run(scan, step, write(rig / "out.npy"), device="cuda")


def test_gpu_memory_on_a_node_without_one(rig, scan):
    log = rig.run([scan, in_file(rig, "pass", memory="gpu"), write("out.npy")], 2, settings={"device": "cpu"}).log
    assert "memory" in log and "GPU" in log


def test_python_ends_before_the_libraries_that_it_loaded(rig, scan):
    """As PyTorch's do, this one asks to be cleaned up when the process exits."""
    (rig / "order.py").write_text(
        "import atexit, ctypes, os\n"
        f"name = ctypes.create_string_buffer({bytes(rig / 'python was first')!r})\n"
        "ctypes.pythonapi.Py_IncRef(ctypes.py_object(name))\n"
        "libc = ctypes.CDLL(None)\n"
        "getattr(libc, '__cxa_atexit')(libc.unlink, name, None)\n"
        "atexit.register(lambda: open(name.value, 'w').close())\n"
        "def work(frame): return frame\n"
    )
    rig.run([scan, python("order.py:work"), write("out.npy")])
    assert not (rig / "python was first").exists()


def test_its_own_files_are_whole_when_the_command_ends(rig, scan):
    (rig / "logs.py").write_text(
        f"import atexit\nout = open({str(rig / 'log.txt')!r}, 'w')\natexit.register(lambda: out.write('end'))\n"
        "def work(frame):\n    print(frame.id, file=out)\n    return frame\n"
    )
    rig.run([scan, python("logs.py:work"), write("out.npy")])
    assert (rig / "log.txt").read_text().split() == [*map(str, range(40)), "end"]


def test_a_retry_resumes_while_the_first_error_is_at_hand(rig, scan):
    failures = [20]

    def work(frame):
        if frame.id in failures:
            raise OSError(failures.pop())
        return frame

    steps = {**scan, "path": rig / "scan.h5"}, python(work), write(rig / "out.npy")
    with pytest.raises(fw.StreamError) as first:
        run(*steps)
    assert run(*steps)["completed_earlier"] == 20, first
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


def test_whole_numbers_keep_every_digit(rig, scan):
    step = in_file(
        rig, "return {'n': [1, 2**63 + 1], 'x': 2**63 + frame.id}", columns={"n": "u64"}, fields={"x": "u64"}
    )
    veto = {"type": "veto", "field": "python.x", "at_least": 2**63 + 37}
    rig.run([scan, {**step, "path": "rows.csv"}, veto, write("out.npy")])
    assert columns_of(rig / "rows.csv")["n"] == [1, 2**63 + 1] * 40
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES[37:])


@pytest.mark.parametrize("columns", [{"data": "f64"}, {"h": {"length": 2}, "h_1": "f64"}, {"a\0b": "f64"}])
def test_names_that_a_column_cannot_have(rig, scan, columns):
    assert "rename it" in refusal(rig, [scan, in_file(rig, "pass", columns=columns, path="rows.csv")])
