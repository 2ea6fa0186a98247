"""The same on a GPU, where the frames land: python3 receive_on_gpu.py ADDRESS"""

import sys

import framewire
import torch

with framewire.Receiver(sys.argv[1], memory="gpu") as receiver:
    sums = {frame.id: torch.from_dlpack(frame).int().sum() for frame in receiver}
for frame_id, total in sums.items():
    print(frame_id, total.item())
