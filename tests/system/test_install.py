"""What `cmake --install` and CPack make. tools/check-packages tries them on a clean system."""

import hashlib
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import BIN, PATIENCE, PROGRAM, SANITIZED, framewire, new_address, output_of, receive, write

BUILD = BIN.parent
pytestmark = pytest.mark.skipif(SANITIZED or not (BUILD / "CMakeCache.txt").exists(), reason="needs a plain build")

# When the installed headers change, decide whether a plugin that was built before would still run. If not, raise
# FRAMEWIRE_PLUGIN_INTERFACE. Then put the new fingerprint here.
HEADERS = "2c04a75fa34d01f4"


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=5 * PATIENCE, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_package_serves_a_separate_project_from_any_prefix(rig):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("no dpkg-shlibdeps: install dpkg-dev")
    call("cpack", "-B", rig.folder, cwd=BUILD)
    [package] = rig.folder.glob("framewire_*.deb")
    assert "libibverbs1" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, rig / "root")
    usr = rig / "root/usr"
    assert "ExecStart=/usr/bin/framewire serve" in (usr / "lib/systemd/system/framewire@.service").read_text()
    for name in ("man/man1/framewire.1.gz", "bash-completion/completions/framewire", "framewire/config/gpu.yaml"):
        assert (usr / "share" / name).stat().st_size > 100

    project = shutil.copytree(usr / "share/framewire/examples", rig / "project")
    call("cmake", "-S", project, "-B", project, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={usr}")
    call("cmake", "--build", project, "--target", "example_send", "invert", "bright")
    address = new_address("shm")
    steps = [receive(address), {"type": "invert"}, write("out.npy")]
    config = rig.config(steps, plugins=project / "libinvert.so", device="cpu")
    receiver = rig.launch(usr / "bin/framewire", "run", config)
    call(project / "example_send", address)
    output_of(receiver)
    assert np.load(rig / "out.npy")[:, 0, 1].tolist() == [65534 - frame for frame in range(100)]

    if (BUILD / "python/framewire").exists():
        code = f"import framewire; framewire.run({str(project / 'invert.yaml')!r})"
        call(sys.executable, "-c", code, env={**os.environ, "PYTHONPATH": usr / "lib/python3/dist-packages"})
        assert np.load(project / "negative.npy").shape == (10, 480, 640)

    headers = "".join(header.read_text() for header in sorted(usr.glob("include/framewire/*")))
    assert not re.search(r'#include (<(fmt|tbb|cuda|nlohmann)|"(?!framewire/))', headers)
    assert hashlib.sha256(re.sub(r"//.*|\s", "", headers).encode()).hexdigest()[:16] == HEADERS


def test_the_manual_page_has_every_command_and_step():
    page = framewire("man").stdout
    for word in (".SS serve", r"\-\-min\-gbit\-s", ".B pulse_compress"):
        assert word in page
    if shutil.which("groff"):
        assert subprocess.run(["groff", "-man", "-ww", "-z"], input=page, text=True, capture_output=True).stderr == ""


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("framewire d", "demo doctor"),
        ("framewire run x.yaml --re", "--report"),
        ("framewire run ''", ""),
        ("framewire demo r", "radar"),
        ("framewire steps cr", "crop"),
        ("framewire --log-level info bench --transport ''", "shm tcp rdma"),
    ],
)
def test_completion(line, offered):
    script = 'source <("$0" completion); eval "COMP_WORDS=($1)"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _framewire'
    assert call("bash", "-c", script + '; echo "${COMPREPLY[*]}"', PROGRAM, line).strip() == offered
