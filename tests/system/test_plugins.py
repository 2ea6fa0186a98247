import shutil

import numpy as np
import pytest
from harness import LIB, ROOT, framewire, process, random_frames, write

STEPS = {"plugins": [LIB / "libtest_steps.so"]}


def test_the_example(rig, device):
    frames = random_frames((20, 37, 101), np.uint16)
    output = process(rig, device, frames, [{"type": "invert", "white": 50000}], plugins=[LIB / "libinvert.so"])
    assert np.array_equal(output, np.maximum(50000 - frames.astype(int), 0))
    assert rig.nodes[-1].step("invert")["memory"] == {"cpu": "host", "cuda": "gpu"}[device]


def test_the_examples_config_finds_it_beside_itself(rig):
    shutil.copy(LIB / "libinvert.so", rig.folder)
    rig.start_config(shutil.copy(ROOT / "examples/invert.yaml", rig.folder)).finish()
    assert np.load(rig / "negative.npy").max() <= 60000


def test_its_keys_are_listed_and_checked(rig):
    assert "white: " in framewire("steps", "invert", "--plugin", LIB / "libinvert.so").stdout
    config = rig.config([{"type": "generate"}, {"type": "invert", "whyte": 1}], plugins=LIB / "libinvert.so")
    assert "did you mean 'white'" in framewire("check", config).stderr


def test_a_source_and_a_sink(rig):
    rig.run([{"type": "ramp"}, write("out.npy"), {"type": "first_values", "path": "first.txt"}], settings=STEPS)
    assert np.array_equal(np.load(rig / "out.npy"), np.arange(20)[:, None] ** 2 + np.arange(1000))
    assert np.array_equal(np.loadtxt(rig / "first.txt"), np.arange(20) ** 2)


@pytest.mark.parametrize("culprit", ["ramp", "look", "first_values"])
def test_an_exception_fails_the_stream_and_every_frame_is_accounted_for(rig, culprit):
    steps = [{"type": "ramp"}, {"type": "look"}, {"type": "first_values", "path": "first.txt"}]
    steps = [{**step, "fail_at": 7} if step["type"] == culprit else step for step in steps]
    report = rig.run(steps, status=1, settings=STEPS).report
    assert culprit in report["error"] and "the user's code has tripped" in report["error"]
    assert report["frames"]["in_flight"] == 0 and report["frames"]["completed"] <= 7


@pytest.mark.parametrize(
    ("plugins", "reason"),
    [
        ([LIB / "libfuture_steps.so"], "libfuture_steps.so': was built for plugin interface 999"),
        (["absent.so"], "absent.so': No such file"),
        (["."], "is not a file"),
        (["config.yaml"], "is no plugin"),
        ([LIB / "libframewire.so.1"], "is no plugin"),
        ([LIB / "libinvert.so"] * 2, "two steps of the type 'invert'"),
    ],
)
def test_refusals(rig, plugins, reason):
    result = framewire("check", rig.config([{"type": "generate"}, {"type": "invert"}], plugins=plugins))
    assert result.returncode == 2 and reason in result.stderr and len(result.stderr.splitlines()) == 1
