# shellcheck shell=bash
# Shared by the scripts in tools/ and .ci/: installing packages, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${FRAMEWIRE_BUILD:-$root/build}

build_packages=(
  g++ cmake ninja-build pkg-config libibverbs-dev librdmacm-dev ibverbs-providers libtbb-dev
  libconcurrentqueue-dev libyaml-cpp-dev libcli11-dev libspdlog-dev libfmt-dev nlohmann-json3-dev libtiff-dev
)
test_packages=(libgtest-dev libgmock-dev libbenchmark-dev python3-pytest python3-numpy python3-tifffile)

say() { printf '%s\n' "$*" >&2; }

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing, and says which.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so nothing is installed for you. The equivalents of these are needed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  say "Installing with apt-get: ${missing[*]}"
  if [[ $EUID -ne 0 ]] && ! command -v sudo >/dev/null; then
    say "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}"
    return 1
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure FOLDER [CMAKE OPTION]...
configure() {
  local folder=$1 options=()
  shift
  [[ -f $folder/CMakeCache.txt ]] || options+=(-G Ninja)
  if command -v ccache >/dev/null; then
    options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache)
  fi
  cmake -S "$root" -B "$folder" --log-level=NOTICE --no-warn-unused-cli "${options[@]}" "$@" >&2
}

build_program() {
  install_packages "${build_packages[@]}"
  # Until tools/test has run, the tests' libraries may be missing.
  if [[ -f $build/CMakeCache.txt ]]; then configure "$build"; else configure "$build" -DFRAMEWIRE_TESTS=OFF; fi
  cmake --build "$build" --target framewire >&2
}

build_everything() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  configure "$build" -DFRAMEWIRE_TESTS=ON
  cmake --build "$build" >&2
}

# Prints a Python that has the tests' modules. Debian's belong to /usr/bin/python3, whatever is on PATH.
find_python() {
  local python
  for python in /usr/bin/python3 python3; do
    if "$python" -c 'import numpy, pytest' 2>/dev/null; then
      printf '%s\n' "$python"
      return
    fi
  done
  say "The system tests need a python3 with numpy and pytest."
  return 1
}
