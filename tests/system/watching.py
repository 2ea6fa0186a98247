"""Asks a node's HTTP side what is happening."""

import json
import shutil
import struct
import urllib.error
import urllib.parse
import urllib.request
import zlib

import numpy as np
import pytest
from harness import PATIENCE, free_port, wait_until


def needs(program, package):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}: install {package}")


def get_bytes(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return None, b""


def get(port, path):
    code, body = get_bytes(port, path)
    return code, body.decode()


def status(port):
    return json.loads(get(port, "/status")[1])


def metrics(port):
    lines = (line.rpartition(" ") for line in get(port, "/metrics")[1].splitlines() if not line.startswith("#"))
    return {name.removeprefix("framewire_"): float(value) for name, _, value in lines}


def start_watched(rig, steps, port=None, **options):
    """A node with --http that is ready, and its port."""
    port = port or free_port()
    node = rig.start(steps, arguments=["--http", f"127.0.0.1:{port}"], **options)
    wait_until(lambda: get(port, "/readyz")[0] == 200 or node.process.poll() is not None, "readiness")
    assert node.process.poll() is None, node.log
    return node, port


def decode_png(data):
    """The levels of a grey PNG with unfiltered rows, and its caption."""
    chunks, start = {}, 8
    while start < len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        chunks[kind] = chunks.get(kind, b"") + data[start + 8 : start + 8 + size]
        start += size + 12
    width, height, depth, colour = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, width + 1)
    assert (depth, colour, rows[:, 0].max()) == (8, 0, 0)
    return rows[:, 1:], json.loads(chunks[b"tEXt"].removeprefix(b"framewire\0"))


def preview(port, suits=lambda caption: True, **query):
    """The first picture whose caption suits."""
    found = []

    def ask():
        code, body = get_bytes(port, "/preview.png?" + urllib.parse.urlencode(query))
        assert code in (200, 503), body
        found[:] = decode_png(body) if code == 200 else ()
        return found and suits(found[1])

    wait_until(ask, "a picture")
    return found
