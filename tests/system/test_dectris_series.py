"""Where the dectris step begins and ends a series, and how it orders and counts its images."""

import random
import signal

import numpy as np
import pytest
from dectris_runs import assert_recorded, both_protocols, counts, summary, take
from fake_dectris import Stream1, Stream2, json_part
from harness import new_address, receive, recorded_ids, send, wait_until, write
from watching import metrics, start_watched


@both_protocols
def test_joining_in_mid_series(rig, detector, kind):
    images = counts(9)
    node = take(rig, detector, kind, [kind(6).end(), *kind().whole(images)[6:]], deadline=0.05)
    assert_recorded(rig / "out.npy", images, range(5, 9))
    assert node.report["frames"]["dropped"] == {"before_joining": 5}
    assert node.report["status"] == "ok"


@both_protocols
@pytest.mark.parametrize("sent", [0, 2])
def test_an_aborted_series_replaces_nothing(rig, detector, kind, sent):
    images = counts(5)
    np.save(rig / "out.npy", images[:1])
    node = rig.start([detector.source(kind, deadline=0.05), write("out.npy", overwrite=True)])
    detector.send(*kind().whole(images)[: 1 + sent], kind().end())
    report = node.finish().report
    assert (report["status"], report["frames"]["dropped"]) == ("interrupted", {"ended_early": 5 - sent})
    assert report["frames"]["completed"] == sent
    assert np.array_equal(np.load(rig / "out.npy"), images[:1])


def test_a_series_of_which_nothing_is_known(rig, detector):
    head = [json_part(htype="dheader-1.0", series=7, header_detail="none")]
    node = take(rig, detector, Stream1, [head, Stream1().end()], deadline=0.05)
    assert node.report["stream"] is None
    assert "has had no image" in node.log


def serve(rig, detector, kind, **keys):
    return rig.serve([detector.source(kind, **keys), write("{meta.series_id}-{time}.npy")], settings={"device": "cpu"})


def await_reports(node, count):
    wait_until(lambda: len(node.reports) >= count or node.process.poll() is not None, f"{count} reports")
    return node.reports


def outcome(report):
    return report["stream"]["metadata"]["series_id"], report["status"], report["frames"]["dropped"]


@both_protocols
def test_each_series_is_a_stream(rig, detector, kind):
    """All are sent at once, so a series' messages wait in the socket while the last one's files are closed."""
    stacks = [counts(4, dtype, (20 + seed, 33), seed) for seed, dtype in enumerate(["u2", "u4", "u1", "u2", "u2"])]
    whole, endless, startless, empty, last = (kind(number).whole(stack) for number, stack in enumerate(stacks))
    node = serve(rig, detector, kind, deadline=0.1)
    stragglers = [whole[2], whole[-1]]
    detector.send(*whole, *stragglers, *endless[:3], *startless[1:], empty[0], empty[-1], *last, *last)
    reports = await_reports(node, 6)
    node.stop()
    assert list(map(outcome, node.reports)) == [
        ("0", "ok", {}),
        ("1", "interrupted", {"ended_early": 2}),
        ("2", "ok", {}),
        ("3", "interrupted", {"ended_early": 4}),
        ("4", "ok", {}),
        ("4", "ok", {}),
    ]
    for report, stack in zip(reports, [*stacks, stacks[-1]], strict=True):
        if frames := report["frames"]["completed"]:
            assert_recorded(report["outputs"][0]["path"], stack, range(frames))


@both_protocols
def test_a_detector_that_restarts_and_numbers_anew(rig, detector, kind):
    before, after = counts(4), counts(3, seed=2)
    node = serve(rig, detector, kind)
    detector.send(*kind().whole(before)[:3])
    node.await_log("begins")
    detector.switch_off()
    detector.switch_on()
    detector.send(*kind().whole(after))
    first, second = await_reports(node, 2)
    assert [outcome(first), outcome(second)] == [("7", "interrupted", {"ended_early": 2}), ("7", "ok", {})]
    assert_recorded(second["outputs"][0]["path"], after, range(3))


def test_a_series_goes_on_over_a_new_connection(rig, detector):
    images = counts(5)
    messages = Stream2().whole(images)
    node = rig.start([detector.source(deadline=0.05), write("out.npy")])
    detector.send(*messages[:3])
    detector.switch_off()
    detector.switch_on()
    detector.send(*messages[4:])
    assert node.finish().report["frames"]["dropped"] == {"missing": 1}
    assert node.step("dectris")["reconnects"] == 1
    assert_recorded(rig / "out.npy", images, [0, 1, 3, 4])


def test_a_detector_that_stays_away(rig, detector):
    images = counts(5)
    node = rig.start([detector.source(connect_timeout=1.5), write("out.npy")])
    detector.send(*Stream2().whole(images)[:3])
    detector.switch_off()
    assert "has not come back" in node.finish(1).log
    assert (node.report["tail"], node.report["frames"]["dropped"]) == ("unknown", {"ended_early": 3})
    assert_recorded(rig / "out.npy", images, range(2))
    assert "no connection to" in rig.run([detector.source(connect_timeout=0.1)], status=1).log


def test_a_failed_stream_does_not_hold_up_the_next_series(rig, detector):
    node = rig.serve([detector.source(), {"type": "crop", "rows": [0, 50]}], settings={"device": "cpu"})
    detector.send(*Stream2(1).whole(counts(40, shape=(8, 8))), *Stream2(2).whole(counts(2)))
    failed, good = await_reports(node, 2)
    assert (failed["status"], outcome(good)) == ("failed", ("2", "ok", {}))
    assert good["steps"][0]["summary"]["late_images"] == 39


def test_a_stop_keeps_the_images_that_wait(rig, detector):
    images = counts(5)
    messages = Stream2().whole(images)
    node, port = start_watched(rig, [detector.source(deadline=1000), write("out.npy")])
    detector.send(*messages[:2], *messages[3:5], [b"after them"])
    wait_until(lambda: any("checksum_failures" in name and count for name, count in metrics(port).items()), "a count")
    node.process.send_signal(signal.SIGINT)
    assert node.finish().report["frames"]["dropped"] == {"missing": 1}
    assert_recorded(rig / "out.npy", images, [0, 2, 3])


def test_a_slow_pipeline_holds_the_detector_up(rig, detector):
    images = counts(60, shape=(16, 16))
    address = new_address("tcp")
    sender = rig.start([detector.source(slots=1, queue=1, reorder=0, deadline=0.001), send(address)])
    detector.send(*Stream2().whole(images))
    rig.run([receive(address, slots=1), write("out.npy")])
    assert sender.finish().report["status"] == "ok"
    assert_recorded(rig / "out.npy", images, range(60))


@both_protocols
def test_a_stray_start_ends_no_series(rig, detector, kind):
    images = counts(12)
    messages = kind(1).whole(images)
    messages.insert(3, kind(9).start(images))
    node = take(rig, detector, kind, messages, deadline=100)
    assert_recorded(rig / "out.npy", images, range(12))
    assert (node.report["status"], summary(node)) == ("ok", {"foreign_messages": 1})


@both_protocols
def test_starts_that_come_early_or_again_cost_no_image(rig, detector, kind):
    images = counts(4)
    one, two, three = (kind(number).whole(images) for number in (1, 2, 3))
    node = serve(rig, detector, kind, deadline=100)
    detector.send(*one[:-2], two[0], *one[-2:], two[1], one[0], *two[2:], *three[:-1], *one)
    reports = await_reports(node, 4)
    assert list(map(outcome, node.stop().reports)) == [(number, "ok", {}) for number in "1231"]
    assert "began before" not in node.log
    for report in reports:
        assert_recorded(report["outputs"][0]["path"], images, range(4))


def test_late_repeated_and_wrong_numbers(rig, detector):
    images, series = counts(12), Stream2()
    numbers = [0, 2, 1, 1, 4, 5, 6, 3, 12, 7, 11, 8, 9, 10]
    messages = [series.start(images), *(series.image(number, images[number % 12]) for number in numbers), series.end()]
    node = take(rig, detector, Stream2, messages, reorder=2, deadline=100)
    assert_recorded(rig / "out.npy", images, [number for number in range(12) if number != 3])
    assert node.report["frames"]["dropped"] == {"missing": 1}
    assert summary(node) == {"late_images": 1, "repeated_images": 1, "foreign_messages": 1}


def test_silence_ends_a_series_only_if_asked_to(rig, detector):
    node = take(rig, detector, Stream2, Stream2().whole(counts(3))[:2], timeout=0.1)
    assert (node.report["status"], node.report["frames"]["dropped"]) == ("interrupted", {"ended_early": 2})


@both_protocols
@pytest.mark.parametrize("seed", range(4))
def test_every_frame_is_exact_or_counted(rig, detector, kind, seed):
    chance = random.Random(seed)
    images = counts(150, shape=(9, 23), seed=seed)
    start, *pictures, end = kind().whole(images)
    copies = [(number, chance.choices([0, 1, 2, 3], [10, 75, 10, 5])[0]) for number in range(len(images))]
    places = [(number + chance.expovariate(0.25), number) for number, times in copies for _ in range(times)]
    sent = [number for _, number in sorted(places)]
    messages = [start, *(pictures[number] for number in sent), end]
    messages.insert(chance.randrange(1, 100), start)
    node = take(rig, detector, kind, messages, reorder=8 if seed % 2 else 200, deadline=0.5)
    ids = recorded_ids(rig / "out.npy")
    assert_recorded(rig / "out.npy", images, ids)
    assert ids == sorted(set(ids))
    assert set(ids) <= set(sent)
    frames, refused = node.report["frames"], summary(node)
    assert (frames["offered"], frames["completed"]) == (len(images), len(ids))
    assert refused.get("late_images", 0) == sum(number not in ids for number in sent)
    assert len(ids) + sum(refused.values()) == len(sent)
