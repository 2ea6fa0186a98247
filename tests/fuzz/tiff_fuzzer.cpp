// Stacks and OME-XML. After a first byte of 0 comes a TIFF file; after any other, a set's companion file,
// which may name the member.tif that seeds.py writes.
#include "tests/fuzz/fuzzed_file.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_tiff(std::span<const std::byte> bytes) try {
  if (bytes.empty()) return;
  read_last_frame(saved_as(bytes.front() == std::byte{0} ? "tif" : "companion.ome", bytes.subspan(1)));
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_tiff)
