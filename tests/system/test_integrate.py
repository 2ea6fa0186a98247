"""Azimuthal integration on each device, against pyFAI and against its formulas in NumPy."""

import json

import diffraction_reference as reference
import numpy as np
import pytest
from diffraction_reference import Poni
from harness import DATA, generate, new_address, process, read, receive, refusal, send, write
from test_replay import mask_text, with_attributes

SHAPE = (83, 141)
IMAGING = DATA / "imaging"


def counts(shape, seed=1, dtype=np.uint16):
    return np.random.default_rng(seed).poisson(np.linspace(0.2, 60, shape[-1]), shape).astype(dtype)


def integrated(rig, device, frames, source=None, **keys):
    """The profiles, and their errors."""
    np.save(rig / "in.npy", frames)
    steps = [
        read("in.npy", shape=list(frames.shape[1:]), **(source or {})),
        {"type": "integrate", "poni": "a.poni", **keys},
        write("out.npy", overwrite=True),
        write("sigma.npy", overwrite=True, name="errors", **{"from": "integrate.sigma"}),
    ]
    rig.run(steps, settings={"device": device})
    return np.load(rig / "out.npy"), np.load(rig / "sigma.npy")


def centres(path, axis, count):
    attributes = json.loads(path.with_name(path.name + ".framewire.json").read_text())["attributes"]
    return float(attributes[f"{axis}.first"]) + np.arange(count) * float(attributes[f"{axis}.step"])


def assert_as_reference(rig, got, poni, frames, mask=None, **keys):
    *expected, radial, azimuths = reference.integrate(poni, frames, mask, **keys)
    assert np.count_nonzero(expected[0]) > 5
    for one, other, path in zip(got, expected, (rig / "out.npy", rig / "sigma.npy"), strict=True):
        assert one.dtype == np.float32
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6 * np.median(abs(other[other != 0])))
        np.testing.assert_allclose(centres(path, "columns", len(radial)), radial, rtol=1e-9)
        if "sectors" in keys:
            np.testing.assert_allclose(centres(path, "rows", len(azimuths)), azimuths, atol=1e-7)


def random_case(rig, seed, split):
    poni = Poni.random(seed, SHAPE)
    poni.save(rig / "a.poni")
    random = np.random.default_rng(seed)
    keys = {"bins": int(random.integers(20, 90)), "split": split, "unit": ["q_nm^-1", "q_A^-1", "2th_deg"][seed % 3]}
    keys |= {"polarization": random.uniform(-1, 1)} if seed % 2 else {"solid_angle": seed % 4 == 0}
    if seed % 5 in (1, 2):
        keys["sectors"] = int(random.integers(2, 12))
    if seed % 7 == 3:
        radial = reference.integrate(poni, np.ones(SHAPE), **keys)[2]
        keys["range"] = [radial[5], radial[-7]]
    mask = (random.random(SHAPE) < 0.05) & (seed % 3 != 0)
    mask[:9, :30] = seed % 3 == 1
    np.save(rig / "mask.npy", mask.astype(np.uint8))
    return poni, mask, keys


@pytest.mark.parametrize("split", ["none", "bbox"])
def test_random_geometries(rig, device, split):
    for seed in range(12):
        poni, mask, keys = random_case(rig, seed, split)
        frames = counts((2, *SHAPE), seed)
        assert_as_reference(rig, integrated(rig, device, frames, mask="mask.npy", **keys), poni, frames, mask, **keys)


def by_pyfai(path, image, mask, keys):
    integrator = pytest.importorskip("pyFAI").load(str(path))
    arguments = {
        "unit": keys.get("unit", "q_nm^-1"),
        "mask": mask,
        "error_model": "poisson",
        "radial_range": keys.get("range"),
        "correctSolidAngle": keys.get("solid_angle", True),
        "polarization_factor": keys.get("polarization"),
        "method": ("no" if keys.get("split") == "none" else "bbox", "csr", "cython"),
    }
    if "sectors" in keys:
        return integrator.integrate2d(image, keys["bins"], keys["sectors"], **arguments)
    return integrator.integrate1d(image, keys["bins"], **arguments)


@pytest.mark.parametrize("split", ["none", "bbox"])
def test_random_geometries_as_pyfai(rig, split):
    for seed in range(12, 24):
        _, mask, keys = random_case(rig, seed, split)
        frames = counts((1, *SHAPE), seed) + np.uint16(20)
        expected = by_pyfai(rig / "a.poni", frames[0], mask, keys)
        profile, sigma = integrated(rig, "cpu", frames, mask="mask.npy", **keys)
        np.testing.assert_allclose(centres(rig / "out.npy", "columns", keys["bins"]), expected.radial, rtol=1e-5)
        # pyFAI's corners are f32, which shows in a cell that has only a sliver of a pixel.
        filled = (expected.count > 0.5) | (expected.count == 0)
        assert filled.mean() > 0.9
        np.testing.assert_allclose(profile[0][filled], expected.intensity[filled], rtol=1e-4, err_msg=str(seed))
        np.testing.assert_allclose(sigma[0][filled], expected.sigma[filled], rtol=1e-4, err_msg=str(seed))


@pytest.mark.parametrize(
    "model", ["Pilatus200k", "PilatusCdTe300k", "Eiger2CdTe_1M", "Pilatus4_CdTe_260k", "Maxipix2x2", "Rayonix133"]
)
def test_a_named_detector_has_pyfais_pixels_and_gaps(rig, model):
    config = {"pixel1": 256e-6, "pixel2": 256e-6} if model == "Rayonix133" else {}
    Poni(None, distance=0.2, nearest=(0.03, 0.04), orientation=2).save(rig / "a.poni", model, **config)
    frames = counts((1, *pytest.importorskip("pyFAI").load(str(rig / "a.poni")).detector.shape))
    expected = by_pyfai(rig / "a.poni", frames[0], None, {"bins": 50, "split": "none"})
    profile, _ = integrated(rig, "cpu", frames, bins=50, split="none")
    np.testing.assert_allclose(profile[0], expected.intensity, rtol=1e-5)


@pytest.mark.skipif(not IMAGING.exists(), reason="no public sample files: set FRAMEWIRE_DATA")
@pytest.mark.parametrize("name", ["no_split", "bbox", "bbox_2theta"])
def test_ceria(rig, device, name):
    facts = json.loads((IMAGING / "expected.json").read_text())["azint"]
    case = next(case for case in facts["cases"] if case["name"] == name)
    arguments = case["arguments"]
    keys = {
        "poni": IMAGING / facts["poni"],
        "mask": IMAGING / facts["mask"],
        "unit": arguments["unit"],
        "split": arguments["method"][0].replace("no", "none"),
        "solid_angle": arguments["correctSolidAngle"],
        "polarization": arguments["polarization_factor"],
        "range": arguments.get("radial_range"),
    }
    step = {"type": "integrate", **{key: value for key, value in keys.items() if value is not None}}
    errors = write("sigma.npy", name="errors", **{"from": "integrate.sigma"})
    rig.run([read(IMAGING / facts["image"]), step, write("out.npy"), errors], settings={"device": device})
    radial, intensity, sigma, _ = np.loadtxt(IMAGING / case["result"], delimiter=",", skiprows=1).T
    np.testing.assert_allclose(centres(rig / "out.npy", "columns", 1000), radial, rtol=1e-5)
    np.testing.assert_allclose(np.load(rig / "out.npy")[0], intensity, rtol=1e-4)
    np.testing.assert_allclose(np.load(rig / "sigma.npy")[0], sigma, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_type_with_pixels_that_are_invalid_in_one_frame(rig, device, dtype):
    shape = (70, 256 if dtype[0] == "u" else 131)
    poni = Poni.random(5, shape)
    poni.save(rig / "a.poni")
    frames = counts((3, *shape), dtype=dtype) - np.array(3 * (dtype[0] != "u"), dtype)
    invalid = np.random.default_rng(2).random(frames.shape) < [[[0.02]], [[0]], [[0.9]]]
    frames[invalid] = np.nan if dtype[0] == "f" else 111
    keys = {"bins": 40, "split": "none" if dtype[1] in "28" else "bbox"}
    got = integrated(rig, device, frames, {} if dtype[0] == "f" else {"invalid": 111}, **keys)
    assert_as_reference(rig, got, poni, np.where(invalid, np.nan, frames), **keys)


def test_a_frame_without_valid_pixels_gives_zeros(rig, device):
    Poni(SHAPE).save(rig / "a.poni")
    frames = np.stack([counts(SHAPE, dtype="f4"), np.full(SHAPE, np.nan, "f4")])
    for result in integrated(rig, device, frames, bins=30):
        assert result[0].all()
        assert not result[1].any()


def test_each_plane_has_a_profile_and_its_own_mask(rig, device):
    poni = Poni.random(1, SHAPE)
    poni.save(rig / "a.poni")
    frames = counts((2, 3, *SHAPE))
    mask = np.random.default_rng(3).random(frames.shape[1:]) < 0.2
    mask[:, :20] = True
    with_attributes(rig, "masked.npy", {"invalid.mask": mask_text(mask)}, frames)
    keys = {"bins": 25, "sectors": 4}
    errors = write("sigma.npy", name="errors", **{"from": "integrate.sigma"})
    steps = [read("masked.npy"), {"type": "integrate", "poni": "a.poni", **keys}, write("out.npy"), errors]
    rig.run(steps, settings={"device": device})
    got = np.load(rig / "out.npy"), np.load(rig / "sigma.npy")
    assert got[0].shape == (2, 3, 4, 25)
    assert_as_reference(rig, got, poni, np.where(mask, np.nan, frames), mask.all(0), **keys)


def test_many_frames_over_a_link_keep_their_own_sums(rig, device):
    poni = Poni.random(0, SHAPE)
    poni.save(rig / "a.poni")
    frames = counts((60, *SHAPE))
    np.save(rig / "in.npy", frames)
    address = new_address("shm")
    receiver = rig.start(
        [receive(address), {"type": "integrate", "poni": "a.poni", "bins": 20}, write("out.npy")],
        settings={"device": device},
    )
    rig.run([read("in.npy"), send(address, compression="bslz4")])
    receiver.finish()
    np.testing.assert_allclose(np.load(rig / "out.npy"), reference.integrate(poni, frames, bins=20)[0], rtol=1e-5)


UPRIGHT = {"distance_m": 0.03, "beam_center_x": 50.3, "beam_center_y": 20.6, "pixel_size_m": [1e-4, 2e-4]}


def test_the_streams_own_geometry_follows_crop_and_bin(rig, device):
    frames = counts((2, *SHAPE))
    np.save(rig / "in.npy", frames)
    keys = {"bins": 30, "sectors": 6, "polarization": 0.9}
    steps = [
        read("in.npy", geometry={**UPRIGHT, "wavelength_angstrom": 0.8}),
        {"type": "crop", "rows": [3, 83], "columns": [11, 141]},
        {"type": "bin", "factor": 2},
        {"type": "integrate", **keys},
        write("out.npy"),
        write("sigma.npy", name="errors", **{"from": "integrate.sigma"}),
    ]
    rig.run(steps, settings={"device": device})
    # Row 0 is at the top, so pyFAI counts rows from the far end.
    poni = Poni((40, 65), (4e-4, 2e-4), 0.03, ((83 - 20.6) * 2e-4, (50.3 - 11) * 1e-4), wavelength=8e-11, orientation=2)
    binned = frames[:, 3:, 11:].reshape(2, 40, 2, 65, 2).sum((2, 4))
    assert_as_reference(rig, (np.load(rig / "out.npy"), np.load(rig / "sigma.npy")), poni, binned, **keys)


def test_the_files_wavelength_outranks_the_streams(rig):
    poni, frames = Poni(SHAPE), counts((1, *SHAPE))
    source = {"geometry": {"wavelength_angstrom": 0.5}}
    poni.save(rig / "a.poni")
    assert_as_reference(rig, integrated(rig, "cpu", frames, source, bins=20), poni, frames, bins=20)
    assert "wavelength of 1 Å, and the stream's is 0.5 Å" in rig.nodes[-1].log
    (rig / "a.poni").write_text(poni.text().replace("Wavelength", "#"))
    got = integrated(rig, "cpu", frames, source, bins=20)
    assert_as_reference(rig, got, Poni(SHAPE, wavelength=5e-11), frames, bins=20)


def test_a_poni_file_as_editors_save_it(rig):
    poni = Poni.random(2, SHAPE)
    frames = counts((1, *SHAPE))
    step = [{"type": "integrate", "poni": "a.poni", "bins": 30}]
    poni.save(rig / "a.poni")
    clean = process(rig, "cpu", frames, step)
    earlier = Poni.random(3, SHAPE).text()
    for text in (
        "\ufeff" + poni.text().partition("\n")[2].replace("\n", "\r\n"),
        poni.text().replace("\n", "\r"),
        poni.text().upper().replace(": ", " :\t"),
        earlier + "\n" + poni.text(sensor={"material": "Si"}, splineFile=None) + "Parallax: False\nCalibrant: LaB6",
    ):
        (rig / "a.poni").write_bytes(text.encode() + b"\n# 5 \xb5m")
        np.testing.assert_allclose(process(rig, "cpu", frames, step), clean, rtol=1e-6)


GOOD = Poni(SHAPE).text()
FIRST_VERSION = "PixelSize1: 1e-4\nPixelSize2: 1e-4\nDistance: 0.1\nPoni1: 0\nPoni2: 0\nWavelength: 1e-10\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (Poni((84, 141)).text(), "is for a detector of 84 x 141 pixels, and the frames have 83 x 141"),
        (Poni(SHAPE).text("Pilatus1M"), "is for the Pilatus1M of 1043 x 981 pixels"),
        (Poni(SHAPE).text("Perkin", pixel1=4e-4, pixel2=4e-4), "is for the Perkin of 1024 x 1024 pixels"),
        (Poni(SHAPE).text("ImXPadS140"), "names the detector 'ImXPadS140', whose model is not supported"),
        (Poni(SHAPE).text("Jungfrau"), "names the detector 'Jungfrau'"),
        (Poni(SHAPE).text(splineFile="a.spline"), "has a distortion in 'splineFile'"),
        (Poni(SHAPE).text(x_offset_file="x.edf"), "has a distortion in 'x_offset_file'"),
        (Poni(SHAPE).text(filename="a.h5"), "has 'filename' in its 'Detector_config'"),
        (FIRST_VERSION + "SplineFile: /data/frelon.spline", "has a distortion in 'SplineFile'"),
        (FIRST_VERSION.partition("\n")[2], "has no pixel size"),
        (GOOD + "poni_version: 3\nParallax: True", "parallax"),
        (GOOD + "poni_version: 4", "version after 3"),
        (GOOD + "Distance: 0,1", "has 'Distance: 0,1'"),
        (GOOD + "Distance: -1", "has no 'Distance' above 0"),
        (GOOD + "Rot1: nan", "has 'Rot1: nan'"),
        (GOOD + "Wavelength: 0.98", "give it in metres"),
        (GOOD + "Detector_config: {'pixel1': 1}", "'Detector_config' that cannot be read"),
        (GOOD + "Detector_config: " + "[" * 30000 + "]" * 30000, "'Detector_config' that cannot be read"),
        (Poni(SHAPE, orientation=5).text(), "orientation 5"),
        (GOOD.replace("Poni2", "Pony"), "has no 'Poni2'"),
        (GOOD.encode("utf-16").decode("latin-1"), "save the PONI file as UTF-8"),
        ("", "has no 'Distance'"),
        ("#" * 70000, "is over 64 KiB"),
    ],
    ids=lambda value: value[:40] if "\n" not in value else "",
)
def test_a_poni_file_that_cannot_be_followed_is_refused_by_name(rig, text, words):
    (rig / "bad.poni").write_bytes(text.encode("latin-1"))
    message = refusal(rig, [generate(shape=SHAPE), {"type": "integrate", "poni": "bad.poni"}, write("out.npy")])
    assert "bad.poni" in message
    assert words in message


@pytest.mark.parametrize(
    ("source", "keys", "words"),
    [
        ({}, {"poni": None}, "give this step a 'poni' file"),
        ({}, {"poni": "no_wavelength.poni"}, "q needs a wavelength"),
        ({"geometry": UPRIGHT}, {}, "is for pixels of 100 x 100 µm, and the stream's are 200 x 100"),
        ({}, {"poni": "absent.poni"}, "absent.poni"),
        ({}, {"range": [500, 600]}, "misses the pixels, which span"),
        ({}, {"range": [-1, 6]}, "begins below 0"),
        ({}, {"mask": "ones.npy"}, "every pixel is masked"),
        ({}, {"mask": "small.npy"}, "the frames need 83 x 141"),
        ({}, {"bins": 100000, "sectors": 360}, "over the limit"),
        ({"shape": [4096, 4096]}, {"poni": "large.poni", "bins": 4000000}, "lower 'bins' or 'sectors'"),
        ({"dtype": "cf32"}, {}, "takes real images"),
        ({"shape": [100]}, {}, "takes real images"),
    ],
)
def test_mistakes(rig, source, keys, words):
    Poni(SHAPE).save(rig / "a.poni")
    Poni((4096, 4096)).save(rig / "large.poni")
    (rig / "no_wavelength.poni").write_text(GOOD.replace("Wavelength", "#"))
    np.save(rig / "ones.npy", np.ones(SHAPE, "u1"))
    np.save(rig / "small.npy", np.zeros((4, 4), "u1"))
    step = {key: value for key, value in {"type": "integrate", "poni": "a.poni", **keys}.items() if value is not None}
    assert words in refusal(rig, [generate(**{"shape": SHAPE, **source}), step, write("out.npy")])
