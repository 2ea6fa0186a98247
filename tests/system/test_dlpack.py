"""The Python package's side of DLPack, read with the layout in DLPack's own header."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import new_address, python_package, random_frames, read, receive, send, write

fw = python_package()
FRAMES = random_frames((3, 17, 23), np.uint16)
READ_ONLY, IS_COPIED = 1, 2


class Versioned(ctypes.Structure):
    """DLManagedTensorVersioned, as far as its tensor's data."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
    )

    @classmethod
    def of(cls, capsule):
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        return cls.from_address(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned"))


def test_a_frame_is_given_as_the_consumer_asks(rig):
    np.save(rig / "in.npy", FRAMES)
    config = {"device": "cpu", "pipeline": [read(rig / "in.npy"), {"type": "to_program"}]}
    with fw.Receiver.from_config(config) as receiver:
        for frame in receiver:
            for old in (None, (0, 8)):
                assert '"dltensor"' in repr(frame.__dlpack__(max_version=old))
            lent = frame.__dlpack__(max_version=(2, 3), dl_device=(1, 0), copy=False)
            tensor = Versioned.of(lent)
            assert (tensor.version[0], tensor.flags, tensor.data) == (1, READ_ONLY, frame.address)
            assert fw._native.inspect_tensor(lent) == (frame.address, (17, 23), (23, 1), "u", 2)
            tensor.version[0] = 2
            with pytest.raises(fw.InputError, match="DLPack 2"):
                fw._native.inspect_tensor(lent)

            copied = frame.__dlpack__(max_version=(1, 0), copy=True)
            tensor = Versioned.of(copied)
            assert tensor.flags == IS_COPIED and tensor.data != frame.address
            assert ctypes.string_at(tensor.data, FRAMES[0].nbytes) == FRAMES[frame.id].tobytes()

            with pytest.raises(BufferError):
                frame.__dlpack__(dl_device=(2, 0))
            with pytest.raises(ValueError, match="None"):
                frame.__dlpack__(stream=1)


def test_a_sender_takes_an_array_that_has_only_dlpack_and_lends_slots_to_write(rig):
    class Bare:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **wishes):
            return self.array.__dlpack__(**wishes)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    address = new_address("shm")
    node = rig.start([receive(address), write("out.npy")])
    with fw.Sender(address, FRAMES.shape[1:], FRAMES.dtype) as sender:
        for frame in FRAMES[:2]:
            sender.send(Bare(frame))
        with sender.acquire() as slot:
            capsule = slot.__dlpack__(max_version=(1, 0))
            assert Versioned.of(capsule).flags == 0
            ctypes.memmove(Versioned.of(capsule).data, FRAMES[2].tobytes(), FRAMES[2].nbytes)
            del capsule
    node.finish()
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


@pytest.mark.gpu
def test_a_slot_waits_for_the_per_thread_stream_of_another_thread(rig):
    cupy = pytest.importorskip("cupy")
    source = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 30000000;) {} }'
    spin = cupy.RawKernel(source, "spin")
    frames = random_frames((12, 130, 257), np.int16)

    def copy_late(frame):
        with cupy.cuda.Stream.ptds:
            array = cupy.from_dlpack(frame)
            spin((1,), (1,), ())
            return array + 0

    address = new_address("shm")
    np.save(rig / "in.npy", frames)
    sender = rig.start([read("in.npy"), send(address)])
    copies = []
    with fw.Receiver(address, memory="gpu", slots=3) as receiver, ThreadPoolExecutor(1) as other:
        for frame in receiver:
            copies.append(other.submit(copy_late, frame).result())
            with pytest.raises(ValueError, match="no CUDA stream 0"):
                frame.__dlpack__(stream=0)
    sender.finish()
    cupy.cuda.Device().synchronize()
    assert np.array_equal([copy.get() for copy in copies], frames)
