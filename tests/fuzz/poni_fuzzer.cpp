// A PONI file, read and fitted to a frame as `integrate` does.
#include "stages/diffraction/poni.h"
#include "tests/fuzz/fuzzed_file.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_poni(std::span<const std::byte> bytes) try {
  const auto poni = diffraction::Poni::read(saved_as("poni", bytes));
  TextMap attributes;
  poni.geometry(195, 487).store(attributes);
  if (!Geometry::find(attributes, {{195, 487}})) std::abort();
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_poni)
