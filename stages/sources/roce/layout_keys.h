#pragma once

#include "framewire/keys.h"
#include "stages/sources/roce/layout.h"

namespace framewire::roce {

std::vector<Key> layout_keys();

/// Throws a KeyError for a layout that is wrong, or in which a damaged frame could pass for whole.
/// `usual_slots` counts if no key says how many there are.
Layout layout_from(const Options& options, std::size_t frame_bytes, std::uint32_t usual_slots);

}  // namespace framewire::roce
