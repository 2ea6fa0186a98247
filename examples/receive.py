"""An analysis: python3 receive.py ADDRESS"""

import sys

import framewire
import numpy as np

with framewire.Receiver(sys.argv[1]) as receiver:
    for frame in receiver:
        print(frame.id, np.from_dlpack(frame).sum())
