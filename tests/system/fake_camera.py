"""Aravis's fake GigE Vision camera at 127.0.0.1, with packed pixel formats added.

Debian's aravis-tools-cli lacks the camera's program, so this calls the library.
"""

import argparse
import ctypes
import signal
from ctypes import c_char_p, c_double, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

LIBRARY = "libaravis-0.8.so.0"
# Their codes in GenICam's naming convention, whose third byte is the bits of a pixel.
PACKED_FORMATS = {"Mono10p": 0x010A0046, "Mono12p": 0x010C0047}


def call(name, result, *arguments):
    function = getattr(ctypes.CDLL(LIBRARY), name)
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


def description_with_packed_formats():
    size = c_size_t()
    camera = call("arv_fake_camera_new", c_void_p, b"0")
    xml = call("arv_fake_camera_get_genicam_xml", c_void_p, camera, ctypes.byref(size))
    entries = [f'<EnumEntry Name="{name}"><Value>{code}</Value></EnumEntry>' for name, code in PACKED_FORMATS.items()]
    mono8 = '<EnumEntry Name="Mono8"'
    return ctypes.string_at(xml, size.value).decode().replace(mono8, "".join(entries) + mono8)


@ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint32, c_uint32, c_uint32)
def fill_packed(buffer, sensor, _exposure, _gain, pixel_format):
    """Pixel i is 37 i + the block ID, as far as its bits go. Lowest bits come first."""
    bits, size = pixel_format >> 16 & 0xFF, call("arv_fake_camera_get_payload", c_size_t, c_void_p(sensor))
    data = call("arv_buffer_get_data", c_void_p, c_void_p(buffer), None)
    block = call("arv_buffer_get_frame_id", c_uint64, c_void_p(buffer))
    packed = sum((37 * pixel + block) % (1 << bits) << bits * pixel for pixel in range(size * 8 // bits))
    ctypes.memmove(data, packed.to_bytes(size, "little"), size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where its description is written")
    parser.add_argument("--loss", type=float, default=0, help="the share of stream packets that it leaves out")
    parser.add_argument("--packed", action="store_true", help="draws packed pixels, which Aravis cannot")
    options = parser.parse_args()
    description = options.folder / "fake-camera.xml"
    description.write_text(description_with_packed_formats())
    camera = call("arv_gv_fake_camera_new_full", c_void_p, b"127.0.0.1", b"GV01", c_char_p(bytes(description)))
    assert call("arv_gv_fake_camera_is_running", ctypes.c_int, camera)
    if options.packed:
        sensor = call("arv_gv_fake_camera_get_fake_camera", c_void_p, camera)
        call("arv_fake_camera_set_fill_pattern", None, sensor, fill_packed, sensor)
    call("g_object_set", None, camera, b"gvsp-lost-ratio", c_double(options.loss), None)
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
