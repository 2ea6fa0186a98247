#pragma once

#include <optional>

#include "framewire/invalid_pixels.h"
#include "pipeline/transport/protocol/messages.h"

namespace framewire::protocol {

/// Where each sender's rows lie in the whole frame.
class BandLayout {
 public:
  /// With no `shape`, the frame is `bands` times as high as the first band that is added.
  BandLayout(std::size_t bands, std::optional<Shape> shape)
      : shape_(std::move(shape)), regions_(bands), attributes_(bands) {}

  /// Throws an InputError that says why the band does not fit, and then changes nothing.
  void add(const Hello& hello);
  /// Once a band is added.
  const FrameFormat& whole() const { return whole_; }
  /// In bytes. Empty for a band that was never added.
  Range region_of(std::size_t band) const { return regions_[band]; }
  /// The bytes that none of `bands`, a bit for each, covers.
  std::vector<Range> outside(std::uint32_t bands) const;
  /// Says which pixels of the whole are invalid, by the bands so far: their own, and the rows that are filled
  /// in.
  void describe_invalid(TextMap& attributes) const;

 private:
  /// Also where a band has yet to be added, if there is only one place for it.
  std::vector<Range> expected_regions() const;
  FrameFormat whole_for(const FrameFormat& band) const;

  std::optional<Shape> shape_;
  FrameFormat whole_;
  std::vector<Range> regions_;
  InvalidRule rule_;
  std::vector<TextMap> attributes_;
};

}  // namespace framewire::protocol
