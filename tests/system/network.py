"""A network namespace, for tests that broadcast or listen beyond loopback."""

import subprocess
import sys

from harness import PATIENCE

BRING_UP_LOOPBACK = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print("ready", flush=True)
sys.stdin.read()
"""


class Network:
    """It has only the loopback device, so nothing leaves it."""

    def __init__(self, rig):
        self.rig = rig
        self.processes = []
        self.holder = self.spawn(["unshare", "-rn", sys.executable, "-c", BRING_UP_LOOPBACK])
        self.prefix = ["nsenter", f"--target={self.holder.pid}", "--user", "--net", "--preserve-credentials"]

    def spawn(self, command):
        self.processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert self.processes[-1].stdout.readline() == "ready\n"
        return self.processes[-1]

    def start(self, steps, **options):
        return self.rig.start(steps, prefix=self.prefix, **options)

    def call(self, *command):
        words = [*self.prefix, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)

    def close(self):
        for process in self.processes:
            unplug(process)


def unplug(process):
    process.kill()
    process.communicate()
