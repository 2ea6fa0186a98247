"""Recordings with `layout: nxmx` and `nxtomo`, as h5py, NeXus's validator, tomoscan and DIALS find them."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from files import module, read_back
from harness import DATA, PATIENCE, await_frames, generate, new_address, random_frames, read, refusal, write
from nexus_files import (
    DETECTOR,
    GEOMETRY,
    SENSOR,
    Seen,
    dectris,
    grid_in_file,
    nxmx,
    nxtomo,
    opened,
    put,
    put_axis,
    sample_in_file,
    upright,
)
from recordings import Stream
from test_master_faults import killing_at

FRAMES = random_frames((10, 12, 16), np.uint16) >> 4
ANGLES = 10 + 0.25 * np.arange(10)
KEYS = [2, 2, 1, 0, 0, 0, 0, 0, 3, 1]
AXES = "entry/sample/transformations"
MEANS = FRAMES.mean(axis=(1, 2))
KEPT = np.median(MEANS) <= MEANS
VETO = [{"type": "stats"}, {"type": "veto", "field": "stats.mean", "at_least": np.median(MEANS)}]
SPREADS = {
    "one": {"path": "out.nxs"},
    "compressed": {"path": "out.nxs", "compression": "bslz4"},
    "writers": {"path": "out.nxs", "writers": 3},
    "parts": {"path": "part{part}.nxs", "frames_per_file": 2, "master": "out.nxs"},
    "both": {"path": "part{part}.nxs", "frames_per_file": 4, "master": "out.nxs", "writers": 2},
}


def near(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-14)


def values_in(path, *names):
    with opened(path) as file:
        return [file[name][()] for name in names]


def source_for(rig, layout):
    return nxmx(rig / "in.nxs", FRAMES) if layout == "nxmx" else nxtomo(rig / "in.nxs", FRAMES, KEYS)


def assert_replays(rig, path, seen):
    again = Seen(rig, path)
    assert (again.facts, again.ids.tolist()) == (seen.facts, seen.ids.tolist())
    assert np.array_equal(again.frames, seen.frames)
    np.testing.assert_equal(again.fields, seen.fields)


@pytest.mark.parametrize("spread", SPREADS)
def test_nxmx_keeps_the_angles_of_the_frames_that_pass(rig, spread):
    module("hdf5plugin")
    source = source_for(rig, "nxmx")
    seen = Seen(rig, source, *VETO, write(layout="nxmx", **SPREADS[spread]) | {"name": "nxmx"})
    out = rig / "out.nxs"
    frames, starts, width = values_in(out, f"{DETECTOR}/data", f"{AXES}/omega", f"{AXES}/omega_increment_set")
    assert np.array_equal(frames, FRAMES[KEPT])
    assert (starts.tolist(), width) == (ANGLES[KEPT].tolist(), 0.25)
    assert sample_in_file(out) == near(sample_in_file(source)[KEPT])
    assert grid_in_file(out) == near(grid_in_file(source))
    assert "DIALS and XDS count on there being no gaps" in seen.log
    assert_replays(rig, out, seen)
    if spread == "parts":
        assert sample_in_file(next(rig.folder.glob("part*1.nxs"))) == near(sample_in_file(source)[KEPT][2:4])


@pytest.mark.parametrize("spread", SPREADS)
def test_nxtomo_keeps_angles_and_keys(rig, spread):
    module("hdf5plugin")
    seen = Seen(rig, source_for(rig, "nxtomo"), *VETO, write(layout="nxtomo", **SPREADS[spread]) | {"name": "tomo"})
    with opened(rig / "out.nxs") as file:
        assert np.array_equal(file[f"{DETECTOR}/data"], FRAMES[KEPT])
        assert file["entry/sample/rotation_angle"][()] == near(np.linspace(0, 180, 10)[KEPT])
        assert file["entry/sample/x_translation"][()] == near(np.arange(10)[KEPT] * 0.5e-3)
        assert file[f"{DETECTOR}/image_key"][()].tolist() == np.array(KEYS)[KEPT].tolist()
        for name in ("data", "image_key", "rotation_angle"):
            assert file[f"entry/data/{name}"] == file[file[f"entry/data/{name}"].attrs["target"]]
        assert (file["entry/definition"][()], file["entry/sample/name"][()]) == (b"NXtomo", b"tooth")
    assert_replays(rig, rig / "out.nxs", seen)


def test_nxtomo_of_projections_alone(rig):
    with opened(rig / "in.h5", "w") as file:
        file["exchange/data"] = FRAMES
        put(file, "exchange/theta", np.radians(ANGLES), "rad")
    source = read("in.h5", dataset="/exchange/data", fields={"angle": "/exchange/theta"}, metadata={"sample": "bone"})
    rig.run([source, write("out.nx", layout="nxtomo")])
    angles, keys, name = values_in(
        rig / "out.nx", "entry/data/rotation_angle", "entry/data/image_key", "entry/sample/name"
    )
    assert (angles, keys.tolist(), name) == (near(ANGLES), [0] * 10, b"bone")


def test_places_in_pixels_follow_binning_or_go(rig):
    source = source_for(rig, "nxtomo")
    rig.run(
        [read(source), write("a.nx", layout="nxtomo"), {"type": "bin", "factor": 2}, write("b.nx", layout="nxtomo")]
    )
    with opened(rig / "a.nx") as whole, opened(rig / "b.nx") as binned:
        assert whole[f"{DETECTOR}/x_rotation_axis_pixel_position"][()] == 7.5
        assert "x_rotation_axis_pixel_position" not in binned[DETECTOR]
        assert [binned[DETECTOR][name][()] for name in ("x_pixel_size", "distance")] == near([13e-6, 0.05])


def test_instrument_and_sample_are_carried_over_a_link(rig):
    source = source_for(rig, "nxmx")
    table = np.random.default_rng(1).random((2, 1500))
    with opened(source, "a") as file:
        file["entry/instrument/optics/table"] = table
        file["entry/instrument/optics/itself"] = file["entry/instrument/optics"]
        file["entry/instrument/optics/lost"] = module("h5py").ExternalLink("lost.h5", "/x")
        put(file, "entry/instrument/optics/filters", ["Al", "Cu"], counts=[1, 2])
        put(file, "entry/sample/humidity", np.arange(10.0))
        put(file, "entry/sample/pressure", np.full(10, 1.5), "bar")
        put(file, f"{DETECTOR}/flatfield", np.ones(FRAMES.shape[1:]))
    rig.stream(new_address("tcp"), [read(source, dataset="/entry/data")], [write("out.nxs", layout="nxmx")])
    with opened(source) as before, opened(rig / "out.nxs") as after:
        names = ["source/name", "instrument/name", "sample/name", "sample/temperature", "instrument/optics/table"]
        for name in [*names, "instrument/attenuator/attenuator_transmission", "instrument/optics/filters"]:
            np.testing.assert_equal(after["entry"][name][()], before["entry"][name][()])
            np.testing.assert_equal(dict(after["entry"][name].attrs), dict(before["entry"][name].attrs))
        assert after["entry/instrument/attenuator"].attrs["NX_class"] == "NXattenuator"
        assert after["entry/sample/pressure"][()] == 1.5
        assert ("humidity" in after["entry/sample"], "flatfield" in after[DETECTOR]) == (False, False)


def test_a_grid_scan_keeps_each_frames_place(rig):
    source = source_for(rig, "nxmx")
    with opened(source, "a") as file:
        put_axis(file, f"{AXES}/omega", 10.0, "deg", [0, 1, 0], "sam_x")
        del file[f"{AXES}/omega_end"]
        put_axis(file, f"{AXES}/sam_x", np.arange(10) * 20.0, "um", [1, 0, 0])
    rig.run([read(source), *VETO, write("out.nxs", layout="nxmx")])
    assert sample_in_file(rig / "out.nxs") == near(sample_in_file(source)[KEPT])


def test_sums_span_their_frames_angles(rig):
    steps = [read(source_for(rig, "nxmx")), {"type": "accumulate", "frames": 5}, write("out.nxs", layout="nxmx")]
    assert "has a gap" not in rig.run(steps).log
    names = [f"{AXES}/omega{end}" for end in ("", "_increment_set")]
    starts, width, exposure = values_in(rig / "out.nxs", *names, f"{DETECTOR}/count_time")
    assert (starts.tolist(), width, exposure) == ([10, 11.25], 1.25, near(0.045))


def test_only_a_lone_frame_has_an_end(rig):
    source = source_for(rig, "nxmx")
    for frames, ends in [(1, [10.25]), (2, [])]:
        rig.run([read(source, frames=frames), write(f"{frames}.nxs", layout="nxmx")])
        with opened(rig / f"{frames}.nxs") as file:
            assert list(file[AXES].get("omega_end", [])) == ends


def test_a_replay_warns_of_a_gap_in_its_rotation(rig):
    rig.run([read(source_for(rig, "nxmx")), *VETO, write("kept.h5")])
    assert rig.run([read("kept.h5"), write("out.nxs", layout="nxmx")]).log.count("the rotation has a gap") == 1


@pytest.mark.parametrize("spread", [*SPREADS, "npy"])
def test_a_recording_that_was_begun_without_angles_goes_on(rig, spread):
    """As an earlier release left it: this one is kept from the angles by a change that keeps the file's identity."""
    module("hdf5plugin")
    source = source_for(rig, "nxmx")
    whole, state = source.read_bytes(), source.stat()

    def rewrite(content):
        source.write_bytes(content)
        os.utime(source, ns=(state.st_atime_ns, state.st_mtime_ns))

    rewrite(whole.replace(b"NXsample", b"NXsimple"))
    sinks = [write(**SPREADS.get(spread, {"path": "out.npy"})), {"type": "stats", "path": "progress.csv"}]
    node = rig.start([read(source, dataset="/entry/data", rate=8), *sinks])
    await_frames(rig / "progress.csv", 3)
    node.kill()
    assert "angle" not in (rig / "progress.csv").read_text()
    rewrite(whole)
    assert rig.run([read(source, dataset="/entry/data"), *sinks]).report["completed_earlier"] > 0
    assert np.array_equal(read_back(rig, read("out.npy" if spread == "npy" else "out.nxs")), FRAMES)


def test_a_cropped_dectris_series(rig):
    crop = {"type": "crop", "rows": [2, 10], "columns": [4, 16]}
    source = read(dectris(rig.folder, FRAMES), geometry={"rotation_axis": [0, 2, 0]})
    rig.run([source, crop, write("out.nxs", layout="nxmx")])
    assert grid_in_file(rig / "out.nxs") == near(upright(0.2, 26.5, 18.25, 75e-6))
    with opened(rig / "out.nxs") as file:
        assert file[f"{AXES}/omega"].attrs["vector"].tolist() == [0, 1, 0]
        assert (file[f"{DETECTOR}/beam_center_x"][()], file["entry/sample/goniometer/chi"][()]) == (near(26.5), 12)
        assert set(file[f"{DETECTOR}/detectorSpecific"]) == {
            "auto_summation",
            "countrate_correction_count_cutoff",
            "firmware_version",
        }


@pytest.mark.parametrize(
    ("dtype", "invalid", "limits"),
    [
        ("u2", 65535, (0, 65534, 16)),
        ("u2", "auto", (0, None, None)),
        ("u4", "auto", (0, 2**32 - 2, 32)),
        ("i4", "negative", (0, None, None)),
        ("i4", 2**31 - 1, (None, 2**31 - 2, None)),
    ],
)
def test_invalid_values_and_masks(rig, dtype, invalid, limits):
    frames = random_frames((2, 700, 400), dtype)
    mask = np.random.default_rng(1).random(frames.shape[1:]) < 0.01
    with opened(nxmx(rig / "in.nxs", frames), "a") as file:
        file[f"{DETECTOR}/pixel_mask"] = mask.astype("u4") << 3
    seen = Seen(rig, read("in.nxs", invalid=invalid), write("out.nxs", layout="nxmx") | {"name": "nxmx"})
    with opened(rig / "out.nxs") as file:
        names = ("underload_value", "saturation_value", "bit_depth_readout")
        assert tuple(file[DETECTOR][name][()] if name in file[DETECTOR] else None for name in names) == limits
        assert np.array_equal(file[f"{DETECTOR}/pixel_mask"], mask)
    assert_replays(rig, rig / "out.nxs", seen)


def test_chunks_pass_through(rig):
    module("hdf5plugin")
    rig.run([generate(3, compression="bslz4", geometry=GEOMETRY | SENSOR), write("a.h5", compression="bslz4")])
    rig.run([read("a.h5"), write("b.nxs", compression="bslz4", layout="nxmx")])
    with opened(rig / "a.h5") as one, opened(rig / "b.nxs") as other:
        chunks = [[file["entry/data/data"].id.read_direct_chunk((n, 0, 0)) for n in range(3)] for file in (one, other)]
        assert chunks[0] == chunks[1]
        assert "instrument" not in one["entry"]
        assert other["entry/sample/depends_on"][()] == b"."


def assert_is_start_of_scan(path):
    with opened(path) as file:
        frames, angles = (file[name][()] for name in ("entry/data/data", f"{AXES}/omega"))
    assert np.array_equal(frames, FRAMES[: len(frames)])
    assert angles.tolist() == ANGLES[: len(frames)].tolist()
    return len(frames)


@pytest.mark.parametrize("spread", ["one", "writers", "both"])
def test_a_killed_recording_opens_and_goes_on_as_it_began(rig, spread):
    source = read(source_for(rig, "nxmx"), rate=8)
    node = rig.start([source, write(layout="nxmx", **SPREADS[spread]), {"type": "stats", "path": "progress.csv"}])
    await_frames(rig / "progress.csv", 3)
    node.kill()
    assert_is_start_of_scan(rig / "out.nxs")
    rig.run([source | {"rate": 1000}, write(**SPREADS[spread]), {"type": "stats", "path": "progress.csv"}])
    assert assert_is_start_of_scan(rig / "out.nxs") == 10


@pytest.mark.parametrize("spread", ["one", "both"])
def test_kill_at_any_write(rig, spread):
    steps = [read(source_for(rig, "nxmx"), slots=2), write(layout="nxmx", **SPREADS[spread])]
    for number in random.Random(1).sample(range(1, 70), min(int(os.environ.get("FRAMEWIRE_FAULTS", "3")), 69)):
        for path in [*rig.folder.glob("out*"), *rig.folder.glob("part*")]:
            path.unlink()
        if rig.start(steps, prefix=killing_at("pwrite64", number)).process.wait() != 0:
            if (rig / "out.nxs").exists() and (rig / "out.nxs").stat().st_size > 0:
                assert_is_start_of_scan(rig / "out.nxs")
            rig.run(steps)
        assert assert_is_start_of_scan(rig / "out.nxs") == 10


@pytest.mark.parametrize(
    ("source", "sink", "words"),
    [
        ({}, {}, "'geometry: {distance_m: ..., beam_center_x: ..., beam_center_y: ..., pixel_size_m: ..., wavelength_"),
        ({"geometry": {"energy_kev": 9, "pixel_size_m": 1e-4, "distance_m": 1}}, {}, "{beam_center_x: ..., beam_cent"),
        ({"shape": [64]}, {}, "NXmx holds a detector's images"),
        ({"dtype": "ci16"}, {}, "NXmx holds a detector's images"),
        ({}, {"layout": "nxtomo"}, "NXtomo needs each frame's angle"),
        ({"shape": [2, 8, 8]}, {"layout": "nxtomo"}, "images of one plane"),
        ({}, {"path": "out.tif"}, "is for HDF5"),
        ({}, {"from": "stats.rows"}, "this is a table"),
        ({"geometry": GEOMETRY}, {"dataset": "/entry/sample"}, "the recording needs '/entry/sample'"),
    ],
)
def test_refusals(rig, source, sink, words):
    table = [{"type": "stats"}] if "from" in sink else []
    assert words in refusal(rig, [generate(1) | source, *table, write("out.nxs", layout="nxmx") | sink])


def test_an_unknown_sensor_loses_no_frames(rig):
    log = rig.run([generate(2, geometry=GEOMETRY), write("out.nxs", layout="nxmx")]).log
    assert "'geometry: {sensor_material: ..., sensor_thickness_m: ...}'" in log
    frames, material = values_in(rig / "out.nxs", "entry/data/data", f"{DETECTOR}/sensor_material")
    assert (len(frames), material) == (2, b"unknown")


@pytest.mark.parametrize("layout", ["nxmx", "nxtomo"])
def test_a_live_detector_is_recorded_whatever_it_lacks(rig, layout):
    stream = Stream(FRAMES[:3], [None, "late", None, None], attributes={"detector.live": "1"})
    assert "recorded with no 'definition'" in stream.play(rig, [write("out.nxs", layout=layout)]).log
    with opened(rig / "out.nxs") as file:
        assert np.array_equal(file[f"{DETECTOR}/data"], FRAMES[:3])
        assert "definition" not in file["entry"]
    assert "needs" in refusal(rig, [read("out.nxs"), write("again.nxs", layout=layout)])


STRANGE_TREES = [
    "[" * 5000,
    {
        "sample": {"value": 1},
        "sample/name": {},
        "instrument/detector/module": {"value": "x"},
        "definition": {"value": 1},
    },
    {"sample/a": {"value": [1, "b"]}, "sample/b": {"value": [1, 2], "shape": [3]}, "sample//c": {}, "sample/./d": {}},
    {"sample/a": {"value": 1}, "sample/a/b": {"value": 2}, "sample/c\0d": {}, "sample/c": {"attributes": {"": 1}}},
    {"instrument/detector/data/x": {}, "instrument/detector/pixel_mask": {}, "framewire/status": {"value": "x"}},
]


@pytest.mark.parametrize("tree", STRANGE_TREES, ids=range(len(STRANGE_TREES)))
def test_a_peers_strange_attributes_cost_no_frames(rig, tree):
    facts = Seen(rig, generate(1, FRAMES.shape[1:], geometry=GEOMETRY | SENSOR)).facts
    axis = {"name": "../x", "is_rotation": True, "vector": [1, 0, 0], "offset_m": [0, 0, 0], "field": "", "value": 1}
    facts |= {
        "nexus.entry": tree if isinstance(tree, str) else json.dumps(tree),
        "nexus.sample_axes": json.dumps([axis] * 2),
    }
    Stream(FRAMES[:2], [None, None], attributes=facts).play(rig, [write("out.nxs", layout="nxmx")])
    assert np.array_equal(values_in(rig / "out.nxs", f"{DETECTOR}/data")[0], FRAMES[:2])
    assert grid_in_file(rig / "out.nxs") == near(upright(0.2, 30.5, 20.25, 75e-6))


@pytest.mark.parametrize("kind", ["nxmx", "nxtomo", "dectris", "bare"])
def test_the_validator_finds_no_errors(rig, kind):
    validate = module("nexusformat.nexus.validate")
    if kind == "bare":
        source = generate(2, geometry=GEOMETRY)
    else:
        source = read(dectris(rig.folder, FRAMES) if kind == "dectris" else source_for(rig, kind))
    layout = "nxtomo" if kind == "nxtomo" else "nxmx"
    rig.run([source, write("one.nxs", layout=layout), write("spread.nxs", layout=layout, writers=2) | {"name": "two"}])
    for name in ("one.nxs", "spread.nxs"):
        assert validate.validate_application(rig / name)[1] == 0
    # NXmx wants its NXsource in the entry, where the base classes have none.
    assert validate.validate_file(rig / "one.nxs")[1] == (layout == "nxmx")


def test_tomoscan_reads_nxtomo(rig):
    scans = pytest.importorskip("tomoscan.esrf.scan.nxtomoscan", reason="no tomoscan: pip install it")
    rig.run([read(source_for(rig, "nxtomo")), write("out.nx", layout="nxtomo", writers=2)])
    scan = scans.NXtomoScan(str(rig / "out.nx"), "entry")
    assert (list(scan.darks), list(scan.flats), list(scan.projections)) == ([0, 1], [2, 9], [3, 4, 5, 6, 7])
    assert np.array_equal(module("silx.io").get_data(scan.projections[4]), FRAMES[4])
    assert np.array(scan.rotation_angle) == near(np.linspace(0, 180, 10))
    assert scan.energy == pytest.approx(20)
    assert scan.detector_x_pixel_size == pytest.approx(6.5e-6)


DIALS_REPORT = """
import json
from dials.array_family import flex
from dials.command_line import dials_import, find_spots
from dxtbx.model.experiment_list import ExperimentListFactory
import sys
found = []
for path in sys.argv[1:]:
    dials_import.run([path])
    find_spots.run(["imported.expt", "nproc=1", "threshold.algorithm=dispersion"])
    experiment = ExperimentListFactory.from_json_file("imported.expt")[0]
    panel, scan, goniometer = experiment.detector[0], experiment.scan, experiment.goniometer
    numbers = [*panel.get_origin(), *panel.get_fast_axis(), *panel.get_slow_axis(), *panel.get_pixel_size()]
    numbers += [*panel.get_image_size(), panel.get_thickness(), panel.get_mu(), experiment.beam.get_wavelength()]
    if scan:
        numbers += [*scan.get_image_range(), *scan.get_oscillation()]
    if goniometer:
        numbers += [*goniometer.get_rotation_axis(), *goniometer.get_fixed_rotation()]
    spots = flex.reflection_table.from_file("strong.refl")
    found.append({"model": numbers, "spots": sorted(zip(spots["xyzobs.px.value"], spots["intensity.sum.value"]))})
json.dump(found, open("found.json", "w"))
"""


def dials_finds(rig, *paths):
    """The model and the spots that dials.import and dials.find_spots give for each file."""
    if not (program := shutil.which("dials.import")):
        pytest.skip("no DIALS: put the folder with dials.import on PATH")
    command = [Path(program).with_name("python"), "-c", DIALS_REPORT, *paths]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=rig.folder, env=environment, capture_output=True, text=True, timeout=5 * PATIENCE, check=False
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    (rig / "dials.log").write_text(result.stdout + result.stderr)
    return json.loads((rig / "found.json").read_text())


def test_dials_warns_of_a_gap_in_a_rotation(rig):
    frames = np.random.default_rng(1).poisson(2, FRAMES.shape).astype("u2")
    frames[3, 5:7, 8:10], frames[6] = 500, 0
    steps = [{"type": "stats"}, {"type": "veto", "field": "stats.mean", "at_least": 1}]
    rig.run([read(nxmx(rig / "in.nxs", frames)), *steps, write("out.nxs", layout="nxmx")])
    dials_finds(rig, "out.nxs")
    assert "oscillation widths differ from the median" in (rig / "dials.log").read_text()


def test_dials_finds_thaumatins_spots_again(rig):
    if not (path := DATA / "imaging/spots/thaumatin.nxs").exists():
        pytest.skip("no public sample files: set FRAMEWIRE_DATA")
    rig.run([read(path), write("out.nxs", layout="nxmx", compression="bslz4")])
    original, recorded = dials_finds(rig, path, "out.nxs")
    assert recorded["model"] == near(original["model"])
    assert (len(recorded["spots"]), recorded["spots"]) == (1243, original["spots"])


def test_dials_takes_an_eigers_scan_that_runs_backwards(rig):
    frames = np.random.default_rng(1).poisson(2, FRAMES.shape).astype("u4")
    frames[3, 5:7, 8:10] = 500
    with opened(dectris(rig.folder, frames), "a") as file:
        put(file, "entry/sample/goniometer/omega", 5 - 0.5 * np.arange(10), "degree")
        put(file, "entry/sample/goniometer/omega_range_average", -0.5, "degree")
    rig.run([read("scan_master.h5"), write("out.nxs", layout="nxmx")])
    model = dials_finds(rig, "out.nxs")[0]["model"]
    assert model[:3] == near([-30.5 * 0.075, 20.25 * 0.075, -200])
    # It reverses both the angles and the axis.
    assert model[16:23] == near([1, 10, -5, 0.5, -1, 0, 0])


def test_dials_finds_a_tilted_rotation_again(rig):
    random = np.random.default_rng(4)
    counts = random.poisson(2, (6, 96, 128))
    for frame, row, column in random.integers(0, [6, 93, 125], (60, 3)):
        counts[frame, row : row + 3, column : column + 3] += random.poisson(200, (3, 3))
    originals = []
    for dtype, spread in [("u2", "writers"), ("u4", "parts"), ("i4", "compressed")]:
        frames = counts.astype(dtype)
        frames[:, 40:44] = -1 if dtype == "i4" else np.iinfo(dtype).max
        with opened(nxmx(rig / f"{dtype}.nxs", frames), "a") as file:
            put_axis(file, f"{DETECTOR}/transformations/arm", 20.0, "deg", [0.6, 0.8, 0])
            put_axis(file, f"{DETECTOR}/transformations/det_z", 150.0, "mm", [0, 0, 1], "arm")
            file[f"{DETECTOR}/module/module_offset"].attrs["depends_on"] = f"/{DETECTOR}/transformations/det_z"
            file[DETECTOR].update({"underload_value": 0, "saturation_value": 60000, "bit_depth_readout": 32})
            file[f"{DETECTOR}/pixel_mask"] = np.broadcast_to(np.arange(128) < 20, (96, 128)).astype("i4")
        keys = {key: f"{dtype}_{name}" if key in ("path", "master") else name for key, name in SPREADS[spread].items()}
        rig.run([read(f"{dtype}.nxs"), write(layout="nxmx", **keys)])
        originals += [f"{dtype}.nxs", f"{dtype}_out.nxs"]
    found = dials_finds(rig, *originals)
    for original, recorded in zip(found[::2], found[1::2], strict=True):
        assert recorded["model"] == pytest.approx(original["model"], abs=1e-9)
        assert len(recorded["spots"]) > 30
        assert recorded["spots"] == original["spots"]
