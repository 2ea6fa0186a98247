#pragma once

#include "pipeline/frame/attributes.h"

namespace framewire {

/// For a SourceType whose own attributes do more to those of a peer's stream than replace them.
class AttributeMerge {
 public:
  virtual ~AttributeMerge() = default;

  /// `merged` has the source's own, and then the rest of `received`. May throw an InputError.
  virtual void finish_merge(TextMap& merged, const TextMap& received) const = 0;
};

}  // namespace framewire
