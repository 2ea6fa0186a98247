"""Paths and text as they come from Windows."""

import json
import os

import pytest
from files import refusal
from harness import framewire, generate, read, status_of, write

WINDOWS_PATHS = [r"C:\data\x.npy", "c:/data/x.npy", "D:x.npy", r"\\server\share\x.npy", r"out\x.npy", "out\new.npy"]
CONFIG = """# Größe
pipeline:
- type: generate
  frames: 1
  shape: [2, 2]
  metadata: {{sample: {label}}}
- {{type: write, path: out.npy}}
"""


@pytest.mark.parametrize("path", WINDOWS_PATHS)
def test_windows_paths_are_refused(rig, path):
    config = rig.config([generate(1), {"type": "stats"}, write("out.npy")])
    for words in (
        ["run", config, "--set", f"write.path={path}"],
        ["run", config, "--set", f"stats.path={path}.csv"],
        ["run", config, "--report", path],
        ["demo", "--report", path],
        ["bench", "--html", path],
        ["check", path],
    ):
        result = framewire(*words, cwd=rig.folder)
        assert result.returncode == 2 and "Windows path" in result.stderr and "/ between names" in result.stderr
    assert os.listdir(rig.folder) == [config.name]
    assert "Windows path" in refusal(rig, path)
    assert "Windows path" in refusal(rig, path.replace("x.npy", "*.tif"))


def test_a_label_or_an_input_may_look_like_one(rig):
    rig.run([generate(1, stream_name=r"C:\a"), write("{stream}.npy")])
    assert "Windows path" in rig.run([generate(1), write("C:_a.npy", overwrite=True)], status=2).log
    (rig / "C:_a.npy").rename(rig / r"a\b.npy")
    rig.run([read(r"a\b.npy"), write("./c:d.npy")])
    assert (rig / "c:d.npy").exists()


def run_bytes(rig, content, *arguments, **options):
    (rig / "config.yaml").write_bytes(content)
    return framewire("run", rig / "config.yaml", *arguments, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
def test_unicode_keeps_its_labels(rig, encoding):
    assert run_bytes(rig, CONFIG.format(label="5 µm 🧪").encode(encoding)).returncode == 0
    assert status_of(rig / "out.npy")["metadata"] == {"sample": "5 µm 🧪"}


def test_json_escapes_and_old_line_ends(rig):
    labels = {"sample": "5 µm 🧪 \ud7a3", "plain": r"\ud83e\uddea"}
    config = {"pipeline": [generate(1, metadata=labels), write("json.npy")]}
    assert run_bytes(rig, json.dumps(config).encode()).returncode == 0
    assert status_of(rig / "json.npy")["metadata"] == labels
    assert run_bytes(rig, CONFIG.format(label="a").replace("\n", "\r").encode()).returncode == 0
    assert status_of(rig / "out.npy")["metadata"] == {"sample": "a"}


BROKEN_TEXT = {
    "comment": (CONFIG.format(label="a").encode("latin-1"), 1, "not valid UTF-8"),
    "windows": (CONFIG.format(label="5 µm €").replace("öß", "").encode("cp1252"), 6, "not valid UTF-8"),
    "utf-8 half": (CONFIG.format(label="\ud83e").encode("utf-8", "surrogatepass"), 6, "not valid UTF-8"),
    "utf-16 half": (CONFIG.format(label="\ud83e").encode("utf-16", "surrogatepass"), 6, "not valid UTF-16"),
    "utf-16 cut": (CONFIG.format(label="a").encode("utf-16")[:-1], 7, "not valid UTF-16"),
    "escape": (CONFIG.format(label=r'"\ud83e"').encode(), 6, "invalid unicode"),
    "byte escape": (CONFIG.format(label=r'"a\_b"').encode(), 6, "escapes"),
    "path": (CONFIG.format(label=r'"C:\data"').encode(), 6, "write a path with /"),
    "variable": (CONFIG.format(label='"${SAMPLE}"').encode(), 6, "'SAMPLE' is not valid UTF-8"),
}


@pytest.mark.parametrize("name", BROKEN_TEXT)
def test_other_text_is_an_error_with_its_line(rig, name):
    content, line, cause = BROKEN_TEXT[name]
    result = run_bytes(rig, content, env={**os.environb, b"SAMPLE": b"5 \xb5m"})
    assert result.returncode == 2 and f"config.yaml:{line}:" in result.stderr and cause in result.stderr


def test_a_setting_is_unicode_too(rig):
    setting = os.fsdecode(b"generate.metadata.sample=5 \xb5m")
    result = run_bytes(rig, CONFIG.format(label="a").encode(), "--set", setting)
    assert result.returncode == 2 and "--set generate.metadata.sample: this is not valid UTF-8" in result.stderr
