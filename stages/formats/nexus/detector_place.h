#pragma once

#include "framewire/attributes.h"
#include "stages/formats/nexus/entry.h"

namespace framewire::nexus {

/// Adds where the pixels of such frames are, or as much of that as the file says. Throws an InputError, and
/// adds at most their size, if they are not on one flat grid that stands still.
void describe_place(const Entry& entry, const FrameFormat& format, TextMap& attributes);

}  // namespace framewire::nexus
