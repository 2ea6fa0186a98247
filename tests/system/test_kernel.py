"""The kernel step. NVRTC compiles without a GPU, so only running a kernel needs one."""

import functools
import shutil

import numpy as np
import pytest
from harness import ROOT, framewire, generate, has_gpu, process, random_frames, refusal

EDGES = {"type": "kernel", "path": ROOT / "examples/edges.cu", "dtype": "f32", "parameters": {"gain": 0.5}}
COPY = "__global__ void process(const fw::In* in, fw::Out* out) { *out = *in; }"


@functools.cache
def has_nvrtc():
    return framewire("check", ROOT / "examples/edges.yaml", "--set", "kernel.function=absent").returncode == 2


needs_nvrtc = pytest.mark.skipif("not has_nvrtc()", reason="no NVRTC, or a build without CUDA")


def kernel(rig, code, **keys):
    (rig / 'my "own" é.cu').write_bytes(code.encode())
    return {"type": "kernel", "path": 'my "own" é.cu', **keys}


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "dtype"), [((70, 131), np.uint16), ((3, 9, 33), np.int8)])
def test_the_example_matches_numpy(rig, shape, dtype):
    frames = random_frames((12, *shape), dtype)
    down, across = np.gradient(frames.astype(float), axis=(-2, -1))
    expected = np.zeros(frames.shape)
    expected[..., 1:-1, 1:-1] = np.hypot(down, across)[..., 1:-1, 1:-1]
    assert np.allclose(process(rig, "cuda", frames, [EDGES]), expected, rtol=1e-6)


@pytest.mark.gpu
def test_the_examples_config(rig):
    shutil.copy(EDGES["path"], rig.folder)
    rig.start_config(shutil.copy(ROOT / "examples/edges.yaml", rig.folder)).finish()
    assert np.load(rig / "edges.npy").shape == (10, 480, 640)


@pytest.mark.gpu
def test_another_shape_with_shared_memory_a_list_and_the_id(rig):
    code = """
    extern "C" __global__ void weigh(const float2* in, double* out, unsigned long long id) {
      extern __shared__ float row[];
      row[threadIdx.x] = in[blockIdx.x * 3 + threadIdx.x].y * fw::parameters::weights[threadIdx.x];
      __syncthreads();
      if (threadIdx.x == 0) out[blockIdx.x] = row[0] + row[1] + row[2] + id;
    }"""
    geometry = {"block": [3], "grid": [50], "shared_bytes": 60000, "shape": [50], "dtype": "f64"}
    step = kernel(rig, code, function="weigh", parameters={"weights": [1, -2.5, 1e-1]}, **geometry)
    frames = random_frames((9, 50, 3), np.complex64)
    expected = frames.imag @ [1, -2.5, 0.1] + np.arange(9)[:, None]
    assert np.allclose(process(rig, "cuda", frames, [step]), expected, atol=1e-3)


@needs_nvrtc
@pytest.mark.parametrize("dtype", ["i8", "u64", "cu8", "ci16", "cf64"])
def test_types_have_their_sizes(rig, dtype):
    size = {"i8": 1, "u64": 8, "cu8": 2, "ci16": 4, "cf64": 16}[dtype]
    code = f"\ufeff{COPY}\r\nstatic_assert(sizeof(fw::In) == {size} && fw::parameters::big + 1 == 1LL << 40);"
    step = kernel(rig, code, parameters={"big": 2**40 - 1, "on": True, "taps": [1, 2.5]}, options="--use_fast_math")
    result = framewire("check", rig.config([generate(dtype=dtype), step]))
    assert result.returncode == 0, result.stderr


@needs_nvrtc
@pytest.mark.parametrize(
    ("code", "keys", "reason"),
    [
        (f"\n\n{COPY.replace('*in;', 'nothing;')}", {}, 'é.cu:3: error: identifier "nothing" is undefined'),
        ('\n#include "helper.h"', {}, "helper.h:1: error"),
        (COPY, {"function": "other"}, 'identifier "other" is undefined'),
        (COPY.replace("fw::In", "float"), {}, "declare it as __global__ void process(const unsigned short* input"),
        (COPY, {"options": ["--nonsense"]}, "'options': does not compile"),
    ],
)
def test_the_compilers_errors_point_at_the_users_line(rig, code, keys, reason):
    (rig / "helper.h").write_text("nonsense")
    assert reason in refusal(rig, [generate(), kernel(rig, code, **keys)])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"path": "absent.cu"}, "does not exist"),
        ({"function": "a<b>"}, "plain name"),
        ({"parameters": {"a b": 1}}, "is no name in C++"),
        ({"parameters": {"a": "1; b"}}, "a number, true, false"),
        ({"block": [64, 64]}, "1024 threads"),
        ({"shape": [70000, 1, 1]}, "give 'grid'"),
    ],
)
def test_wrong_keys(rig, keys, reason):
    assert reason in refusal(rig, [generate(), kernel(rig, COPY) | keys])


def test_it_needs_a_gpu(rig):
    assert "runs only on a GPU" in framewire("check", rig.config([generate(1), EDGES], device="cpu")).stderr
    if not has_gpu():
        assert "would not run here" in framewire("check", rig.config([generate(1), EDGES])).stderr
        assert "needs a GPU" in rig.run([generate(1), EDGES], status=2).log
