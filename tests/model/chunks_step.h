#pragma once

#include <vector>

#include "framewire/step.h"
#include "stages/sources/test_pattern.h"

namespace framewire::model {

/// A frame of `pattern` with so much of it made zero that chunks take turns to be longer than their array,
/// shorter than a checksum's block, and two lengths between.
std::vector<std::byte> array_for_chunk(const TestPattern& pattern, std::uint64_t id);
std::vector<std::byte> chunk_of(const TestPattern& pattern, std::uint64_t id);

/// Adds the source `chunks`, which puts those in host or GPU memory with no kernel.
void add_chunks(Registry& registry, const TestPattern& pattern);

}  // namespace framewire::model
