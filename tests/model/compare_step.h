#pragma once

#include "framewire/step.h"
#include "stages/sources/test_pattern.h"

namespace framewire::model {

/// Adds the sink `compare`. It fails the stream unless frames come in order from 0 with every byte as in
/// its own copy of `pattern`, and reads a GPU's frames where they lie. Compressed ones must be those of the
/// step `chunks`.
void add_compare(Registry& registry, const TestPattern& pattern,
                 std::optional<std::uint64_t> slow_frame = std::nullopt);

}  // namespace framewire::model
