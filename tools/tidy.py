"""Runs clang-tidy on every C++ file of a build: tools/tidy.py BUILD_FOLDER.

Nearly all of clang-tidy's time goes into the standard headers, once for each file. So the files of each
component are checked as one translation unit, which is many times faster. It needs the names in their
anonymous namespaces to differ.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Flags that bear on meaning, and that clang shares with GCC.
KEPT_FLAGS = ("-I", "-D", "-std", "-fopenmp-simd")
# Each file in these has an entry point of the same name.
FOLDERS_OF_PROGRAMS = (ROOT / "examples", ROOT / "tests" / "plugins")


def flags_of(command: str) -> list[str]:
    words = shlex.split(command)
    system_folders = [f"-isystem{after}" for word, after in pairwise(words) if word == "-isystem"]
    return [word for word in words if word.startswith(KEPT_FLAGS)] + system_folders


def sources_in(unit: Path) -> list[Path]:
    """A unity build compiles files that only include the real ones."""
    if unit.parent.name == "Unity":
        return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]
    return [unit] if unit.suffix == ".cpp" else []


def component_of(file: Path) -> Path:
    """A top folder, or of the tests and examples one program's."""
    if file.parent in FOLDERS_OF_PROGRAMS:
        return file.with_suffix("")
    parts = file.parent.relative_to(ROOT).parts
    return ROOT.joinpath(*parts[: 2 if parts[0] == "tests" else 1])


def check(build: Path, folder: Path, files: dict[Path, list[str]]) -> bool:
    unit = build / "tidy" / ("_".join(folder.relative_to(ROOT).parts) + ".cpp")
    unit.parent.mkdir(exist_ok=True)
    unit.write_text("".join(f'#include "{file}"  // NOLINT\n' for file in sorted(files)))
    flags = dict.fromkeys(flag for file_flags in files.values() for flag in file_flags)
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    wanted = [Path(name).resolve() for name in sys.argv[2:]] or [ROOT]
    folders: dict[Path, dict[Path, list[str]]] = defaultdict(dict)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for file in sources_in(Path(entry["file"])):
            if any(file.is_relative_to(folder) for folder in wanted):
                folders[component_of(file)][file] = flags_of(entry["command"])
    if not folders:
        sys.exit("The build has no C++ files there.")
    largest_first = sorted(folders, key=lambda folder: -len(folders[folder]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda folder: check(build, folder, folders[folder]), largest_first))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
