#pragma once

#include "framewire/attributes.h"
#include "framewire/keys.h"

namespace framewire {

Key invalid_key();
/// What that key says. They go before what a file or a peer says.
TextMap invalid_attributes(const Options& source);

}  // namespace framewire
