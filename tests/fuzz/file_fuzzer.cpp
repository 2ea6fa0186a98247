// The parsers of files that are this project's own, beyond .npy. The first byte chooses one.
#include <fmt/core.h>

#include <fstream>

#include "pipeline/core/limits.h"
#include "stages/formats/bitshuffle.h"
#include "stages/formats/frame_file.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

std::filesystem::path saved_as(const char* extension, std::span<const std::byte> bytes) {
  std::filesystem::path path = fmt::format("fuzzed-{}.{}", ::getpid(), extension);
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  return path;
}

void read_last_frame(const std::filesystem::path& path) {
  FrameFile file({.path = path});
  std::vector<std::byte> frame(file.format().bytes());
  file.read(file.frames() - 1, frame.data());
}

void fuzz_file(std::span<const std::byte> bytes) try {
  if (bytes.empty()) return;
  const auto choice = static_cast<unsigned>(bytes.front());
  bytes = bytes.subspan(1);
  if (choice == 0) return read_last_frame(saved_as("mrc", bytes));
  if (choice == 1) {
    saved_as("sigmf-data", std::vector<std::byte>(960));
    return read_last_frame(saved_as("sigmf-meta", bytes));
  }
  std::vector<std::byte> decoded(Lz4ChunkHeader(bytes).chunk_bytes);
  choice == 2 ? decode_lz4(bytes, decoded) : decode_bslz4(bytes, choice - 3, decoded);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_file)
