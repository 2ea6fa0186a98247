#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/nexus/entry.h"

namespace framewire::nexus {

/// Adds what is known of the sample's axes to the attributes of `frames`, and their positions to its
/// series. They are the `chosen` ones of those that the file counts.
void describe_scan(const Entry& entry, Range chosen, ArrayFacts& frames);

}  // namespace framewire::nexus
