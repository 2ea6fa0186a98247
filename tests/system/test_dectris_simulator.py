"""The dectris step, against Diamond's Eiger simulator. It is in the Python environment that FRAMEWIRE_TICKIT names."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from files import module
from harness import PATIENCE, ROOT, await_listener, free_port, read_rows, wait_until, write

TICKIT = Path(os.environ.get("FRAMEWIRE_TICKIT", ROOT / "build/tickit"))
pytestmark = pytest.mark.skipif(
    not (TICKIT / "bin/tickit").exists(),
    reason=f"no simulator: pip install tickit-devices==0.4.1 'cbor2<6' into a venv at {TICKIT}",
)

# Its sockets dial their own ports too, and in some runs then deal every other message to themselves.
ONLY_LISTENING = """
import aiozmq, tickit.cli
create = aiozmq.create_zmq_stream
aiozmq.create_zmq_stream = lambda kind, connect, bind: create(kind, bind=bind)
tickit.cli.main()
"""


class Eiger:
    def __init__(self, folder):
        self.port, self.ports = free_port(), {"stream1": free_port(), "stream2": free_port()}
        device = {"type": "tickit_devices.eiger.Eiger", "name": "eiger", "inputs": {}, "port": self.port}
        device |= {"host": "127.0.0.1", "stream_host": "127.0.0.1"}
        device |= {"stream_legacy_port": self.ports["stream1"], "stream_cbor_port": self.ports["stream2"]}
        (folder / "eiger.yaml").write_text(json.dumps([device]))
        with (folder / "eiger.log").open("w") as log:
            command = [TICKIT / "bin/python", "-c", ONLY_LISTENING, "all", folder / "eiger.yaml"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def put(self, part, path, value=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/{part}/api/1.8.0/{path}",
            b"" if value is None else json.dumps({"value": value}).encode(),
            {"Content-Type": "application/json"},
            method="PUT",
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE).close()


@pytest.fixture(scope="module")
def eiger(tmp_path_factory):
    made = Eiger(tmp_path_factory.mktemp("eiger"))
    try:
        for port in (made.port, *made.ports.values()):
            await_listener(port)
        made.put("detector", "command/initialize")
        made.put("detector", "config/trigger_mode", "ints")
        made.put("detector", "config/frame_time", 0.01)
        yield made
    finally:
        made.process.kill()
        made.process.wait()


@pytest.mark.parametrize(("protocol", "form"), [("stream2", "cbor"), ("stream1", "legacy")])
def test_two_series(rig, eiger, protocol, form):
    h5py = module("h5py")
    module("hdf5plugin")
    source = {"type": "dectris", "connect": f"tcp://127.0.0.1:{eiger.ports[protocol]}", "protocol": protocol}
    stats = {"type": "stats", "path": "{meta.series_id}.jsonl"}
    node = rig.serve([source, stats, write("{meta.series_id}.h5", compression="bslz4")]).await_log("connected to")
    eiger.put("stream", "config/format", form)
    for series, (detail, images) in enumerate([("basic", 2), ("all", 1)]):
        eiger.put("stream", "config/header_detail", detail)
        eiger.put("detector", "config/nimages", images)
        for command in ("arm", "trigger", "disarm"):
            eiger.put("detector", f"command/{command}")
        wait_until(lambda series=series: len(node.reports) > series, "a report")
    node.stop()
    outcomes = [(report["status"], report["frames"]["offered"], report["frames"]["dropped"]) for report in node.reports]
    assert outcomes == [("ok", 2, {}), ("ok", 1, {})]

    # Each image is this one, which the reference filter decodes.
    (data,) = TICKIT.glob("lib/*/site-packages/tickit_devices/eiger/data")
    sample = (data / ("frame_sample" if protocol == "stream1" else "stream2/image.cbor")).read_bytes()
    for report in node.reports:
        assert report["steps"][0]["summary"]["bad_messages"] == 0
        name = report["stream"]["metadata"]["series_id"]
        with h5py.File(rig / f"{name}.h5") as file:
            frames = file["entry/data/data"]
            assert frames.shape[1:] == (4362, 4148)
            chunk = frames.id.read_direct_chunk((len(frames) - 1, 0, 0))[1]
            assert len(chunk) > 500_000
            assert chunk in sample
            image = frames[-1]
        assert read_rows(rig / f"{name}.jsonl")[-1]["sum"] == image.sum(dtype=np.uint64, where=image < 65535)
