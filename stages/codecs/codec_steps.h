#pragma once

#include "framewire/keys.h"

namespace framewire {

/// For the key `compression`: a Codec.
KeyKind codec_kind();

}  // namespace framewire
