#pragma once

#include "framewire/attributes.h"
#include "framewire/keys.h"

namespace framewire {

/// The key `radar` of every source, from which axes get their units.
Key radar_key();

/// What that key says, as a stream's attributes.
TextMap radar_attributes(const Options& source);

/// Makes the axes in `attributes` follow that key, for a stream that came with the facts in `earlier`.
void follow_radar_key(TextMap& attributes, const TextMap& earlier);

}  // namespace framewire
