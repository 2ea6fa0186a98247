#pragma once

#include "framewire/format.h"
#include "framewire/keys.h"
#include "pipeline/base/core/range_set.h"

namespace framewire::imaging {

/// A rectangle, the same in every plane.
struct Region {
  Range rows;
  Range columns;

  /// `rows` and `columns`.
  static std::vector<Key> keys();
  static Region whole(const FrameFormat& format) { return {{0, format.rows()}, {0, format.columns()}}; }
  /// Throws a KeyError unless it lies within such frames.
  static Region from(const Options& options, const FrameFormat& format);
};

/// Throws an InputError for complex frames.
void require_real(const FrameFormat& format);

}  // namespace framewire::imaging
