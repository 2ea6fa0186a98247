#pragma once

#include "pipeline/core/range_set.h"
#include "pipeline/frame/format.h"
#include "pipeline/step/options.h"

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
