"""pyFAI's OpenCL integrator on the same GPU, with the geometry of the `integrate` microbenchmarks."""

import statistics
from typing import Any

import numpy as np
from peers import SIDE, Missing

PIXEL_M = 75e-6


def nanoseconds_of(entry: Any) -> int:
    """pyFAI logs a kernel's times, or its event if it had not ended by then."""
    return int(
        entry.event.profile.end - entry.event.profile.start if hasattr(entry, "event") else entry.stop - entry.start
    )


def kernel_microseconds(split: str, calls: int = 15) -> float:
    """For one frame, by OpenCL's own timers, and without the copies. `split` is pyFAI's word."""
    try:
        from pyFAI.detectors import Detector
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator
        from pyFAI.opencl import ocl
        from pyFAI.opencl.azim_csr import OCL_CSR_Integrator
    except ImportError as error:
        raise Missing(f"pyFAI with pyopencl is not installed ({error})") from error
    if ocl is None or ocl.select_device("gpu") is None:
        raise Missing("OpenCL finds no GPU; OCL_ICD_VENDORS must name a folder with NVIDIA's .icd file")
    frame = np.random.default_rng(1).poisson(3, (SIDE, SIDE)).astype(np.uint16)
    detector = Detector(PIXEL_M, PIXEL_M, max_shape=frame.shape)
    rig = AzimuthalIntegrator(0.2, 2000 * PIXEL_M, 2133 * PIXEL_M, detector=detector, wavelength=1e-10)
    matrix = rig.setup_sparse_integrator(frame.shape, 1000, unit="q_nm^-1", split=split, algo="CSR", scale=False)
    engine = OCL_CSR_Integrator(matrix.lut, frame.size, bin_centers=matrix.bin_centers, devicetype="gpu", profile=True)
    solid_angle = rig.solidAngleArray(frame.shape).astype(np.float32)
    times = []
    for _ in range(calls):
        engine.reset_log()
        engine.integrate_ng(frame, solidangle=solid_angle, solidangle_checksum=1)
        kernels = [event for event in engine.events if "copy" not in event.name.lower()]
        times.append(sum(nanoseconds_of(event) for event in kernels) / 1e3)
    return float(statistics.median(times))
