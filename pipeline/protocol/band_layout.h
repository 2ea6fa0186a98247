#pragma once

#include <optional>

#include "pipeline/protocol/messages.h"

namespace framewire::protocol {

/// Where each sender's rows lie in the whole frame.
class BandLayout {
 public:
  /// With no `shape`, the frame is `bands` times as high as the first band that is added.
  BandLayout(std::size_t bands, std::optional<Shape> shape) : shape_(std::move(shape)), regions_(bands) {}

  /// Throws an InputError that says why the band does not fit, and then changes nothing.
  void add(const Hello& hello);
  /// Once a band is added.
  const FrameFormat& whole() const { return whole_; }
  /// In bytes. Empty for a band that was never added.
  Range region_of(std::size_t band) const { return regions_[band]; }
  /// The bytes that none of `bands`, a bit for each, covers.
  std::vector<Range> outside(std::uint32_t bands) const;

 private:
  FrameFormat whole_for(const FrameFormat& band) const;

  std::optional<Shape> shape_;
  FrameFormat whole_;
  std::vector<Range> regions_;
};

}  // namespace framewire::protocol
