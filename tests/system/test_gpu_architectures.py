"""Which GPUs a build gets machine code for."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT

RULES = ROOT / "cmake/GpuArchitectures.cmake"
pytestmark = pytest.mark.skipif(not (RULES.exists() and shutil.which("cmake")), reason="needs CMake and a checkout")
CUDA_12_0 = [50, 60, 70, 75, 80, 86, 87, 89, 90]
CUDA_13_0 = [75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121]


@pytest.mark.parametrize(
    ("gpus", "processor", "known", "present", "expected"),
    [
        ("all", "x86_64", CUDA_13_0, "", [75, 80, 90, 100, 120]),
        ("all", "aarch64", CUDA_13_0, "", [75, 80, 87, 90, 100, 110, 120, 121]),
        ("all", "x86_64", CUDA_12_0, "", [75, 80, 90]),
        ("here", "x86_64", CUDA_13_0, "8.9 12.0 8.9", [89, 120]),
        ("here", "x86_64", CUDA_12_0, "7.0 12.0", []),
        ("here", "x86_64", CUDA_13_0, "No devices were found", []),
    ],
)
def test_machine_code_and_ptx_for_the_rest(tmp_path, gpus, processor, known, present, expected):
    for name, words in {"nvcc": " ".join(f"sm_{one}" for one in known), "nvidia-smi": present}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '%s\\n' {words}\n")
        (tmp_path / name).chmod(0o755)
    script = tmp_path / "ask.cmake"
    script.write_text(
        f'cmake_minimum_required(VERSION 3.25)\ninclude("{RULES}")\n'
        f'gpu_architectures(chosen {gpus} nvcc {processor})\nmessage("${{chosen}}")\n'
    )
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = subprocess.run(["cmake", "-P", script], env=environment, capture_output=True, text=True, check=True).stderr
    assert set(said.strip().split(";")) == {"75-virtual", *(f"{one}-real" for one in expected)}


@pytest.mark.parametrize(
    ("present", "cudaarchs", "expected"),
    [("8.9", "", "|here"), ("8.9", "90", "75-virtual|all"), ("No devices were found", "", "75-virtual|all")],
)
def test_the_demo_builds_for_the_gpu_at_hand_in_an_old_folder(tmp_path, present, cudaarchs, expected):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {present}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(stand_in NONE)\nadd_custom_target(framewire)\n"
        'file(WRITE chosen "${CMAKE_CUDA_ARCHITECTURES}|${FRAMEWIRE_GPUS}")\n'
    )
    script = """source "$0"; root=$PWD build=$PWD/build; install_packages() { :; }
        configure "$build" -DCMAKE_CUDA_ARCHITECTURES=75-virtual -DFRAMEWIRE_GPUS=all; build_program"""
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDAARCHS": cudaarchs}
    subprocess.run(["bash", "-euc", script, ROOT / "tools/lib.sh"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "chosen").read_text() == expected
