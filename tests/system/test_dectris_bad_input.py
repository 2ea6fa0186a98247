"""The dectris step, given damaged, oversized and foreign messages."""

import random

import numpy as np
import pytest
from dectris_runs import assert_recorded, both_protocols, counts, summary, take
from fake_dectris import Stream1, Stream2, bslz4, cbor2, zmq
from harness import random_frames, write


def damaged_chunks(image):
    chunk = bslz4(image)
    first_block_end = 16 + int.from_bytes(chunk[12:16], "big")
    return [
        chunk[:-1],
        chunk[:12],
        b"",
        (1 << 40).to_bytes(8, "big") + chunk[8:],
        chunk[:12] + b"\xff" * 4 + chunk[16:],
        # Every length is right, and the first block is no LZ4.
        chunk[:16] + bytes(first_block_end - 16) + chunk[first_block_end:],
    ]


def bad_messages(kind, image):
    series = kind()
    good = series.image(1, image)
    bad = [[b""], [b"GET / HTTP/1.1\r\n"], [random.Random(1).randbytes(5000)], [b"[" * 200_000], [b"\x81" * 200_000]]
    bad += [series.image(1, image, data=chunk) for chunk in damaged_chunks(image)]
    bad += [series.image(1, image, packing, data=b"\x10ab" * 50) for packing in ("raw", "bare")]
    bad += [series.image(0, image[:5]), series.image(1, image.astype("u4")), series.image(1 << 63, image)]
    if kind is Stream1:
        huge = series.image(1, image, shape=[30000, 17000])
        head, settings = series.start(image[None])
        bad += [[head], [head, settings[:-9]]]
        return [
            *bad,
            huge,
            good[:1],
            good[:2],
            [good[0][:20]],
            series.image(1, image, encoding="zstd<"),
            Stream2().end(),
        ]
    huge = series.image(1, np.broadcast_to(image[0, 0], (17000, 30000)), data=b"x")
    lengths = [[bytes([head]) + b"\xff" * 8 + b"abc"] for head in (0x5B, 0x7B, 0x9B, 0xBB)]
    nested = [b"\xa1\x61a" + b"\x81" * 200_000 + b"\0"]
    cut = [[good[0][:length]] for length in range(1, len(good[0]), len(good[0]) // 40)]
    other = [series.message("calibration"), [cbor2.dumps([1, 2])], series.message("image"), Stream1().end()]
    return [*bad, huge, *lengths, *([b"\xa1\x61a" + one] for (one,) in lengths), nested, *cut, *other]


@both_protocols
def test_bad_messages_are_counted_and_the_series_goes_on(rig, detector, kind):
    images = counts(3)
    start, *rest = kind().whole(images)
    bad = bad_messages(kind, images[1])
    odd_first = bad.pop(bad.index(kind().image(0, images[1][:5])))
    foreign = [*[kind(99).image(1, images[0])] * 20, kind(99).end(), kind(98).end()]
    node = take(rig, detector, kind, [start, odd_first, rest[0], *bad * 5, *foreign, *rest[1:]], deadline=100)
    assert_recorded(rig / "out.npy", images, range(3))
    assert summary(node) == {"bad_messages": 1 + 5 * len(bad), "foreign_messages": len(foreign)}
    assert node.report["status"] == "ok"
    assert 5 < node.log.count("is refused") < 25
    assert f"set 'protocol: {'stream1' if kind is Stream2 else 'stream2'}'" in node.log


@both_protocols
def test_a_damaged_image_is_dropped_as_that(rig, detector, kind):
    images, series = counts(8), kind()
    messages = series.whole(images)
    for number, chunk in zip([0, 2, 3, 4, 6, 7], damaged_chunks(images[0]), strict=True):
        messages[1 + number] = series.image(number, images[0], data=chunk)
    node = take(rig, detector, kind, messages, deadline=0.05)
    assert_recorded(rig / "out.npy", images, [1, 5])
    assert node.report["frames"]["dropped"] == {"damaged": 6}


def test_whatever_passes_the_check_of_blocks_decodes(rig, detector, device):
    """A chunk has no checksum, so a changed literal passes. None may fail the stream."""
    chance, series = random.Random(5), Stream2()
    images = np.broadcast_to(counts(1, shape=(200, 201)) // 4, (100, 200, 201))
    chunk = bslz4(images[0])
    node = rig.start([detector.source(deadline=0.05), {"type": "stats"}], settings={"device": device})
    detector.send(series.start(images))
    for number in range(len(images)):
        changed = bytearray(chunk)
        changed[chance.randrange(12, len(chunk))] ^= 1 << chance.randrange(8)
        detector.send(series.image(number, images[0], data=bytes(changed)))
    detector.send(series.end())
    frames = node.finish().report["frames"]
    assert frames["dropped"] == {"damaged": 100 - frames["completed"]}
    assert 10 < frames["completed"] < 90


@pytest.mark.parametrize("check_blocks", [True, False])
def test_a_chunk_that_is_copied_in_pieces(rig, detector, check_blocks):
    images, series = random_frames((1, 1501, 1201), "u4").repeat(3, axis=0), Stream2()
    chunk = bslz4(images[0])
    pictures = [series.image(number, images[0], data=data) for number, data in enumerate([chunk, chunk[:-1], chunk])]
    messages = [series.start(images), *pictures, series.end()]
    node = take(rig, detector, Stream2, messages, check_blocks=check_blocks, deadline=0.05)
    assert_recorded(rig / "out.npy", images, [0, 2])
    assert node.report["frames"]["dropped"] == {"damaged": 1}


def test_an_oversized_message_is_never_held(rig, detector):
    images = counts(4)
    messages = Stream2().whole(images)
    node = rig.start([detector.source(max_message_mib=1), write("out.npy")])
    detector.send(*messages[:3], [bytes(2 << 20)])
    node.await_log("over 'max_message_mib'")
    detector.send(*messages[3:])
    assert summary(node.finish()) == {"bad_messages": 1}
    assert_recorded(rig / "out.npy", images, range(4))


def test_another_kind_of_socket(rig, detector):
    detector.switch_off()
    detector.switch_on(zmq.PUB)
    rig.start([detector.source()]).await_log("is no ZeroMQ PUSH socket").stop()
