"""From a DECTRIS detector's messages to NXmx."""

import numpy as np
import pytest
from dectris_runs import counts, experiment
from fake_dectris import Stream1, Stream2
from files import module
from harness import read, write
from nexus_files import DETECTOR, GEOMETRY, SENSOR, grid_in_file, opened, upright

IMAGES = counts(6, "u4")
MASK = (counts(1, seed=3)[0] == 0).astype("u4")


def record(rig, detector, kind, messages):
    module("hdf5plugin")
    node = rig.start([detector.source(kind, deadline=0.05), write("out.nxs", layout="nxmx", compression="bslz4")])
    detector.send(*messages)
    return node.finish()


@pytest.mark.parametrize("kind", [Stream2, Stream1])
def test_a_rotation_that_loses_an_image(rig, detector, kind):
    messages = kind().whole(IMAGES, **experiment(kind, MASK))
    del messages[3]
    assert "gap: frame 3 begins at -9.25 degrees, not -9.5" in record(rig, detector, kind, messages).log
    kept = np.array([0, 1, 3, 4, 5])
    assert grid_in_file(rig / "out.nxs") == pytest.approx(
        np.array([[0.00605, 0.004, 0.2], [0, -2e-4, 0], [-1e-4, 0, 0]])
    )
    with opened(rig / "out.nxs") as file:
        assert file["entry/definition"][()] == b"NXmx"
        assert np.array_equal(file["entry/data/data"], IMAGES[kept])
        assert np.array_equal(file[f"{DETECTOR}/pixel_mask"], MASK)
        assert np.array_equal(file["entry/sample/transformations/omega"], -10 + 0.25 * kept)


def test_a_series_whose_start_was_missed_is_kept_and_can_be_completed(rig, detector):
    assert "recorded with no 'definition'" in record(rig, detector, Stream2, Stream2().whole(IMAGES)[3:]).log
    rig.run([read("out.nxs", geometry=GEOMETRY | SENSOR), write("whole.nxs", layout="nxmx")])
    assert grid_in_file(rig / "whole.nxs") == pytest.approx(upright(0.2, 30.5, 20.25, 75e-6))
    with opened(rig / "whole.nxs") as file:
        assert np.array_equal(file["entry/data/data"], IMAGES[2:])
        assert file["entry/definition"][()] == b"NXmx"
