#pragma once

#include "stages/detectors/dectris/message.h"

namespace framewire::dectris {

/// Finds what a series' frames are like, which only its images tell in full. One odd image must not decide.
class FirstImages {
 public:
  /// Returns the number of an image that has had to make room.
  std::optional<std::uint64_t> add(Message image);
  bool empty() const { return images_.empty(); }
  bool came_by(TimePoint time) const { return !empty() && images_.front().arrival <= time; }

  /// Whether the latest is as the start says, or like enough of the others. `setup` may be null.
  bool are_convincing(const Setup* setup) const;
  /// The channels of the likeliest image, in the start's order. Throws an InputError if it lacks `channel`.
  std::vector<Pixels> planes(const Setup* setup, const std::optional<std::string>& channel) const;

  std::deque<Message> take() { return std::move(images_); }

 private:
  /// How many numbers the images have that are like `image`.
  std::size_t support_for(const Image& image) const;

  std::deque<Message> images_;
};

/// Whether a start tells the size of its images.
bool tells_size(const Setup* setup);
/// For a series with no image. Empty unless its start tells enough.
std::vector<Pixels> announced_planes(const Setup* setup, const std::optional<std::string>& channel);

}  // namespace framewire::dectris
