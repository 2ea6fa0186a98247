# shellcheck shell=bash
# Shared by the scripts in tools/ and .ci/: installing packages, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${FRAMEWIRE_BUILD:-$root/build}

build_packages=(
  g++ cmake ninja-build pkg-config libibverbs-dev librdmacm-dev ibverbs-providers libtbb-dev
  libconcurrentqueue-dev libyaml-cpp-dev libcli11-dev libspdlog-dev libfmt-dev nlohmann-json3-dev libtiff-dev
  libsodium-dev libxxhash-dev libcpp-httplib-dev prometheus-cpp-dev libhdf5-dev liblz4-dev libkissfft-dev
  python3-dev libdlpack-dev libaravis-dev libpng-dev libblosc-dev libzstd-dev liblzf-dev libpugixml-dev
  libarchive-dev libssl-dev zlib1g-dev libzmq3-dev libpcap-dev libcbor-dev
)
test_packages=(
  libgtest-dev libgmock-dev libbenchmark-dev python3-pytest python3-numpy python3-tifffile python3-xxhash
  python3-pytest-xdist python3-scipy python3-h5py python3-mrcfile python3-jsonschema python3-defusedxml python3-pip
  python3-pytest-timeout python3-fabio python3-zmq python3-cbor2 python3-lz4 python3-dpkt python3-numexpr
  python3-lxml python3-dateutil dpkg-dev file
)
# shellcheck disable=SC2034
lint_packages=(git clang-format-19 clang-tidy-22 shellcheck python3-venv)
# References from PyPI, with what they need. Debian's are absent, too old or built without their filters.
test_modules=(sigmf==1.14.0 hdf5plugin==7.1.0 pyfai==2026.9.0 silx==3.1.3 nexusformat==2.1.0 chardet==7.8.0 colored==2.3.2)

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
  [[ -f $folder/CMakeCache.txt ]] || options+=(-G Ninja -DFRAMEWIRE_GPUS=here)
  if command -v ccache >/dev/null; then
    options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache)
  fi
  cmake -S "$root" -B "$folder" --log-level=NOTICE --no-warn-unused-cli "${options[@]}" "$@" >&2
}

has_gpu() {
  [[ $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) =~ ^[0-9]+\.[0-9] ]]
}

build_program() {
  install_packages "${build_packages[@]}"
  local options=()
  # Until tools/test has run, the tests' libraries may be missing.
  [[ -f $build/CMakeCache.txt ]] || options+=(-DFRAMEWIRE_TESTS=OFF)
  # .ci/run and tools/bundle leave their architectures in the cache, where they outrank FRAMEWIRE_GPUS.
  if [[ -z ${CUDAARCHS:-} ]] && has_gpu; then options+=(-UCMAKE_CUDA_ARCHITECTURES -DFRAMEWIRE_GPUS=here); fi
  configure "$build" "${options[@]}"
  cmake --build "$build" --target framewire >&2
}

# build_everything [CMAKE OPTION]...
# shellcheck disable=SC2120
build_everything() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  configure "$build" -DFRAMEWIRE_TESTS=ON "$@"
  cmake --build "$build" >&2
}

# Into build/python, which pyproject.toml puts on the tests' path.
install_test_modules() {
  local module folder=$root/build/python
  for module in "${test_modules[@]}"; do
    [[ ! -d $folder/${module/==/-}.dist-info ]] || continue
    say "Installing with pip, into $folder: $module"
    PIP_ROOT_USER_ACTION=ignore "$(find_python)" -m pip install -q --no-deps --upgrade --target "$folder" "$module" ||
      say "The tests that need it will be skipped."
  done
}

# Diamond's Eiger simulator, into build/tickit. It needs many modules, and an older cbor2 than it asks for.
install_eiger_simulator() {
  local folder=$root/build/tickit
  [[ ! -x $folder/bin/tickit ]] || return 0
  install_packages python3-venv
  say "Installing with pip, into $folder: tickit-devices"
  { "$(find_python)" -m venv "$folder" && "$folder/bin/pip" install -q tickit-devices==0.4.1 'cbor2<6'; } ||
    say "The tests that need it will be skipped."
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
