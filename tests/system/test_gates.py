"""veto and accumulate: steps that pass on fewer frames than they take, while every frame is accounted for."""

import numpy as np
import pytest
from harness import (
    await_frames,
    frames_in,
    generate,
    new_address,
    process,
    random_frames,
    read,
    read_rows,
    receive,
    recorded_ids,
    send,
    write,
)

FRAMES = random_frames((203, 12, 17), np.uint16)
VETO = {"type": "veto", "threshold": 65000, "min_pixels": 2}
HITS = np.flatnonzero((FRAMES > 65000).sum(axis=(1, 2)) >= 2)
EVERY = np.arange(len(FRAMES))


def accumulate(frames, **keys):
    return {"type": "accumulate", "frames": frames, **keys}


def assert_sums(path, ids, size):
    groups = [ids[first : first + size] for first in range(0, len(ids), size)]
    assert recorded_ids(path) == [group[-1] for group in groups]
    assert np.array_equal(np.load(path), [FRAMES[group % len(FRAMES)].sum(axis=0) for group in groups])


def assert_all_completed(*nodes, frames=203):
    for node in nodes:
        assert node.report["frames"] == {"offered": frames, "completed": frames, "dropped": {}, "in_flight": 0}


@pytest.fixture(autouse=True)
def saved_frames(rig):
    np.save(rig / "frames.npy", FRAMES)


@pytest.mark.parametrize(
    ("given", "mode", "wanted"),
    [
        ("u1", "sum", "u4"),
        ("i2", "sum", "i4"),
        ("u4", "sum", "u8"),
        ("f4", "sum", "f4"),
        ("u2", "mean", "f4"),
        ("i8", "mean", "f4"),
        ("f8", "mean", "f8"),
        ("c8", "mean", "c8"),
    ],
)
def test_sums_and_means_with_a_short_last_one(rig, device, given, mode, wanted):
    frames = random_frames((23, 2, 9, 15), given)
    output = process(rig, device, frames, [accumulate(5, mode=mode)])
    wide = frames.astype(np.result_type(given, np.float64))
    assert output.dtype == wanted
    expected = [getattr(wide[first : first + 5], mode)(axis=0) for first in range(0, 23, 5)]
    np.testing.assert_allclose(output, expected, rtol=0 if wanted[0] in "iu" else 1e-6)
    assert recorded_ids(rig / "out.npy") == [4, 9, 14, 19, 22]


@pytest.mark.parametrize(("dtype", "threshold"), [("u1", 250.5), ("i2", -32000), ("f4", 200.1), ("u4", 1e10)])
def test_veto_counts_pixels_above_the_threshold(rig, device, dtype, threshold):
    frames = random_frames((30, 19, 23), dtype)
    counts = (frames.astype(np.float64) > threshold).sum(axis=(1, 2))
    fewest, most = int(np.quantile(counts, 0.3)), int(np.quantile(counts, 0.8))
    step = {"type": "veto", "threshold": threshold, "min_pixels": fewest, "max_pixels": most, "path": "veto.jsonl"}
    kept = (counts >= fewest) & (counts <= most)
    assert np.array_equal(process(rig, device, frames, [step]), frames[kept])
    assert [(row["pixels"], row["kept"]) for row in read_rows(rig / "veto.jsonl")] == list(
        zip(counts, kept, strict=True)
    )


@pytest.mark.parametrize("settings", [{}, {"lanes": 1}, {"dispatch": "callback"}, {"dispatch": "doorbell"}])
def test_branches_and_chains_of_gates(rig, device, settings):
    steps = [
        read("frames.npy", slots=3),
        VETO,
        write("hits.npy"),
        accumulate(4),
        write("fours.npy"),
        accumulate(3),
        {"type": "stats", "path": "twelves.jsonl"},
        write("twelves.npy"),
        accumulate(7, **{"from": "read"}),
        write("sevens.npy"),
        write("all.npy", **{"from": "read"}),
    ]
    node = rig.run(steps, settings={"device": device, **settings})
    assert_all_completed(node)
    for name, ids, size in [("hits", HITS, 1), ("fours", HITS, 4), ("twelves", HITS, 12), ("sevens", EVERY, 7)]:
        assert_sums(rig / f"{name}.npy", ids, size)
    assert np.array_equal(np.load(rig / "all.npy"), FRAMES)
    assert [row["frame"] for row in read_rows(rig / "twelves.jsonl")] == recorded_ids(rig / "twelves.npy")
    assert node.step("veto")["summary"] == {"kept": len(HITS), "vetoed": len(FRAMES) - len(HITS)}
    assert [node.step(name)["frames"] for name in ("accumulate", "accumulate2")] == [len(HITS), -(-len(HITS) // 4)]


def test_gates_on_both_sides_of_a_link(rig, address):
    before = [read("frames.npy"), VETO, accumulate(2)]
    sender, receiver = rig.stream(
        address, before, [accumulate(8), write("out.npy")], receive={"slots": 2}, send={"window": 8}
    )
    assert_sums(rig / "out.npy", HITS, 16)
    assert_all_completed(sender, receiver)
    assert receiver.report["withheld"] == len(FRAMES) - -(-len(HITS) // 2)


def test_sums_cross_a_link_one_at_a_time(rig, device):
    before = [read("frames.npy"), accumulate(10)]
    nodes = rig.stream(
        new_address("tcp"), before, [VETO, write("out.npy")], send={"window": 1}, settings={"device": device}
    )
    assert_sums(rig / "out.npy", EVERY, 10)
    assert_all_completed(*nodes)


@pytest.mark.parametrize(("receivers", "window"), [(1, 9), (2, 19)])
def test_a_window_that_a_sum_would_deadlock_is_refused(rig, receivers, window):
    addresses = [new_address("tcp") for _ in range(receivers)]
    for address in addresses:
        rig.start([receive(address), accumulate(5), accumulate(2)])
    log = rig.run([generate(100), send(addresses, window=window)], status=2).log
    assert "hold 10 frames before they finish one, and the sender's window is 9" in log


def test_frames_of_a_dropped_sum_are_dropped_at_both_ends(rig):
    before = [generate(4000, shape=(8, 8)), accumulate(4)]
    after = [write("out.npy", frames_per_file=1) | {"path": "out{part}.npy"}]
    sender, receiver = rig.stream(new_address("tcp"), before, after, send={"window": 2, "on_full": "drop_newest"})
    assert sender.report["frames"] == receiver.report["frames"]
    assert sender.report["frames"]["dropped"]["receiver_full"] == 4000 - 4 * receiver.step("write")["frames"] > 0


@pytest.mark.parametrize("victims", [["receiver"], ["sender"], ["receiver", "sender"]], ids="+".join)
@pytest.mark.parametrize("gated", ["receiver", "sender"])
def test_each_frame_is_in_one_sum_through_kills(rig, gated, victims):
    address = new_address("tcp")
    gates = {"receiver": [], "sender": [], gated: [VETO, accumulate(3)]}
    steps = {
        "receiver": [receive(address), *gates["receiver"], write("out.npy"), {"type": "stats", "path": "out.csv"}],
        # Endless, since the backlog behind a receiver that opens its GPU could end a file between two kills.
        "sender": [read("frames.npy", rate=100, loop=True), *gates["sender"], send(address)],
    }
    nodes = {name: rig.start(pipeline) for name, pipeline in steps.items()}
    for _ in range(3):
        await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 3)
        for name in victims:
            nodes[name].kill()
        nodes |= {name: rig.start(steps[name]) for name in victims}
    await_frames(rig / "out.npy", frames_in(rig / "out.npy") + 3)
    nodes["sender"].stop()
    frames = nodes["sender"].report["frames"]["offered"]
    assert_all_completed(nodes["sender"], nodes["receiver"].finish(), frames=frames)
    assert_sums(rig / "out.npy", np.flatnonzero(np.isin(np.arange(frames) % len(FRAMES), HITS)), 3)
    assert frames_in(rig / "out.csv") == frames_in(rig / "out.npy")


def test_the_closing_line_counts_vetoed_frames(rig):
    sender, receiver = rig.stream(new_address("shm"), [read("frames.npy"), VETO], [write("out.npy")])
    assert f"{len(FRAMES) - len(HITS)} vetoed by 'veto', 0 dropped" in sender.log
    assert f"{len(HITS)} frames in" in receiver.log
    assert f"{len(FRAMES) - len(HITS)} more vetoed or summed before they came, 0 dropped" in receiver.log
