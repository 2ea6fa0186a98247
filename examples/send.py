"""A sensor: python3 send.py ADDRESS"""

import sys

import framewire
import numpy as np

random = np.random.default_rng(7)
with framewire.Sender(sys.argv[1], shape=(480, 640), dtype=np.uint16, stream_name="scan") as sender:
    for _ in range(50):
        sender.send(random.integers(0, 4096, (480, 640), np.uint16))  # One copy, from NumPy, PyTorch or CuPy.
    for value in range(50):
        with sender.acquire() as slot:  # No copy: this is the memory that the link reads.
            slot.numpy()[:] = value
