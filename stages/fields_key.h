#pragma once

#include "framewire/keys.h"

namespace framewire {

/// For a sink. It gets the source's fields in any case, and those that the steps before it have named.
inline Key more_fields_key() {
  return {"fields", kinds::fields(), "Earlier steps' figures that are to go with each frame as fields."};
}

}  // namespace framewire
