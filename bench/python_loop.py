"""Reference frames over shm:// into the GPU, each reduced there: by PyTorch in a Python loop, and by the command."""

import json
import os
import subprocess
import sys
import time
from typing import Any

from product import BIN, stream

SOURCE = {"dtype": "i16", "frames": 1500}


def frames_per_s(torch: Any) -> float:
    sys.path.insert(0, str(BIN.parent / "python"))
    import framewire

    framewire.set_log_level("error")
    torch.zeros(4096, 4096, dtype=torch.int16, device="cuda").max().item()
    address = f"shm://python-loop-{os.getpid()}"
    settings = [f"--set=generate.{key}={value}" for key, value in SOURCE.items()] + [f"--set=send.connect={address}"]
    pipeline = json.dumps({"pipeline": [{"type": "generate"}, {"type": "send"}]}).encode()
    command = [str(BIN / "framewire"), "run", "/dev/stdin", "--log-level", "error", *settings]
    with (
        framewire.Receiver(address, memory="gpu") as receiver,
        subprocess.Popen(command, stdin=subprocess.PIPE) as sender,
    ):
        assert sender.stdin is not None
        sender.stdin.write(pipeline)
        sender.stdin.close()
        peaks = [torch.from_dlpack(frame).max() for frame in receiver]
        report = receiver.close()
    if len(peaks) != SOURCE["frames"]:
        raise RuntimeError(f"only {len(peaks)} frames came")
    return float(report["frames_per_s"])


def commands_frames_per_s() -> float:
    with stream(SOURCE, [{"type": "stats", "path": "stats.csv"}]) as running:
        while not running.report.exists():
            time.sleep(0.05)
        return float(json.loads(running.report.read_text())["frames_per_s"])
