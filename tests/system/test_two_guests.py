"""Real verbs between two emulated hosts, whose cable is cut and restored."""

import json
import os
import subprocess

import numpy as np
import pytest
from harness import PROGRAM, ROOT, await_listener, free_port, random_frames, read, receive, recorded_ids, send, write

ADDRESS = "rdma://192.0.2.1:7471"

START = f"start() {{ {PROGRAM} run $1.yaml --report $1.json 2>>$1.log & node=$!; }}\n"
RECEIVER = """
start receiver
until ls | grep -q kill-the-receiver; do sleep 0.2; done
kill -9 $node; wait $node; start receiver; touch receiver-restarted
wait $node
"""
# Not 'ip link set down': that leaves Soft-RoCE's connection manager dead for every program, rping too.
SENDER = """
await_log() { until (($(grep -cE "$1" sender.log) >= $2)); do sleep 0.1; done; }
flowing() { await_log 'sending frames|reconnected' $((++connections)); sleep 1; }
start sender
for cut in 1 2; do
  flowing; tc qdisc add dev roce0 root netem loss 100%
  await_log 'lost the receiver' $cut; sleep 2
  tc qdisc del dev roce0 root; echo "$(date +%T.%3N) the cable is back" >>sender.log
done
flowing; kill -9 $node; wait $node; start sender
flowing; kill -STOP $node; sleep 4; kill -CONT $node
flowing; touch kill-the-receiver
until ls | grep -q receiver-restarted; do sleep 0.2; done
flowing; kill -INT $node
wait $node
"""


@pytest.mark.skipif(not os.environ.get("FRAMEWIRE_GUESTS"), reason="boots two guests: run tools/test --softroce")
def test_cable_is_cut_and_restored(rig):
    data = random_frames((53, 64, 100), np.uint16)
    np.save(rig / "in.npy", data)
    keys = {"timeout": 3, "connect_timeout": 120}
    rig.config([receive(ADDRESS, slots=8, allow="192.0.2.2", **keys), write("out.npy")], "receiver")
    rig.config([read("in.npy", loop=True, rate=50, slots=8), send(ADDRESS, checksum=True, **keys)], "sender")
    port = free_port()

    def boot(script, **settings):
        small = {"VM_CPUS": "1", "VM_MEMORY": "1G", "VM_TIMEOUT": "300"}
        return subprocess.Popen(
            [ROOT / "tools/softroce-vm", START + script], cwd=rig.folder, env=os.environ | small | settings
        )

    guests = [boot(RECEIVER, VM_LINK=f"listen=127.0.0.1:{port}")]
    await_listener(port)
    guests.append(boot(SENDER, VM_LINK=f"connect=127.0.0.1:{port}", VM_ADDRESS="192.0.2.2"))
    assert [guest.wait() for guest in guests] == [0, 0], (rig / "sender.log").read_text()

    sent, received = (json.loads((rig / f"{end}.json").read_text())["frames"] for end in ("sender", "receiver"))
    count = sent["offered"]
    assert sent == received == {"offered": count, "completed": count, "dropped": {}, "in_flight": 0}
    assert recorded_ids(rig / "out.npy") == list(range(count))
    assert np.array_equal(np.load(rig / "out.npy"), data[np.arange(count) % len(data)])
