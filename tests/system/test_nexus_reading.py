"""What `read` takes from NXmx, NXtomo and DECTRIS files beside their frames, and the key `geometry`."""

import numpy as np
import pytest
from files import module
from harness import DATA, generate, random_frames, read, refusal, write
from nexus_files import (
    DEGREES,
    DETECTOR,
    GEOMETRY,
    METRES,
    Seen,
    dectris,
    grid_in_file,
    nxmx,
    nxtomo,
    opened,
    put,
    put_axis,
    put_module,
    upright,
)

FRAMES = random_frames((10, 12, 16), np.uint16) >> 4
ANGLES = 10 + 0.25 * np.arange(10)
UPRIGHT = np.array([[3e-3, 2e-3, 0.15], [0, -172e-6, 0], [-172e-6, 0, 0]])
STAGE = f"{DETECTOR}/transformations"


def near(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-14)


@pytest.fixture
def master(rig):
    return nxmx(rig / "in.nxs", FRAMES)


def test_nxmx_gives_geometry_beam_sensor_and_angles(rig, master):
    seen = Seen(rig, master, frames=[2, 9])
    assert np.array_equal(seen.frames, FRAMES[2:9])
    assert seen.grid == near(UPRIGHT)
    assert list(seen.fields) == ["angle"]
    assert seen.fields["angle"] == near(ANGLES[2:9])
    numbers = {"beam.wavelength_angstrom": 0.98, "detector.sensor_thickness_m": 750e-6, "detector.count_time_s": 0.009}
    numbers |= {"scan.increment_deg": 0.25, "scan.still_deg.chi": 30, "scan.still_deg.phi": 45}
    assert {name: seen.number(name) for name in numbers} == near(numbers)
    assert (seen.facts["scan.axis"], seen.facts["detector.sensor_material"]) == ("omega", "CdTe")
    assert "warning" not in seen.log


def put_random_chain(path, random):
    with opened(path, "a") as file:
        link = f"/{STAGE}/det_z"
        for number in range(random.integers(1, 6)):
            units = str(random.choice([*METRES, *DEGREES]))
            value = random.uniform(-1, 1) * (40 / DEGREES[units] if units in DEGREES else 0.02 / METRES[units])
            vector = random.normal(size=3)
            offset = {"offset": random.uniform(-9, 9, 3), "offset_units": "mm"}
            values = np.full(len(FRAMES), value) if random.integers(2) else value
            put_axis(file, f"{STAGE}/a{number}", values, units, vector / np.linalg.norm(vector), link, **offset)
            link = f"a{number}" if random.integers(2) else f"/{STAGE}/a{number}"
        put_module(file, "module", [0, 0], FRAMES.shape[1:], [3.0, 2.0, 0], f"/{STAGE}/a{number}")


@pytest.mark.parametrize("seed", range(8))
def test_any_chain_is_read_and_written_again(rig, master, seed):
    put_random_chain(master, np.random.default_rng(seed))
    assert Seen(rig, master, write("out.nxs", layout="nxmx")).grid == near(grid_in_file(master))
    assert grid_in_file(rig / "out.nxs") == near(grid_in_file(master))


def two_modules(file, shift_mm=0.0):
    put_module(file, "module", [0, 0], [5, 16], [3.0, 2.0, 0])
    put_module(file, "other", [7, 0], [5, 16], [3.0, 2.0 - 7 * 0.172, shift_mm])


def test_modules_on_one_grid_are_one_detector(rig, master):
    with opened(master, "a") as file:
        two_modules(file)
    assert Seen(rig, master).grid == near(UPRIGHT)


FAULTS = {
    "not on one flat grid": lambda file: two_modules(file, 0.05),
    "a detector that moves": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0 + np.arange(10), "mm", [0, 0, 1]),
    "with no end": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0, "mm", [0, 0, 1], "det_z"),
    "has no dataset 'lost'": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0, "mm", [0, 0, 1], "lost"),
    "in 'furlong'": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0, "furlong", [0, 0, 1]),
    "gives no unit": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0, None, [0, 0, 1]),
    "no three numbers": lambda file: put_axis(file, f"{STAGE}/det_z", 150.0, "mm", [0, 1]),
    "lacks numbers": lambda file: put_axis(file, f"{STAGE}/det_z", np.nan, "mm", [0, 0, 1]),
    "does not fit": lambda file: put(file, f"{DETECTOR}/module/data_size", [24, 32]),
    "does not say about what": lambda file: put(file, f"{DETECTOR}/goniometer/two_theta", 20.0, "deg"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_geometry_that_cannot_be_expressed_is_left_out(rig, master, fault):
    with opened(master, "a") as file:
        FAULTS[fault](file)
    seen = Seen(rig, master)
    assert np.array_equal(seen.frames, FRAMES)
    assert seen.grid is None
    assert "the stream has no geometry" in seen.log
    assert fault in seen.log
    assert seen.fields["angle"] == near(ANGLES)


def test_too_few_angles_and_several_wavelengths_are_left_out(rig, master):
    with opened(master, "a") as file:
        put_axis(file, "entry/sample/transformations/omega", ANGLES[:7], "deg", [0, 1, 0])
        put(file, "entry/instrument/beam/incident_wavelength", np.linspace(1, 2, 10), "angstrom")
    seen = Seen(rig, master)
    assert (seen.fields, "beam.wavelength_angstrom" in seen.facts, "scan.axis" in seen.facts) == ({}, False, False)
    assert "the stream has no angle" in seen.log
    assert "the stream has no wavelength" in seen.log


def test_frames_in_another_shape_or_order_have_no_geometry(rig):
    path = nxmx(rig / "square.nxs", FRAMES[:, :, :12])
    assert Seen(rig, path, axes=[1, 0]).grid is None
    regrouped = Seen(rig, path, shape=[24, 12])
    assert (len(regrouped.frames), regrouped.fields) == (5, {})
    assert "'geometry: {distance_m" in refusal(rig, [read(path, shape=[24, 12]), write("out.nxs", layout="nxmx")])


def test_a_glob_keeps_what_its_files_agree_on(rig, master):
    nxmx(rig / "in2.nxs", FRAMES[:3])
    seen = Seen(rig, "in*.nxs")
    assert seen.grid == near(UPRIGHT)
    assert seen.fields["angle"] == near(np.r_[ANGLES, ANGLES[:3]])
    with opened(rig / "in2.nxs", "a") as file:
        put_axis(file, f"{STAGE}/det_z", 160.0, "mm", [0, 0, 1])
        put(file, "entry/sample/name", "another")
    seen = Seen(rig, "in*.nxs")
    assert seen.grid is None
    assert "the stream has no geometry" in seen.log
    assert ("BL 7" in seen.facts["nexus.entry"], "lysozyme" in seen.facts["nexus.entry"]) == (True, False)


@pytest.mark.parametrize(
    ("angles", "stated", "step"),
    [(ANGLES, None, "0.25"), (-ANGLES, 0.2, "-0.2"), (ANGLES**2, None, None), (ANGLES[:1], 0.2, None)],
)
def test_the_step_of_a_rotation(rig, master, angles, stated, step):
    omega = "entry/sample/transformations/omega"
    with opened(master, "a") as file:
        del file[f"{omega}_end"]
        put_axis(file, omega, angles, "deg", [0, 1, 0])
        if stated:
            put(file, f"{omega}_increment_set", stated, "deg")
    seen = Seen(rig, master)
    assert seen.fields["angle"].tolist() == np.resize(angles, 10).tolist()
    assert seen.facts.get("scan.increment_deg") == step


def test_frames_past_counting_have_no_angles(rig, master):
    with opened(master, "a") as file:
        del file["entry/data/data"]
        file.create_dataset("entry/data/data", (1 << 40, 12, 16), "u2", chunks=(1, 12, 16))[0] = FRAMES[0]
    seen = Seen(rig, master, frames=1, unwritten="fill")
    assert (seen.frames.tolist(), seen.fields) == (FRAMES[:1].tolist(), {})
    assert "the stream has no angle" in seen.log


def test_a_named_field_goes_before_the_files_own(rig, master):
    seen = Seen(rig, master, fields={"Angle": "/entry/sample/transformations/omega_end"})
    assert list(seen.fields) == ["Angle"]
    assert seen.fields["Angle"] == near(ANGLES + 0.25)


def test_dectris_master(rig):
    path = dectris(rig.folder, FRAMES)
    seen = Seen(rig, path)
    assert seen.grid == near(upright(0.2, 30.5, 20.25, 75e-6))
    assert seen.fields["angle"] == near(5 + 0.5 * np.arange(10))
    assert (seen.number("scan.increment_deg"), seen.number("scan.still_deg.chi")) == (0.5, 12)
    assert (seen.facts["detector.serial_number"], seen.facts["invalid"]) == ("E-02", "= 65535, >= 5001")
    assert Seen(rig, path, dataset="/entry/data/data_000002").fields["angle"] == near(7 + 0.5 * np.arange(4))
    assert Seen(rig, path, dataset="/entry/data/data_00000[13]").fields == {}
    stopped = Seen(rig, dectris(rig.folder, FRAMES, planned=40), frames=10)
    assert stopped.fields["angle"] == near(5 + 0.5 * np.arange(10))


def test_dectris_modules_with_their_known_mistakes(rig):
    """The width comes first, z points at the source, and the chain lacks the beam centre."""
    path = dectris(rig.folder, FRAMES)
    with opened(path, "a") as file:
        put_axis(file, f"{STAGE}/det_z", 0.2, "m", [0, 0, -1])
        put_module(file, "module", [0, 0], [16, 12], [0.0, 0, 0])
    assert Seen(rig, path).grid == near(upright(0.2, 30.5, 20.25, 172e-6))


@pytest.mark.parametrize("channels", [["threshold_1"], ["threshold_2", "difference"]])
def test_each_channel_has_its_own_mask(rig, channels):
    """As DECTRIS's FileWriter has them in its format of 2024."""
    frames = np.stack([FRAMES] * len(channels), axis=1)
    masks = np.random.default_rng(1).random(frames.shape[1:]) < 0.2
    with opened(nxmx(rig / "in.nxs", FRAMES), "a") as file:
        del file["entry/data/data"]
        file["entry/data"].update({"data": frames, "channel": channels})
        for name, mask in zip(channels, masks, strict=True):
            file[f"{DETECTOR}/{name}_channel/pixel_mask"] = mask.astype("u4") << 3
    rig.run([read("in.nxs"), write("out.nxs", layout="nxmx")])
    with opened(rig / "out.nxs") as file:
        assert np.array_equal(file[f"{DETECTOR}/pixel_mask"], masks)


def test_nxtomo_gives_angles_and_keys(rig):
    keys = [2, 2, 1, 0, 0, 0, 0, 0, 3, 1]
    seen = Seen(rig, nxtomo(rig / "in.nx", FRAMES, keys))
    assert seen.fields["image_key"].tolist() == keys
    assert seen.fields["angle"] == near(np.linspace(0, 180, 10))
    assert seen.fields["sample_x_translation"] == near(np.arange(10) * 0.5e-3)
    assert (seen.grid, "warning" in seen.log) == (None, False)


def test_thaumatin(rig):
    if not (path := DATA / "imaging/spots/thaumatin.nxs").exists():
        pytest.skip("no public sample files: set FRAMEWIRE_DATA")
    module("hdf5plugin")
    seen = Seen(rig, path)
    assert seen.grid == near(upright(0.351, 1261.61, 1306.96, 172e-6))
    assert (seen.number("beam.wavelength_angstrom"), seen.facts["invalid"]) == (0.96859, "< 0, >= 115898")


def test_the_key_states_a_geometry(rig):
    seen = Seen(rig, generate(1, geometry=GEOMETRY | {"pixel_size_m": [75e-6, 50e-6]}))
    assert seen.grid == near(np.array([[30.5 * 75e-6, 20.25 * 50e-6, 0.2], [0, -50e-6, 0], [-75e-6, 0, 0]]))
    assert seen.number("beam.wavelength_angstrom") == pytest.approx(1.0332016, rel=1e-7)


def beam_and_distance(grid):
    """Where the beam meets the plane, as x and y in pixels, and how far the plane is."""
    row, column = np.linalg.solve(grid[1:, :2].T, -grid[0, :2])
    normal = np.cross(grid[1], grid[2])
    return np.array([column, row, abs(normal @ grid[0]) / np.linalg.norm(normal)])


@pytest.mark.parametrize("given", [{"beam_center_x": 4.5}, {"beam_center_y": -3}, {"distance_m": 0.4}])
def test_the_key_overrides_one_fact_and_keeps_the_tilt(rig, master, given):
    put_random_chain(master, np.random.default_rng(3))
    before, after = grid_in_file(master), Seen(rig, master, geometry=given).grid
    facts = dict(zip(["beam_center_x", "beam_center_y", "distance_m"], beam_and_distance(before), strict=True))
    assert before[1, 2] != 0
    assert after[1:] == near(before[1:])
    assert beam_and_distance(after) == pytest.approx(list((facts | given).values()), rel=1e-9)


def test_the_key_gives_the_distance_that_a_detector_was_not_told(rig):
    path = dectris(rig.folder, FRAMES)
    with opened(path, "a") as file:
        put(file, f"{DETECTOR}/detector_distance", 0.0, "m")
    assert "'geometry: {distance_m: ...}'" in refusal(rig, [read(path), write("out.nxs", layout="nxmx")])
    assert Seen(rig, path, geometry={"distance_m": 0.3}).grid == near(upright(0.3, 30.5, 20.25, 75e-6))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"distance_m": 200}, "from 1e-06 to 50"),
        ({"pixel_size_m": 75}, "such as 75e-6"),
        ({"pixel_size_m": [1e-4] * 3}, "or [x, y]"),
        ({"energy_kev": 12400}, "to 1000"),
        ({"energy_kev": 12, "wavelength_angstrom": 1}, "leave one out"),
        ({"rotation_axis": [0, 0, 0]}, "a direction"),
        ({"beam_centre_x": 1}, "beam_center_x"),
    ],
)
def test_mistakes_in_the_key(rig, given, words):
    assert words in refusal(rig, [generate(1, geometry=given), write("out.h5")])
