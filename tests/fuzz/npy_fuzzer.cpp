// A .npy file, opened and read as `read` does.
#include <fmt/core.h>

#include <fstream>

#include "pipeline/base/core/limits.h"
#include "stages/formats/frame_file.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_npy(std::span<const std::byte> bytes) try {
  static const std::filesystem::path path = fmt::format("fuzzed-{}.npy", ::getpid());
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  FrameFile file({.path = path});
  // Half floats come out twice as large.
  if (file.format().bytes() * file.frames() > 2 * bytes.size()) std::abort();
  std::vector<std::byte> frame(file.format().bytes());
  file.read(file.frames() - 1, frame.data());
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_npy)
