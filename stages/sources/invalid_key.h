#pragma once

#include "pipeline/frame/attributes.h"
#include "pipeline/step/options.h"

namespace framewire {

Key invalid_key();
/// What that key says. They go before what a file or a peer says.
TextMap invalid_attributes(const Options& source);

}  // namespace framewire
