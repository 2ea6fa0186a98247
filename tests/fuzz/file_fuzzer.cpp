// The parsers of files that are this project's own, beyond .npy and TIFF. The first byte chooses one.
#include <array>

#include "stages/codecs/bitshuffle.h"
#include "tests/fuzz/fuzzed_file.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_file(std::span<const std::byte> bytes) try {
  if (bytes.empty()) return;
  const auto choice = static_cast<unsigned>(bytes.front());
  bytes = bytes.subspan(1);
  if (choice == 0) return read_last_frame(saved_as("mrc", bytes));
  if (choice == 1) {
    saved_as("sigmf-data", std::vector<std::byte>(960));
    return read_last_frame(saved_as("sigmf-meta", bytes));
  }
  constexpr unsigned kFirstOfFile = 128;
  if (constexpr std::array kExtensions{"cbf", "edf", "edf.gz", "wav", "sigmf"}; choice >= kFirstOfFile)
    return read_last_frame(saved_as(kExtensions.at((choice - kFirstOfFile) % kExtensions.size()), bytes));
  std::vector<std::byte> decoded(Lz4ChunkHeader(bytes).chunk_bytes);
  choice == 2 ? decode_lz4(bytes, decoded) : decode_bslz4(bytes, choice - 3, decoded);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_file)
