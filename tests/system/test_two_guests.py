"""Real verbs between two emulated hosts, whose cables are cut, slowed and restored."""

import json
import os
import subprocess

import numpy as np
import pytest
from harness import PROGRAM, ROOT, await_listener, free_port, random_frames, read, receive, recorded_ids, send, write

ADDRESS = "rdma://192.0.2.1:7471"

START = f"""
start() {{ {PROGRAM} run $1.yaml --report $1.json 2>>$1.log & node=$!; }}
impair() {{ tc qdisc replace dev $1 root netem "${{@:2}}"; }}
await_log() {{ until (($(grep -cE "$1" sender.log) >= $2)); do sleep 0.1; done; }}
"""
RECEIVER = """
start receiver
until ls | grep -q kill-the-receiver; do sleep 0.2; done
kill -9 $node; wait $node; start receiver; touch receiver-restarted
wait $node
"""
# Not 'ip link set down', nor adding or removing a qdisc in mid-stream: a packet that cannot be queued leaves
# Soft-RoCE's connection manager dead for every program, rping too.
SENDER = """
flowing() { await_log 'sending frames|reconnected' $((++connections)); sleep 1; }
impair roce0 loss 0%
start sender
for cut in 1 2; do
  flowing; impair roce0 loss 100%
  await_log 'lost the receiver' $cut; sleep 2
  impair roce0 loss 0%; echo "$(date +%T.%3N) the cable is back" >>sender.log
done
flowing; kill -9 $node; wait $node; start sender
flowing; kill -STOP $node; sleep 4; kill -CONT $node
flowing; touch kill-the-receiver
until ls | grep -q receiver-restarted; do sleep 0.2; done
flowing; kill -INT $node
wait $node
"""
TWO_CABLES_RECEIVER = """
for name in receiver slow-receiver; do start $name; wait $node || exit; done
start narrow-receiver; wait $node; (($? == 1))
"""
TWO_CABLES_SENDER = """
impair roce0 loss 0%; impair roce1 loss 0%
start sender
await_log 'frames go by' $((++joins))
for cable in roce0 roce1; do
  sleep 0.5; impair $cable loss 100%
  await_log reconnected $((++cuts)); sleep 1
  joins=$(grep -c 'frames go by' sender.log); impair $cable loss 0%
  await_log 'frames go by' $((++joins))
done
kill -INT $node; wait $node || exit
impair roce0 rate 16mbit loss 1%
start slow-sender; wait $node || exit
# Packets of 4,096 bytes or more vanish, as in a switch with a lower MTU.
tc qdisc del dev roce0 root
tc qdisc add dev roce0 root handle 1: prio bands 4
tc qdisc add dev roce0 parent 1:4 netem loss 100%
tc filter add dev roce0 parent 1: protocol ip u32 match u16 0x1000 0xf000 at 2 flowid 1:4
start narrow-sender; wait $node; (($? == 1))
"""

pytestmark = pytest.mark.skipif(
    not os.environ.get("FRAMEWIRE_GUESTS"), reason="boots two guests: run tools/test --softroce"
)


def run_guests(rig, receiver, sender, cables=1):
    ports = [free_port() for _ in range(cables)]

    def boot(script, end, **settings):
        links = " ".join(f"{end}=127.0.0.1:{port}" for port in ports)
        small = {"VM_CPUS": "1", "VM_MEMORY": "1G", "VM_TIMEOUT": "300", "VM_LINK": links}
        return subprocess.Popen(
            [ROOT / "tools/softroce-vm", START + script], cwd=rig.folder, env=os.environ | small | settings
        )

    guests = [boot(receiver, "listen")]
    await_listener(ports[-1])
    guests.append(boot(sender, "connect", VM_ADDRESS="192.0.2.2"))
    statuses = [guest.wait() for guest in guests]
    assert statuses == [0, 0], "".join(f"{log.name}:\n{log.read_text()}" for log in rig.folder.glob("*.log"))


def report_of(rig, node):
    return json.loads((rig / f"{node}.json").read_text())


def assert_each_frame_came_once(rig, data):
    sent, received = (report_of(rig, end)["frames"] for end in ("sender", "receiver"))
    count = sent["offered"]
    assert sent == received == {"offered": count, "completed": count, "dropped": {}, "in_flight": 0}
    assert recorded_ids(rig / "out.npy") == list(range(count))
    assert np.array_equal(np.load(rig / "out.npy"), data[np.arange(count) % len(data)])


def test_guest_loses_no_line_of_a_log_that_it_polls(rig):
    script = "for i in {1..300}; do echo $i; sleep 0.001; done >>log & while kill -0 $! 2>&-; do [[ -s log ]]; done; :"
    subprocess.run([ROOT / "tools/softroce-vm", script], cwd=rig.folder, check=True)
    assert (rig / "log").read_text().split() == [str(line) for line in range(1, 301)]


def test_cable_is_cut_and_restored(rig):
    data = random_frames((53, 64, 100), np.uint16)
    np.save(rig / "in.npy", data)
    keys = {"timeout": 3, "connect_timeout": 120}
    rig.config([receive(ADDRESS, slots=8, allow="192.0.2.2", **keys), write("out.npy")], "receiver")
    rig.config([read("in.npy", loop=True, rate=50, slots=8), send(ADDRESS, checksum=True, **keys)], "sender")
    run_guests(rig, RECEIVER, SENDER)
    assert_each_frame_came_once(rig, data)


def test_either_of_two_cables_is_cut_and_then_one_is_slow_and_then_narrow(rig):
    data, large = random_frames((53, 64, 100), np.uint16), random_frames((1, 2048, 2048), np.uint16)
    np.save(rig / "in.npy", data)
    np.save(rig / "large.npy", large)
    keys = {"timeout": 3, "connect_timeout": 120, "tos": 106}
    anywhere = receive("rdma://0.0.0.0:7471", slots=8, allow=["192.0.2.2", "198.51.100.2"], **keys)
    both = send([ADDRESS, "rdma://198.51.100.1:7471"], source_address=["192.0.2.2", "198.51.100.2"], **keys)
    rig.config([anywhere, write("out.npy")], "receiver")
    rig.config([read("in.npy", loop=True, rate=50, slots=8), both], "sender")
    # The one frame takes longer than the timeout.
    for name, port, timeout in (("slow", 7472, 3), ("narrow", 7473, 20)):
        address, keys = f"rdma://192.0.2.1:{port}", {"timeout": timeout, "connect_timeout": 120, "reconnect": False}
        rig.config([receive(address, slots=1, allow="192.0.2.2", **keys), write(f"{name}.npy")], f"{name}-receiver")
        rig.config([read("large.npy", slots=1), send(address, **keys)], f"{name}-sender")

    run_guests(rig, TWO_CABLES_RECEIVER, TWO_CABLES_SENDER, cables=2)
    assert_each_frame_came_once(rig, data)
    assert min(path["frames"] for path in report_of(rig, "sender")["steps"][-1]["peers"]) > 0
    assert np.array_equal(np.load(rig / "slow.npy"), large)
    assert "the MTUs differ" in report_of(rig, "narrow-sender")["error"]
