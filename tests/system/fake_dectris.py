"""A DECTRIS detector's messages, written from their specifications, and a socket on loopback that sends them."""

import json
import struct

import numpy as np
import pytest
from harness import PATIENCE, free_port

zmq = pytest.importorskip("zmq", reason="no pyzmq: install python3-zmq")
cbor2 = pytest.importorskip("cbor2", reason="no cbor2: install python3-cbor2")
lz4 = pytest.importorskip("lz4.block", reason="no lz4: install python3-lz4")

TAGS = {"uint8": 64, "uint16": 69, "uint32": 70, "float32": 85}
TICKS = 50_000_000
DATE = "2024-05-06T09:00:00.250+02:00"
DATE_NS = 1_714_978_800_250_000_000


def with_length(block):
    return struct.pack(">I", len(block)) + block


def bslz4(image, block_bytes=8192):
    size = image.itemsize
    data = image.tobytes()
    shuffled = len(data) - len(data) % (8 * size)
    blocks = []
    for at in range(0, shuffled, block_bytes):
        elements = np.frombuffer(data[at : min(at + block_bytes, shuffled)], np.uint8).reshape(-1, size)
        planes = np.packbits(np.unpackbits(elements, axis=1, bitorder="little").T, axis=1, bitorder="little")
        blocks.append(with_length(lz4.compress(planes.tobytes(), store_size=False)))
    return struct.pack(">QI", len(data), block_bytes) + b"".join(blocks) + data[shuffled:]


def framed_lz4(image, block_bytes=3000):
    data = image.tobytes()
    blocks = [data[at : at + block_bytes] for at in range(0, len(data), block_bytes)]
    stored = [min(block, lz4.compress(block, store_size=False), key=len) for block in blocks]
    return struct.pack(">QI", len(data), block_bytes) + b"".join(map(with_length, stored))


def packed(image, packing):
    packers = {"bslz4": bslz4, "framed": framed_lz4, "raw": np.ndarray.tobytes}
    return lz4.compress(image.tobytes(), store_size=False) if packing == "bare" else packers[packing](image)


class Stream2:
    """One series. Each message is a list of parts."""

    protocol = "stream2"

    def __init__(self, number=7):
        self.names = {"series_id": number, "series_unique_id": f"unique-{number}"}

    def message(self, kind, **entries):
        return [cbor2.dumps(cbor2.CBORTag(55799, {"type": kind, **self.names, **entries}))]

    @staticmethod
    def array(image, packing="bslz4", data=None):
        content = packed(image, packing) if data is None else data
        if packing != "raw":
            algorithm = ["bslz4", image.itemsize] if packing == "bslz4" else ["lz4", 0]
            content = cbor2.CBORTag(56500, [*algorithm, content])
        return cbor2.CBORTag(40, [list(image.shape), cbor2.CBORTag(TAGS[image.dtype.name], content)])

    def start(self, images, **entries):
        sizes = {"number_of_images": len(images), "image_size_y": images.shape[-2], "image_size_x": images.shape[-1]}
        return self.message("start", **sizes | entries)

    def image(self, number, image, packing="bslz4", data=None, **entries):
        planes = image.reshape(-1, *image.shape[-2:])
        channels = {f"threshold_{1 + index}": self.array(plane, packing, data) for index, plane in enumerate(planes)}
        times = {"start_time": [number * TICKS // 100, TICKS], "real_time": [TICKS // 200, TICKS]}
        date = cbor2.CBORTag(0, DATE)
        return self.message("image", image_id=number, series_date=date, **times, **{"data": channels} | entries)

    def end(self):
        return self.message("end")

    def whole(self, images, packing="bslz4", **entries):
        pictures = [self.image(number, image, packing) for number, image in enumerate(images)]
        return [self.start(images, **entries), *pictures, self.end()]


def json_part(**entries):
    return json.dumps(entries).encode() + b"\n"


class Stream1(Stream2):
    protocol = "stream1"

    def __init__(self, number=7):
        self.number = number

    def start(self, images, mask=None, **entries):
        rows, columns = images.shape[1:]
        sizes = {"nimages": len(images), "ntrigger": 1, "x_pixels_in_detector": columns, "y_pixels_in_detector": rows}
        head = json_part(htype="dheader-1.0", series=self.number, header_detail="basic" if mask is None else "all")
        parts = [head, json_part(**sizes | entries)]
        if mask is not None:
            arrays = {
                "flatfield": np.ones_like(mask, "f4"),
                "pixelmask": mask,
                "countrate_table": np.ones((9, 2), "f4"),
            }
            for name, array in arrays.items():
                facts = json_part(htype=f"d{name}-1.0", shape=array.shape[::-1], type=array.dtype.name)
                parts += [facts, array.tobytes()]
        return parts

    def image(self, number, image, packing="bslz4", data=None, **entries):
        data = packed(image, packing) if data is None else data
        encoding = {"bslz4": f"bs{8 * image.itemsize}-lz4<", "raw": "<"}.get(packing, "lz4<")
        facts = {"shape": image.shape[::-1], "type": image.dtype.name, "encoding": encoding, "size": len(data)}
        start = 10**12 + number * 10**7
        return [
            json_part(htype="dimage-1.0", series=self.number, frame=number, hash=""),
            json_part(htype="dimage_d-1.0", **facts | entries),
            data,
            json_part(htype="dconfig-1.0", start_time=start, stop_time=start + 5 * 10**6, real_time=5 * 10**6),
        ]

    def end(self):
        return [json_part(htype="dseries_end-1.0", series=self.number)]


class Detector:
    def __init__(self):
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.switch_on()

    def switch_on(self, kind=zmq.PUSH):
        self.context = zmq.Context()
        self.socket = self.context.socket(kind)
        self.socket.sndtimeo = PATIENCE * 1000
        self.socket.bind(self.address)

    def switch_off(self, linger=PATIENCE * 1000):
        """What it has sent still arrives."""
        self.context.destroy(linger)

    def source(self, series=Stream2, **keys):
        return {"type": "dectris", "connect": self.address, "protocol": series.protocol, **keys}

    def send(self, *messages):
        for message in messages:
            self.socket.send_multipart(message)
