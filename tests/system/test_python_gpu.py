"""The Python package with PyTorch and CuPy."""

import sys

import numpy as np
import pytest
from harness import ROOT, new_address, output_of, python_package, random_frames, read, receive, send, write

fw = python_package()
pytestmark = pytest.mark.gpu
FRAMES = random_frames((24, 130, 257), np.int16)
SPIN = r"""extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 30000000;) {} }"""


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.from_dlpack, self.address = self.module.from_dlpack, self.module.Tensor.data_ptr

    def side_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def dawdle(self):
        self.module.cuda._sleep(30_000_000)

    def upload(self, array):
        return self.module.as_tensor(array, device="cuda")

    def download(self, array):
        self.module.cuda.synchronize()
        return array.cpu().numpy()


class Cupy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.from_dlpack, self.upload = self.module.from_dlpack, self.module.asarray
        self.spin = self.module.RawKernel(SPIN, "spin")

    def address(self, array):
        return array.data.ptr

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def dawdle(self):
        self.spin((1,), (1,), ())

    def download(self, array):
        self.module.cuda.Device().synchronize()
        return array.get()


@pytest.fixture(params=[Torch, Cupy])
def library(request):
    return request.param()


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_frames_are_seen_in_the_ring_and_kept_until_late_work_has_run(rig, library, link):
    address = new_address(link)
    np.save(rig / "in.npy", FRAMES)
    sender = rig.start([read("in.npy"), send(address)])
    copies, addresses = [], set()
    with fw.Receiver(address, memory="gpu", slots=3) as receiver:
        for frame in receiver:
            with library.side_stream():
                array = library.from_dlpack(frame)
                library.dawdle()
                copies.append(array + 0)
            assert (library.address(array), frame.device) == (frame.address, "cuda:0")
            addresses.add(frame.address)
            with pytest.raises(fw.InputError, match="memory='host'"):
                frame.numpy()
    assert np.array_equal([library.download(copy) for copy in copies], FRAMES)
    assert len(addresses) <= 3 and max(addresses) - min(addresses) < 3 * FRAMES[0].nbytes
    assert np.array_equal(library.download(array), FRAMES[-1])
    sender.finish()


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_sending_waits_for_the_work_that_fills_a_frame(rig, library, link):
    address = new_address(link)
    node = rig.start([receive(address), write("out.npy")])
    frames = library.upload(FRAMES)
    library.download(frames)
    with fw.Sender(address, FRAMES.shape[1:], "i16", memory="gpu", slots=2) as sender, library.side_stream():
        for index in range(0, len(FRAMES), 3):
            library.dawdle()
            sender.send(frames[index] + 0)
            sender.send(FRAMES[index + 1])
            with sender.acquire() as slot:
                array = library.from_dlpack(slot)
                library.dawdle()
                array[:] = frames[index + 2]
        for wrong, reason in [(frames[0].T, "shape"), (frames[0] / 2, "holds float"), (frames[:, :, 0].T, "shape")]:
            with pytest.raises(fw.InputError, match=reason):
                sender.send(wrong)
        with pytest.raises(fw.InputError, match="not contiguous"):
            sender.send(frames.reshape(12, 130, 514)[0, :, ::2])
    node.finish()
    assert np.array_equal(np.load(rig / "out.npy"), FRAMES)


def test_a_host_sender_names_the_remedy_for_a_gpu_array(rig, library):
    address = new_address("shm")
    rig.start([receive(address, memory="host")])
    with fw.Sender(address, FRAMES.shape[1:], "i16") as sender, pytest.raises(fw.InputError, match="memory='gpu'"):
        sender.send(library.upload(FRAMES[0]))


@pytest.mark.parametrize("memory", ["auto", "host"])
def test_the_output_of_steps(rig, memory):
    np.save(rig / "in.npy", FRAMES)
    steps = [read(rig / "in.npy"), {"type": "convert", "dtype": "f32"}, {"type": "to_program", "memory": memory}]
    with fw.Receiver.from_config({"device": "cuda", "pipeline": steps}) as receiver:
        for frame in receiver:
            assert frame.device == {"auto": "cuda:0", "host": "cpu"}[memory]
            assert np.array_equal(Torch().from_dlpack(frame).cpu().numpy(), FRAMES[frame.id])
    assert receiver.report["frames"]["completed"] == len(FRAMES)


def test_the_example(rig):
    pytest.importorskip("torch")
    address = new_address("shm")
    np.save(rig / "in.npy", FRAMES)
    receiver = rig.launch(sys.executable, ROOT / "examples/receive_on_gpu.py", address)
    rig.run([read("in.npy"), send(address, connect_timeout=120)])
    assert output_of(receiver).splitlines() == [f"{index} {frame.sum()}" for index, frame in enumerate(FRAMES)]
