"""What the tests of the dectris step share."""

import numpy as np
import pytest
from fake_dectris import Stream1, Stream2
from harness import recorded_ids, write

both_protocols = pytest.mark.parametrize("kind", [Stream2, Stream1])


def counts(images, dtype="u2", shape=(67, 131), seed=1):
    """Of a size that ends in a short block and raw elements."""
    return np.random.default_rng(seed).poisson(3, (images, *shape)).astype(dtype)


def take(rig, detector, kind, messages, steps=(), **keys):
    node = rig.start([detector.source(kind, **keys), *steps, write("out.npy")], settings={"device": "cpu"})
    detector.send(*messages)
    return node.finish()


def assert_recorded(path, images, ids):
    assert recorded_ids(path) == list(ids)
    assert np.array_equal(np.load(path), images[list(ids)])


def summary(node):
    return {name: count for name, count in node.step("dectris")["summary"].items() if count}


def experiment(kind, mask, **more):
    shared = {"beam_center_x": 60.5, "beam_center_y": 20, "count_time": 0.005, "sensor_material": "CdTe"}
    if kind is Stream1:
        place = {"detector_distance": 0.2, "x_pixel_size": 1e-4, "y_pixel_size": 2e-4, "wavelength": 0.9}
        axes = {"omega_start": -10, "omega_increment": 0.25, "chi_start": 30, "chi_increment": 0}
        return {**shared, **place, **axes, "mask": mask, **more}
    place = {"detector_translation": [0.00605, 0.004, -0.2], "pixel_size_x": 1e-4, "pixel_size_y": 2e-4}
    axes = {"chi": {"start": 30.0, "increment": 0.0}, "omega": {"start": -10, "increment": 0.25}}
    axes["two_theta"] = {"start": more.get("two_theta_start", 0.0), "increment": 0.0}
    masks = {"threshold_1": Stream2.array(mask, "framed")}
    return {**shared, **place, "incident_wavelength": 0.9, "goniometer": axes, "pixel_mask": masks}
