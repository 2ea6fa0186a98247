"""What a recording says of itself, and when it takes another's place."""

import json
import signal
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from files import frames_and_ids, module, read_back, with_gaps
from harness import (
    await_frames,
    frames_in,
    generate,
    new_address,
    random_frames,
    read,
    receive,
    recorded_ids,
    send,
    status_of,
    wait_until,
    write,
)
from watching import metrics, start_watched, status

OLD, NEW = (random_frames((200, 8, 10), np.uint16, seed) for seed in (1, 2))
PROGRESS = {"type": "stats", "path": "progress.csv", "overwrite": True}


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "old.npy", OLD)
    np.save(rig / "new.npy", NEW)


def own_status(path):
    if path.suffix != ".h5":
        return status_of(path)
    with module("h5py").File(path) as file:
        own = file["entry/framewire"]
        return {
            "status": own["status"][()].decode(),
            "finished": bool(own["finished"][()]),
            "end_time": file["entry/end_time"][()].decode() or None,
            "expected_frames": own["expected_frames"][()] if "expected_frames" in own else None,
            "dropped": json.loads(own["dropped"][()]),
        }


def under_way(rig, steps, **source):
    (rig / "progress.csv").unlink(missing_ok=True)
    node = rig.start([read("new.npy", **{"rate": 20, **source}), *steps, PROGRESS])
    await_frames(rig / "progress.csv", 5)
    return node


def draft_of(rig, name):
    (draft,) = rig.folder.glob(f"{Path(name).stem}.unfinished-*{Path(name).suffix}")
    return draft


@pytest.mark.parametrize("name", ["out.npy", "out.h5", "out.sigmf-meta"])
@pytest.mark.parametrize(
    ("end", "loop", "expected"),
    [
        (signal.SIGKILL, False, ("running", False, 200)),
        (signal.SIGTERM, False, ("interrupted", False, 200)),
        (signal.SIGTERM, True, ("interrupted", True, None)),
    ],
    ids=["killed", "interrupted", "endless and stopped"],
)
def test_status_says_whether_it_is_whole(rig, name, end, loop, expected):
    node = under_way(rig, [write(name)], loop=loop)
    node.process.send_signal(end)
    node.process.wait()
    found = own_status(rig / name)
    assert (found["status"], found["finished"], found["expected_frames"]) == expected
    assert (found["end_time"] is None) == (end == signal.SIGKILL)
    use_as_map = rig.start([generate(1, (8, 10)), {"type": "correct", "dark": name}])
    assert ("is an unfinished recording" in use_as_map.finish(0 if loop else 2).log) != loop
    if not loop:
        rig.run([read("new.npy"), write(name), PROGRESS])
        assert (own_status(rig / name)["status"], own_status(rig / name)["finished"]) == ("ok", True)


@pytest.mark.parametrize("name", ["out.npy", "out.h5"])
def test_status_has_the_end_time_and_the_drops(rig, name):
    start = datetime.now(UTC)
    sent = with_gaps(rig, write(name))
    found = own_status(rig / name)
    assert found["dropped"] == {"receiver_full": len(sent) - len(frames_and_ids(rig / name)[1])}
    assert start <= datetime.fromisoformat(found["end_time"][:26] + "Z") <= datetime.now(UTC)
    assert all("warning: dropped" in node.log for node in rig.nodes)


def test_map_with_no_status_or_saved_over_counts_as_finished(rig):
    under_way(rig, [write("dark.npy")]).kill()
    np.save(rig / "dark.npy", OLD[0])
    rig.run([read("new.npy"), {"type": "correct", "dark": "dark.npy"}, write("out.npy")])
    assert np.array_equal(np.load(rig / "out.npy"), NEW.astype(np.float32) - OLD[0])


def test_parts_that_end_between_two_files_are_no_map(rig):
    under_way(rig, [write("dark{part}.npy", frames_per_file=1)]).kill()
    steps = [generate(1, (8, 10)), {"type": "correct", "dark": "dark*.npy"}]
    assert "is an unfinished recording" in rig.run(steps, status=2).log


@pytest.mark.parametrize("name", ["out.npy", "out.h5", "out.tif"])
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM], ids=lambda end: end.name)
def test_old_file_stays_until_the_new_one_has_ended_well(rig, name, end):
    rig.run([read("old.npy"), write(name)])
    (rig / name).chmod(0o640)
    node = under_way(rig, [write(name, overwrite=True)])
    node.process.send_signal(end)
    node.process.wait()
    draft = draft_of(rig, name)
    if end == signal.SIGTERM:
        assert node.report["outputs"][0] == {"step": "write", "path": str(draft), "replaces": str(rig / name)}
        assert np.array_equal(frames_and_ids(draft)[0], NEW[: node.report["frames"]["completed"]])
    assert np.array_equal(read_back(rig, read("out*")), OLD)

    report = rig.run([read("new.npy"), write(name, overwrite=True), PROGRESS]).report
    assert report["completed_earlier"] >= 4
    assert report["outputs"][0] == {"step": "write", "path": str(rig / name), "replaces": None}
    frames, ids = frames_and_ids(rig / name)
    assert np.array_equal(frames, NEW) and ids == list(range(200))
    assert (rig / name).stat().st_mode & 0o777 == 0o640
    assert not [*rig.folder.glob(".*"), *rig.folder.glob("*unfinished*")]


@pytest.mark.parametrize("limited", ["sender", "receiver"])
def test_file_that_seconds_cut_short_replaces_nothing_until_it_is_continued(rig, limited):
    address = new_address("tcp")
    limit = {limited: ["--seconds", 0.3]}

    def stream(rate, **arguments):
        receiver = rig.start([receive(address), write("old.npy", overwrite=True)], arguments.get("receiver", ()))
        rig.run([read("new.npy", rate=rate), send(address)], arguments=arguments.get("sender", ()))
        return receiver.finish().report

    assert stream(20, **limit)["status"] == "interrupted"
    assert np.array_equal(np.load(rig / "old.npy"), OLD)
    assert stream(10000)["status"] == "ok"
    assert np.array_equal(np.load(rig / "old.npy"), NEW)


@pytest.mark.parametrize(("overwrite", "most"), [(False, 238), (True, 218)])
def test_longest_name(rig, overwrite, most):
    name = "n" * (most - 4) + ".npy"
    for _ in range(1 + overwrite):
        rig.run([read("new.npy"), write(name, overwrite=overwrite)])
    assert f"over {most} bytes" in rig.run([read("new.npy"), write("n" + name, overwrite=overwrite)], status=2).log


def test_aborted_dark_is_not_used(rig):
    address = new_address("tcp")
    dark = write("dark.npy", name="dark", when={"kind": "dark"}, overwrite=True)
    correct = {"type": "correct", "when": {"kind": "sample"}, "dark": "dark.npy"}
    service = rig.serve([receive(address), dark, correct, write("out.npy")])

    def abort_dark(path):
        sender = rig.start([read("new.npy", rate=20, metadata={"kind": "dark"}), send(address)])
        wait_until(lambda: any(frames_in(one) >= 3 for one in rig.folder.glob(path)), "frames")
        sender.stop()

    sample = [read("new.npy", metadata={"kind": "sample"}), send(address)]
    abort_dark("dark.npy")
    assert "is an unfinished recording" in rig.run(sample, status=2).log
    rig.run([read("old.npy", metadata={"kind": "dark"}), send(address)])
    for kept in rig.folder.glob("*dark.unfinished*"):
        kept.unlink()
    abort_dark("dark.unfinished-*.npy")
    rig.run(sample)
    np.testing.assert_allclose(np.load(rig / "out.npy"), NEW - OLD.mean(0), atol=0.01)
    service.stop()


def test_failure_of_another_sink_keeps_the_old_file(rig):
    rig.run([read("old.npy", frames=5), write("out.npy")])
    (rig / "full.raw").symlink_to("/dev/full")
    rig.run([read("new.npy"), write("out.npy", overwrite=True), write("full.raw", overwrite=True)], status=1)
    assert np.array_equal(np.load(rig / "out.npy"), OLD[:5])


def test_replacement_leaves_no_part_of_a_longer_recording(rig):
    rig.run([read("old.npy"), write("p{part}.npy", frames_per_file=20)])
    report = rig.run([read("new.npy", frames=50), write("p{part}.npy", frames_per_file=25, overwrite=True)]).report
    assert [Path(output["path"]).name for output in report["outputs"]] == ["p0000.npy", "p0001.npy"]
    assert [status_of(output["path"])["status"] for output in report["outputs"]] == ["continued", "ok"]
    assert np.array_equal(read_back(rig, read("p*")), NEW[:50])
    assert len(list(rig.folder.glob("p*"))) == 6


def test_replacement_follows_a_link(rig):
    (rig / "disk").mkdir()
    np.save(rig / "disk/real.npy", OLD)
    (rig / "out.npy").symlink_to("disk/real.npy")
    rig.run([read("new.npy"), write("out.npy", overwrite=True)])
    assert (rig / "out.npy").is_symlink() and np.array_equal(np.load(rig / "disk/real.npy"), NEW)


def test_kill_while_a_replacement_takes_its_names(rig):
    rig.run([read("old.npy"), write("out.npy")])
    under_way(rig, [write("out.npy", overwrite=True)]).stop()
    draft = draft_of(rig, "out.npy")
    bookmark = rig / f".{draft.name}.resume"
    bookmark.write_text(json.dumps(json.loads(bookmark.read_text()) | {"renaming": True}))
    (rig / "out.npy.frames.csv").unlink()
    draft.rename(rig / "out.npy")
    assert rig.run([read("new.npy"), write("out.npy", overwrite=True), PROGRESS]).report["completed_earlier"] >= 5
    assert np.array_equal(np.load(rig / "out.npy"), NEW)
    assert recorded_ids(rig / "out.npy") == list(range(200))


@pytest.mark.parametrize("is_there", [False, True], ids=["new", "replacing"])
@pytest.mark.parametrize(
    "sink",
    [
        write("out.npy"),
        write("out.h5"),
        write("out{part}.npy", frames_per_file=2),
        {"type": "stats", "path": "out.csv"},
    ],
    ids=lambda sink: sink["path"],
)
def test_second_node_on_one_path_is_refused(rig, sink, is_there):
    sink = sink | {"overwrite": True}
    if is_there:
        rig.run([read("old.npy", frames=4), sink])
    source = read("-", shape=[8, 10], dtype="u16")
    first = rig.start([source, sink, PROGRESS | {"name": "progress"}], stdin=subprocess.PIPE)
    first.process.stdin.write(NEW[:6].tobytes())
    first.process.stdin.flush()
    await_frames(rig / "progress.csv", 6)
    assert "another process is recording" in rig.run([read("old.npy"), sink], status=2).log
    first.process.stdin.close()
    first.finish()
    if sink["type"] == "stats":
        assert list(np.genfromtxt(rig / "out.csv", delimiter=",", names=True)["sum"]) == list(NEW[:6].sum((1, 2)))
    else:
        assert np.array_equal(read_back(rig, read("out*")), NEW[:6])


@pytest.mark.parametrize("extension", ["npy", "h5"])
@pytest.mark.parametrize(
    "names", [("é" * 60 + "a", "é" * 60 + "b"), ("x" * 100, "x" * 101), ("a/b", "a_b"), (".a", "_a")], ids=range(4)
)
def test_streams_of_different_names_never_share_a_file(rig, names, extension):
    def record(source, name):
        steps = [read(source, stream_name=name), write(f"out/{{stream}}.{extension}", overwrite=True)]
        return Path(rig.run(steps).report["outputs"][0]["path"])

    first, second = record("old.npy", names[0]), record("new.npy", names[1])
    assert np.array_equal(frames_and_ids(first)[0], OLD) and np.array_equal(frames_and_ids(second)[0], NEW)
    assert (record("new.npy", names[0]), record("old.npy", names[1])) == (first, second)


@pytest.mark.parametrize("stall", ["short", "long"])
def test_second_sender_does_not_cost_a_stalled_one_its_frames(rig, stall):
    address = new_address("tcp")
    timeout = 2 if stall == "short" else 0.3
    service = rig.serve([receive(address, timeout=timeout), write("{stream}.npy", overwrite=True)])
    first = rig.start([read("old.npy", rate=100), send(address)])
    await_frames(rig / "stream.npy", 10)
    first.process.send_signal(signal.SIGSTOP)
    service.await_log("nothing came from it")
    second = rig.start([read("new.npy"), send(address)])
    second.await_log("busy with another stream") if stall == "short" else second.finish()
    first.process.send_signal(signal.SIGCONT)
    first.finish()
    second.finish()
    statuses = [report["status"] for report in service.stop().reports]
    assert statuses == (["ok", "ok"] if stall == "short" else ["failed", "ok", "ok"])
    # The last to end well has the name.
    assert np.array_equal(np.load(rig / "stream.npy"), NEW if stall == "short" else OLD)


def test_labels_that_leave_out_every_output_are_refused(rig, address):
    steps = [{"type": "stats"}, write("out.npy", when={"kind": "sample"})]
    for node in rig.pair(address, [generate(5, metadata={"kind": "Sample"})], steps):
        assert "{kind: sample}, not {kind: Sample}" in node.finish(2).log
        assert node.report["frames"]["completed"] == 0


def test_status_lists_outputs_and_a_disabled_step_counts_no_more(rig):
    steps = [generate(rate=300), write("out.npy", on_error="disable"), {"type": "stats", "path": "rows.csv"}]
    node, port = start_watched(rig, steps, prefix=["prlimit", "--fsize=300000"])
    wait_until(lambda: metrics(port).get('step_frames_total{step="stats"}', 0) > 100, "frames")
    figures = metrics(port)
    assert figures['step_frames_total{step="write"}'] == len(np.load(rig / "out.npy")) < 100
    assert (figures['step_disabled{step="write"}'], figures['step_disabled{step="stats"}']) == (1, 0)
    outputs = status(port)["stream"]["outputs"]
    assert {one["step"]: one["path"] for one in outputs} == {
        "write": str(rig / "out.npy"),
        "stats": str(rig / "rows.csv"),
    }
    node.stop()
    assert [status_of(rig / name)["finished"] for name in ("out.npy", "rows.csv")] == [False, True]


def test_a_table_and_frames_of_one_stem_are_both_replaced(rig):
    rig.run([generate(2), {"type": "stats", "path": "run.csv"}, write("run.npy")])
    # The table begins once the other's list, run.unfinished-*.npy.frames.csv, is open.
    late = [{"type": "accumulate", "frames": 20}, {"type": "stats", "path": "run.csv", "overwrite": True}]
    rig.run([generate(20, rate=100), write("run.npy", overwrite=True), *late])
    assert (frames_in(rig / "run.npy"), frames_in(rig / "run.csv")) == (20, 1)
