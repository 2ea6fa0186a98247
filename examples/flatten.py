"""A step that takes each frame's median away, and lists the places of its ten brightest pixels."""

import framewire
import numpy as np


def flatten(frame: framewire.StepFrame) -> dict[str, object]:
    pixels = frame.numpy()
    level = np.median(pixels)
    np.subtract(pixels, level, out=frame.output.numpy(), dtype=np.float32)
    row, column = np.unravel_index(np.argpartition(pixels, -10, axis=None)[-10:], pixels.shape)
    return {"data": frame.output, "level": level, "row": row, "column": column}
