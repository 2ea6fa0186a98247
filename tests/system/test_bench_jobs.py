"""The jobs of `framewire bench`, on small frames, and what they leave in the user's folders. No test judges a speed."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, PROGRAM, framewire, free_port, has_gpu, wait_until
from test_bench_and_doctor import assert_measured, bench

SMALL = ["--shape", "130x250", "--seconds", "0.03"]


@pytest.fixture
def memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def file_system_of(folder):
    return subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]


def test_every_job_in_the_users_folders(rig):
    folders = [rig / 'a <b> "${HOME}" é', rig / "other, [1]: #"]
    for folder in folders:
        folder.mkdir()
        (folder / "frames.h5").write_text("precious")
    options = [word for folder in folders for word in ("--folder", folder)]
    output, report = bench(rig, *SMALL, *options, "--writers", 3, "--html", rig / "bench.html")
    results = {result["case"]: result for result in report["results"]}
    assert {case.split("/")[0] for case in results} == {"record", "decode", "replay", "file-to-file", "diffraction"}
    page = (rig / "bench.html").read_text()
    for case, result in results.items():
        assert_measured(result)
        assert 0 < result["verified_frames"] <= result["frames"]
        rate, job = result["frames_per_s"]["median"], result["job"]
        assert job["pixel_gb_s"] == pytest.approx(rate * 130 * 250 * 2 / 1e9)
        assert job["times_line_rate"] == pytest.approx(rate / job["line_rate"]["frames_per_s"]["median"])
        assert case in output.stdout
        assert case in page
    assert results["record/raw, 3 writers"]["ceiling"]["name"] == "pwrite, 3 threads"
    raw = {one["job"]["writers"]: one["gbit_s"] for case, one in results.items() if case.startswith("record/raw")}
    assert report["writers_worth_having"] == min(count for count in raw if raw[count] >= 0.9 * max(raw.values()))
    assert [(one["path"], one["file_system"]) for one in report["folders"]] == [
        (str(folder), file_system_of(folder)) for folder in folders
    ]
    assert ("There is no GPU here" in output.stdout) != has_gpu()
    assert "<b>" not in page
    for folder in folders:
        assert [path.read_text() for path in folder.iterdir()] == ["precious"]


def test_a_file_in_memory_is_read_in_a_loop(rig, memory):
    output, report = bench(rig, *SMALL, "--folder", memory, "--only", "replay/npy", "file-to-file/bslz4", "--rounds", 2)
    for result in report["results"]:
        assert_measured(result)
    assert report["folders"][0]["in_memory"]
    assert "says nothing of a disk" in output.stdout
    assert not list(memory.iterdir())


def test_the_side_that_listens_only_sends_frames(rig, memory):
    address = f"tcp://127.0.0.1:{free_port()}"
    # It could write nowhere.
    with subprocess.Popen([PROGRAM, "bench", "--listen", address], env={**os.environ, "TMPDIR": "/nowhere"}) as peer:
        try:
            _, report = bench(rig, *SMALL, "--connect", address, "--folder", memory, "--only", "record/bslz4, 1 w")
        finally:
            peer.kill()
    (result,) = report["results"]
    assert_measured(result)
    assert result["transport"] == "tcp"
    assert result["verified_frames"] > 0


@pytest.mark.usefixtures("can_make_networks")
@pytest.mark.parametrize(("size", "status"), [("8m", 0), ("512k", 1)])
def test_a_small_file_system_is_never_filled(rig, size, status):
    """Each job would write hundreds of times as much in its seconds."""
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', rig.folder]
    options = ["--shape", "130x250", "--seconds", "0.1", "--folder", rig.folder]
    words = [*mounted, PROGRAM, "bench", *options, "--only", "record/raw, 1 w", "record/bslz4, 1 w", "file-to-file/npy"]
    result = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert result.returncode == status, result.stderr
    assert ("name another --folder, or a smaller --shape" in result.stderr) == bool(status)
    assert "No space" not in result.stdout


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_a_signal(memory, how):
    words = [PROGRAM, "bench", "--shape", "16x16", "--folder", memory, "--only", "replay/npy", "--seconds", "5"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: list(memory.glob("*/frames.npy")), "the input file")
        process.send_signal(how)
        assert process.wait(PATIENCE) == (0 if how == signal.SIGINT else -how)
    wait_until(lambda: not list(memory.iterdir()), "an empty folder")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--folder", "/nowhere"], "make it first"),
        (["--shape", "4096"], "give rows and columns"),
        (["--folder", "/tmp", "--folder", "/dev/shm", "--writers", 1], "raise --writers"),
    ],
)
def test_bad_options(arguments, remedy):
    result = framewire("bench", *arguments)
    assert result.returncode == 2
    assert remedy in result.stderr
