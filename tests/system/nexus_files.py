"""NXmx, NXtomo and DECTRIS files as others write them, and where NeXus's rules put their pixels."""

import json
import posixpath

import numpy as np
from files import module
from harness import read, write

DETECTOR = "entry/instrument/detector"
METRES = {"m": 1, "mm": 1e-3, "um": 1e-6, "microns": 1e-6, "cm": 1e-2}
DEGREES = {"deg": 1, "degrees": 1, "rad": 180 / np.pi}
GEOMETRY = {"distance_m": 0.2, "beam_center_x": 30.5, "beam_center_y": 20.25, "pixel_size_m": 75e-6, "energy_kev": 12}
SENSOR = {"sensor_material": "Si", "sensor_thickness_m": 450e-6}


def opened(path, mode="r"):
    return module("h5py").File(path, mode)


def put(file, name, value, units=None, **attributes):
    if name in file:
        del file[name]
    file[name] = value
    file[name].attrs.update(attributes | ({"units": units} if units else {}))


def put_axis(file, name, value, units, vector, depends_on=".", **attributes):
    kind = "rotation" if units in DEGREES else "translation"
    put(
        file,
        name,
        value,
        units,
        transformation_type=kind,
        vector=np.array(vector, float),
        depends_on=depends_on,
        **attributes,
    )


def put_groups(file, **classes):
    for kind, name in classes.items():
        file.require_group(name).attrs["NX_class"] = kind


def put_module(file, name, origin, size, corner_mm, depends_on="../transformations/det_z"):
    name = f"{DETECTOR}/{name}"
    put_groups(file, NXdetector_module=name)
    put(file, f"{name}/data_origin", origin)
    put(file, f"{name}/data_size", size)
    put_axis(file, f"{name}/module_offset", 0.0, "mm", [1, 0, 0], depends_on, offset=corner_mm)
    put_axis(file, f"{name}/fast_pixel_direction", 0.172, "mm", [-1, 0, 0], "module_offset")
    put_axis(file, f"{name}/slow_pixel_direction", 0.172, "mm", [0, -1, 0], "module_offset")


def put_entry(file, definition):
    put_groups(file, NXentry="entry", NXdata="entry/data", NXinstrument="entry/instrument", NXdetector=DETECTOR)
    put_groups(file, NXsample="entry/sample", NXbeam="entry/instrument/beam")
    file["entry/definition"] = definition


def nxmx(path, frames):
    """A rotation by 0.25 degrees a frame from 10 on, on a goniometer with two more axes."""
    with opened(path, "w") as file:
        put_entry(file, "NXmx")
        file["entry/data/data"] = frames
        file["entry/data"].attrs["signal"] = "data"
        put_groups(file, NXsource="entry/source", NXattenuator="entry/instrument/attenuator")
        for group, name in {"source": "Ring é", "instrument": "BL 7", "sample": "lysozyme"}.items():
            file[f"entry/{group}/name"] = name
        put(file, "entry/instrument/attenuator/attenuator_transmission", 0.25)
        put(file, "entry/sample/temperature", 100.0, "K")
        put(file, "entry/instrument/beam/incident_wavelength", 0.098, "nm")
        put(file, f"{DETECTOR}/sensor_material", np.bytes_("CdTe"))
        put(file, f"{DETECTOR}/sensor_thickness", 750, "um")
        put(file, f"{DETECTOR}/count_time", 9, "ms")
        put_groups(file, NXtransformations=f"{DETECTOR}/transformations")
        put_axis(file, f"{DETECTOR}/transformations/det_z", 150.0, "mm", [0, 0, 1])
        put_module(file, "module", [0, 0], frames.shape[1:], [3.0, 2.0, 0])
        axes = "/entry/sample/transformations"
        put_groups(file, NXtransformations=axes)
        put_axis(file, f"{axes}/omega", 10 + 0.25 * np.arange(len(frames)), "deg", [0, 1, 0])
        put(file, f"{axes}/omega_end", 10.25 + 0.25 * np.arange(len(frames)), "deg")
        put_axis(file, f"{axes}/chi", [30.0], "deg", [0, 0, 1], f"{axes}/omega")
        put_axis(file, f"{axes}/phi", 45.0, "deg", [-1, 0, 0], f"{axes}/chi")
        file["entry/sample/depends_on"] = f"{axes}/phi"
    return path


def dectris(folder, frames, planned=None):
    """As an Eiger's first firmware wrote it: with no modules, no chains, and four frames a file."""
    h5py = module("h5py")
    with opened(folder / "scan_master.h5", "w") as file:
        put_entry(file, "NXmx")
        for number, first in enumerate(range(0, len(frames), 4), 1):
            with opened(folder / f"scan_{number}.h5", "w") as data:
                put(data, "entry/data/data", frames[first : first + 4], image_nr_low=first + 1)
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"scan_{number}.h5", "entry/data/data")
        lengths = {"x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "detector_distance": 0.2, "sensor_thickness": 450e-6}
        for name, value in lengths.items():
            put(file, f"{DETECTOR}/{name}", value, "m")
        put(file, f"{DETECTOR}/beam_center_x", 30.5, "pixel")
        put(file, f"{DETECTOR}/beam_center_y", 20.25, "pixel")
        file[DETECTOR].update({"description": "Dectris Eiger 1M", "sensor_material": "Si", "detector_number": "E-02"})
        file[f"{DETECTOR}/geometry/orientation/value"] = [-1.0, 0, 0, 0, -1, 0]
        specific = {"nimages": planned or len(frames), "ntrigger": 1, "eiger_fw_version": "1.6", "auto_summation": True}
        file.require_group(f"{DETECTOR}/detectorSpecific").update(specific)
        file[f"{DETECTOR}/detectorSpecific/countrate_correction_count_cutoff"] = 5000
        put(file, "entry/instrument/beam/incident_wavelength", 0.98, "angstrom")
        put(file, "entry/sample/goniometer/omega", 5 + 0.5 * np.arange(planned or len(frames)), "degree")
        put(file, "entry/sample/goniometer/omega_range_average", 0.5, "degree")
        put(file, "entry/sample/goniometer/chi", np.full(planned or len(frames), 12.0), "degree")
    return folder / "scan_master.h5"


def nxtomo(path, frames, keys):
    with opened(path, "w") as file:
        put_entry(file, "NXtomo")
        file[f"{DETECTOR}/data"] = frames
        file["entry/data/data"] = module("h5py").SoftLink(f"/{DETECTOR}/data")
        file["entry/data"].attrs["signal"] = "data"
        file[f"{DETECTOR}/image_key"] = np.array(keys, "i4")
        file["entry/sample/name"] = "tooth"
        put(file, "entry/sample/rotation_angle", np.linspace(0, np.pi, len(frames)), "rad")
        put(file, "entry/sample/x_translation", np.arange(len(frames)) * 0.5, "mm")
        put(file, "entry/instrument/beam/incident_energy", 20.0, "keV")
        put(file, f"{DETECTOR}/x_pixel_size", 6.5, "um")
        put(file, f"{DETECTOR}/y_pixel_size", 6.5, "um")
        put(file, f"{DETECTOR}/distance", 50.0, "mm")
        put(file, f"{DETECTOR}/x_rotation_axis_pixel_position", 7.5)
    return path


def text_of(value):
    return value.decode() if isinstance(value, bytes) else value


def matrix_of(file, name, frame=0):
    """The product of an axis and all that it depends on, by the NeXus manual."""
    axis = file[name]
    value, units = np.ravel(axis[()])[frame % axis.size], text_of(axis.attrs["units"])
    own = np.eye(4)
    if units in DEGREES:
        turn = np.radians(value * DEGREES[units]) * axis.attrs["vector"]
        own[:3, :3] = module("scipy.spatial.transform").Rotation.from_rotvec(turn).as_matrix()
    else:
        own[:3, 3] = value * METRES[units] * axis.attrs["vector"]
    if "offset" in axis.attrs:
        own[:3, 3] += axis.attrs["offset"] * METRES[axis.attrs.get("offset_units", units)]
    link = text_of(axis.attrs["depends_on"])
    parent = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
    return own if link == "." else matrix_of(file, parent, frame) @ own


def grid_in_file(path):
    """The first pixel's corner, and the steps to the next row and column."""
    with opened(path) as file:
        corner = matrix_of(file, f"/{DETECTOR}/module/module_offset")[:3, 3]
        ends = [matrix_of(file, f"/{DETECTOR}/module/{way}_pixel_direction")[:3, 3] for way in ("slow", "fast")]
        return np.array([corner, ends[0] - corner, ends[1] - corner])


def sample_in_file(path):
    """Where the sample is at each frame."""
    with opened(path) as file:
        first = file["entry/sample/depends_on"][()].decode()
        return np.array([matrix_of(file, first, frame) for frame in range(len(file["entry/data/data"]))])


def upright(distance, beam_x, beam_y, pixel):
    return np.array([[beam_x * pixel, beam_y * pixel, distance], [0, -pixel, 0], [-pixel, 0, 0]])


class Seen:
    """What the steps get of a stream, as a recording in the plain layout shows it."""

    def __init__(self, rig, source, *steps, **keys):
        source = source if isinstance(source, dict) else read(source, **keys)
        self.log = rig.run([source, *steps, write("seen.h5", overwrite=True)]).log
        with opened(rig / "seen.h5") as file:
            self.facts = json.loads(file["entry/framewire/attributes"][()])
            self.fields = {name: column[()] for name, column in file["entry/data"].items() if name != "time_ns"}
        self.frames, self.ids = self.fields.pop("data"), self.fields.pop("frame")

    @property
    def grid(self):
        names = [f"geometry.{name}_m" for name in ("corner", "row_step", "column_step")]
        return np.array([self.facts[name].split() for name in names], float) if names[0] in self.facts else None

    def number(self, name):
        return float(self.facts[name])
