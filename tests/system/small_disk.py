"""A file system that a test can fill."""

import os
import subprocess
from pathlib import Path

import pytest
from network import unplug


class SmallDisk:
    """It is mounted at `folder` only for programs that are started with `prefix`."""

    def __init__(self, folder, megabytes=32):
        self.folder = folder
        folder.mkdir()
        script = f'mount -t tmpfs -o size={megabytes}m small "$0" && echo ready && exec cat'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script, folder], **pipes)
        if self.holder.stdout.readline() != "ready\n":
            self.close()
            pytest.skip("cannot mount a tmpfs in a namespace")
        self.prefix = ["nsenter", f"--target={self.holder.pid}", "--user", "--mount", "--preserve-credentials"]

    def seen(self, path):
        """By which this process finds what those programs find at `path`."""
        return Path(f"/proc/{self.holder.pid}/root{path}")

    def fill(self, leaving=0):
        self.free()
        facts = os.statvfs(self.seen(self.folder))
        with self.seen(self.folder / "ballast").open("wb") as ballast:
            # Another program may take some of it meanwhile.
            while (spare := facts.f_bavail * facts.f_frsize - leaving) > 0:
                try:
                    os.posix_fallocate(ballast.fileno(), 0, spare)
                    return
                except OSError:
                    facts = os.statvfs(self.seen(self.folder))

    def free(self):
        self.seen(self.folder / "ballast").unlink(missing_ok=True)

    def close(self):
        unplug(self.holder)
