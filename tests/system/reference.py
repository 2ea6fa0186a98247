"""The steps' formulas in float64 NumPy."""

import numpy as np
import pytest


def correct(raw, dark=0.0, flat=None, gain=1.0, mask=None, saturation=np.inf, scale=1.0, fill=np.nan):
    raw, dark = np.asarray(raw, np.float64), np.asarray(dark, np.float64)
    bad = np.zeros(raw.shape[-2:], bool) if mask is None else mask != 0
    if flat is not None:
        response = flat - dark
        bad = bad | (response <= 0)
        gain = (response[~bad].mean() if scale == "mean" else scale) / np.where(bad, 1, response)
    return np.where(bad | (raw >= saturation), fill, (raw - dark) * gain)


def binned(frames, factor, mode="sum"):
    *planes, rows, columns = frames.shape
    cut = frames[..., : rows // factor * factor, : columns // factor * factor]
    squares = cut.astype(np.int64 if frames.dtype.kind in "iu" else np.float64)
    sums = squares.reshape(*planes, rows // factor, factor, columns // factor, factor).sum(axis=(-3, -1))
    return sums / factor**2 if mode == "mean" else sums


def statistics(frame):
    values = np.asarray(frame, np.float64).ravel()
    values = values[~np.isnan(values)]
    return {name: getattr(values, name)() for name in ("min", "max", "sum", "mean", "std")} | {"count": values.size}


def assert_close(actual, expected):
    """Within 1e-5 of each value, or of the typical one where values cancel."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5 * np.nanmedian(np.abs(expected)))


def assert_rows(rows, frames):
    assert [row["frame"] for row in rows] == list(range(len(frames)))
    for row, frame in zip(rows, frames, strict=True):
        expected = statistics(frame)
        assert row["count"] == expected.pop("count")
        for name, value in expected.items():
            floor = 1e-7 * expected["std"] * (row["count"] ** 0.5 if name == "sum" else 1)
            assert row[name] == pytest.approx(value, rel=1e-5, abs=floor), name


def filled_from_neighbours(corrected):
    """`corrected` has NaN at its bad pixels."""
    padded = np.pad(corrected, [(0, 0)] * (corrected.ndim - 2) + [(1, 1)] * 2, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(-2, -1))
    mean = np.nansum(around, axis=(-2, -1)) / np.maximum((~np.isnan(around)).sum(axis=(-2, -1)), 1)
    return np.where(np.isnan(corrected), mean, corrected)


def packed(pixels, bits):
    """GenICam's packing of each frame: the pixels' bits end to end, lowest first."""
    stream = (pixels.reshape(len(pixels), -1, 1) >> np.arange(bits)) & 1
    return np.packbits(stream.reshape(len(pixels), -1).astype(np.uint8), axis=1, bitorder="little")


def centroid(frame):
    weights = np.nan_to_num(np.asarray(frame, np.float64))
    *_, rows, columns = np.indices(weights.shape)
    return (weights * rows).sum() / weights.sum(), (weights * columns).sum() / weights.sum()
