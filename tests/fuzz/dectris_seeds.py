"""Inputs for dectris_fuzzer.cpp to start from."""

import struct
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from fake_dectris import Stream1, Stream2, json_part


def as_input(protocol, messages):
    parts = [(part, index + 1 < len(message)) for message in messages for index, part in enumerate(message)]
    return bytes([protocol]) + b"".join(struct.pack("<H", 2 * len(part) + more) + part for part, more in parts)


def dectris_seeds():
    counts = np.random.default_rng(1).poisson(0.3, (2, 2, 5, 21))
    mask = (counts[0, 0] > 0).astype("u4")
    beam = {"beam_center_x": 3.5, "beam_center_y": -2, "sensor_material": "Si", "count_time": 0.5}
    first = {"detector_distance": 0.1, "x_pixel_size": 1e-4, "y_pixel_size": 1e-4, "omega_increment": 0.1}
    first |= {"detector_orientation": [-1, 0, 0, 0, -1, 0], "bit_depth_image": 16, "photon_energy": 8e3, "mask": mask}
    second = {"detector_translation": [0, 0, -0.1], "pixel_size_x": 1e-4, "pixel_size_y": 1e-4, "saturation_value": 9}
    second |= {"goniometer": {"omega": {"start": 1, "increment": 0.1}}, "threshold_energy": {"threshold_1": 4e3}}
    second |= {"pixel_mask": {"threshold_1": Stream2.array(mask)}, "user_data": {"a": [None, True], "b": "c"}}
    for packing, dtype in [("bslz4", "u2"), ("bslz4", "u1"), ("framed", "u4"), ("bare", "u2"), ("raw", "u1")]:
        images = counts.astype(dtype)
        yield as_input(0, Stream2().whole(images[0], packing, **beam, **second))
        yield as_input(0, Stream2().whole(images[:1], packing, channels=["threshold_2", "threshold_1"]))
        start, *rest = Stream1().whole(images[0], packing, **beam, **first)
        yield as_input(1, [[*start, json_part(kind="dark", run=2)], *rest])
