"""Azimuthal integration and spot finding in plain NumPy and f64, from the formulas in docs/diffraction.md."""

import dataclasses
import json

import numpy as np


@dataclasses.dataclass
class Poni:
    shape: tuple
    pixel: tuple = (1e-4, 1e-4)
    distance: float = 0.05
    nearest: tuple = (0.004, 0.011)
    rotations: tuple = (0.0, 0.0, 0.0)
    wavelength: float = 1e-10
    orientation: int = 3

    @classmethod
    def random(cls, seed, shape):
        """The beam may miss the detector, and every third one is turned far to the side."""
        random = np.random.default_rng(seed)
        pixel = random.uniform(5e-5, 2e-4, 2)
        tilt = 1.2 if seed % 3 == 2 else 0.1
        return cls(
            shape,
            tuple(pixel.tolist()),
            random.uniform(0.02, 0.08),
            tuple((random.uniform(-0.1, 1.1, 2) * pixel * shape).tolist()),
            (random.uniform(-tilt, tilt), random.uniform(-tilt, tilt), random.uniform(-3, 3)),
            random.uniform(3e-11, 2e-10),
            seed % 4 + 1,
        )

    def text(self, detector="Detector", **config):
        if detector == "Detector":
            config = {"pixel1": self.pixel[0], "pixel2": self.pixel[1], "max_shape": list(self.shape), **config}
        lines = {
            "poni_version": 2.1,
            "Detector": detector,
            "Detector_config": json.dumps({"orientation": self.orientation, **config}),
            "Distance": self.distance,
            **{f"Poni{i + 1}": value for i, value in enumerate(self.nearest)},
            **{f"Rot{i + 1}": value for i, value in enumerate(self.rotations)},
            "Wavelength": self.wavelength,
        }
        return "# Calibration: by a test\n" + "".join(f"{key}: {value}\n" for key, value in lines.items())

    def save(self, path, *arguments, **config):
        path.write_text(self.text(*arguments, **config))
        return path

    def angles(self, rows, columns):
        """2θ, χ and the cosine of incidence, where pixel [0, 0] has its centre at 0, 0."""
        rows = self.shape[0] - 1 - rows if self.orientation in (1, 2) else rows
        columns = self.shape[1] - 1 - columns if self.orientation in (1, 4) else columns
        p = np.stack(
            [
                (rows + 0.5) * self.pixel[0] - self.nearest[0],
                (columns + 0.5) * self.pixel[1] - self.nearest[1],
                np.full(rows.shape, self.distance),
            ]
        )
        (c1, c2, c3), (s1, s2, s3) = np.cos(self.rotations), np.sin(self.rotations)
        turn = (
            np.array([[c3, -s3, 0], [s3, c3, 0], [0, 0, 1]])
            @ np.array([[c2, 0, -s2], [0, 1, 0], [s2, 0, c2]])
            @ np.array([[1, 0, 0], [0, c1, s1], [0, -s1, c1]])
        )
        t = turn @ p
        return np.arctan2(np.hypot(t[0], t[1]), t[2]), np.arctan2(t[0], t[1]), self.distance / np.linalg.norm(p, axis=0)

    def radial(self, two_theta, unit):
        if unit == "2th_deg":
            return np.degrees(two_theta)
        return 4 * np.pi * np.sin(two_theta / 2) / self.wavelength * (1e-9 if unit == "q_nm^-1" else 1e-10)


def shares(centre, reach, low, high, bins):
    """Each pixel's weight in each bin, and the bins' centres."""
    stretch = 1 + 2.0**-23
    width = ((high * stretch if high > 0 else high / stretch) - low) / bins
    start, end = ((centre - reach - low) / width)[:, None], ((centre + reach - low) / width)[:, None]
    edges = np.concatenate([[-np.inf], np.arange(1, bins), [np.inf]])
    # The share of the pixel that is below each edge.
    below = np.where(end > start, np.clip((edges - start) / np.maximum(end - start, 1e-300), 0, 1), start < edges)
    return np.diff(below, axis=1) * ((end > -1) & (start < bins)), low + (np.arange(bins) + 0.5) * width


def integrate(poni, frames, mask=None, **keys):
    """Intensity, sigma, and the radial and azimuthal centres. `frames` have NaN where they are invalid."""
    unit, sectors = keys.get("unit", "q_nm^-1"), keys.get("sectors")
    rows, columns = np.nonzero(np.ones(poni.shape) if mask is None else mask == 0)
    two_theta, chi, cosine = poni.angles(rows, columns)
    radial = poni.radial(two_theta, unit)
    reach, chi_reach = np.zeros((2, len(rows)))
    for down, across in [(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)] * (keys.get("split") != "none"):
        corner, corner_chi, _ = poni.angles(rows + down, columns + across)
        reach = np.maximum(reach, abs(poni.radial(corner, unit) - radial))
        chi_reach = np.maximum(chi_reach, abs(np.angle(np.exp(1j * (corner_chi - chi)))))
    span = keys.get("range", (max((radial - reach).min(), 0), (radial + reach).max()))
    in_ring, centres = shares(radial, reach, *span, keys.get("bins", 1000))
    half_turn = float(np.float32(np.pi))
    chi_span = max((chi - chi_reach).min(), -half_turn), min((chi + chi_reach).max(), half_turn)
    in_sector, azimuths = shares(chi, chi_reach, *chi_span, sectors or 1)
    norm = cosine**3 if keys.get("solid_angle", True) else np.ones(len(rows))
    if (factor := keys.get("polarization")) is not None:
        norm = norm * (1 + np.cos(two_theta) ** 2 - factor * np.cos(2 * chi) * np.sin(two_theta) ** 2) / 2
    values = np.asarray(frames, np.float64)[..., rows, columns]

    def total(each, power=1):
        each = np.where(np.isnan(values), 0, each)
        return (each[..., None, :] * in_sector.T**power) @ in_ring**power

    norms = np.where(total(norm) > 0, total(norm), np.inf)
    results = total(values) / norms, np.sqrt(total(np.maximum(values, 1), 2)) / norms
    return *(one if sectors else one[..., 0, :] for one in results), centres, np.degrees(azimuths)


def strong_pixels(image, radius=3, sigma_background=6, sigma_strong=3, gain=1):
    """`image` has NaN where it is invalid."""

    def window_sums(values):
        for axis in (0, 1):
            padded = np.pad(values, [(radius, radius) if axis == each else (0, 0) for each in (0, 1)])
            values = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis).sum(-1)
        return values

    summed = image < 2**24
    m, x, y = (window_sums(np.where(summed, each, 0.0)) for each in (1, image, image**2))
    with np.errstate(invalid="ignore"):
        dispersed = m * y - x * x - gain * x * (m - 1) > gain * x * sigma_background * np.sqrt(2 * (m - 1))
        return (m >= 2) & (x >= 0) & (image > 0) & dispersed & (m * image - x > sigma_strong * np.sqrt(gain * x * m))


def spots_of(image, strong, min_pixels=3, max_pixels=1000, max_separation=2):
    """Row, column, pixels, sum and max of each, in the order of their first pixels."""
    unseen = set(zip(*(each.tolist() for each in np.nonzero(strong)), strict=True))
    found = []
    for first in sorted(unseen):
        spot = [first] if first in unseen else []
        unseen.discard(first)
        for row, column in spot:
            near = unseen & {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            unseen -= near
            spot += near
        if not min_pixels <= len(spot) <= max_pixels:
            continue
        places = np.array(sorted(spot))
        values = image[tuple(places.T)]
        centroid = values @ places / values.sum()
        if np.hypot(*(centroid - places[values.astype(np.float32).argmax()])) <= max_separation:
            found.append([*centroid, len(spot), values.sum(), values.max()])
    return np.array(found).reshape(-1, 5)
