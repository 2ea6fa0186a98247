// What NeXus says of the detector that took a dataset's frames.
#pragma once

#include <optional>
#include <vector>

#include "framewire/invalid_pixels.h"
#include "stages/formats/array_io.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

class Detector {
 public:
  /// Nothing unless the dataset `name` holds frames, and the file leaves no doubt whose.
  static std::optional<Detector> of(hid_t file, const std::string& name);

  /// How many frames a DECTRIS detector was set to take.
  std::optional<std::uint64_t> planned_frames() const;
  /// Adds its limits and masks to what `frames` already says of invalid pixels. `stored` gives the type that
  /// they were written as, which a virtual dataset may have widened.
  void describe_invalid(ArrayFacts& frames, const std::function<DType()>& stored) const;
  /// Adds their geometry, their angles and so on. They begin with the scan's frame `first`, if that is known.
  void describe_experiment(ArrayFacts& frames, std::optional<std::uint64_t> first) const;

 private:
  Detector(Id file, const std::string& group);

  Id find_field(const char* field) const;
  void warn_of_unused(const std::string& field, const InputError& error) const;
  std::optional<double> number(const char* field) const;
  std::string text(const char* field) const;
  void add_limits(ArrayFacts& frames, const std::function<DType()>& stored) const;
  void add_masks(ArrayFacts& frames) const;
  PixelMask masks_of_channels(const ArrayFacts& frames) const;

  Id file_;
  /// Its own group, and the one in it where DECTRIS keeps more.
  std::vector<std::string> groups_;
};

}  // namespace framewire::hdf5
