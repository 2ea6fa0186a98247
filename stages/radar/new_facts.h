#pragma once

#include "framewire/attributes.h"

namespace framewire::radar {

/// Makes the axes that earlier steps gave a stream what they would have been with the radar facts that are
/// now in its `attributes`. Those steps had the facts in `earlier`. Throws an InputError if that cannot be
/// known.
void follow_facts(TextMap& attributes, const TextMap& earlier);

}  // namespace framewire::radar
